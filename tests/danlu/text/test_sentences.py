import sentencex
from hypothesis import given
from hypothesis import strategies as st

from danlu.text.sentences import sentence_starts

FRAGMENTS = [
    *' \n\r\x1c\xa0\u3000\0.?"“”(。乡😀',
    "\n\n",
    "\r\n\r\n",
    ". The",
    "Mr.",
    "ship",
    "1. ",
]


# Past 10 kB, sentencex works in parts and leaves out the blank lines between them.
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join), st.sampled_from([1, 500]))
def test_starts_are_the_first_visible_characters_within_sentencexs_boundaries(part, times):
    text = part * times
    assert sentence_starts(text) == [
        each["end_index"] - len(each["text"].lstrip())
        for each in sentencex.get_sentence_boundaries("en", text)
        if each["text"].strip()
    ]
