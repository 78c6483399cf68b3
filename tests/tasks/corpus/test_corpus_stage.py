"""The stage as the line runs it: on Dask, through the runner and its gate."""

import gzip
import subprocess
import sys

import pytest

from danlu.errors import InputError
from danlu.formats.corpus import CHUNKS, documents
from tasks.corpus.stage import CorpusStage
from tests.support import failed_checks, prose, run_stage, runner_for
from tests.tasks.corpus.growing import Grower


@pytest.fixture
def grower(tmp_path):
    return Grower(tmp_path)


def test_it_is_built_reused_and_grown(grower, engines):
    grower.add(
        "a", [{"id": n, "text": prose(n % 30), "url": f"https://a.example/{n}"} for n in range(60)]
    )
    first = run_stage(CorpusStage, grower.recipe(filters="auto"), engines).artifact
    assert first.status == "accepted"
    assert first.metrics["dropped_by_reason"] == {"exact_duplicate": 30}
    assert first.metrics["languages"] == {"en": first.metrics["kept"]}
    assert "JSON Lines" in first.metrics["sources"]["text"]["read_as"][0]
    assert next(documents(first.store))["url"].startswith("https://a.example/")
    assert run_stage(CorpusStage, grower.recipe(filters="auto"), None).reused

    grower.add("b", {"new": prose(99)})
    second = run_stage(CorpusStage, grower.recipe(filters="auto"), engines).artifact
    assert (second.manifest.parent.ref, second.metrics["files_read"]) == (str(first.ref), 1)


def test_dask_and_one_process_elsewhere_write_the_same_bytes(tmp_path, engines):
    here, there = Grower(tmp_path / "here"), Grower(tmp_path / "there")
    for grower in (here, there):
        grower.add("news/a", {n: prose(n % 50, sentences=20 + n % 3) for n in range(150)})
        grower.add("web/a", {n: prose(n) for n in range(40, 80)})
    on_dask = run_stage(CorpusStage, here.recipe(), engines).artifact.manifest.files
    files = there.build().artifact.manifest.files
    assert {(path, files[path]) for path in files if path != CHUNKS} < on_dask.items()


@pytest.mark.parametrize(
    "texts",
    [
        [prose(seed) for seed in range(3)],
        [prose(1)],
        [
            "我家的后面有一个很大的园，相传叫作百草园。现在是早已并屋子一起卖给朱文公的子孙了。",
            "鲁镇的酒店的格局，是和别处不同的：都是当街一个曲尺形的大柜台，柜里面预备着热水。",
            "我冒了严寒，回到相隔二千余里，别了二十余年的故乡去。时候既然是深冬。",
        ],
    ],
    ids=["three", "one", "chinese"],
)
def test_small_ordinary_corpora_pass(grower, engines, texts):
    grower.add("a", [{"text": text} for text in texts])
    artifact = run_stage(CorpusStage, grower.recipe(filters="auto"), engines).artifact
    assert (failed_checks(artifact), artifact.metrics["dropped"]) == ([], 0)


@pytest.mark.parametrize("content", ["[]", '{"text": " "}'], ids=["no records", "no text"])
def test_an_empty_corpus_is_refused(grower, engines, content):
    grower.add("a", []).write_text(content)
    artifact = run_stage(CorpusStage, grower.recipe(), engines).artifact
    assert "there are enough training documents" in failed_checks(artifact)


def test_a_truncated_archive_is_an_error(grower, engines):
    path = grower.add("a", {n: prose(n) for n in range(200)})
    path.write_bytes(gzip.compress(path.read_bytes())[:-200])
    with pytest.raises(InputError, match=r"a\.jsonl"):
        run_stage(CorpusStage, grower.recipe(), engines)


def test_a_missing_evaluation_set_is_refused_before_any_work(grower):
    grower.add("a", {1: prose(1)})
    with pytest.raises(InputError, match=r"corpus\.decontaminate"):
        runner_for(CorpusStage, grower.recipe(decontaminate=["nowhere"]))


def test_weights_rebuild_nothing(grower):
    grower.add("a", {1: prose(1)})
    plain, weighted, capped = (
        runner_for(CorpusStage, grower.recipe({"text": keys})).decide({}).order.fingerprint
        for keys in ({}, {"weight": 2}, {"max_documents": 2})
    )
    assert plain == weighted != capped


def test_the_stage_is_cheap_to_import():
    heavy = "{'numba', 'datasketch', 'dask', 'pandas'}"
    check = f"import sys, tasks.corpus.stage; sys.exit(str({heavy} & {{*sys.modules}} or '') or 0)"
    subprocess.run([sys.executable, "-c", check], check=True)
