"""A folder for each class, and in it a text file for each example."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import zip_longest
from typing import Self

from danlu.datasets.examples import Locations
from danlu.datasets.files import (
    Patterns,
    Role,
    is_tabbed,
    matching_roles,
    read_bytes,
    split_of,
    suffix_of,
)
from danlu.datasets.records import GatheredRecords
from danlu.io.decoding import decode, encoding_of

_DOCUMENT = re.compile(r"|\.(txt|text|md|eml|\d+)")
_NO_EXAMPLE = re.compile(r"(^|/)(unsup|unlabell?ed)/|(^|/)readme(\.\w+)?$", re.IGNORECASE)


@dataclass(frozen=True)
class ClassFolders:
    documents: dict[str, Role]
    levels: list[int]  # of the folders in a document's path, those that may be its class

    @classmethod
    def among(cls, files: Locations, patterns: Patterns | None) -> Self | None:
        """None if the files are laid out in another way."""
        inside = [name for name in sorted(files) if "/" in name and not _NO_EXAMPLE.search(name)]
        paths = {n: n.split("/")[:-1] for n in inside if _DOCUMENT.fullmatch(suffix_of(n))}
        if 2 * len(paths) <= len(inside) or all(split_of(n.rpartition("/")[2]) for n in paths):
            return None
        folders = [set(level) - {None} for level in zip_longest(*paths.values())]
        split = next((n for n, level in enumerate(folders) if all(map(split_of, level))), None)
        levels = [n for n, level in enumerate(folders) if len(level) > 1 and n != split]
        if not levels or all(is_tabbed(files[name]) for name in [*paths][:5]):
            return None
        paths = {
            name: path for name, path in paths.items() if len(path) > max(levels[0], split or 0)
        }
        levels = [n for n in levels if n < min(map(len, paths.values()))]
        if patterns:
            return cls(matching_roles(paths, patterns), levels)
        named = {name: "" if split is None else path[split] for name, path in paths.items()}
        return cls({name: split_of(folder) or "all" for name, folder in named.items()}, levels)

    def roles(self) -> dict[str, Role]:
        """Each split is read as one table, which is given a name here."""
        roles = self.documents.values()
        return {"class folders" if role == "all" else f"{role} folders": role for role in roles}

    def records(self, table: str, locate: Callable[[str], str]) -> GatheredRecords:
        role = self.roles()[table]
        names = [name for name, own in self.documents.items() if own == role]
        places = [*map(locate, names)]
        columns = {"text": read_documents(places)}
        for level in self.levels:
            heading = f"folder {level + 1}" if len(self.levels) > 1 else "folder"
            columns[heading] = [name.split("/")[level] for name in names]
        return GatheredRecords(places[0], columns, range(len(names)), ids=names, places=places)


def read_documents(places: list[str]) -> list[str]:
    """One short text is too little to tell an encoding by, so those not in Unicode share one."""
    with ThreadPoolExecutor(8) as pool:
        contents = dict(zip(places, pool.map(read_bytes, places), strict=True))
    legacy = {place: data for place, data in contents.items() if _is_legacy(data)}
    encoding = encoding_of(b"\n".join(legacy.values()), min(legacy)) if legacy else None
    return [decode(data, at, encoding if at in legacy else None) for at, data in contents.items()]


def _is_legacy(data: bytes) -> bool:
    is_utf8 = data.decode(errors="ignore").encode() == data
    return not (is_utf8 or b"\0" in data or data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)))
