"""The sources for some paths: how each is read, and what of it cannot be."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import PurePosixPath
from typing import Any, Self

from danlu.errors import InputError
from danlu.recipe.sources import Source
from danlu.storage.sources import FoundFile, find_files
from tasks.corpus.readers.detection import RedditDumpError, lost_bytes, reader_for
from tasks.corpus.readers.entries import Entry, entries_of
from tasks.corpus.readers.file_kinds import is_paperwork
from tasks.corpus.readers.reader import NotDataError
from tasks.corpus.readers.surveys import (
    REDDIT,
    ConflictError,
    Decision,
    Survey,
    decisions,
    is_open,
    is_shared,
    require_sensible,
    sample_of,
    with_guesses,
)
from tasks.corpus.sampling import by_suffix
from tasks.drafting.arguments import (
    Overrides,
    absolute,
    as_globs,
    name_for,
    recipe_of,
    with_set_hint,
)

_SECONDS, _MEMBERS = 15, 1000  # for a source; of an archive
_MOST_PARTS = 40  # into which a folder of unlike files is split
_NO_PAGES = "Reddit's dumps hold only links"
_GIVE_PAGES = (
    "give `init` the WARC files of their pages too, or `--set fetch=true` to download them"
)


@dataclass(frozen=True)
class _Refusal:
    """A file, or a member of an archive, that cannot be read."""

    name: str  # below the source's path; a member follows its archive's name
    error: InputError
    has_writing: bool = True  # a picture or a licence has none that is lost


@dataclass
class _Inventory:
    """Which of a source's files can be read and which cannot, of as many as time allows."""

    surveys: list[Survey] = field(default_factory=list)
    refusals: list[_Refusal] = field(default_factory=list)
    opened: int = 0

    @classmethod
    def of(cls, source: Source, files: Sequence[FoundFile]) -> Self:
        """Opens the files that `plan` will, some of every kind, and then others for a while."""
        inventory, deadline = cls(), time.monotonic() + _SECONDS
        kinds = list(by_suffix(files).values())
        first = [*sample_of(files), *(kind[0] for kind in kinds[:100])]
        needed = {file.name for file in first}
        others = filter(None, chain.from_iterable(zip_longest(*kinds)))
        for file in {file.name: file for file in chain(first, others)}.values():
            if file.name not in needed and inventory.surveys and time.monotonic() > deadline:
                break
            inventory._open(file, source)
        return inventory

    @property
    def reddit_dumps(self) -> list[str]:
        return [each.name for each in self.refusals if isinstance(each.error, RedditDumpError)]

    def _open(self, file: FoundFile, source: Source) -> None:
        self.opened += 1
        try:
            found = list(_findings(file, source))
        except InputError as error:  # damaged, so that none of it can be trusted
            found = [_Refusal(file.name, error)]
        self.surveys += [each for each in found if isinstance(each, Survey)]
        self.refusals += [each for each in found if isinstance(each, _Refusal)]


def _findings(file: FoundFile, source: Source) -> Iterator[Survey | _Refusal]:
    with closing(entries_of(file.location, source)) as entries:
        for number, entry in enumerate(entries, 1):
            yield (found := _finding(entry, file))
            is_long = isinstance(found, Survey) and not entry.fits_in_head
            if not entry.member or is_long or number == _MEMBERS:  # more would unpack all of it
                return


def _finding(entry: Entry, file: FoundFile) -> Survey | _Refusal:
    name = f"{file.name}/{entry.member}" if entry.member else file.name
    try:
        reader = reader_for(entry)
        survey = Survey.of(reader, file)
        if reader.binary:  # a scan or a password shows only now
            next(reader.records(), None)
    except NotDataError as error:
        return _Refusal(name, error, lost_bytes(entry, error) > 0)
    except InputError as error:
        return _Refusal(name, error)
    return survey


@dataclass(frozen=True)
class Unread:
    """Files that are not read, for one cause."""

    names: list[str]
    cause: str
    fix: str
    has_writing: bool = True

    @property
    def patterns(self) -> list[str]:
        """What excludes them: names, unless none of the kind can be read. A PDF may be no scan."""
        suffix = PurePosixPath(self.names[0]).suffix.lower()
        if suffix and self.cause.startswith(suffix):
            return [f"*{suffix}"]
        return [f"./{name}" for name in self.names]


@dataclass
class DraftSource:
    """A source of the new recipe, with what was found out about its files."""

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
    given = as_globs(list(dict.fromkeys(map(absolute, paths))))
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
        """Yields one source or, where no one reading suits all of the files, several."""
        files, name = find_files(path, "PATH"), self._free_name(path)
        keys = self._overrides.for_source(name)
        source = _validated(name, path, keys)
        inventory = _Inventory.of(source, files) if source.format != "reddit" else _Inventory()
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
        others = list(as_globs([file.location for file in apart]))
        if len(apart) == len(files) or len(others) > _MOST_PARTS:
            raise with_set_hint(next(iter(misfits.values())), name)
        _describe(draft, [each for each in inventory.surveys if each.file not in misfits])
        moved = InputError("read as another source, being unlike the rest")
        refusals = [each for each in inventory.refusals if each.name not in inventory.reddit_dumps]
        draft.unread = _unread([*refusals, *(_Refusal(file.name, moved) for file in apart)])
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
    """Returns what `plan`'s sample decides, and by name the files that this would misread."""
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
    """Tells whether a guess needs a key: `text` does not, nor a name that only some files have."""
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
    """Splits a folder into its subfolders and the files beside them, if it has a few."""
    if files[0].location != f"{path}/{files[0].name}":
        return []
    tops = [file.name.partition("/")[0] for file in files if "/" in file.name]
    loose = [
        file.location
        for file in files
        if "/" not in file.name and not is_paperwork(file.name.lower())
    ]
    parts = [*(f"{path}/{top}" for top in dict.fromkeys(tops)), *as_globs(loose)]
    return parts if tops and len(parts) <= _MOST_PARTS else []


def _describe(draft: DraftSource, surveys: list[Survey]) -> None:
    """Describes the files as they will be read, which is not always as each looks by itself."""
    draft.formats = sorted({each.format for each in surveys})
    kinds = Counter(each.kind if draft.guesses else each.description for each in surveys)
    draft.descriptions = [text for text, _ in kinds.most_common(6)]


def _unread(refusals: list[_Refusal]) -> list[Unread]:
    groups = defaultdict(list)
    for each in sorted(refusals, key=lambda each: (not each.has_writing, each.name)):
        groups[each.error.cause, each.error.fix, each.has_writing].append(each.name)
    return [Unread(names, *why) for why, names in groups.items()]


def _with_pages(sources: list[DraftSource]) -> list[DraftSource]:
    """Gives Reddit's dumps the crawl beside them, which holds the pages that they link to."""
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
