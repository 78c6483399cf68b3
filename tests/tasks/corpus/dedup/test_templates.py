"""Pages of one template overfill MinHash's buckets. Their fates must be those of brute force."""

import random
from functools import cache
from itertools import combinations

import pytest

from danlu.text.words import words
from tasks.corpus import chunks
from tasks.corpus.dedup import dense
from tasks.corpus.dedup.dense import DenseGroups
from tests.tasks.corpus.growing import Grower, page

TEMPLATE = page(-1).split()
HAN = [chr(0x4E00 + 11 * number) for number in range(100)]


def form(dice, choices=3):
    text = list(TEMPLATE)
    for place in range(6, 100, 12):
        text[place] = f"value{dice.randrange(choices)}"
    return " ".join(text)


def chinese_form(dice):
    text = list(HAN)
    for place in range(6, 100, 14):
        text[place] = dice.choice(["北京", "南京", "乌鲁木齐", ""])
    return "".join(text)


def with_footer(dice):
    """Stories of any length, of which many begin alike."""
    return f"{page(dice.randrange(40), dice.randint(0, 35))} {page(dice.random(), 3)} {page(-1)}"


def edited(dice):
    text = TEMPLATE[: dice.randint(80, 100)]
    for _ in range(dice.randint(0, 4)):
        text[dice.randrange(len(text))] = dice.choice("abc")
    return " ".join(text)


def any_of_them(dice):
    return dice.choice([form, chinese_form, with_footer, edited, lambda _: form(dice, 12)])(dice)


def pages(make, count=400, seed=1):
    dice = random.Random(seed)
    return {f"{seed}-{number}": make(dice) for number in range(count)}


@cache
def shingles(text):
    own = words(text)
    return {hash(tuple(own[at : at + 5])) for at in range(len(own) - 4)}


def jaccard(one, other):
    shared = len(shingles(one) & shingles(other))
    return shared / (len(shingles(one)) + len(shingles(other)) - shared)


def winners_by_brute_force(texts, threshold=0.8):
    kept, winners = [], {}
    for key, text in texts.items():
        similar = (rival for rival in kept if jaccard(text, texts[rival]) >= threshold)
        if winner := next(similar, None):
            winners[key] = winner
        else:
            kept.append(key)
    return winners


def winners_of(version):
    return {key: winner for key, (_, winner) in version.drops.items()}


@pytest.mark.parametrize("common", [0, 0.08], ids=["sifted", "also listed"])
@pytest.mark.parametrize(
    ("make", "threshold"),
    [
        (form, 0.8),
        (chinese_form, 0.8),
        (with_footer, 0.8),
        (edited, 0.8),
        (any_of_them, 0.6),
        (any_of_them, 0.9),
    ],
)
def test_every_page_has_the_fate_that_brute_force_gives(
    tmp_path, monkeypatch, make, threshold, common
):
    monkeypatch.setattr(dense, "_COMMON", common)
    grower, texts = Grower(tmp_path), pages(make)
    grower.add("a", texts)
    version = grower.build(dedup={"threshold": threshold})
    assert winners_of(version) == winners_by_brute_force(texts, threshold)
    assert 10 < len(version.documents) < 390
    for row in version.dropped:
        assert row["similarity"] == pytest.approx(
            jaccard(texts[row["id"]], texts[row["duplicate_of"]]), abs=1e-3
        )


def test_twins_are_found_among_thousands_of_survivors(tmp_path):
    grower, texts = Grower(tmp_path), pages(lambda dice: form(dice, 20), 2500)
    originals = list(texts)[::-80]
    grower.add("a", texts | {f"{key} again": f"{texts[key]} too" for key in originals})
    winners = winners_of(grower.build())
    assert {f"{key} again": key for key in originals}.items() <= winners.items()
    assert len(winners) < 50


