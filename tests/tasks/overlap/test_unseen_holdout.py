"""Edits, renames and overlapping files put no trained text in the holdout, and none is new."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from danlu.formats.corpus import DEPARTED, corpus_shards, ledger_paths, read_table, write_table
from tasks.overlap.exposure import Exposure, Past
from tasks.retrain.new_and_old import mark_shard
from tests.tasks.corpus.growing import Grower, page

HALF = {"share": 0.5}


@pytest.fixture
def grower(tmp_path):
    return Grower(tmp_path, partition_rows=40)


def chinese(seed, length=100):
    dice = random.Random(seed)
    return " ".join(chr(dice.randrange(0x4E00, 0x5600)) for _ in range(length))


def export(grower, name, edits=0, write=page, count=40):
    """In place of every other file, with new ids. Each edit rewrites two more words."""
    for old in grower.folder.glob("sources/text/*"):
        old.unlink()
    texts = [
        " ".join(write(f"edit {n}").split()[: 2 * edits] + write(n).split()[2 * edits :])
        for n in range(count)
    ]
    grower.add(name, {f"{name}-{n}": text for n, text in enumerate(texts)})


def sides(version):
    return {key.partition("-")[2]: split for key, split in version.splits.items()}


def exposure(version, *earlier):
    job = SimpleNamespace(
        executor=lambda: replace(version.executor, scratch=version.executor.scratch / "r")
    )
    return Exposure.of(version.artifact, [each.artifact for each in earlier], job)


def pasts(version, *earlier):
    ledger = exposure(version, *earlier).ledger(0, "id")
    return dict(zip(ledger["id"].to_pylist(), ledger["past"].to_pylist(), strict=True))


def as_first_split(first, prefix):
    past = {"train": Past.TRAINED, "holdout": Past.HELD_OUT}
    return {f"{prefix}-{n}": past[split] for n, split in sides(first).items()}


@pytest.mark.parametrize("write", [page, chinese])
def test_edits_pile_up_under_new_names_and_nothing_changes_sides_or_is_new(grower, write):
    export(grower, "m0", write=write)
    first = grower.build(holdout=HALF)
    for month in range(1, 9):  # in the end, under a quarter of the 5-grams are shared
        export(grower, f"m{month}", 4 * month, write)
        assert sides(last := grower.build(holdout=HALF)) == sides(first)
    assert pasts(last, first) == as_first_split(first, "m8")
    assert last.metrics["departed"] == 40


def test_a_document_that_was_away_comes_back_edited_to_its_side(grower):
    export(grower, "jan")
    first = grower.build(holdout=HALF)
    for name in ("feb", "mar"):
        export(grower, name, write=lambda seed: page(f"other {seed}"))
        away = grower.build(holdout=HALF)
    assert set(pasts(away, first).values()) == {Past.UNKNOWN}
    export(grower, "apr", edits=2)
    assert sides(grower.build(holdout=HALF, seed=2)) == sides(first)


def test_a_file_that_grows_is_new_once_much_has_been_added(grower):
    found = []
    for words in (9000, 9400, 9800, 10_200):  # some 5 KB more each time
        grower.add("log", {"log": page(1, words)})
        version = grower.build()
        store = version.artifact.store
        marked = mark_shard(exposure(version, grower.versions[0]), {}, store, *corpus_shards(store))
        found.append(marked["new_documents"])
    assert found == [0, 0, 0, 1]


def test_text_beats_a_line_number(grower):
    grower.add("a", [{"text": page(n)} for n in range(40)])
    first = grower.build(holdout=HALF)
    grower.add("a", [{"text": f"{page(n)} edited"} for n in (99, *range(40))])
    before, after = (
        {each["text"].removesuffix(" edited"): each["split"] for each in version.documents}
        for version in (first, grower.build(holdout=HALF))
    )
    assert before.items() <= after.items()


def test_the_ledgers_of_the_first_release_tell_of_edits_and_absences(grower):
    export(grower, "jan")
    first = grower.build(holdout=HALF)
    export(grower, "feb", write=lambda seed: page(f"other {seed}"))
    for store in (first.artifact.store, grower.build(holdout=HALF).artifact.store):
        store.remove(DEPARTED)
        for path in ledger_paths(store):
            write_table(store, path, read_table(store, path).drop_columns("edit_of"))
    export(grower, "mar", edits=2)
    assert sides(last := grower.build(older=[first.artifact], holdout=HALF)) == sides(first)
    assert pasts(last, first) == as_first_split(first, "mar")


@pytest.mark.parametrize("keys", [{}, {"dedup": "exact"}, {"supersede": True}])
def test_an_edit_beside_its_original_is_not_new(grower, keys):
    grower.add("a", {n: page(n) for n in range(20)})
    first = grower.build(sources={"text": keys})
    grower.add("b", {n: f"{page(n)} edited" for n in range(20)} | {"fresh": page(99)})
    found = pasts(grower.build(sources={"text": keys}), first)
    assert [key for key, past in found.items() if past == Past.UNKNOWN] == ["fresh"]


def test_an_edited_document_keeps_its_place_under_a_cap(grower):
    keys = {"sources": {"text": {"max_documents": 15}}, "holdout": HALF}
    export(grower, "jan")
    first = grower.build(**keys)
    export(grower, "feb", edits=2)
    assert sides(grower.build(**keys)) == sides(first)


def test_a_shared_footer_makes_no_new_document_an_edit(grower):
    grower.add("a", {n: f"{page(n, 40)} {page('footer', 80)}" for n in range(100)})
    first = grower.build()
    grower.add("a", {n: f"{page(n + 1000, 40)} {page('footer', 80)}" for n in range(100)})
    found = list(pasts(grower.build(), first).values())
    assert found.count(Past.UNKNOWN) >= 97  # bands only estimate


def held_and_trained_lines(version):
    lines = {"train": set(), "holdout": set()}
    for document in version.documents:
        lines[document["split"]].update(document["text"].splitlines())
    return lines["holdout"], lines["train"]


@pytest.mark.parametrize("write", [page, chinese])
@pytest.mark.parametrize("shuffled", [False, True])
def test_files_that_share_their_lines_are_not_held_out(grower, write, shuffled):
    feed, dice = [write(f"line {n}", 20) for n in range(90 if shuffled else 500)], random.Random(0)
    days = [dice.sample(feed, 30) if shuffled else feed[4 * day :][:20] for day in range(120)]
    grower.add("feed", {f"day {n}": "\n".join(lines) for n, lines in enumerate(days)})
    grower.add("stories", {n: write(n) for n in range(40)})
    version = grower.build(holdout={"share": 0.2})
    held, trained = held_and_trained_lines(version)
    assert held and not held & trained
    assert version.metrics["moved_to_training"] > 10 and not version.dropped
    assert version.measure().tables["corpus"][0]["leaked"] == 0


@pytest.mark.parametrize("count", [12, 300])
def test_footers_and_templates_move_nothing(grower, count):
    dice = random.Random(0)
    grower.add("web/a", {n: f"{page(n, 30)} {page('footer', 90)}" for n in range(count)})
    notes = (
        " ".join(f"{page(f'phrase {n}', 9)} {dice.randrange(40)}" for n in range(6))
        for _ in range(200 * (count > 12))
    )
    grower.add(
        "web/b", {f"note {n}": note for n, note in enumerate(notes)} | {"last": page("last")}
    )
    metrics = grower.build(holdout={"share": 0.2}).metrics
    assert metrics["held_out"] and not metrics["moved_to_training"]


def test_a_document_inside_a_new_book_gives_way_to_another(grower):
    grower.add("a", {n: page(n) for n in range(4)})
    held = grower.build().first("holdout")
    book = f"{page('before', 5000)} {held['text']} {page('after', 5000)}"
    grower.add("b", {"book": book, "fresh": page(9)})
    version = grower.build()
    assert version.splits[held["id"]] == version.splits["book"] == "train"
    assert version.first("holdout")["id"] == "fresh"


def test_a_newcomer_that_repeats_a_held_out_document_joins_it(grower):
    grower.add("a", {n: page(n) for n in range(30)})
    first = grower.build(holdout=HALF)
    grower.add("b", {f"longer {n}": f"{page(n)} {page(n + 1000)}" for n in range(30)})
    second = grower.build(holdout=HALF)
    assert second.splits == first.splits | {f"longer {n}": s for n, s in first.splits.items()}


def test_the_last_training_document_does_not_join(grower):
    grower.add("a", {n: page(n) for n in range(2)})
    held = grower.build().first("holdout")
    grower.add("a", {held["id"]: held["text"], "longer": f"{held['text']} {page(9)}"})
    assert set(grower.build().splits.values()) == {"train"}
