import os
import subprocess
import sys
from itertools import product
from unittest.mock import Mock

import gigatoken
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers

from tasks.tokens import byte_level
from tasks.tokens.byte_level import BYTE_LETTERS
from tasks.tokens.encoder import Encoder
from tasks.tokens.joined import JoinedText

SHORT = ["a", "b", *map("".join, product("ab", repeat=2)), "aab", "aba"]
# With these, a character's ids tell whether it is taken for a letter, a digit or a mark.
AFTER_EACH_CLASS = list(product("a1!", BYTE_LETTERS))


def bpe(merges, letters=BYTE_LETTERS, words=(), **options):
    tokens = dict.fromkeys([*letters, *map("".join, merges), *SHORT])
    tokenizer = Tokenizer(models.BPE({t: id_ for id_, t in enumerate(tokens)}, merges, **options))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens(["<mask>"])
    tokenizer.add_tokens(list(words))
    tokenizer.encode_special_tokens = True
    return tokenizer


def assert_same_ids(tokenizer, *documents):
    """Returns the documents that were left to the library."""
    watched = Mock(wraps=tokenizer, pre_tokenizer=tokenizer.pre_tokenizer)
    ours = Encoder(watched).encode(JoinedText.join(documents)).ids.tolist()
    assert ours == [id_ for each in tokenizer.encode_batch_fast(documents) for id_ in each.ids]
    return sorted(call.args[0] for call in watched.encode.call_args_list)


@given(
    merges=st.lists(st.tuples(*[st.sampled_from(SHORT)] * 2), max_size=30),
    words=st.lists(st.text("ab", min_size=1, max_size=40), min_size=1, max_size=8),
)
def test_merges_in_any_order_give_the_librarys_ids(merges, words):
    assert_same_ids(bpe(merges), *words)


def test_long_words_odd_spaces_and_special_tokens_need_no_library():
    tokenizer = bpe([("a", "a"), ("aa", "b"), *AFTER_EACH_CLASS[:33]])
    documents = ["a" * 100_001 + "b", " " * 5000, "", "a\0b\x1c\x85\u3000\n\n乡", "a <mask> b"]
    assert assert_same_ids(tokenizer, *documents) == []


def test_characters_of_recent_unicode_give_the_librarys_ids():
    # A letter and a digit from each of versions 15, 16 and 17, and two that are unassigned.
    recent = "\U00031350\U00011f50\u1c89\U00010d40\u088f\U00011de0\u0378\U00050000"
    documents = [f"{before}{character}" for character in recent for before in "a1!"]
    assert len(assert_same_ids(bpe(AFTER_EACH_CLASS), *documents)) < len(documents)


def test_an_added_word_inside_a_written_special_token_is_not_found():
    tokenizer = bpe([], words=[AddedToken("mask>", normalized=False)])
    assert assert_same_ids(tokenizer, "a mask> b", "a <mask> b") == ["a <mask> b"]


@pytest.mark.parametrize(
    "options",
    [
        {"ignore_merges": True},
        {"end_of_word_suffix": "b"},
        {"letters": "ab"},
        {"words": [AddedToken("ba", single_word=True)]},
        {"words": [AddedToken("ab", normalized=True), AddedToken("ba", normalized=False)]},
    ],
)
def test_other_kinds_of_bpe_are_left_to_the_library(options):
    assert assert_same_ids(bpe([("a", "a")], **options), "aba", "abc") == ["aba", "abc"]


def test_with_nfc_only_text_that_it_changes_is_left_to_the_library():
    tokenizer, documents = bpe([]), ["éa", "e\u0301a", "b"]
    tokenizer.normalizer = normalizers.NFC()
    assert assert_same_ids(tokenizer, *documents) == ["e\u0301a"]
    encoded = Encoder(tokenizer).encode(JoinedText.join(documents))
    assert encoded.positions.tolist() == [0, 0, 1, 2, 2, 4, 5]
    assert np.flatnonzero(~encoded.aligned).tolist() == [1, 4]


def test_ids_past_16_bits():
    tokenizer = bpe([("a", "a")], letters=[*map("<{}>".format, range(2**16)), *BYTE_LETTERS])
    assert assert_same_ids(tokenizer, "aaa b") == []


def test_gigatoken_is_begun_afresh_after_so_many_tokens(monkeypatch):
    load = Mock(wraps=gigatoken.Tokenizer.from_json)
    monkeypatch.setattr(gigatoken.Tokenizer, "from_json", load)
    monkeypatch.setattr(byte_level, "_REMEMBERED_TOKENS", 5)
    assert_same_ids(bpe([]), *["abc"] * 6)
    assert load.call_count == 3


def test_encoding_starts_no_thread():
    script = """
import psutil, tokenizers
from tasks.tokens.encoder import Encoder
from tasks.tokens.joined import JoinedText
tokenizer, before = tokenizers.Tokenizer.from_str(input()), psutil.Process().num_threads()
Encoder(tokenizer).encode(JoinedText.join(["ab é " * 10**6, "ba"]))
print(psutil.Process().num_threads() - before)
"""
    # As on a Dask worker. Numba loads OpenBLAS, which would start threads of its own.
    env, spec = os.environ | {"OPENBLAS_NUM_THREADS": "1"}, bpe([]).to_str().encode()
    done = subprocess.run([sys.executable, "-c", script], input=spec, env=env, capture_output=True)
    assert done.stdout.split() == [b"0"], done.stderr
