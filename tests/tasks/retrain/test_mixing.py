from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from danlu.formats.tokens import TokenArrays
from tasks.model.stage import part_shares, scaled_budget
from tasks.retrain.new_and_old import take_documents

_SENTENCES = st.lists(st.lists(st.integers(5, 99), min_size=1, max_size=6), max_size=3)


def arrays_of(documents):
    """Words start at even ids. A sentence's first token is an entity, and all of it a phrase."""
    sentences = [sentence for document in documents for sentence in document]
    ids = np.array([id_ for sentence in sentences for id_ in sentence], np.uint16)
    starts = np.cumsum([0, *map(len, sentences)])
    return TokenArrays(
        ids=ids,
        document_starts=np.cumsum([0, *(sum(map(len, document)) for document in documents)]),
        sentence_starts=starts,
        word_start_bits=np.packbits(ids % 2 == 0),
        entities=np.stack([starts[:-1], starts[:-1] + 1], 1).reshape(-1),
        noun_phrases=np.stack([starts[:-1], starts[1:]], 1).reshape(-1),
    )


@given(st.lists(st.tuples(_SENTENCES, st.booleans()), min_size=1, max_size=8))
def test_a_slice_equals_the_tokens_of_its_documents_alone(marked):
    chosen = np.array([keep for _, keep in marked])
    cut = take_documents(arrays_of([document for document, _ in marked]), chosen)
    expected = arrays_of([document for document, keep in marked if keep])
    for field in fields(TokenArrays):
        assert getattr(cut, field.name).tolist() == getattr(expected, field.name).tolist()


def test_source_weights_hold_within_each_part():
    sizes = {"wire": 1000, "books": 100}
    parts = {"new/wire": 500, "old/wire": 500, "new/books": 50, "old/books": 50}
    weighted = part_shares("new", parts, sizes, {"wire": 1, "books": 3})
    assert weighted == pytest.approx({"new/wire": 0.25, "new/books": 0.75})
    by_size = part_shares("old", parts, sizes, None)
    assert by_size == pytest.approx({"old/wire": 10 / 11, "old/books": 1 / 11})


@pytest.mark.parametrize(
    ("whole", "an_epoch", "epochs", "expected"),
    [
        ({"steps": 10_000}, 100_000, None, {"steps": 1000}),
        ({"steps": 10_000}, 200_000, None, {"steps": 2000}),
        ({"epochs": 40}, 100_000, None, {"steps": 3000}),
        ({"steps": 10_000}, 1_400_000, None, {"steps": 10_000}),
        ({"steps": 10_000}, 100, None, {"steps": 20}),
        ({"steps": 10}, 100_000, 5, {"tokens": 500_000}),
    ],
)
def test_the_budget_follows_the_new_text(whole, an_epoch, epochs, expected):
    assert scaled_budget(whole, 100, 1_000_000, an_epoch, epochs) == expected
