import pickle
import random
from itertools import pairwise

import pyarrow as pa

from danlu.formats.corpus import write_table
from danlu.io.store import Store
from danlu.recipe.sources import Source
from tasks.corpus import chunks
from tasks.corpus.chunks import Chunk, Extent, Segment, pack

SOURCE = Source(name="news", path="/news")


def test_segments_come_in_their_own_order_however_the_batches_hold_them(tmp_path):
    cache = Store(str(tmp_path))
    write_table(cache, "old", pa.table({"text": list("dexab")}))
    write_table(cache, "new", pa.table({"text": list("cf")}))
    places = [("old", 3, 2), ("new", 0, 1), ("old", 0, 2), ("new", 1, 1)]
    chunk = Chunk.of(0, SOURCE, cache, [("a.txt", Segment(*place, 1)) for place in places])
    assert chunk.read("text")["text"].to_pylist() == list("abcdef")


def test_a_file_adds_little_more_than_its_name_to_what_a_worker_is_sent(tmp_path):
    named = [(f"{n:05}.txt", Segment(f"batch-{n // 500}", n % 500, 1, 200)) for n in range(20_000)]
    assert len(pickle.dumps(Chunk.of(0, SOURCE, Store(str(tmp_path)), named))) < 30 * len(named)


def test_months_fill_a_chunk_and_a_full_one_stays_whatever_comes_before_it(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_RECORDS", 10)
    dice, files, extents = random.Random(1), {}, []
    for _ in range(200):
        if files and dice.random() < 0.2:
            del files[dice.choice(sorted(files))]
        else:
            files[name] = Segment("", 0, dice.randint(1, 4), 0, name := f"{dice.random()}")
        packed = list(pack(sorted(files.items()), extents))
        assert [each for chunk in packed for each in chunk] == sorted(files.items())
        assert len({*map(Extent.of, packed)} - {*extents}) <= 4
        extents = list(map(Extent.of, packed))
        sizes = [sum(each.records for _, each in chunk) for chunk in packed]
        assert all(max(pair) >= 10 for pair in pairwise(sizes))
