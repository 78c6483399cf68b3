"""Texts without their labels: a task's, to keep them out of a corpus, and sentences to embed."""

import json
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any, NamedTuple

from danlu.datasets import conll
from danlu.datasets.class_folders import ClassFolders, read_documents
from danlu.datasets.columns import TEXT, TEXT_HEADINGS, named_pair, prose_columns
from danlu.datasets.examples import Locations
from danlu.datasets.files import (
    TABLES,
    Patterns,
    file_roles,
    is_tabbed,
    read_bytes,
    require_one_language,
    suffix_of,
)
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
from danlu.io.tables import plain_name
from danlu.storage.records import Record
from danlu.storage.sources import find_files
from danlu.text.words import words

_WORD_LISTS = {"tokens", "words"}
# Labels, answers, ids and titles are short or common, and say nothing of a leak.
_NOT_TEXT = ("label", "labels", "tags", "answers", "entities", "title", "url", "parse", "filename")


_MAX_SHARDS = 32
_READ_FACTOR = 20  # sentences split for each one kept, so that a few books are not the whole sample


class SentenceSample(NamedTuple):
    sentences: list[str]
    available: int | None  # how many there were to choose from, if that is known

    def described(self) -> str:
        count = len(self.sentences)
        if self.available == count:
            return f"{count:,} sentences"
        whole = f" of {self.available:,}" if self.available else ""
        return f"a sample of {count:,}{whole} sentences"


class CalibrationTexts(Record):
    """The sentences that a sentence encoder is fitted and then checked on."""

    sentences: list[str]
    held_out: list[str]  # for the gate and the diagnostics
    pairs: list[tuple[str, str, float]]  # with gold scores, to compare with edit distance


def evaluation_texts(path: str, splits: Patterns | None = None) -> Iterator[str]:
    """Each distinct dev and test text of a task's folder, glob or file, local or on S3.

    Where no file is named for those splits, any example may be held out, so all are given.
    """
    found = {file.name: file.location for file in find_files(path, path)}
    folders = ClassFolders.among(found, splits)
    roles = folders.documents if folders else file_roles(found, splits)
    if not roles:
        raise InputError("this folder holds no data files", path, "point it at a task's files")
    held_out = [found[name] for name, role in roles.items() if role in ("dev", "test")]
    files = held_out or [found[name] for name, role in roles.items() if role != "unclear"]
    texts = read_documents(files) if folders else (t for file in files for t in _texts_of(file))
    return iter(dict.fromkeys(text.strip() for text in texts if _is_text(text)))


def _texts_of(location: str) -> Iterable[str]:
    data = read_bytes(location)
    if is_binary_table(data, location) or is_json(text := decode(data, location), location):
        records = read_records(location, TEXT_HEADINGS)
    elif conll.is_conll(text, location):
        records = conll.read_conll(text, location)
    else:
        try:
            records = parse_records(text, location, TEXT_HEADINGS)
        except InputError:  # rows of several widths, as SemEval and QQP have
            return re.split(r"[\t\n]", text)
    with suppress(InputError):  # labels that only look like tags
        records = conll.regrouped(records)
    if records.unit != conll.SENTENCE:
        return _cells(records)
    sentences = records.columns[conll.word_column(records)]
    if conll.has_positions(sentences):
        sentences = [*map(conll.without_positions, sentences)]
    return ("".join(conll.spaced(each)) for each in sentences)


def _cells(records: Records) -> Iterator[str]:
    prose = prose_columns(records)
    for name, cells in records.columns.items():
        if _may_hold_text(name) or prose == [name]:  # titles, where they are all the text there is
            yield from (text for cell in cells for text in _strings(cell, plain_name(name)))


def _strings(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key, inner in value.items():
            if _may_hold_text(key):
                yield from _strings(inner, plain_name(key))
    elif isinstance(value, list):
        if name in _WORD_LISTS and all(isinstance(word, str) for word in value):
            yield "".join(conll.spaced(value))
        else:
            yield from (text for item in value for text in _strings(item, name))


def _may_hold_text(column: str) -> bool:
    return plain_name(column) != "id" and not plain_name(column).endswith(_NOT_TEXT)


def _is_text(cell: str) -> bool:
    """Several words, which an id or a number is not."""
    return len(words(cell[:200])) > 1 and (" " in cell.strip() or not cell.isascii())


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
    return [sentence for text in texts for sentence in _split_sentences(text)]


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


def _split_sentences(text: str) -> list[str]:
    from danlu.text.sentences import sentence_starts

    starts = [*sentence_starts(text), len(text)]
    return [" ".join(text[start:stop].split()) for start, stop in pairwise(starts)]


def sample_of(sentences: Sequence[str], limit: int, seed: int) -> SentenceSample:
    chosen = random.Random(seed).sample(sentences, limit) if len(sentences) > limit else sentences
    return SentenceSample(list(chosen), len(sentences))


def sample_corpus(corpus: Store, limit: int, seed: int) -> SentenceSample:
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
        found = (sentence for document in documents for sentence in _split_sentences(document))
        sentences += sample_of([*islice(found, _READ_FACTOR * quota)], quota, seed).sentences
    return SentenceSample(sample_of(sentences, limit, seed).sentences, None)
