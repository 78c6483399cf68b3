import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from danlu.formats.corpus import write_table
from danlu.io.store import Store
from danlu.storage.sharing import StoredFile
from tasks.engines.mapreduce import Executor
from tasks.engines.memo import Memo
from tasks.overlap import leaks, run_index
from tasks.overlap.leaks import LeakSearch, TextPart
from tasks.overlap.run_index import ShardRuns, leak_runs
from tests.tasks.corpus.growing import in_process, page


def texts(dice, count):
    return [
        " ".join(page(dice.randrange(12), 9) for _ in range(dice.randrange(4)))
        for _ in range(count)
    ]


def sharers_by_hand(documents, runs):
    hashed = leak_runs(documents)
    counts = Counter(run for n in range(len(hashed)) for run in set(hashed[n].tolist()))
    return [counts[run] for run in runs.tolist()]


@pytest.mark.parametrize("documents_a_block", [4, 1 << 16])
def test_an_index_counts_each_document_that_has_a_run_once(monkeypatch, documents_a_block):
    monkeypatch.setattr(run_index, "_SPARE", documents_a_block)
    documents = texts(random.Random(1), 30)
    runs = np.unique(leak_runs([*documents, page("other")]).values)
    index = ShardRuns.decode(ShardRuns.of(documents).encode())
    assert (index.documents, index.sharers(runs).tolist()) == (30, sharers_by_hand(documents, runs))


def test_a_search_that_builds_on_the_last_finds_what_a_first_would(tmp_path, monkeypatch):
    dice, store, read = random.Random(2), Store(str(tmp_path)), []
    executor = Executor(in_process, store / "work", kept=Memo(store / "memo", "line"))
    texts_in = leaks._texts_in
    monkeypatch.setattr(
        leaks, "_texts_in", lambda *file: read.append(file[0].url) or texts_in(*file)
    )

    def shard():
        own, path = texts(dice, 5), str(dice.random())
        checksum = write_table(store, path, pa.table({"text": own}))
        return StoredFile(store.locate(path), checksum), own

    held, training = dict([shard(), shard()]), dict(shard() for _ in range(6))
    for month in range(12):
        search = LeakSearch.run(*([*map(TextPart.of, side)] for side in (held, training)), executor)
        documents, found = [text for own in training.values() for text in own], search.sharers()
        assert found.counts.tolist() == sharers_by_hand(documents, search.held_out().index.runs)
        assert (found.documents, len(search.changed)) == (len(documents), min(month, 1))
        side = held if month % 2 else training
        del side[dice.choice(list(side))]
        held |= [shard()]
        training |= [shard()]
    assert all(read.count(file.location) <= 1 for file in training)


def test_an_index_that_was_cut_short_is_made_again(tmp_path):
    store = Store(str(tmp_path))
    executor = Executor(in_process, store / "work", kept=Memo(store / "memo", "line"))
    checksum = write_table(store, "shard", pa.table({"text": [page(1)]}))
    parts = [TextPart.of(StoredFile(store.locate("shard"), checksum))]
    path = f"memo/runs/{checksum.sha256}"
    store.write(path, ShardRuns.of([page(1)]).encode()[:-40])
    assert LeakSearch.run(parts, parts, executor).sharers().counts.all()
    assert ShardRuns.decode(store.read(path)).documents == 1
