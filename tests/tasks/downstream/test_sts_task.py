import json

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from danlu.errors import InputError
from danlu.workspace import Workspace
from ray_train.embeddings.encoder import Encoder
from tasks.downstream.kind import Setup
from tasks.downstream.model import ModelFacts
from tasks.evaluation.stage import EvaluationStage
from tasks.workflows.evaluate import Scoring
from tests.small_encoders import encoder_artifact, scored_pairs, sentences, write_pairs
from tests.support import corpus_of, make_recipe, runner_for
from tests.tasks.downstream.support import IN_PROCESS

TEST = scored_pairs(60)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sts")
    encoder_artifact(Workspace(folder / "workspace"))
    write_pairs(folder / "stsb/test.csv", TEST)
    write_pairs(folder / "stsb/train.csv", scored_pairs(140, start=100))
    write_pairs(folder / "semeval/news.test.csv", TEST[:20])
    write_pairs(folder / "semeval/forums.test.csv", TEST[20:])
    labels = [f"{a}\t{b}\t{'not_' * (score < 3)}entailment\n" for a, b, score in TEST]
    (folder / "qnli.tsv").write_text("question\tsentence\tlabel\n" + "".join(labels))
    (folder / "text.txt").write_text("\n".join(sentences(100)))
    (folder / "glove.txt").write_text("ship 1 0\ntide 1 1\nbarn 0 1\nthe 1 2\n")
    return folder


def runner(folder, tasks, *overrides):
    return Scoring.on_tasks("model/test", tasks, None, overrides, "workspace", folder).runners[0]


@pytest.fixture(scope="module")
def evaluation(folder):
    tasks = ["sts:stsb", "sts:semeval", "sts:qnli.tsv"]
    overrides = ["stsb.word_vectors=glove.txt", "stsb.flow.epochs=1", "semeval.calibrations=[]"]
    scoring = runner(folder, tasks, *overrides, "qnli.poolings=[mean]", "qnli.seeds=1")
    return scoring.materialise(scoring.inputs_among({}), IN_PROCESS).artifact


def test_every_pooling_is_scored_bare_and_calibrated(evaluation):
    poolings, calibrations = ("cls", "mean", "last-two", "first-last"), ("", "+flow", "+whitening")
    names = [f"spearman/{pooling}{each}" for pooling in poolings for each in calibrations]
    scores = evaluation.metrics["tasks"]["stsb"]
    assert evaluation.status == "accepted"
    assert [*scores] == ["spearman", *names, "spearman/word-vectors"]
    assert scores.pop("spearman") == pytest.approx(scores["spearman/mean"], abs=0.01)
    assert len(set(scores.values())) == len(scores)


def test_scores_are_those_of_a_direct_computation(evaluation, folder):
    model = Workspace(folder / "workspace").get("model/test").store.locate("hf")
    texts = [text for pair in [*TEST, *scored_pairs(140, start=100)] for text in pair[:2]]
    pooled = Encoder(model, 64, torch.device("cpu")).encode(texts, ["first-last"])["first-last"]
    variances, axes = np.linalg.eigh(np.cov(pooled.numpy().T))
    whitened = (pooled - pooled.mean(0)).double() @ torch.tensor(axes / variances.clip(1e-6) ** 0.5)
    for name, vectors in {"first-last": pooled, "first-last+whitening": whitened}.items():
        cosines = torch.cosine_similarity(vectors[:120:2], vectors[1:120:2])
        expected = 100 * spearmanr(cosines, [score for _, _, score in TEST]).statistic
        found = evaluation.metrics["tasks"]["stsb"][f"spearman/{name}"]
        assert found == pytest.approx(expected, abs=0.1)


def test_a_flows_score_is_the_median_of_its_seeds_and_all_predictions_are_kept(evaluation):
    details, metric = evaluation.metrics["details"]["stsb"], "spearman/mean+flow"
    by_seed = [run["scores"][metric] for run in details["runs"]]
    assert evaluation.metrics["tasks"]["stsb"][metric] == sorted(by_seed)[1]
    rows = [*map(json.loads, evaluation.store.read(details["predictions"]).splitlines())]
    assert len({each["mean+flow"] for each in rows[0]["predictions"]}) == 3
    kept = [row["predictions"][2]["mean+flow"] for row in rows]
    assert 100 * spearmanr(kept, [row["target"] for row in rows])[0] == pytest.approx(by_seed[2])
    assert details["baseline"]["scores"][metric] > 50
    assert details["fitted_on"] == "target: 400 sentences of the task, scored ones included"


def test_subsets_are_reported_and_weighted_by_size(evaluation):
    [run] = evaluation.metrics["details"]["semeval"]["runs"]
    news, forums = (run["subsets"][f"{n}.test.csv"]["spearman/cls"] for n in ("news", "forums"))
    whole = evaluation.metrics["tasks"]["semeval"]["spearman/cls"]
    assert whole == pytest.approx((news + 2 * forums) / 3, abs=1e-4)


def test_qnli_is_scored_by_auc(evaluation):
    scores = evaluation.metrics["tasks"]["qnli"]
    assert [*scores] == ["auc", "auc/mean", "auc/mean+flow", "auc/mean+whitening"]
    assert scores["auc/mean+whitening"] > 60


def plan(folder, task, *overrides):
    [kind] = runner(folder, [task], *overrides).stage.kinds.values()
    return kind.plan(Setup(ModelFacts(), seed=1, on_gpu=False))


def test_other_sentences_and_subsamples_are_used_and_named(folder):
    planned = plan(folder, "sts:stsb", "fit_on=text.txt", "max_sentences=70", "max_examples=10")
    assert (len(planned.train), len(planned.scored)) == (70, 10)
    assert all(each.text in (folder / "text.txt").read_text() for each in planned.train)
    assert planned.notes == [
        "`spearman` is by mean pooling",
        "scored a subsample of 10 of 60 examples",
        "calibrated without labels on text.txt: a sample of 70 of 199 sentences",
        "too few sentences to whiten 768 dimensions: set whitening_dimensions",
    ]


def test_the_corpus_can_be_fitted_on_in_the_line_only(folder):
    corpus = corpus_of(Workspace(folder / "workspace"), {("sea", "train"): ["A ship. A net."] * 9})
    task = {"name": "stsb", "kind": "sts", "path": "stsb", "fit_on": "corpus"}
    stage = runner_for(EvaluationStage, make_recipe(folder, evaluate={"tasks": [task]})).stage
    planned = stage.plans({"corpus": corpus, "model": stage.workspace.get("model/test")})["stsb"]
    assert {each.text for each in planned.train} == {"A ship.", "A net."}
    assert planned.details["fitted_on"] == "corpus: a sample of 18 sentences"
    with pytest.raises(InputError, match="is for a recipe"):
        plan(folder, "sts:stsb", "fit_on=corpus")


def test_a_task_that_cannot_be_scored_is_refused_when_it_is_planned(folder):
    write_pairs(folder / "flat.csv", [(first, second, 3) for first, second, _ in TEST])
    with pytest.raises(InputError, match="the same score"):
        plan(folder, "sts:flat.csv")
    with pytest.raises(InputError, match="not a word and its vector"):
        plan(folder, "sts:stsb", "word_vectors=text.txt")
