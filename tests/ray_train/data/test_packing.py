import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ray_train.data.packing import Packer
from tests.ray_train.support import VOCABULARY, arrays_of

START, END = VOCABULARY.start_id, VOCABULARY.end_id

shapes = st.lists(st.lists(st.integers(1, 30), max_size=6), min_size=1, max_size=8).filter(any)


def numbered(shape):
    """Documents with these sentence lengths, whose ids count up from 100."""
    ids = itertools.count(100)
    return [[list(itertools.islice(ids, length)) for length in document] for document in shape]


def sequences(packing, documents, room):
    shard = arrays_of(documents)
    packer = Packer(packing, room + 2, VOCABULARY)
    stretches = itertools.pairwise(packer.cut(shard))
    return [packer.read(shard, *stretch, None).ids.tolist() for stretch in stretches]


def test_full_sentences_cross_documents_with_a_separator():
    assert sequences("full-sentences", numbered([[2, 2], [], [1, 3]]), 6) == [
        [START, 100, 101, 102, 103, END, 104, END],
        [START, 105, 106, 107, END],
    ]


@pytest.mark.parametrize("packing", ["full-sentences", "doc-sentences", "single-sentence"])
@given(shape=shapes, room=st.integers(6, 40))
def test_every_token_is_used_once_and_only_long_sentences_are_cut(packing, shape, room):
    documents = numbered(shape)
    packed = sequences(packing, documents, room)
    text = [token for sequence in packed for token in sequence if token >= 100]
    assert text == list(range(100, 100 + sum(map(sum, shape))))
    assert all(
        3 <= len(each) <= room + 2 and (each[0], each[-1]) == (START, END) for each in packed
    )
    allowed = {token for document in documents for each in document for token in each[::room]}
    assert {sequence[1] for sequence in packed} <= allowed


@given(shape=shapes, room=st.integers(6, 40))
def test_doc_sentences_never_cross_documents(shape, room):
    documents = numbered(shape)
    home = {token: n for n, document in enumerate(documents) for each in document for token in each}
    for sequence in sequences("doc-sentences", documents, room):
        assert len({home[token] for token in sequence[1:-1]}) == 1


def test_sequences_are_filled():
    lengths = [len(each) for each in sequences("full-sentences", numbered([[5] * 1000]), 126)]
    assert np.unique(lengths).tolist() == [127]
