"""The fingerprints that the last release gives, in a workspace that it wrote.

Text really goes through every stage up to the model, so an equal fingerprint there means that an
upgrade reuses the user's model. `python -m tests.released.test_fingerprints` prints the pins.
"""

import json
import tarfile
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest

from danlu.exporting import export
from danlu.recipe.studies import load_study
from danlu.storage import digest_of
from danlu.storage.champions import roll_back
from danlu.storage.sources import ChecksumMemo
from tasks.ablation.stage import AblationStage, Trial
from tasks.core.runner import Outcome, Runner
from tasks.core.workflow import Pass
from tasks.tokenizer.stage import ContinuedTokenizerStage
from tasks.workflows.line import Line
from tests.support import prose, write_jsonl
from tests.tasks.retrain.support import Project, run_here, stories

RELEASED = Path(__file__).with_name("fingerprints.json")

# Stages that differ from the release on purpose, each with a digest of its new fingerprints. Users
# build these once more. The failing test gives the digests to put here.
CHANGED = {
    "corpus": "3d9e65e9",
    "evaluation": "63df0216",
    "drift": "68c93172",
    "novelty": "9aeafaa2",
    "verdict": "71049727",
}

NEVER_REBUILT = ("tokenizer", "tokens", "mix", "model")
BUILT = ("pretrained", "corpus", "novelty", "tokenizer", "tokens", "mix")  # the rest need Ray
TOPIC = {"name": "topic", "kind": "classify", "path": "topic.jsonl"}
SIMILARITY = {"name": "alike", "kind": "sts", "path": "alike.jsonl"}
RECIPES = {
    "defaults": {},
    **{
        method: {"pretrain": {"method": method}}
        for method in ("bert", "spanbert", "mpnet", "mass", "bart")
    },
    "tuned": {
        "pretrain": {"size": "small", "epochs": 2, "learning_rate": 3e-4, "dropout": 0},
        "embeddings": {"calibration": "whitening"},
        "evaluate": {"tasks": [TOPIC, SIMILARITY]},
    },
    "chinese": {
        "corpus": {"sources": [{"name": "小说", "path": "小说", "weight": 2}], "filters": "none"},
        "tokenizer": {"level": "character", "vocab_size": 300},
        "pretrain": {"masking": "whole-word", "size": "base", "steps": "125K"},
        "compute": {"accelerator": "V100", "workers": 8},
    },
    "continued": {"pretrain": {"init_from": "./start", "steps": 100}},
}


class EndError(Exception):
    """The retrain has come to its verdict."""


def chinese(number):
    words = ["港口", "水手", "渔网", "灯塔", "看着", "经过", "需要", "麦田", "农夫", "果园", "的"]
    digits = str(7 ** (number + 200))
    return "".join(words[int(d)] + "的。"[n % 2] * (n % 3 == 2) for n, d in enumerate(digits))


def released_project(folder):
    with tarfile.open(Path(__file__).parents[1] / "fixtures/format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    project = Project(folder, tokenizer={})
    export(project.workspace.get("pretrained/start@1"), folder / "start")
    project.add("01", stories(0, 100))
    write_jsonl(folder / "小说/一.jsonl", [{"text": chinese(n)} for n in range(60)])
    rows = [{"text": prose(n, t, 1), "label": t} for n in range(900, 940) for t in ("sea", "farm")]
    write_jsonl(folder / TOPIC["path"], rows)
    pairs = [(prose(n, "sea", 1), prose(n, "farm", 1), n % 6) for n in range(900, 980)]
    keys = ("sentence1", "sentence2", "score")
    write_jsonl(folder / SIMILARITY["path"], [dict(zip(keys, p, strict=True)) for p in pairs])
    return project


def fingerprints(folder):
    """By kind, then by recipe."""
    project, found = released_project(folder), {}
    workspace = project.workspace

    def noting(title):
        def run(runner):
            kind, decision = runner.stage.kind, runner.decide(runner.inputs_among({}))
            found.setdefault(kind, {})[title] = decision.order.fingerprint
            if kind == "verdict":
                raise EndError
            if isinstance(runner.stage, ContinuedTokenizerStage):
                # The release made a copy, and what it trained from that must still be found.
                with patch.object(runner.stage, "stand_in", lambda _: None):
                    run_here(runner)
            # No two processors train the same bytes, so the release's own results stand in.
            stand_in = f"{kind}/test@{1 if kind == 'drift' else 2}"
            return run_here(runner) if kind in BUILT else Outcome(workspace.get(stand_in), True, "")

        return run

    for title, keys in RECIPES.items():
        own = {"name": "中文" if title == "chinese" else "line", "pretrain": {}, "tokenizer": {}}
        Pass(noting(title)).make_all(Line(Project(folder, **own | keys).recipe()).runners)

    roll_back(workspace, "test")  # to the champion that saw no purged text
    project.add("02", stories(100, 100))
    project.add("03", stories(200, 100))
    with suppress(EndError):
        project.retrain(noting("retrain"))

    trial = Trial("a", 1, workspace.get("model/test@2"), workspace.get("evaluation/test@2"))
    study = AblationStage(project.recipe(), workspace, load_study("span-objectives"), [trial], [])
    runner = Runner(study, ChecksumMemo(workspace, "test"))
    return found | {"ablation": {"study": runner.decide(runner.inputs_among({})).order.fingerprint}}


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return fingerprints(tmp_path_factory.mktemp("upgraded"))


@pytest.fixture(scope="module")
def released():
    return json.loads(RELEASED.read_text("utf-8"))


@pytest.mark.parametrize("kind", NEVER_REBUILT)
def test_with_the_same_text_an_upgrade_trains_nothing(today, released, kind):
    assert today[kind] == released[kind], "is a new setting missing from `added_settings`?"


def test_no_other_stage_changes_by_accident(today, released):
    changed = {
        kind: digest_of(today[kind])[:8] for kind in released if today[kind] != released[kind]
    }
    assert changed == CHANGED, f"if that is meant, write CHANGED = {json.dumps(changed)}"


def test_a_corpus_of_the_release_differs_only_by_the_upgrade(tmp_path):
    project = released_project(tmp_path)
    manifest = project.workspace.get("corpus/test@1").manifest

    def only_upgrades(**changes):
        runner = next(
            r for r in Line(project.recipe(**changes)).runners if r.stage.kind == "corpus"
        )
        return replace(runner.decide({}).order, sources=manifest.sources).only_upgrades(manifest)

    assert only_upgrades()
    assert not only_upgrades(corpus={**project.recipe().corpus.model_dump(), "filters": "web"})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(fingerprints(Path(scratch)), indent=1))
