import numpy as np
import pyarrow as pa
import pytest

from danlu.io.store import Store
from tasks.engines import mapreduce
from tasks.engines.mapreduce import Executor

SCHEMA = pa.schema({"value": pa.int64()})


def twice(_title, function, items):
    """As when a worker is lost after it has written."""
    return [(function(item), function(item))[1] for item in items]


@pytest.mark.parametrize("partitions", [5, 300])
def test_every_row_arrives_once_and_a_wide_shuffle_makes_few_files(
    tmp_path, partitions, monkeypatch
):
    monkeypatch.setattr(mapreduce, "_BUNDLE_BYTES", 1 << 20)
    executor = Executor(twice, Store(str(tmp_path)))
    shuffle = executor.shuffle("rows", SCHEMA, partitions)

    def send(sender):
        values = np.arange(1000 * sender, 1000 * sender + 1000)
        shuffle.send(sender, values % (partitions - 1), pa.table({"value": values}))

    executor.map("first", send, range(20))
    executor.map("a straggler, and more", send, range(19, 24))
    for partition in shuffle.numbers:
        expected = [n for n in range(24_000) if n % (partitions - 1) == partition]
        assert sorted(shuffle.receive(partition)["value"].to_pylist()) == expected
    assert len(executor.scratch.walk()) == (24 * 4 if partitions == 5 else 5)
