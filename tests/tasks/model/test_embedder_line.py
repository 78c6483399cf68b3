"""`contrastive` through the line and a retrain, from an embedder and from a masked LM."""

import random

import numpy as np
import pyarrow.parquet as pq
import pytest
from sentence_transformers import SentenceTransformer

from danlu.errors import InputError
from danlu.formats.corpus import documents
from tasks.workflows.embed import Embedding, Request
from tasks.workflows.line import Line
from tasks.workflows.preview import preview
from tests.small_encoders import save_embedder
from tests.support import TOPICS
from tests.tasks.downstream.support import save_model
from tests.tasks.retrain.support import HERE, Project, made_by, run_here

SEA, FARM = (each.split() for each in TOPICS.values())


def stories(start, count):
    """Each tells of one thing of the sea in its odd sentences, and of its twin in the even."""

    def story(seed):
        dice = random.Random(seed)
        twins = dice.sample(range(len(SEA)), 2)
        words = ([(SEA, FARM)[n % 2][twin] for twin in twins] for n in range(4))
        ends = (dice.choice(SEA + FARM) for _ in range(4))
        return " ".join(f"The {a} finds the {b} of the {next(ends)}." for a, b in words)

    return [*map(story, range(start, start + count))]


def project_in(folder, **pretrain):
    project = Project(folder, tokenizer={}, pretrain=pretrain)
    project.add("01", stories(0, 300))
    return project


@pytest.mark.parametrize(
    ("keys", "method", "trainable"),
    [
        ({}, "contrastive", "words"),
        ({"method": "contrastive", "trainable": "all"}, "contrastive", "all"),
        ({"method": "roberta"}, "roberta", None),
        ({"masking": "whole-word"}, "roberta", None),
    ],
)
def test_the_method_follows_an_embedder_unless_told(tmp_path, keys, method, trainable):
    project = project_in(tmp_path, init_from=str(save_embedder(tmp_path / "start")), **keys)
    given = Line(project.recipe()).recipe.pretrain
    assert (given.method, given.trainable) == (method, trainable)


def test_an_embedder_keeps_its_modules_and_embeds_its_corpus(tmp_path):
    start = save_embedder(tmp_path / "start")
    project = project_in(tmp_path, init_from=str(start))
    assert preview(project.recipe(), 1)["method"] == "contrastive"
    model = project.run()["model"].artifact
    assert model.metrics["training_loss"] < model.metrics["initial_training_loss"]
    assert model.manifest.settings["learning_rate"] == pytest.approx(0.036 * 0.15, rel=0.1)
    assert all(each.reused for each in project.run().values())

    before, after = (
        SentenceTransformer(each, device="cpu") for each in (str(start), model.store.locate("hf"))
    )
    assert after.prompts == before.prompts and after.max_seq_length == 20
    changed = [n for n, x in after.state_dict().items() if not x.equal(before.state_dict()[n])]
    assert [name.rpartition("embeddings.word")[2] for name in changed] == ["_embeddings.weight"]

    corpus = project.workspace.get("corpus/test")
    project.workspace.purge("01-7", delete=True)
    request = Request("model/test@1", "corpus/test", "workspace", str(tmp_path), "v.parquet")
    Embedding(request).run(run_here, HERE)
    table, stored = pq.read_table(tmp_path / "v.parquet"), [*documents(corpus.store)]
    assert table["id"].to_pylist() == [each["id"] for each in stored] and len(stored) > 290
    expected = after.encode([each["text"] for each in stored])
    np.testing.assert_allclose(table["vector"].to_pylist(), expected, atol=1e-5)


@pytest.mark.parametrize("model_type", ["distilbert", "roberta", "modernbert", "electra"])
def test_a_masked_lm_becomes_an_embedder_and_held_out_pairs_promote_it(tmp_path, model_type):
    start = str(save_model(tmp_path / "start", model_type))
    keys = {"method": "contrastive", "steps": 40, "learning_rate": 3e-3, "batch_size": 16}
    project = project_in(tmp_path, init_from=start, **keys)
    report = project.retrain()
    [pairs] = report.verdict.metrics["comparisons"]
    assert report.result == "promote" and (pairs["name"], pairs["result"]) == (
        "new pairs",
        "better",
    )
    folder = project.workspace.get("model/test@champion").store.locate("hf")
    assert np.linalg.norm(
        SentenceTransformer(folder, device="cpu").encode("The tide.")
    ) == pytest.approx(1)

    project.add("02", stories(300, 300))
    made = made_by(report := project.retrain(retrain={"learning_rate": 1e-3}))
    assert made["model"].manifest.settings["weights"] == {"new/wire": 0.5, "old/wire": 0.5}
    assert [each["name"] for each in report.verdict.metrics["comparisons"]] == [
        "new pairs",
        "old pairs",
    ]


def test_one_long_document_is_refused_before_training(tmp_path):
    project = Project(
        tmp_path, tokenizer={}, pretrain={"init_from": str(save_embedder(tmp_path / "start"))}
    )
    project.add("01", [" ".join(stories(100 * n, 100)) for n in range(3)])
    with pytest.raises(InputError, match="tell documents apart"):
        project.run()
