from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

from tasks.tokens.encoder import Encoder, JoinedText
from tasks.tokens.merges import BYTE_LETTERS, MAX_WORD_BYTES

SHORT = ["a", "b", *map("".join, product("ab", repeat=2)), "aab", "aba"]
NEWLINE = BYTE_LETTERS[ord("\n")]


def bpe(merges, letters=BYTE_LETTERS, **options):
    tokens = dict.fromkeys([*letters, *SHORT, *map("".join, merges)])
    tokenizer = Tokenizer(models.BPE({t: id_ for id_, t in enumerate(tokens)}, merges, **options))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer


def assert_same_ids(tokenizer, *documents):
    ours = Encoder(tokenizer).encode(JoinedText.join(documents)).ids.tolist()
    assert ours == [id_ for document in documents for id_ in tokenizer.encode(document).ids]


@given(
    merges=st.lists(st.tuples(*[st.sampled_from(SHORT)] * 2), unique=True, max_size=30),
    words=st.lists(st.text("ab", min_size=1, max_size=20), min_size=1, max_size=8),
)
def test_merges_in_any_order_give_the_librarys_ids(merges, words):
    assert_same_ids(bpe(merges), *words)


def test_words_on_both_sides_of_the_length_limit():
    tokenizer = bpe([("a", "a"), ("aa", "b")])
    assert_same_ids(tokenizer, "a" * MAX_WORD_BYTES, "1", "a" * MAX_WORD_BYTES + "b", "aab")


@pytest.mark.parametrize("documents", [["a\n\n\nb"], ["a\n\n", "b"], ["a\n\n\u3000乡"]])
def test_a_line_end_stands_alone_only_before_a_word_of_its_document(documents):
    assert_same_ids(bpe([(NEWLINE, NEWLINE)]), *documents)


@pytest.mark.parametrize(
    "options", [{"ignore_merges": True}, {"end_of_word_suffix": "b"}, {"letters": "ab"}]
)
def test_other_kinds_of_bpe_are_left_to_the_library(options):
    assert_same_ids(bpe([("a", "a")], **options), "aba", "abc")