def test_the_duplicates_of_one_template_are_one_cluster_to_the_gate(tmp_path):
    grower = Grower(tmp_path)
    grower.add("a", pages(form, 600))
    version = grower.build()
    [corpus] = version.measure().tables["corpus"]
    assert len(version.dropped) > 400
    assert corpus["duplicate_share"] < 150 / (150 + len(version.documents))


def test_the_threshold_is_inclusive_in_a_dense_group(tmp_path):
    texts = {"whole": page(-1, 104), "at": page(-1, 84), "below": page(-1, 83)}
    texts |= {f"longer {n}": f"{page(-1, 104)} {page(n + 2, 25 + n % 2)}" for n in range(40)}
    grower = Grower(tmp_path)
    grower.add("a", texts)
    assert grower.build().drops.keys() == {"at", *(f"longer {n}" for n in range(0, 40, 2))}


def test_the_result_depends_on_neither_partitions_nor_chunks(tmp_path, monkeypatch):
    results = []
    for number, partition_rows in enumerate([250_000, 100]):
        grower = Grower(tmp_path / str(number), partition_rows)
        grower.add("a", pages(any_of_them, 500))
        version = grower.build(holdout={"share": 0.5})
        results.append((version.splits, version.dropped))
        monkeypatch.setattr(chunks, "SEGMENT_RECORDS", 50)
        monkeypatch.setattr(chunks, "CHUNK_RECORDS", 100)
    assert results[0] == results[1]
    assert len(version.artifact.store.names("ledger")) > 3


def test_pages_that_share_only_a_template_are_not_gathered(tmp_path, monkeypatch):
    gathered, receive = [], DenseGroups.receive
    monkeypatch.setattr(
        DenseGroups, "receive", lambda *a: gathered.append(receive(*a)) or gathered[-1]
    )
    grower = Grower(tmp_path)
    texts = {n: f"{page(-1)} {page(n + 2, 14 + n % 20)}" for n in range(300)}
    grower.add("a", texts)
    assert len(grower.build().documents) == 300
    assert gathered == [None]


def test_a_growing_dense_group_keeps_its_earlier_pages_and_their_splits(tmp_path):
    grower, old, new = Grower(tmp_path), pages(form, 150), pages(form, 250, seed=2)
    grower.add("z", old)
    before = grower.build(holdout={"share": 0.3}).splits
    grower.add("a", new)
    after = grower.build(holdout={"share": 0.3})
    assert before.items() <= after.splits.items()
    assert after.drops.keys() == winners_by_brute_force(old | new).keys()


@pytest.mark.parametrize("threshold_before", [0.8, 1])
def test_an_exact_only_dense_group_has_no_twins_across_the_holdout(tmp_path, threshold_before):
    grower, keys = (
        Grower(tmp_path),
        {"sources": {"b": {"dedup": "exact"}}, "holdout": {"share": 0.4}},
    )
    grower.add("b/old", pages(form, 80))
    grower.build(dedup={"threshold": threshold_before}, **keys)
    grower.add("a/new", pages(form, 80, seed=2))
    grower.add("b/new", pages(form, 80, seed=3))
    version = grower.build(**keys)
    twins = [
        (one, other)
        for one, other in combinations(version.documents, 2)
        if jaccard(one["text"], other["text"]) >= 0.8
    ]
    assert twins and all(one["split"] == other["split"] for one, other in twins)
    assert all(one["source"] == "b" or other["source"] == "b" for one, other in twins)
    assert not any(
        reason == "near_duplicate" for key, (reason, _) in version.drops.items() if key[0] != "2"
    )


def test_a_blocked_page_takes_all_its_near_copies_from_a_dense_group(tmp_path):
    grower, texts = Grower(tmp_path), pages(lambda dice: form(dice, 2))
    grower.add("a", texts)
    version = grower.build(block={"ids": ["1-399"]}, sources={"text": {"dedup": "exact"}})
    similar = {key for key, text in texts.items() if jaccard(text, texts["1-399"]) >= 0.8}
    assert len(similar) > 20
    assert {key for key, (reason, _) in version.drops.items() if "blocked" in reason} == similar
