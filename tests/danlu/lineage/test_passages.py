import pytest
from hypothesis import given
from hypothesis import strategies as st

from danlu.io.arrow import strings
from danlu.lineage.passages import Passage
from danlu.text.words import words
from tests.tasks.corpus.growing import page

FEW_WORDS = st.lists(st.sampled_from(["a", "B,", "丹"]), max_size=14).map(" ".join)


def plainly(passage, text):
    """The share that matches and whether it is in one piece, by the definition."""
    own, theirs = words(passage), f" {' '.join(words(text))} "
    width = min(len(own), 5)
    starts = [
        at for at in range(len(own) - width + 1) if f" {' '.join(own[at : at + width])} " in theirs
    ]
    matched = {at + offset for at in starts for offset in range(width)}
    return len(matched) / len(own), f" {' '.join(own)} " in theirs


def quoted(passage, text):
    pieces = Passage(passage).quotation(text)
    return "".join(f"[{each['text']}]" if each["matched"] else each["text"] for each in pieces)


@given(FEW_WORDS.filter(bool), st.lists(FEW_WORDS, max_size=8), st.integers(0, 13))
def test_shares_are_those_of_the_definition(passage, texts, cut):
    texts += [passage, f"{passage[: 2 * cut]} c {passage[cut:]}"]
    found = Passage(passage).overlaps(strings(texts))
    expected = {row: plainly(passage, text) for row, text in enumerate(texts)}
    measured = zip(found.shares.tolist(), found.verbatim.tolist(), strict=True)
    assert dict(zip(found.rows.tolist(), measured, strict=True)) == {
        row: each for row, each in expected.items() if each[0] > 0.5
    }
    assert found.verbatim.tolist() == sorted(found.verbatim, reverse=True)


@pytest.mark.parametrize(
    ("passage", "text", "expected"),
    [
        ("art of", "Start of\n the  Art, of war", "Start of the [Art, of] war"),
        ("café fine 1987", "un cafe\u0301 ﬁne １９８７年", "un [cafe\u0301 ﬁne １９８７]年"),
        ("炉火,纯青", "他的技艺炉火，纯青。", "他的技艺[炉火，纯青]。"),
        ("a b c d e f g h i j k", "z a b c d e X g h i j k", "z [a b c d e] X [g h i j k]"),
        (" 🔥🔥 ", "so 🔥 very 🔥🔥!", "so 🔥 very [🔥🔥]!"),
    ],
)
def test_the_matching_words_are_quoted_as_the_text_spells_them(passage, text, expected):
    assert Passage(passage).overlaps(strings(["other", text])).rows.tolist() == [1]
    assert quoted(passage, text) == expected


@pytest.mark.parametrize("start", [0, 80, 83, 165, 1994])
def test_a_long_text_is_quoted_where_it_matches(start):
    book = page("book", 2000)
    passage = " ".join(book.split()[start : start + 6])
    quotation = quoted(passage, book)
    assert f"[{passage}]" in quotation
    assert len(quotation) < 240
    assert f" {quotation.strip('…').replace('[', '').replace(']', '')} " in f" {book} "


def test_a_passage_that_is_scattered_over_a_long_text_is_still_quoted():
    book = page("book", 2000).split()
    passage = " ".join(book[100:105] + book[900:906] + book[1800:1805])
    assert f"[{' '.join(book[900:906])}]" in quoted(passage, " ".join(book))
