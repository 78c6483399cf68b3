"""Averaged word vectors, from a text file of GloVe, word2vec or fastText."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from danlu.errors import InputError
from danlu.io.compression import open_decompressed
from danlu.io.decoding import decode_blocks, split_lines
from danlu.text.words import fold, words

_BLOCK_BYTES = 1 << 20


def check_word_vectors(location: str) -> None:
    """Refuses a file of another kind, by its first lines."""
    for line, _, numbers in islice(_entries(location), 10):
        _vector(numbers, location, line)


def averaged_vectors(location: str, sentences: Sequence[str]) -> np.ndarray:
    """A row for each sentence, zero if it has no known word. Only the words in use are held."""
    worded = [words(sentence) for sentence in sentences]
    wanted = {word for sentence in worded for word in sentence}
    known: dict[str, np.ndarray] = {}
    for line, word, numbers in _entries(location):
        # Files list the commonest first, so of `the` and `THE` the first is the one to keep.
        if (word := fold(word)) in wanted and word not in known:
            known[word] = _vector(numbers, location, line)
    if not known:
        fix = "give vectors for the task's language"
        raise InputError("it has none of the task's words", location, fix)
    zero = np.zeros_like(next(iter(known.values())))
    found = ([known[word] for word in sentence if word in known] for sentence in worded)
    return np.stack([np.mean(vectors or [zero], axis=0) for vectors in found])


def _entries(location: str) -> Iterator[tuple[int, str, str]]:
    """Each line's number, its word, and its numbers as text."""
    width = 0
    with open_decompressed(location) as stream:
        text = decode_blocks(iter(partial(stream.read, _BLOCK_BYTES), b""), location, "utf-8")
        for number, line in enumerate(split_lines(text, _BLOCK_BYTES), 1):
            word, _, numbers = (line or "").rstrip().replace("\t", " ").partition(" ")
            count = numbers.count(" ") + 1
            if not numbers or (
                number == 1 and word.isdecimal() and count == 1
            ):  # word2vec's header
                continue
            width = width or count
            if count < width:
                raise _not_vectors(location, number)
            if count == width:  # GloVe has a few words with spaces in them
                yield number, word, numbers
    if not width:
        raise _not_vectors(location, 1)


def _vector(numbers: str, location: str, line: int) -> np.ndarray:
    try:
        return np.array(numbers.split(" "), dtype=np.float32)
    except ValueError:
        raise _not_vectors(location, line) from None


def _not_vectors(location: str, line: int) -> InputError:
    fix = "give GloVe's or word2vec's text form, such as glove.6B.300d.txt; unzip it first"
    return InputError("this is not a word and its vector", f"{location}, line {line}", fix)
