"""The sources for some paths: how each is read, and what of it cannot be."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from danlu.errors import InputError
from danlu.recipe.sources import Source
from danlu.workspace.sources import FoundFile, find_files
from tasks.corpus.readers.guesses import ConflictError, Decision, is_open, require_sensible
from tasks.corpus.readers.naming import is_paperwork
from tasks.corpus.readers.surveys import (
    REDDIT,
    Survey,
    decisions,
    is_shared,
    sample_of,
    with_guesses,
)
from tasks.drafting.inventory import Inventory, Refusal
from tasks.drafting.overrides import Overrides, recipe_of, settled_by_override
from tasks.drafting.paths import absolute, name_for, regathered

_MOST_PARTS = 40  # into which a folder of unlike files is split
_NO_PAGES = "Reddit's dumps hold only links"
_GIVE_PAGES = (
    "give `init` the WARC files of their pages too, or `--set fetch=true` to download them"
)


@dataclass(frozen=True)
class Unread:
    """Files that are not read, for one cause."""

    names: list[str]
    cause: str
    fix: str
    has_writing: bool = True

    @property
    def patterns(self) -> list[str]:
        """By name, unless no file of the kind can be read: next month's PDF may be no scan."""
        suffix = PurePosixPath(self.names[0]).suffix.lower()
        if suffix and self.cause.startswith(suffix):
            return [f"*{suffix}"]
        return [f"./{name}" for name in self.names]


@dataclass
class DraftSource:
    name: str
    path: str
    files: int
    size: int
    opened: int  # of its files
    descriptions: list[str] = field(default_factory=list)
    formats: list[str] = field(default_factory=list)  # none if nothing in it can be read
    keys: dict[str, Any] = field(default_factory=dict)  # that were given, or are certain
    guesses: list[Decision] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)


def draft_sources(paths: Sequence[str], overrides: Overrides) -> list[DraftSource]:
    drafter = _Drafter(overrides)
    given = regathered(list(dict.fromkeys(map(absolute, paths))))
    sources = _with_pages([source for path in given for source in drafter.draft(path)])
    if not any(source.formats for source in sources):
        first = max(sources[0].unread, key=lambda each: each.has_writing)
        path, name = sources[0].path, first.names[0]
        place = path if path.endswith(f"/{name}") else f"{path}: {name}"
        raise InputError(f"no text was found: {first.cause}", place, first.fix)
    return sources


class _Drafter:
    def __init__(self, overrides: Overrides) -> None:
        self._overrides, self._taken = overrides, set[str]()

    def draft(self, path: str) -> Iterator[DraftSource]:
        """One source or, where no one reading suits all of the files, several."""
        files, name = find_files(path, "PATH"), self._free_name(path)
        keys = self._overrides.for_source(name)
        source = _validated(name, path, keys)
        inventory = Inventory.of(source, files) if source.format != "reddit" else Inventory()
        draft = DraftSource(name, path, len(files), sum(f.size for f in files), inventory.opened)
        draft.keys = keys | source.model_dump(include={"pages", "exclude"} & keys.keys())
        if source.format == "reddit" or (inventory.reddit_dumps and not inventory.surveys):
            draft.descriptions, draft.formats = [REDDIT], ["reddit"]
            draft.keys, draft.opened = {"format": "reddit"} | draft.keys, len(files)
            self._taken.add(name)
            yield draft
            return
        draft.guesses, misfits = _guesses(source, files, inventory.surveys)
        apart = [
            file for file in files if file.name in misfits or file.name in inventory.reddit_dumps
        ]
        if apart and (parts := _parts(path, files)):
            yield from (each for part in parts for each in self.draft(part))
            return
        others = list(regathered([file.location for file in apart]))
        if len(apart) == len(files) or len(others) > _MOST_PARTS:
            raise settled_by_override(next(iter(misfits.values())), name)
        _describe(draft, [each for each in inventory.surveys if each.file not in misfits])
        moved = InputError("read as another source, being unlike the rest")
        refusals = [each for each in inventory.refusals if each.name not in inventory.reddit_dumps]
        draft.unread = _unread([*refusals, *(Refusal(file.name, moved) for file in apart)])
        self._taken.add(name)
        yield draft
        yield from (each for other in others for each in self.draft(other))

    def _free_name(self, path: str) -> str:
        stem = name_for(path)
        numbered = (f"{stem}-{number}" for number in range(2, len(self._taken) + 2))
        return next(name for name in [stem, *numbered] if name not in self._taken)


