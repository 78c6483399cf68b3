"""Looks at a user's files and drafts a recipe for them."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from danlu.datasets.files import split_of
from danlu.errors import InputError
from danlu.recipe.sources import Source
from danlu.workspace import urls
from danlu.workspace.sources import find_files
from danlu.workspace.store import is_remote
from tasks.corpus.readers.detection import RedditDumpError
from tasks.corpus.readers.surveys import REDDIT, decisions, sample_of, survey_source

_GLOB = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class DraftSource:
    name: str
    path: str
    files: int
    size: int
    descriptions: list[str]
    formats: set[str]
    keys: dict[str, Any]


def absolute(path: str) -> str:
    try:
        return urls.absolute(path, Path.cwd())
    except ValueError as error:
        raise InputError(str(error), "PATH") from None


def draft_sources(paths: Sequence[str]) -> list[DraftSource]:
    sources, taken = [], Counter[str]()
    for path in _regathered(list(dict.fromkeys(map(absolute, paths)))):
        name = _name_for(path)
        taken[name] += 1
        sources.append(_draft(name if taken[name] == 1 else f"{name}-{taken[name]}", path))
    return sources


def _regathered(paths: list[str]) -> Iterator[str]:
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


def _name_for(path: str) -> str:
    parts = PurePosixPath(urls.path_of(path)).parts
    literal = next(part for part in reversed(parts) if not _GLOB.search(part))
    return re.sub(r"[^\w-]+", "-", literal.split(".")[0]).strip("-")[:60] or "text"


def _draft(name: str, path: str) -> DraftSource:
    files = find_files(path, "PATH")
    source, size = Source(name="survey", path=path), sum(file.size for file in files)
    try:
        surveys = survey_source(source, sample_of(files), files)
    except RedditDumpError:
        return DraftSource(name, path, len(files), size, [REDDIT], {"reddit"}, {"format": "reddit"})
    keys: dict[str, Any] = {each.key: each.values[0] for each in decisions(source, surveys, path)}
    return DraftSource(
        name,
        path,
        len(files),
        size,
        descriptions=[text for text, _ in Counter(s.description for s in surveys).most_common(3)],
        formats={each.format for each in surveys},
        keys=keys,
    )


def recipe_text(
    name: str,
    workspace: str,
    sources: Sequence[DraftSource],
    tasks: Sequence[dict[str, Any]],
    folder: Path,
) -> str:
    """A commented recipe, to be saved in `folder`."""

    def nearby(path: str) -> str:
        relative = path if is_remote(path) else os.path.relpath(path, folder)
        return _scalar(path if relative.startswith("../../") else relative)

    crawls = [source for source in sources if source.formats <= {"warc", "wet"}]
    pages = crawls[0] if crawls and any("reddit" in s.formats for s in sources) else None
    lines = [
        "# `danlu plan` this file to see what would be built, and `danlu run` it to build.",
        f"name: {_scalar(name)}",
        f"workspace: {nearby(workspace)}  # or s3://bucket/prefix",
        "",
        "corpus:",
        "  sources:",
    ]
    for source in sources:
        if source is pages:
            continue
        lines += [f"    # {' '.join(description.split())}" for description in source.descriptions]
        lines += [f"    - name: {_scalar(source.name)}", f"      path: {nearby(source.path)}"]
        lines += [f"      {key}: {_scalar(value)}" for key, value in source.keys.items()]
        if pages and "reddit" in source.formats:
            lines.append(f"      pages: {nearby(pages.path)}")
        elif "reddit" in source.formats:
            lines += _WHERE_PAGES_COME_FROM
    lines += _CLEANING
    if tasks:
        lines.append("  decontaminate:  # documents that hold these sets' dev or test texts go")
        lines += [
            f"    # - {nearby(task['path'])}  # has no splits, so all of its texts would go"
            if _is_unsplit(task)
            else f"    - {nearby(task['path'])}"
            for task in tasks
        ]
    lines += [*_TRAINING, "evaluate:  # held-out perplexity is always measured"]
    lines += ["  tasks:"] if tasks else _EXAMPLE_TASK
    for task in tasks:
        lines.append(f"    - name: {_scalar(task['name'])}")
        lines += [f"      kind: {task['kind']}", f"      path: {nearby(task['path'])}"]
    return "\n".join([*lines, *_COMPUTE, ""])


def _is_unsplit(task: dict[str, Any]) -> bool:
    """Labelled examples that are split at random. They often come from the corpus itself."""
    splits = {split_of(file.name) for file in find_files(task["path"], "--task")}
    return task["kind"] in ("classify", "tag") and not splits & {"dev", "test"}


def _scalar(value: Any) -> str:
    """Bare where YAML reads it back unchanged, and otherwise quoted."""
    try:
        is_bare = yaml.safe_load(f"key: {value}") == {"key": value}
    except (yaml.YAMLError, ValueError):
        is_bare = False
    return str(value) if is_bare else json.dumps(value, ensure_ascii=False)


_WHERE_PAGES_COME_FROM = [
    "      # The dumps hold only links. Choose where their pages come from:",
    "      # pages: crawl/*.warc.gz",
    "      # fetch: true",
]
_CLEANING = [
    "  filters: auto  # `web` is stricter; `none` drops only empty documents",
    "  dedup: {threshold: 0.8}  # Jaccard similarity of word 5-grams",
]
_TRAINING = [
    "",
    "# What is left out is chosen to suit the size of the corpus and the hardware.",
    "tokenizer:",
    "  # vocab_size: 16384",
    "",
    "pretrain:",
    "  method: roberta",
    "  # size: small  # tiny, small, base or large",
    "  # init_from: FacebookAI/roberta-base  # continue a published model instead",
    "  # steps: 10000",
    "",
]
_EXAMPLE_TASK = [
    "  # tasks:",
    "  #   - {name: topics, kind: classify, path: topics.csv}",
]
_COMPUTE = [
    "",
    "compute:",
    "  workers: 1",
    "  # accelerator: V100  # one GPU for each worker",
]
