"""A task's files: which of them hold data, which split each is, and their content."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Literal

from danlu.errors import InputError
from danlu.text.compression import open_decompressed, uncompressed_name
from danlu.text.decoding import decode
from danlu.workspace.urls import path_of

Split = Literal["train", "dev", "test"]

MAX_BYTES = 2 * 10**9  # a task is held in memory

_SPLIT_WORDS: dict[Split, str] = {
    "train": "train(?:ing)?|训练",
    "dev": "dev(?:el|elopment)?|val(?:id|idation)?|eval|trial|testa|验证",
    "test": "test(?:b|ing)?|测试",
}
_SPLIT = re.compile(
    "|".join(
        f"(?<![a-z])(?P<{split}>{words})(?:set|data)?(?![a-z])"
        for split, words in _SPLIT_WORDS.items()
    )
)
_PAPERWORK = re.compile(
    r"readme|licen[cs]e|copying|notice|dataset_(info|dict)|(class(es)?|labels?|state|\w+_ids)\.\w+$"
)
_NOT_DATA = {".md", ".html", ".pdf", ".py", ".sh", ".pl", ".ipynb", ".png", ".jpg", ".zip", ".lock"}


def suffix_of(name: str) -> str:
    return PurePosixPath(uncompressed_name(path_of(name))).suffix.lower()


def split_of(name: str) -> Split | None:
    """What a file's name says it is, or else the name of a folder above it."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    matches = list(_SPLIT.finditer(words))
    return next((split for split in _SPLIT_WORDS if matches and matches[-1][split]), None)


def data_files(names: Sequence[str]) -> list[str]:
    """Those named for a split, if any is. Of copies in several formats, one is kept."""
    if len(names) == 1:
        return list(names)
    data = [
        name
        for name in names
        if suffix_of(name) not in _NOT_DATA
        and not _PAPERWORK.match(PurePosixPath(name).name.lower())
    ]
    if named := [name for name in data if split_of(name)]:
        depth = min(name.count("/") for name in named)  # GLUE keeps its sources in subfolders
        data = [name for name in named if name.count("/") == depth]
    distinct = {_without_format(name): name for name in sorted(data, reverse=True)}
    return sorted(distinct.values())


def _without_format(name: str) -> str:
    return re.sub(r"\.(csv|tsv|jsonl?|ndjson|parquet|txt)$", "", uncompressed_name(name).lower())


def read_bytes(location: str) -> bytes:
    with open_decompressed(location) as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        cause = f"a task's file is limited to {MAX_BYTES / 1e9:g} GB"
        raise InputError(cause, location, "evaluate on a part of it")
    return data


def read_text(location: str) -> str:
    return decode(read_bytes(location), location)
