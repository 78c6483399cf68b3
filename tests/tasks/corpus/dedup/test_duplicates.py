import csv
import random

import numpy as np
import pytest

from tasks.corpus import chunks, holdout
from tasks.corpus.dedup import lsh
from tests.tasks.corpus.growing import Grower, page, similarity, window


@pytest.fixture
def grower(tmp_path):
    return Grower(tmp_path)


def test_the_threshold_is_exact_and_inclusive(grower):
    texts = {"a": page(1, 104), "at": page(1, 84), "b": page(2, 104), "below": page(2, 83)}
    assert similarity(texts["a"], texts["at"]) == 0.8
    grower.add("a", texts)
    assert grower.build().drops == {"at": ("near_duplicate", "a")}
    lower = Grower(grower.folder / "lower")
    lower.add("a", texts)
    assert lower.build(dedup={"threshold": 0.79}).drops.keys() == {"at", "below"}
    assert grower.build(dedup={"threshold": 1}).drops == {}


def test_short_texts_match_only_exactly(grower):
    texts = ["Thank you!", "thank you", "谢谢你们", "谢谢我们", "😀", "🙁", "Thank you!"]
    grower.add("a", dict(enumerate(texts)))
    assert grower.build().drops == {"6": ("exact_duplicate", "0")}


def test_chinese_near_copies(grower):
    text = "".join(chr(0x4E00 + number * 7) for number in range(200))
    grower.add("a", {"a": text, "edited": f"{text[:90]}，改{text[91:]}", "half": text[:100]})
    assert grower.build().drops == {"edited": ("near_duplicate", "a")}


def test_a_document_goes_only_for_a_similar_one_that_stays(grower):
    texts = {"a": window(1, 0), "b": window(1, 10), "b again": window(1, 10), "c": window(1, 20)}
    grower.add("a", texts)
    assert grower.build().drops == {
        "b": ("near_duplicate", "a"),
        "b again": ("near_duplicate", "a"),
    }


def test_the_earlier_source_wins(grower):
    grower.add("books/z", {"first": page(1)})
    grower.add("web/a", {"second": page(1) + " more"})
    assert grower.build().drops == {"second": ("near_duplicate", "first")}


def test_an_exact_only_source_keeps_near_copies_on_one_side(grower):
    texts = {f"{seed}{end}": page(seed) + end for seed in range(40) for end in ("", " x")}
    grower.add("a", texts | {"copy": page(0)})
    version = grower.build(sources={"text": {"dedup": "exact"}}, holdout={"share": 0.5})
    assert version.drops == {"copy": ("exact_duplicate", "0")}
    splits = version.splits
    assert all(splits[f"{seed}"] == splits[f"{seed} x"] for seed in range(40))
    assert 20 <= version.metrics["held_out"] <= 60


@pytest.mark.parametrize(
    ("extra_words", "kept"), [(0, 1), (1, 1), (20, 3000)], ids=["same", "near", "template"]
)
def test_many_copies_of_one_page_cause_linear_work(grower, monkeypatch, extra_words, kept):
    compared, jaccard = [], lsh.jaccard
    monkeypatch.setattr(lsh, "jaccard", lambda *a: compared.append(len(a[1])) or jaccard(*a))
    grower.add("a", {n: f"{page(-1, 60)} {page(n + 2, extra_words)}" for n in range(3000)})
    assert len(grower.build().documents) == kept
    assert sum(compared) <= 3000 * bool(extra_words)


def test_a_small_bucket_gives_every_pair():
    ranks = np.arange(9)[::-1]
    earlier, later = lsh.pairs_in_buckets(np.zeros(9, np.int64), ranks, np.arange(9))
    assert len(set(zip(earlier, later, strict=True))) == 36
    assert (ranks[earlier] < ranks[later]).all()


def test_of_twins_that_the_parent_kept_on_both_sides_the_held_out_one_goes(grower, monkeypatch):
    grower.add("a", {f"{seed}{end}": page(seed) + end for seed in range(30) for end in ("", " x")})
    with monkeypatch.context() as patch:  # as release 0.1.0 could, with no check for leaks
        patch.setattr(holdout, "settle_split", lambda decisions, *_: (decisions, 0))
        before = grower.build(dedup={"threshold": 1}, holdout={"share": 0.5}).splits
    parted = [seed for seed in range(30) if before[f"{seed}"] != before[f"{seed} x"]]
    assert {before[f"{seed}"] for seed in parted} == {"train", "holdout"}
    after = grower.build(holdout={"share": 0.5}).splits
    assert len(after) == 30 and after.items() <= before.items()
    assert {after.get(f"{seed}") or after[f"{seed} x"] for seed in parted} == {"train"}


def test_the_result_depends_on_neither_partitions_nor_chunks(tmp_path, monkeypatch):
    texts = [window(seed, 7 * step) for seed in range(6) for step in range(3**seed // 2 + 1)]
    texts += texts[::9]
    random.Random(1).shuffle(texts)
    results = []
    for number, partition_rows in enumerate([250_000, 25]):
        grower = Grower(tmp_path / str(number), partition_rows)
        grower.add("a", dict(enumerate(texts)))
        version = grower.build(holdout={"share": 0.5})
        results.append((version.splits, version.dropped))
        monkeypatch.setattr(chunks, "SEGMENT_RECORDS", 10)
        monkeypatch.setattr(chunks, "CHUNK_RECORDS", 30)
    assert results[0] == results[1]
    assert len(version.artifact.store.names("ledger")) > 5


def test_reuters_against_brute_force(grower, real_data):
    grower.add("placeholder", {})
    version = grower.build(sources={"text": {"path": f"{real_data}/reuters-monthly/*.jsonl.gz"}})
    with (real_data / "reuters-monthly/pairs.tsv").open() as stream:
        _, *listed = csv.reader(stream, delimiter="\t")
    pairs = [{one, other} for one, other, jaccard in listed if float(jaccard) >= 0.8]
    kept = version.splits.keys()
    assert sum(not pair <= kept for pair in pairs) >= 0.995 * len(pairs)
    assert all(
        {key, winner} in pairs and winner in kept for key, (_, winner) in version.drops.items()
    )
