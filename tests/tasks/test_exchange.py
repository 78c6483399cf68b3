import numpy as np
import pyarrow as pa
import pytest

from danlu.io.store import Store
from tasks import exchange as exchange_module
from tasks.crew import Crew

SCHEMA = pa.schema({"value": pa.int64()})


def twice(_title, function, items):
    """As when a worker is lost after it has written."""
    return [(function(item), function(item))[1] for item in items]


@pytest.mark.parametrize("partitions", [5, 300])
def test_every_row_arrives_once_and_a_wide_shuffle_makes_few_files(
    tmp_path, partitions, monkeypatch
):
    monkeypatch.setattr(exchange_module, "_BUNDLE_BYTES", 1 << 20)
    crew = Crew(twice, Store(str(tmp_path)))
    exchange = crew.exchange("rows", SCHEMA, partitions)

    def send(sender):
        values = np.arange(1000 * sender, 1000 * sender + 1000)
        exchange.send(sender, values % (partitions - 1), pa.table({"value": values}))

    crew.map("first", send, range(20))
    crew.map("a straggler, and more", send, range(19, 24))
    for partition in exchange.numbers:
        expected = [n for n in range(24_000) if n % (partitions - 1) == partition]
        assert sorted(exchange.receive(partition)["value"].to_pylist()) == expected
    assert len(crew.scratch.walk()) == (24 * 4 if partitions == 5 else 5)
