import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from danlu import DanluError, InputError, Workspace
from data_quality.checks import between
from data_quality.measurements import Measurements
from tasks.core.stage import Built, Stage
from tests.support import make_recipe, run_stage, runner_for


class Copy(Stage):
    """Joins its source's files. Small enough to show the runner's own behaviour."""

    kind, version, payload, grows = "corpus", 1, ("text",), True

    def prepare(self, memo):
        return {"text": memo.source_files(self.recipe.corpus.sources[0].path, "")}

    def settings(self, inputs):
        return {"seed": self.recipe.seed}

    def build(self, job):
        job.output.write(
            "text", b"".join(Path(f.location).read_bytes() for f in job.sources["text"])
        )
        return Built({"resumed": job.work.exists("progress")})

    def measure(self, job, built):
        return Measurements(tables={"rows": [{"size": len(job.output.read("text"))}]})

    def checks(self):
        return [between("big enough", "rows", "size", low=self.recipe.gates.corpus.min_documents)]


class Crashing(Copy):
    def build(self, job):
        job.work.write("progress", b"half")
        job.output.write("text", b"half")
        raise KeyboardInterrupt


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "line" / "text").mkdir(parents=True)
    (tmp_path / "line" / "text" / "a.txt").write_text("one")
    return tmp_path / "line"


def run(folder, stage=Copy, **sections):
    return run_stage(stage, make_recipe(folder, **sections), engines=None)


def test_an_unchanged_stage_is_reused_even_after_a_move(folder):
    first = run(folder)
    second = run(shutil.move(folder, folder.with_name("moved")))
    assert (first.reused, second.reused) == (False, True)
    assert second.artifact.manifest.encode() == first.artifact.manifest.encode()
    assert second.artifact.store.read("text") == b"one"


def test_every_rebuild_says_why(folder):
    run(folder)
    (folder / "text" / "a.txt").write_text("two")
    assert run(folder).reason == "text: a.txt changed"
    (folder / "text" / "b.txt").write_text("three")
    third = run(folder, seed=2)
    assert third.reason == "text: b.txt added; seed: 1 → 2"
    assert (str(third.artifact.ref), third.artifact.manifest.parent.ref) == (
        "corpus/test@3",
        "corpus/test@2",
    )


def test_equal_content_has_one_digest_however_it_was_made(folder):
    first, second = run(folder).artifact.manifest, run(folder, seed=2).artifact.manifest
    assert first.fingerprint != second.fingerprint
    assert first.content == second.content


def test_new_thresholds_judge_again_and_rebuild_nothing(folder):
    run(folder)
    strict = {"corpus": {"min_documents": 4}}
    assert runner_for(Copy, make_recipe(folder, gates=strict)).decide({}).action == "judge"
    refused, accepted = run(folder, gates=strict), run(folder)
    assert (refused.reused, refused.artifact.status) == (True, "refused")
    assert (accepted.reused, accepted.artifact.status) == (True, "accepted")
    workspace = Workspace(folder / "workspace")
    assert len(workspace.artifacts()) == 1
    assert workspace.store.exists(refused.artifact.judgement.data_docs)


def test_a_refused_version_is_kept_but_is_no_parent(folder):
    gates = {"corpus": {"min_documents": 3}}
    run(folder, gates=gates)
    (folder / "text" / "a.txt").write_text("x")
    assert run(folder, gates=gates).artifact.status == "refused"
    assert run(folder, gates=gates).reused
    (folder / "text" / "a.txt").write_text("mended")
    assert run(folder, gates=gates).artifact.manifest.parent.ref == "corpus/test@1"


def test_an_interrupted_build_leaves_its_work_and_no_artifact(folder):
    with pytest.raises(KeyboardInterrupt):
        run(folder, Crashing)
    store = Workspace(folder / "workspace").store
    assert (store / "data").walk() == (store / "manifests").walk() == []
    assert run(folder).artifact.metrics == {"resumed": True}
    assert (store / "work").walk() == []


def test_two_runs_at_once_build_once(folder):
    runners = [runner_for(Copy, make_recipe(folder)) for _ in range(2)]
    for runner in runners:
        runner._judge = lambda artifact: artifact  # Great Expectations has one context a process
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(lambda runner: runner.materialise({}, None), runners))
    assert sorted(outcome.reused for outcome in outcomes) == [False, True]
    assert {str(outcome.artifact.ref) for outcome in outcomes} == {"corpus/test@1"}


def test_another_recipes_thresholds_do_not_refuse_a_shared_artifact(folder):
    run(folder)
    other = run(folder, name="other", gates={"corpus": {"min_documents": 99}})
    assert (other.reused, other.artifact.status) == (True, "refused")
    assert Workspace(folder / "workspace").get("corpus/test").status == "accepted"


def test_a_file_that_changes_during_the_run_is_not_committed(folder):
    runner = runner_for(Copy, make_recipe(folder))
    (folder / "text" / "a.txt").write_text("two")
    with pytest.raises(DanluError, match="changed during the run"):
        runner.materialise({}, None)
    assert Workspace(folder / "workspace").artifacts() == []


def test_deleted_data_is_not_taken_for_reusable(folder):
    run(folder).artifact.store.remove()
    with pytest.raises(InputError, match="are gone"):
        run(folder)


def test_a_new_setting_rebuilds_only_when_it_leaves_the_old_behaviour(folder):
    class Released(Copy):
        def settings(self, inputs):
            return {"sources": {"新闻.a": {"dedup": True}}}

    def upgraded(optimizer="adamw", trim=False):
        class Upgraded(Copy):
            added_settings = {"optimizer": "adamw", "sources.*.trim": False}

            def settings(self, inputs):
                return {
                    "optimizer": optimizer,
                    "sources": {"新闻.a": {"dedup": True, "trim": trim}},
                }

        return run(folder, Upgraded)

    first = run(folder, Released)
    assert upgraded().artifact == first.artifact
    assert upgraded(trim=True).reason == "its trim changed"
    assert upgraded("muon").artifact.manifest.settings["optimizer"] == "muon"


def test_deciding_writes_nothing(folder):
    assert runner_for(Copy, make_recipe(folder)).decide({}).action == "build"
    assert not (folder / "workspace").exists()
