"""The paths that `init` is given, as sources' paths and names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from danlu.errors import InputError
from danlu.workspace import urls
from danlu.workspace.sources import find_files
from danlu.workspace.store import is_remote

_GLOB = re.compile(r"[*?\[]")


def absolute(path: str) -> str:
    try:
        return urls.absolute(path, Path.cwd())
    except ValueError as error:
        raise InputError(str(error), "PATH") from None


def regathered(paths: list[str]) -> Iterator[str]:
    """Puts back a glob that the shell expanded, so that next month's file is found too."""
    groups = defaultdict(list)
    for path in paths:
        if not is_remote(path) and Path(path).is_file():
            suffixes = re.search(r"(\.[a-zA-Z]\w*)*$", Path(path).name)
            groups[f"{Path(path).parent}/*{suffixes[0] if suffixes else ''}"].append(path)
        else:
            groups[path].append(path)
    for glob, members in groups.items():
        is_whole = len(members) > 1 and {f.location for f in find_files(glob, "")} == set(members)
        yield from [glob] if is_whole else members


def name_for(path: str) -> str:
    parts = PurePosixPath(urls.path_of(path)).parts
    literal = next(part for part in reversed(parts) if not _GLOB.search(part))
    return re.sub(r"[^\w-]+", "-", literal.split(".")[0]).strip("-")[:60] or "text"
