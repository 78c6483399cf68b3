"""A task's files: which of them hold data, which split each is, and their content."""

import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from os.path import commonpath
from pathlib import PurePosixPath
from typing import Literal

from danlu.datasets.examples import Split
from danlu.errors import InputError, suggest
from danlu.io.compression import open_decompressed, uncompressed_name
from danlu.io.decoding import decode
from danlu.io.locations import path_of

# `all` where no file is named for a split; `unclear` where its content must show it to be no loss.
Role = Split | Literal["all", "unclear"]
Patterns = Mapping[Split, Sequence[str]]  # a task's `splits`

MAX_BYTES = 2 * 10**9  # a task is held in memory
TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".arrow", ".xlsx", ".xls", ".ods")

_SPLIT_WORDS: dict[Split, str] = {
    "train": "train(?:ing)?|训练集?",
    "dev": "dev(?:el|elopment)?|val(?:id|idation)?|eval|trial|testa|验证集?",
    "test": "test(?:b|ing)?|测试集?",
}
_SPLIT = re.compile(
    "|".join(
        f"(?<![a-z])(?P<{split}>{words})(?:set|data)?(?![a-z])"
        for split, words in _SPLIT_WORDS.items()
    )
)
BOOKKEEPING = re.compile(r"(^|/)(dataset_(infos?|dict)\.json|state\.json|cache-\w+\.arrow)$")
_NOT_DATA = re.compile(
    r"\.(md|html|pdf|docx|py|sh|pl|ipynb|png|jpg|zip|lock)$"
    rf"|{BOOKKEEPING.pattern}"
    r"|(?<![a-z])readme[^/]*$|(^|/)(licen[cs]e|copying|notice)(\.\w+)?$"
)
_SIDE_FILE = re.compile(r"(^|/)(class(es)?|labels?|\w+_ids)\.\w+$")
_LANGUAGE = re.compile(r"(?<![a-z])(?:ar|de|en|es|fr|it|ja|ko|nl|pl|pt|ru|tr|zh)(?![a-z])")
_SOURCES = re.compile(r"(^|/)(raw|original)/")


def suffix_of(name: str) -> str:
    return PurePosixPath(uncompressed_name(path_of(name))).suffix.lower()


def stem_of(name: str) -> str:
    return uncompressed_name(name).lower().removesuffix(suffix_of(name))


def split_of(name: str) -> Split | None:
    """By the last part of a path that is a split's name, or else by the last such word in it."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    whole = (_SPLIT.fullmatch(part.partition(".")[0]) for part in words.split("/"))
    matches = [*filter(None, whole)] or [*_SPLIT.finditer(words)]
    return next((split for split in _SPLIT_WORDS if matches and matches[-1][split]), None)


def file_roles(names: Collection[str], patterns: Patterns | None = None) -> dict[str, Role]:
    """Of the files that may hold examples, as far as their names tell."""
    data = [name for name in sorted(names) if len(names) == 1 or not _NOT_DATA.search(name.lower())]
    if patterns:
        return matching_roles(data, patterns)
    main = [name for name in data if not _SIDE_FILE.search(name.lower())] or data
    shared = commonpath([name.rpartition("/")[0] for name in main] or [""])
    named = {n: split for n in main if (split := split_of(n.removeprefix(shared)) or split_of(n))}
    top: dict[Role, int] = {}
    formats = set()
    roles: dict[str, Role] = {}
    for name in sorted(named or main, key=_depth):
        role: Role = named.get(name) or "all"
        is_deeper = _depth(name) > top.setdefault(role, _depth(name))
        if not (is_deeper and _SOURCES.search(name)):
            is_format = suffix_of(name) in (*TABLES, ".json", ".txt")
            roles[name] = (
                "unclear" if is_deeper or (is_format and stem_of(name) in formats) else role
            )
            formats |= {stem_of(name)} if is_format else set()
    alike = {*TABLES, *map(suffix_of, roles)}
    others = [name for name in data if suffix_of(name) in alike and not _SOURCES.search(name)]
    return {name: roles.get(name, "unclear") for name in [*roles, *others]}


def _depth(name: str) -> int:
    """How many folders lie above the part of a path that names its split."""
    return next((n for n, part in enumerate(name.split("/")) if split_of(part)), 0)


def matching_roles(names: Collection[str], patterns: Patterns) -> dict[str, Role]:
    """A file that several splits match belongs to the last of train, dev and test."""
    roles: dict[str, Role] = {}
    for split in _SPLIT_WORDS:
        for pattern in patterns.get(split, ()):
            folder = f"{pattern.rstrip('/')}/"
            found = [n for n in names if f"{n}/".startswith(folder) or fnmatchcase(n, pattern)]
            if not found:
                cause = f"no file of the task matches `{pattern}`"
                raise InputError(cause, f"splits.{split}", suggest(pattern, [*names][:20]))
            roles |= dict.fromkeys(found, split)
    return roles


def data_files(names: Collection[str]) -> list[str]:
    """Those named for a split, if any is. Of copies in several formats, one is kept."""
    return sorted(name for name, role in file_roles(names).items() if role != "unclear")


def require_one_language(files: Mapping[str, str]) -> None:
    """Translations of one set would otherwise be scored together, as if they were its parts."""
    seen: dict[str, str] = {}
    for name, location in files.items():
        other = seen.setdefault(_LANGUAGE.sub("*", name), name)
        if other != name and (language := _LANGUAGE.search(other)):
            folder = location.removesuffix(name)
            fix = f"choose one with a glob, such as '{folder}{other[: language.end()]}*'"
            raise InputError(f"{other} and {name} are one task in two languages", folder, fix)


def is_tabbed(location: str) -> bool:
    """SICK, SNLI and SemEval are `.txt` files, but not prose."""
    with open_decompressed(location) as stream:
        head = stream.read(4096)
    return 2 * head.count(b"\t") > head.count(b"\n")


def read_bytes(location: str) -> bytes:
    with open_decompressed(location) as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        cause = f"a task's file is limited to {MAX_BYTES / 1e9:g} GB"
        raise InputError(cause, location, "evaluate on a part of it")
    return data


def read_text(location: str) -> str:
    return decode(read_bytes(location), location)
