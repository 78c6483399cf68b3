import pytest

from benchmarks.months import shuffled
from tasks.core.runner import GateRefusedError
from tasks.retrain.drift import DriftStage
from tests.support import prose
from tests.tasks.retrain.support import Project, garbage, made_by, run_here, stories


class PassedError(Exception):
    pass


def up_to_drift(runner):
    if runner.stage.kind not in ("corpus", "drift"):
        raise PassedError
    return run_here(runner)


def refusal_of(project, **changes):
    """The failed checks, by their recipe keys."""
    with pytest.raises((GateRefusedError, PassedError)) as caught:
        project.retrain(up_to_drift, **changes)
    failures = getattr(caught.value, "failures", [])
    assert all(each.advice in caught.value.fix for each in failures)
    return {each.setting.removeprefix("gates.drift."): each for each in failures}


@pytest.mark.parametrize(
    ("texts", "key"),
    [
        ([prose(n, sentences=60) for n in range(100, 130)], "max_length_ratio"),
        ([*stories(100, 20), *[""] * 30], "max_drop_rise"),
        ([*stories(100, 20), *[prose(999, sentences=6)] * 30], "max_drop_rise"),
    ],
)
def test_each_fault_trips_its_own_check(project, texts, key):
    project.add("02", texts)
    assert list(refusal_of(project)) == [key]


def test_another_language_is_refused_with_examples(project):
    corpus = {"filters": "auto"}
    (project.folder / "wire/01.jsonl").unlink()
    project.add("01", stories(0, 100))
    assert not refusal_of(project, corpus=corpus, gates={"drift": {"enabled": False}})
    told = "第{}号船今天早上离开了港口，船长说海上的风浪很大，他们要在{}天以后才能回到岛上。"
    project.add("02", [told.format(n, n * 7) + told[::-1][n : n + 30] for n in range(30)])
    finding = refusal_of(project, corpus=corpus)["max_language_shift"]
    assert "港口" in finding.examples[0].text


def test_volume_is_judged_both_ways(project):
    (project.folder / "wire/01.jsonl").unlink()
    project.add("02", stories(100, 100))
    refusal = refusal_of(project, gates={"drift": {"max_growth": 0.001}})
    assert set(refusal) == {"max_growth", "max_lost_share"}


def test_a_new_source_that_swamps_the_corpus_is_refused(project):
    (project.folder / "blogs").mkdir()
    project.add("02", stories(100, 200)).rename(project.folder / "blogs/02.jsonl")
    sources = [{"name": name, "path": name} for name in ("wire", "blogs")]
    assert list(refusal_of(project, corpus={"sources": sources})) == ["max_source_shift"]


def test_garbage_cannot_hide_behind_later_text_and_leaves_no_trace(project):
    bad = project.add("02", garbage(40))
    finding = refusal_of(project)["min_tokenizer_fit"]
    assert "wire: 02.jsonl" in finding.advice and finding.examples[0].id.startswith("02-")

    project.add("03", stories(100, 600))
    assert refusal_of(project)["min_tokenizer_fit"].observed.endswith("(wire: 02.jsonl)")

    bad.unlink()
    assert not refusal_of(project)
    assert project.workspace.get("corpus/test@4").manifest.parent.ref == "corpus/test@1"
    assert project.workspace.get("drift/test").metrics["baseline"] == "corpus/test@1"


def test_a_change_that_is_meant_needs_accepting_only_once(project):
    project.add("02", garbage(40))
    assert refusal_of(project)
    assert not refusal_of(project, gates={"drift": {"enabled": False}})
    assert not refusal_of(project)


def test_text_that_the_champion_trained_on_is_not_held_out_text(project):
    project.add("02", stories(100, 10))
    keys = {"corpus": {"holdout": {"share": 0.5}}, "retrain": {"min_new_bytes": "1GB"}}
    novelty = made_by(project.retrain(**keys))["novelty"].metrics
    first = project.workspace.get("corpus/test@1").metrics
    assert novelty["spoilt_held_out_documents"] == first["kept"] - novelty["old_documents"] > 0
    assert novelty["old_held_out_documents"] == first["held_out"]


def test_scrambled_words_are_refused_and_quoted(project):
    project.add("02", [shuffled(text.split(), " ") for text in stories(100, 100)])
    refusal = refusal_of(project)
    assert list(refusal) == ["max_scrambled_rise"]
    assert refusal["max_scrambled_rise"].examples[0].id.startswith("02-")


def test_junk_that_is_appended_to_earlier_documents_is_judged_as_new(tmp_path):
    project, logs = Project(tmp_path), [prose(n, sentences=3000) for n in range(2)]
    project.add("01", [*logs, *stories(2, 30)])
    project.run(pretrain={"steps": 5})
    ends = [shuffled(prose(n, sentences=300).split(), " ") for n in (50, 51)]
    project.add("01", [*map(" ".join, zip(logs, ends, strict=True)), *stories(2, 30)])
    assert list(refusal_of(project)) == ["max_scrambled_rise"]


def test_a_pass_from_a_release_with_fewer_checks_does_not_stand(project, monkeypatch):
    project.add("02", garbage(40))
    with monkeypatch.context() as earlier:
        earlier.setattr(DriftStage, "version", 1)
        assert not refusal_of(project, gates={"drift": {"enabled": False}})
    assert "min_tokenizer_fit" in refusal_of(project)
