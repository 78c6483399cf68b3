import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers.implementations import ByteLevelBPETokenizer
from tokenizers.processors import RobertaProcessing

from danlu.formats.verdict import Comparison
from danlu.recipe.retrain import Trial
from danlu.text.passages import Passage, halve
from tasks.retrain.ruling import Evidence, Rules, paired_interval
from tasks.retrain.text_loss import ModelTokenizer, make_blanks
from tests.support import prose

TEXTS = [prose(1), "鲁迅在北京写了《狂人日记》，后来又去了上海。" * 8, prose(2, "farm") + "丹炉😀"]


def reader_of(size):
    learner = ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    learner.train_from_iterator(TEXTS[:2], size, special_tokens=specials, show_progress=False)
    learner.post_processor = RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    return ModelTokenizer(learner._tokenizer, 4, 32)


def blanked(question, reader):
    """Each sequence as text, and the tokens in its blanks."""
    for ids, places in question["sequences"]:
        assert len(ids) <= reader.length and {ids[n] for n in places} <= set(question["choices"])
        spelt = [reader.tokenizer.id_to_token(id_) for id_ in ids]
        shown = "".join("_" if n in places else token for n, token in enumerate(spelt))
        yield shown, [spelt[n] for n in places]


@pytest.mark.parametrize("sizes", [(300, 300), (290, 340)])
def test_both_models_get_the_same_text_blanks_and_choices(sizes):
    readers = dict(zip(("challenger", "champion"), map(reader_of, sizes), strict=True))
    blanks = make_blanks([Passage(str(n), text) for n, text in enumerate(TEXTS)], readers, [1, 2])
    one, other = (list(blanked(blanks.questions[role], readers[role])) for role in readers)
    assert one == other and set(blanks.passages) >= {0, 2}
    assert one[0] != one[1]  # the second seed blanks other tokens
    assert len({len(question["choices"]) for question in blanks.questions.values()}) == 1
    assert (blanks.coverage == 1) == blanks.same_tokenizer == (sizes[0] == sizes[1])


@given(st.text("ab 。\n汉", max_size=200), st.integers(1, 50))
def test_halving_loses_nothing(text, longest):
    parts = list(halve(text, lambda part: len(part) <= longest))
    assert "".join(parts) == text and max(map(len, parts)) <= longest


def test_few_examples_of_equal_models_rarely_show_a_difference():
    dice, alarms = np.random.default_rng(1), 0
    for _ in range(60):
        gains = dice.normal(size=10)
        low, high = paired_interval(lambda chosen, _, gains=gains: gains[chosen].sum(), 10)
        alarms += not low <= 0 <= high
    assert 0 < alarms <= 6


def comparison(subject, gain, interval, take_down=False):
    evidence = Evidence(subject, subject, "loss", 1, gain=gain, interval=interval, doubt="too few")
    return Rules(Trial(), take_down).compare(evidence)


def rule(evidence, take_down=False):
    return Rules(Trial(), take_down).answer([comparison(*each, take_down) for each in evidence])


BETTER = ("new text", 5, (3, 7))


@pytest.mark.parametrize(
    ("evidence", "answer"),
    [
        ([BETTER, ("old text", -1, (-1.9, 0)), ("task", -0.5, (-3, 2))], "promote"),
        ([BETTER, ("old text", -1, None)], "promote"),
        ([BETTER, ("old text", -3, None)], "cannot tell"),
        ([BETTER, ("old text", -1, (-3, 1))], "cannot tell"),
        ([BETTER, ("task", -2, (-5, 1))], "cannot tell"),
        ([("new text", 1, (-1, 3)), ("task", 9, (8, 10))], "cannot tell"),
        ([("new text", 30, None)], "cannot tell"),
        ([BETTER, ("old text", -4, (-5, -3))], "refuse"),
        ([("new text", None, None), ("task", -2, (-3, -0.5))], "refuse"),
        ([("new text", -1, (-2, -0.1))], "refuse"),
        ([("new text", 0.002, (0.001, 0.003)), ("old text", 1, (0.5, 2))], "cannot tell"),
        ([("task", 2, (1, 3)), ("task", -0.5, (-3, 2))], "promote"),
        ([("task", 0.5, (-1, 2))], "cannot tell"),
    ],
)
def test_the_answer_follows_the_rules(evidence, answer):
    assert rule(evidence)[0] == answer


@pytest.mark.parametrize(
    ("evidence", "answer"),
    [
        ([("old text", -1, (-1.5, -0.5))], "promote"),
        ([("new text", -9, None), ("old text", -3, (-7, 1)), ("task", -2, (-5, 1))], "promote"),
        ([("old text", -3, (-5, -1))], "refuse"),
        ([("old text", 1, (0, 2)), ("task", -2, (-3, -1))], "refuse"),
        ([("old text", -9, None)], "cannot tell"),
        ([("old text", 1, (0, 2)), ("task", None, None)], "promote"),
        ([("task", None, None)], "cannot tell"),
    ],
)
def test_after_a_take_down_it_is_enough_not_to_be_measurably_worse(evidence, answer):
    assert rule(evidence, take_down=True)[0] == answer


def test_a_refusal_gives_only_its_own_reasons():
    _, [reason] = rule([BETTER, ("old text", -4, (-5, -3))])
    assert "loss is 4.00% higher" in reason and "beyond the 2% allowed" in reason


@pytest.mark.parametrize("subject", ["old text", "task"])
def test_a_measurable_loss_is_never_shown_as_held(subject):
    slipped = comparison(subject, -0.72, (-0.91, -0.54))
    assert slipped.result == "slightly worse"
    assert comparison(subject, -0.72, (-1.5, 0.1)).result == "held"
    stored = slipped.model_dump() | {"result": "held"}
    assert Comparison.model_validate(stored).result == "slightly worse"
