"""The texts that a task is scored on, found without knowing its kind."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from danlu.datasets import conll
from danlu.datasets.class_folders import ClassFolders, read_documents
from danlu.datasets.columns import TEXT_HEADINGS, prose_columns
from danlu.datasets.files import Patterns, file_roles, read_bytes
from danlu.datasets.records import Records, is_binary_table, is_json, parse_records, read_records
from danlu.errors import InputError
from danlu.io.decoding import decode
from danlu.io.tables import plain_name
from danlu.storage.sources import find_files
from danlu.text.words import words

_WORD_LISTS = {"tokens", "words"}
# Labels, answers, ids and titles are short or common, and say nothing of a leak.
_NOT_TEXT = ("label", "labels", "tags", "answers", "entities", "title", "url", "parse", "filename")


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
