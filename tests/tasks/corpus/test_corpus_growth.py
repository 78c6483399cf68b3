import pytest

from danlu.formats.corpus import CHUNKS
from tasks.corpus import chunks, reading
from tests.tasks.corpus.growing import Grower, page, window

HALF = {"share": 0.5}
SUPERSEDING = {"text": {"supersede": True}}


@pytest.fixture
def grower(tmp_path):
    return Grower(tmp_path)


def pages(seeds, prefix="", end=""):
    return {f"{prefix}{seed}": page(seed) + end for seed in seeds}


def test_a_new_month_reads_only_its_own_file(grower):
    grower.add("01", pages(range(20)))
    grower.add("02", pages(range(20, 40)))
    first = grower.build(holdout=HALF)
    grower.add("03", pages(range(40, 60)))
    second = grower.build(holdout=HALF, seed=2)
    assert (second.metrics["files_read"], second.metrics["files_reused"]) == (1, 2)
    assert first.splits.items() < second.splits.items()
    assert second.metrics["held_out"] > first.metrics["held_out"]


def test_documents_already_there_beat_newcomers_that_sort_first(grower):
    grower.add("z", pages(range(20)))
    first = grower.build(holdout=HALF)
    grower.add("a", pages(range(10), "same") | pages(range(10, 20), "near", " x"))
    second = grower.build(holdout=HALF)
    assert second.splits == first.splits
    assert second.drops["near12"] == ("near_duplicate", "12")


def test_removing_a_file_frees_its_duplicates_which_inherit_its_splits(grower):
    grower.add("a", pages(range(30)))
    grower.add("b", pages(range(30), "near", " x"))
    first = grower.build(holdout=HALF)
    grower.remove("a")
    second = grower.build(holdout=HALF)
    assert second.splits == {f"near{key}": split for key, split in first.splits.items()}


def test_a_renamed_file_keeps_its_splits(grower):
    rows = [{"text": page(seed)} for seed in range(30)]
    grower.add("old", rows)
    first = grower.build(holdout=HALF)
    grower.remove("old")
    grower.add("new", rows)
    second = grower.build(holdout=HALF, seed=2)
    assert second.documents[0]["id"].startswith("text/new.jsonl#line ")
    assert [each["text"] for each in first.documents] == [each["text"] for each in second.documents]


def test_a_newcomer_between_the_splits_enters_neither(grower):
    exact = {"sources": {"text": {"dedup": "exact"}}, "dedup": {"threshold": 0.4}}
    grower.add("a", {"left": window(1, 0), "right": window(1, 80)})
    first = grower.build(**exact)
    grower.add("b", {"bridge": window(1, 40)})
    second = grower.build(**exact)
    assert second.splits == first.splits
    assert second.drops["bridge"][0] == "across_holdout"
    assert second.measure().tables["corpus"][0]["shared_clusters"] == 0


def test_a_changed_holdout_is_drawn_afresh(grower):
    grower.add("a", pages(range(100)))
    assert grower.build().metrics["held_out"] < 10
    assert grower.build(holdout=HALF).metrics["held_out"] > 35


def test_an_amendment_supersedes_and_keeps_the_split(grower):
    grower.add("laws", pages(range(30)))
    first = grower.build(sources=SUPERSEDING, holdout=HALF)
    amended = {
        str(seed): page(seed) + " amended" if seed % 2 else page(-seed - 99) for seed in range(20)
    }
    grower.add("amendments", amended)
    for _ in range(2):  # and stays so, though its file sorts first
        version = grower.build(sources=SUPERSEDING, holdout=HALF)
        assert version.splits == first.splits
        assert version.drops == {key: ("superseded", key) for key in amended}
        assert amended.items() <= {each["id"]: each["text"] for each in version.documents}.items()
    grower.remove("amendments")
    assert grower.build(sources=SUPERSEDING, holdout=HALF).documents == first.documents


def test_the_latest_date_supersedes_and_then_the_last_position(grower):
    dated = [{"id": 1, "text": page(year), "date": f"{year}-01-01"} for year in (2020, 2010)]
    reverted = [{"id": 2, "text": page(seed)} for seed in (1, 2, 1)]
    grower.add("a", dated + reverted)
    version = grower.build(sources=SUPERSEDING)
    assert {each["id"]: each["text"] for each in version.documents} == {
        "1": page(2020),
        "2": page(1),
    }


def test_a_repeated_id_loses_no_text_and_names_stay(grower):
    grower.add("web/a", [{"id": 7, "text": page(seed)} for seed in (1, 2, 1)])
    first = grower.build()
    (renamed,) = (each for each in first.documents if each["id"] != "7")
    assert (renamed["text"], renamed["own_id"]) == (page(2), "7")
    assert first.drops == {"7": ("exact_duplicate", "7")}

    grower.add("books/a", {7: page(3)})
    before, after = ({d["id"]: d["text"] for d in v.documents} for v in (first, grower.build()))
    assert before.items() < after.items()


def test_many_tiny_files_make_one_shard_whatever_the_cache_held(tmp_path):
    warm, cold = Grower(tmp_path / "warm"), Grower(tmp_path / "cold")
    for seed in range(0, 60, 2):
        warm.add(f"{seed:02}", pages([seed]))
    warm.build()
    warm.versions.clear()
    for seed in range(60):
        for grower in (warm, cold):
            grower.add(f"{seed:02}", pages([seed]))
    files, others = (each.build().artifact.manifest.files for each in (warm, cold))
    shards = [path for path in files if path.endswith(".parquet")]
    assert len(shards) == 3
    assert all(files[path] == others[path] for path in shards)


def test_a_large_file_is_shared_out_and_gives_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "SEGMENT_RECORDS", 7)
    files = []
    for name in ("whole", "shared out"):
        grower = Grower(tmp_path / name)
        grower.add("a", [{"text": page(seed % 25), "title": f"第{seed}"} for seed in range(30)])
        files.append(grower.build().artifact.manifest.files)
        monkeypatch.setattr(reading, "_LARGE_PART", 0)
    assert files[0] | {CHUNKS: None} == files[1] | {CHUNKS: None}
    assert grower.versions[0].executor.scratch.names("raw")
    assert grower.build().metrics["files_reused"] == 1


def test_a_lost_cache_is_read_again(grower):
    grower.add("a", pages(range(5)))
    first = grower.build()
    for batch in grower.folder.glob("workspace/cache/*/batches/*"):
        batch.unlink()
    assert grower.build().documents == first.documents


def test_a_superseding_source_never_takes_an_id_from_another(grower):
    keys = {"sources": {"laws": {"supersede": True}}}
    grower.add("laws/a", {"1": page("first")})
    grower.add("news/a", {"7": page("story")})
    grower.build(**keys)
    grower.add("laws/b", {"7": page("law")})
    for _ in range(2):
        [holder] = (each for each in grower.build(**keys).documents if each["id"] == "7")
        assert holder["source"] == "news"
