"""Against scikit-learn, SciPy, rouge-score and worked examples."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from scipy import stats
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from danlu.datasets.entities import entities_of, tags_of
from danlu.datasets.metrics import (
    answer_scorer,
    averaging,
    entity_scorer,
    intervals,
    medians,
    multi_label,
    regression,
    rouge,
    single_label,
    summary_sentences,
)
from danlu.recipe.evaluate import SummarizeTask
from tasks.downstream.kinds.summarize import read_summaries

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")
ROUGE = RougeScorer(["rouge1", "rouge2", "rougeL", "rougeLsum"], use_stemmer=True)


def pairs_of(values):
    return st.lists(st.tuples(values, values), min_size=2, max_size=30).map(
        lambda p: [*zip(*p, strict=True)]
    )


def on_all(scorer, count):
    return scorer(np.arange(count))


def percent(**scores):
    return pytest.approx({name: 100 * score for name, score in scores.items()}, abs=1e-6)


@given(pairs_of(st.sampled_from("abcd")))
def test_classes(pair):
    assert on_all(single_label(*pair, positive=None), len(pair[0])) == percent(
        accuracy=metrics.accuracy_score(*pair),
        f1=metrics.f1_score(*pair, average="macro"),
        matthews=metrics.matthews_corrcoef(*pair),
    )


@given(pairs_of(st.sampled_from("01")))
def test_f1_of_two_classes_is_the_positive_ones(pair):
    expected = metrics.f1_score(*pair, labels=["1"], average="macro", zero_division=0)
    assert on_all(single_label(*pair, "1"), len(pair[0]))["f1"] == pytest.approx(100 * expected)


@given(pairs_of(st.sets(st.sampled_from("abcd"))))
def test_several_labels(pair):
    gold, guess = [*pair[0], set("ab")], [*pair[1], set("cd")]
    tables = [
        MultiLabelBinarizer(classes=list("abcd")).fit_transform(each) for each in (gold, guess)
    ]
    assert on_all(multi_label(gold, guess), len(gold)) == percent(
        f1=metrics.f1_score(*tables, average="micro"),
        macro_f1=metrics.f1_score(*tables, average="macro"),
        accuracy=metrics.accuracy_score(*tables),
    )


@given(pairs_of(st.integers(0, 10)))
def test_correlations_with_ties(pair):
    gold, guess = [*pair[0], 11], [*pair[1], -1]
    assert on_all(regression(gold, guess), len(gold)) == percent(
        pearson=stats.pearsonr(gold, guess).statistic,
        spearman=stats.spearmanr(gold, guess).statistic,
    )


def test_a_constant_guess_has_no_correlation():
    assert on_all(regression([1, 2, 3], [0.1] * 3), 3) == {"pearson": 0, "spearman": 0}


@pytest.mark.parametrize(
    "tags",
    [
        "B-PER I-PER B-PER O B-LOC",
        "I-PER I-PER B-PER O I-LOC",
        "B-PER E-PER S-PER O S-LOC",
        "B-PER L-PER U-PER O U-LOC",
    ],
)
def test_every_tagging_scheme_gives_the_same_entities(tags):
    entities = entities_of(tags.split())
    assert entities == [[0, 2, "PER"], [2, 3, "PER"], [4, 5, "LOC"]]
    assert tags_of(entities, 5) == ["B-PER", "I-PER", "B-PER", "O", "B-LOC"]


def test_an_entity_needs_both_ends_and_its_type():
    gold = [[[0, 2, "PER"], [4, 5, "LOC"]], [[1, 2, "ORG"]]]
    guess = [[[0, 1, "PER"], [4, 5, "LOC"]], [[1, 2, "LOC"], [3, 4, "PER"]]]
    assert on_all(entity_scorer(gold, guess), 2) == percent(f1=2 / 7, precision=1 / 4, recall=1 / 3)


@pytest.mark.parametrize(
    ("references", "answer", "chinese", "f1", "exact"),
    [
        (["The Denver Broncos"], "denver broncos.", False, 1, 1),
        (["Levi's Stadium", "in Santa Clara"], "Santa Clara, California", False, 2 / 3, 0),
        ([], "", False, 1, 1),
        ([], "Paris", False, 0, 0),
        (["Paris"], "", False, 0, 0),
        (["《战国无双3》"], "战国无双3。", True, 1, 1),
        (["光荣和ω-force"], "光荣", True, 2 / 3, 0),
        (["北京大学"], "大学在北京", True, 4 / 9, 0),
    ],
)
def test_answers(references, answer, chinese, f1, exact):
    scores = on_all(answer_scorer([references], [answer], chinese), 1)
    assert scores == percent(f1=f1, exact_match=exact)


def assert_same_as_rouge_score(reference, summary):
    expected = ROUGE.score(*("\n".join(summary_sentences(text)) for text in (reference, summary)))
    assert rouge(reference, summary) == pytest.approx({k: v.fmeasure for k, v in expected.items()})


TEXTS = st.lists(
    st.sampled_from(["The", "cats", "cat", "running", "runs", "café", "3.5", "a", ".", "\n"])
)


@given(TEXTS.map(" ".join), TEXTS.map(" ".join))
def test_rouge(reference, summary):
    assert_same_as_rouge_score(reference, summary)


def test_rouge_on_real_summaries(real_data):
    path = str(real_data / "cnndm/cnndm-sample.jsonl.gz")
    task = SummarizeTask(name="cnndm", kind="summarize", path=path, text_field="expert_summary")
    for each in read_summaries({"cnndm": path}, task).splits["test"][:60]:
        assert_same_as_rouge_score(each.target, each.text)


def test_rouge_counts_chinese_by_character_and_russian_by_word():
    scores = rouge("今天天气很好。", "今天很好")
    assert scores == pytest.approx({"rouge1": 0.8, "rouge2": 0.5, "rougeL": 0.8, "rougeLsum": 0.8})
    assert rouge("Мама мыла раму", "мама мыла окно")["rouge1"] == pytest.approx(2 / 3)


def test_an_interval_is_the_binomial_one_and_widens_with_disagreeing_seeds():
    good, bad = (averaging([{"accuracy": n < hits} for n in range(400)]) for hits in (320, 200))
    assert intervals([good], 400)["accuracy"] == pytest.approx((76.1, 83.9), abs=0.6)
    assert intervals([good, bad], 400)["accuracy"][0] < 50
    assert medians([{"f1": 1}, {"f1": 9}, {"f1": 2}]) == {"f1": 2}
