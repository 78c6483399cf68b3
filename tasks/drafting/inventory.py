"""Which of a source's files can be read and which cannot, by opening as many as time allows."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Self

from danlu.errors import InputError
from danlu.recipe.sources import Source
from danlu.workspace.sources import FoundFile
from tasks.corpus.readers.detection import RedditDumpError, reader_for
from tasks.corpus.readers.entries import Entry, entries_of
from tasks.corpus.readers.reader import NotDataError
from tasks.corpus.readers.screening import lost_bytes
from tasks.corpus.readers.surveys import Survey, sample_of
from tasks.corpus.sampling import by_suffix

_SECONDS, _MEMBERS = 15, 1000  # for a source; of an archive


@dataclass(frozen=True)
class Refusal:
    name: str  # below the source's path; a member follows its archive's name
    error: InputError
    has_writing: bool = True  # a picture or a licence has none that is lost


@dataclass
class Inventory:
    surveys: list[Survey] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    opened: int = 0

    @classmethod
    def of(cls, source: Source, files: Sequence[FoundFile]) -> Self:
        """Always opens the files that `plan` will, and some of every kind."""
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
            found = [Refusal(file.name, error)]
        self.surveys += [each for each in found if isinstance(each, Survey)]
        self.refusals += [each for each in found if isinstance(each, Refusal)]


def _findings(file: FoundFile, source: Source) -> Iterator[Survey | Refusal]:
    with closing(entries_of(file.location, source)) as entries:
        for number, entry in enumerate(entries, 1):
            yield (found := _finding(entry, file))
            is_long = isinstance(found, Survey) and not entry.fits_in_head
            if not entry.member or is_long or number == _MEMBERS:  # more would unpack all of it
                return


def _finding(entry: Entry, file: FoundFile) -> Survey | Refusal:
    name = f"{file.name}/{entry.member}" if entry.member else file.name
    try:
        reader = reader_for(entry)
        survey = Survey.of(reader, file)
        if reader.binary:  # a scan or a password shows only now
            next(reader.records(), None)
    except NotDataError as error:
        return Refusal(name, error, lost_bytes(entry, error) > 0)
    except InputError as error:
        return Refusal(name, error)
    return survey
