"""A build that judges only what it must gives what judging everything gives."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pyarrow as pa
import pytest
from xxhash import xxh3_128_digest

from danlu.formats.corpus import DEPARTED, corpus_shards, ledger_paths, read_table
from danlu.storage.purges import Purge
from tasks.corpus import chunks, scope
from tasks.overlap import exposure
from tasks.overlap.exposure import Exposure, Past
from tests.tasks.corpus.growing import Grower, page, window

SOURCE_KEYS = [{}, {}, {"dedup": "exact"}, {"supersede": True}, {"max_documents": 25}]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "SEGMENT_RECORDS", 6)
    monkeypatch.setattr(chunks, "CHUNK_RECORDS", 10)
    monkeypatch.setattr(scope, "MOST_SHARE", 1)


class History:
    """Random changes to the files of two sources, and to what is blocked or taken down."""

    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.files, self.blocked, self.purges = {}, [], []
        self.sources = {name: dice.choice(SOURCE_KEYS) for name in ("one", "two")}
        for _ in range(9):
            self.add()
        self.files |= {"one/m": self.rows(), "two/m": self.rows()}

    def text(self):
        dice, roll = self.dice, self.dice.random()
        if roll < 0.3:  # chains of near-copies
            return window(dice.randrange(8), dice.choice([0, 8, 16, 24]))
        if roll < 0.4:  # it leaks another, or another leaks it
            return f"{page(dice.randrange(60), 40)} {page(dice.random(), dice.choice([10, 600]))}"
        return "" if roll < 0.43 else page(dice.randrange(60) if roll < 0.7 else dice.random(), 40)

    def rows(self):
        count = self.dice.randint(2, 9)
        return [{"id": str(self.dice.randrange(300)), "text": self.text()} for _ in range(count)]

    def name(self):
        return f"{self.dice.choice(['one', 'two'])}/{self.dice.randrange(10**6):06}"

    def some_file(self):
        return self.dice.choice(sorted(name for name in self.files if not name.endswith("/m")))

    def some_row(self):
        return self.dice.choice(self.files[self.some_file()])

    def add(self):
        self.files[self.name()] = self.rows()

    def append(self):
        self.files[f"two/z{len(self.files):03}"] = self.rows()

    def remove(self):
        del self.files[self.some_file()]

    def rename(self):
        self.files[self.name()] = self.files.pop(self.some_file())

    def edit(self):
        row = self.some_row()
        row["text"] += " amended"

    def block(self):
        self.blocked.append(self.some_row()["id"])

    def purge(self):
        digest = xxh3_128_digest(self.some_row()["text"].encode()).hex()
        self.purges.append(
            Purge(query="", threshold=1, traces=[], digests=[digest], ids=[], urls=[])
        )

    def change(self):
        usual = [self.add, self.append, self.remove, self.rename, self.edit]
        self.dice.choice(3 * usual + [self.block, self.purge])()

    def build(self, grower):
        for old in grower.folder.glob("sources/*/*"):
            old.unlink()
        for name, rows in self.files.items():
            grower.add(name, rows)
        sources = {name: keys | {"text_field": "text"} for name, keys in self.sources.items()}
        block, holdout = {"ids": self.blocked}, {"share": 0.3}
        return grower.build(purges=self.purges, sources=sources, block=block, holdout=holdout)


def everything_in(version):
    store, measured = version.artifact.store, version.measure()
    departed = [read_table(store, f"{DEPARTED}/{name}") for name in store.names(DEPARTED)]
    return {
        "ledger": pa.concat_tables(read_table(store, p) for p in ledger_paths(store)).to_pylist(),
        "shards": {s: version.artifact.manifest.files[s.path] for s in corpus_shards(store)},
        "departed": sorted((r["key"], r["past"] & 3) for t in departed for r in t.to_pylist()),
        "metrics": {k: v for k, v in version.metrics.items() if k != "records_judged"},
        "gate": {name: measured.tables[name] for name in ("shards", "sources", "corpus")},
    }


def pasts(versions):
    """Of each document, and for each record whether it is new."""
    last = versions[-1]
    executor = replace(last.executor, scratch=last.executor.scratch / "exposure")
    job = SimpleNamespace(executor=lambda: executor)
    found = Exposure.of(last.artifact, [each.artifact for each in versions[-3:-1]], job)
    numbers = range(len(ledger_paths(last.artifact.store)))
    return [
        row["past"] == Past.UNKNOWN if row["fate"] == "dropped" else row["past"]
        for number in numbers
        for row in found.ledger(number).to_pylist()
    ]


@pytest.mark.parametrize("seed", range(8))
def test_any_history_gives_what_whole_rebuilds_give(tmp_path, monkeypatch, seed):
    history, judged = History(seed), []
    quick, whole = (Grower(tmp_path / name, 200) for name in ("quick", "whole"))
    for _ in range(6):
        version = history.build(quick)
        found = everything_in(version), pasts(quick.versions)
        with monkeypatch.context() as patch:
            patch.setattr(scope, "MOST_SHARE", 0)
            patch.setattr(exposure, "MOST_RECORDS", -1)
            whole.forget()
            expected = everything_in(history.build(whole)), pasts(whole.versions)
        for key in expected[0]:
            assert found[0][key] == expected[0][key], key
        assert found[1] == expected[1]
        judged.append(version.metrics["records_judged"] / version.metrics["records"])
        history.change()
    assert min(judged) < 0.9