def _validated(name: str, path: str, keys: dict[str, Any]) -> Source:
    reddit = {"format": "reddit"} if keys.keys() & {"fetch", "pages"} else {}
    return recipe_of({"name": name, "path": path, **reddit, **keys}).corpus.sources[0]


def _guesses(
    source: Source, files: list[FoundFile], surveys: list[Survey]
) -> tuple[list[Decision], dict[str, InputError]]:
    """What `plan`'s sample of the files decides, and by name the files that this would misread."""
    sampled, misfits = {file.name for file in sample_of(files)}, dict[str, InputError]()
    while rest := [each for each in surveys if each.file not in misfits]:
        voters = [each for each in rest if each.file in sampled] or rest[:1]
        try:
            found = [
                each
                for each in decisions(source, voters, source.path)
                if _is_news(each, source, rest)
            ]
        except ConflictError as conflict:
            misfits |= dict.fromkeys(conflict.files, conflict)
            continue
        guessed = with_guesses(source, {each.key: each.values[0] for each in found})
        if not (refused := dict(_misread(guessed, rest))):
            return found, misfits
        misfits |= refused
    return [], misfits


def _is_news(found: Decision, source: Source, surveys: list[Survey]) -> bool:
    """A name that only some files have is left to each, and a field called `text` needs no key."""
    guesses = [b.guess for each in surveys for b in each.ballots if b.guess.key == found.key]
    is_plain = found.values == ("text",) or any(found.values != each.likely for each in guesses)
    return is_open(source, found.key) and (is_shared(found.key, surveys) or not is_plain)


def _misread(source: Source, surveys: list[Survey]) -> Iterator[tuple[str, InputError]]:
    for survey in surveys:
        try:
            require_sensible([each.guess for each in survey.ballots], source, survey.place)
        except InputError as error:
            yield survey.file, error


def _parts(path: str, files: list[FoundFile]) -> list[str]:
    """A folder's subfolders and the files beside them, if it has a few."""
    if files[0].location != f"{path}/{files[0].name}":
        return []
    tops = [file.name.partition("/")[0] for file in files if "/" in file.name]
    loose = [
        file.location
        for file in files
        if "/" not in file.name and not is_paperwork(file.name.lower())
    ]
    parts = [*(f"{path}/{top}" for top in dict.fromkeys(tops)), *regathered(loose)]
    return parts if tops and len(parts) <= _MOST_PARTS else []


def _describe(draft: DraftSource, surveys: list[Survey]) -> None:
    """As the files will be read, which is not always as each looks by itself."""
    draft.formats = sorted({each.format for each in surveys})
    kinds = Counter(each.kind if draft.guesses else each.description for each in surveys)
    draft.descriptions = [text for text, _ in kinds.most_common(6)]


def _unread(refusals: list[Refusal]) -> list[Unread]:
    groups = defaultdict(list)
    for each in sorted(refusals, key=lambda each: (not each.has_writing, each.name)):
        groups[each.error.cause, each.error.fix, each.has_writing].append(each.name)
    return [Unread(names, *why) for why, names in groups.items()]


def _with_pages(sources: list[DraftSource]) -> list[DraftSource]:
    """A crawl beside Reddit's dumps holds the pages that they link to."""
    dumps = [
        s for s in sources if s.formats == ["reddit"] and not s.keys.keys() & {"pages", "fetch"}
    ]
    crawls = [s for s in sources if s.formats and set(s.formats) <= {"warc", "wet"}]
    for dump in dumps:
        if crawls:
            dump.keys["pages"] = crawls[0].path
            dump.descriptions = [f"{REDDIT}, with their pages from {crawls[0].name}"]
        else:
            dump.formats = []
            dump.unread = [Unread([dump.path.rpartition("/")[2]], _NO_PAGES, _GIVE_PAGES)]
    return [source for source in sources if not (dumps and crawls and source is crawls[0])]
