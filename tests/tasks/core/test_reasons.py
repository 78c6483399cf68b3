"""A rebuild says why in the words of the recipe."""

import pytest

from danlu.exporting import export
from tasks.workflows.line import Line
from tests.tasks.retrain.support import HERE, run_here

SOURCE = {"name": "wire", "path": "wire"}


def reason(project, kind, **changes):
    steps = Line(project.recipe(**changes), kind).plan()
    return steps[-1].reason


@pytest.mark.parametrize(
    ("kind", "changes", "told"),
    [
        ("model", {"pretrain": {"steps": 400}}, "pretrain.steps: 30 → 400"),
        ("model", {"pretrain": {"mask_share": 0.3}}, "pretrain.mask_share: 0.15 → 0.3"),
        ("model", {"pretrain": {"size": "small"}}, "pretrain.size is now small"),
        ("model", {"pretrain": {"warmup_steps": 5}}, "pretrain.warmup_steps: unset → 5"),
        (
            "model",
            {"pretrain": {"steps": None, "epochs": 2}},
            "pretrain.steps: 30 → unset; pretrain.epochs: unset → 2",
        ),
        (
            "model",
            {"pretrain": {"learning_rate": None}},
            "pretrain.learning_rate: 0.002 → 0.001 (by default)",
        ),
        ("tokenizer", {"tokenizer": {"level": "character"}}, "tokenizer.level: byte → character"),
        ("corpus", {"corpus": {"holdout": {"share": 0.3}}}, "corpus.holdout.share: 0.2 → 0.3"),
        ("corpus", {"corpus": {"filters": "web"}}, "corpus.filters changed"),
        (
            "corpus",
            {"corpus": {"filters": {"preset": "none", "min_words": 3}}},
            "corpus.filters.min_words: unset → 3",
        ),
        (
            "corpus",
            {"corpus": {"sources": [SOURCE | {"dedup": "exact", "id_field": "id"}]}},
            "corpus.sources.wire.id_field: unset → id; corpus.sources.wire.dedup: near → exact",
        ),
        (
            "tokenizer",
            {"corpus": {"sources": [SOURCE | {"weight": 2}]}},
            "the shares of the sources have changed",
        ),
        ("evaluation", {}, "nothing has changed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_change_is_told_by_its_key_and_values(first_month, kind, changes, told):
    assert reason(first_month, kind, **changes) == told


def test_giving_up_a_starting_model_is_not_told_as_new_settings(project):
    export(project.workspace.get("model/test"), project.folder / "start")
    started = project.recipe(pretrain={"init_from": "./start"}, tokenizer={"vocab_size": None})
    Line(started, "tokenizer").run(run_here, HERE)
    told = reason(project, "tokenizer", tokenizer={"vocab_size": 380})
    assert told.startswith("pretrain.init_from is no longer set") and "level" not in told


def test_a_continued_model_does_not_blame_the_keys_of_a_new_one(promoted):
    [model] = [each for each in promoted[1].outcomes if each.artifact.ref.kind == "model"]
    assert "its tokens are now mix/test@1" in model.reason
    assert "pretrain." not in model.reason and "weights" not in model.reason
