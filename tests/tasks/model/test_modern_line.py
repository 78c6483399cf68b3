"""ModernBERT and the stock classes, from the start of a line to a retrain's verdict."""

import pytest
import transformers

from danlu.recipe.pretrain import Pretrain
from danlu.storage.champions import promote
from tests.tasks.downstream.support import save_model
from tests.tasks.retrain.support import Project, made_by, stories


@pytest.mark.parametrize(
    ("model_type", "keys", "method"),
    [
        ("modernbert", {}, "modernbert"),
        ("modernbert", {"mask_share": 0.2}, "modernbert"),
        ("modernbert", {"method": "roberta"}, "roberta"),
        ("bart", {}, "bart"),
        ("bart", {"mask_share": 0.2}, "roberta"),  # which is then refused, with the reason
        ("bert", {}, "roberta"),
        ("albert", {}, "roberta"),
    ],
)
def test_the_method_follows_the_start_unless_told(model_type, keys, method):
    assert Pretrain(**keys).continuing(model_type, is_embedder=False).method == method


@pytest.mark.parametrize(
    ("model_type", "method"), [("modernbert", "modernbert"), ("albert", "roberta")]
)
def test_a_published_model_learns_new_words_and_is_retrained(tmp_path, model_type, method):
    start = str(save_model(tmp_path / "start", model_type))
    keys = {"init_from": start, "steps": 40, "learning_rate": 3e-3}
    project = Project(tmp_path, tokenizer={"add_words": ["foghorn"]}, pretrain=keys)
    project.add("01", stories(0, 100))
    made = project.run()
    model = made["model"].artifact
    assert model.manifest.settings["method"] == method
    assert made["evaluation"].artifact.metrics["loss"] < model.metrics["initial_validation_loss"]
    filler = transformers.pipeline("fill-mask", model.store.locate("hf"))
    assert filler.model.config.model_type == model_type
    assert filler("The <mask> sounds.", targets=["foghorn"])[0]["token_str"] == "foghorn"
    assert all(each.reused for each in project.run().values())

    promote(project.workspace, "test", model)
    project.add("02", stories(100, 100))
    report = project.retrain()
    second = made_by(report)["model"]
    assert [each["name"] for each in report.verdict.metrics["comparisons"]][:2] == [
        "new text",
        "old text",
    ]
    assert (second.manifest.settings["method"], second.metrics["initialised_tensors"]) == (
        method,
        [],
    )
