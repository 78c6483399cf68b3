"""What a model or its ancestors trained on is never scored as held-out text."""

import pytest

from danlu.formats.corpus import corpus_shards, documents, read_table
from danlu.kinds.novelty import Age, read_ages
from danlu.storage.records import Amendment
from danlu.storage.sources import ChecksumMemo
from tasks.core.runner import Runner
from tasks.corpus.stage import CorpusStage
from tasks.retrain.novelty import NoveltyStage
from tests.tasks.retrain.support import HERE, Project, stories

CONTINUED = {"init_from": "model/test@1", "steps": 4}
LENIENT = {"model": {"min_loss_drop": -10}}


def texts_of(corpus, split):
    return {each["text"] for each in documents(corpus.store) if each["split"] == split}


def make(stage, recipe, project, **inputs):
    memo = ChecksumMemo(project.workspace, recipe.name)
    return Runner(stage(recipe, project.workspace), memo).materialise(inputs, HERE).artifact


def test_losses_leave_out_what_an_ancestor_trained_on(project):
    trained = texts_of(project.workspace.get("corpus/test@1"), "train")
    made = project.run(corpus={"holdout": {"share": 0.5}}, pretrain=CONTINUED, gates=LENIENT)
    model, evaluation = made["model"].artifact.metrics, made["evaluation"].artifact.metrics
    spoilt = texts_of(made["corpus"].artifact, "holdout") & trained
    assert (evaluation["loss_split"], evaluation["spoilt_documents"]) == ("holdout", len(spoilt))
    # What is left is the first holdout, so training began at the loss that the ancestor ended on.
    before = project.workspace.get("model/test@1").metrics["validation_loss"]
    assert spoilt and model["initial_validation_loss"] == pytest.approx(before, abs=1e-4)
    assert evaluation["loss"] == pytest.approx(model["validation_loss"], abs=1e-3)


def test_with_nothing_unseen_the_loss_says_that_it_is_of_training_text(project):
    project.add("01", sorted(texts_of(project.workspace.get("corpus/test@1"), "train")))
    made = project.run(corpus={"holdout": {"share": 0.5}}, pretrain=CONTINUED, gates=LENIENT)
    evaluation = made["evaluation"].artifact.metrics
    assert evaluation["loss_split"] == "train"
    assert evaluation["spoilt_documents"] == made["corpus"].artifact.metrics["held_out"] > 0


@pytest.mark.parametrize("collected", [False, True])
def test_the_challengers_ancestor_of_another_name_spoils_held_out_text(project, collected):
    workspace = project.workspace
    ancestor = workspace.get("corpus/test@1")
    trained = sorted(texts_of(ancestor, "train"))
    edited = [f"{text} Corrected." for text in trained[:20]]
    joined = [] if collected else [" ".join(trained[n : n + 3]) for n in range(20, 50, 3)]
    project.add("01", [*edited, *joined, *stories(500, 20)])
    if collected:
        paths = [shard.path for shard in corpus_shards(ancestor.store)]
        workspace.amend(ancestor, Amendment(how="collected", files=dict.fromkeys(paths)))
        ancestor.store.remove("documents")

    other = Project(project.folder, name="other")
    recipe = other.recipe(corpus={"holdout": {"share": 0.5}}, pretrain=CONTINUED)
    corpus = make(CorpusStage, recipe, other)
    published = workspace.get("tokenizer/test@1")  # like a published model, it has no ancestry
    novelty = make(NoveltyStage, recipe, other, corpus=corpus, champion=published)
    [shard] = (each for each in corpus_shards(corpus.store) if each.split == "holdout")
    texts = read_table(corpus.store, shard.path)["text"].to_pylist()
    expected = [Age.SPOILT if text in edited + joined else Age.NEW for text in texts]
    assert read_ages(novelty.store, shard).tolist() == expected
    assert set(expected) == {Age.SPOILT, Age.NEW}
