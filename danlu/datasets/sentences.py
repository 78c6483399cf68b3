"""Sentences without labels: those to be embedded, and those that a calibration is fitted on."""

import json
import random
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from danlu.datasets.columns import TEXT, named_pair, prose_columns
from danlu.datasets.examples import Locations
from danlu.datasets.files import TABLES, is_tabbed, read_bytes, require_one_language, suffix_of
from danlu.datasets.records import (
    Records,
    as_text,
    is_binary_table,
    is_json,
    parse_records,
    read_records,
)
from danlu.datasets.similarity import gold_files, read_file, sentence_pairs
from danlu.errors import InputError
from danlu.io.decoding import decode
from danlu.io.store import Store

_MAX_SHARDS = 32
_READ_FACTOR = 20  # sentences split for each one kept, so that a few books are not the whole sample


class Sample(NamedTuple):
    sentences: list[str]
    available: int | None  # how many there were to choose from, if that is known

    def described(self) -> str:
        count = len(self.sentences)
        if self.available == count:
            return f"{count:,} sentences"
        return (
            f"a sample of {count:,}{f' of {self.available:,}' if self.available else ''} sentences"
        )


def read_sentences(location: str, field: str | None = None) -> list[str]:
    """One for each line or record, empty ones too, so that vectors line up with the file."""
    data, headings = read_bytes(location), [field] if field else TEXT.names
    if is_binary_table(data, location):
        return _column(read_records(location, headings), field)
    text = decode(data, location)
    if not text.strip():
        raise InputError("this file holds no sentences", location)
    if is_json(text, location) and (strings := _json_strings(text)):
        return strings
    if field or is_json(text, location) or suffix_of(location) in TABLES:
        return _column(parse_records(text, location, headings), field)
    return [line.strip() for line in text.rstrip().split("\n")]


def _json_strings(text: str) -> list[str] | None:
    try:
        items = json.loads(text) if "".join(text[:200].split()).startswith('["') else None
    except ValueError:
        return None  # to be explained by the reader of records
    return [*map(as_text, items)] if items else None


def _column(records: Records, field: str | None) -> list[str]:
    try:
        lone = next(iter(records.columns)) if len(records.columns) == 1 else None
        return records.texts(TEXT.choose(records, field or lone).value)
    except InputError as error:
        if field:
            raise
        fix = f"give --text-field, one of: {', '.join(prose_columns(records) or records.columns)}"
        raise InputError(error.cause, error.place, fix) from None


def fitting_sentences(files: Locations, field: str | None = None) -> list[str]:
    """Both sentences of every pair, or else the sentences of every line or record."""
    if not field and (paired := _paired_sentences(files)):
        return paired
    texts = (text for location in files.values() for text in read_sentences(location, field))
    return [sentence for text in texts for sentence in split_sentences(text)]


def _paired_sentences(files: Locations) -> list[str] | None:
    names = gold_files(files) or files
    if not all(suffix_of(name) in TABLES or is_tabbed(files[name]) for name in names):
        return None
    require_one_language(files)
    sentences: list[str] = []
    for records in (read_file(files, name) for name in names):
        is_titled = records.find(TEXT.names) and not named_pair(records)  # a document is no pair
        if is_titled or not (pairs := sentence_pairs(records)):
            return None
        sentences += [sentence for pair in pairs for sentence in pair if sentence]
    return sentences


def split_sentences(text: str) -> list[str]:
    from danlu.text.words import sentence_starts

    starts = [*sentence_starts(text), len(text)]
    return [" ".join(text[start:stop].split()) for start, stop in pairwise(starts)]


def sample_of(sentences: Sequence[str], limit: int, seed: int) -> Sample:
    chosen = random.Random(seed).sample(sentences, limit) if len(sentences) > limit else sentences
    return Sample(list(chosen), len(sentences))


def sample_corpus(corpus: Store, limit: int, seed: int) -> Sample:
    """From the training text, a shard's chance being its size. It reads one shard at a time."""
    from danlu.formats.corpus import corpus_shards, read_table

    chance = random.Random(seed)
    shards = [shard for shard in corpus_shards(corpus) if shard.split == "train" and shard.bytes]
    weights = Counter({shard.path: shard.bytes for shard in shards})
    if len(shards) > _MAX_SHARDS:
        weights = Counter(chance.choices([*weights], [*weights.values()], k=_MAX_SHARDS))
    sentences: list[str] = []
    for path, weight in weights.items():
        quota = -(-limit * weight // weights.total())
        documents = read_table(corpus, path, ["text"])["text"].to_pylist()
        chance.shuffle(documents)
        found = (sentence for document in documents for sentence in split_sentences(document))
        sentences += sample_of([*islice(found, _READ_FACTOR * quota)], quota, seed).sentences
    return Sample(sample_of(sentences, limit, seed).sentences, None)
