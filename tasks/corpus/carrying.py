"""What a version of the corpus notes of its chunks, so that the next can carry them over."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from danlu.formats.corpus import CHUNKS, SPLITS, ledger_path, shard_path
from danlu.io.store import Store
from danlu.storage import Artifact, digest_of
from danlu.storage.records import Record
from danlu.storage.sharing import StoredFile
from tasks.core.stage import Job
from tasks.corpus.chunks import Chunk, Extent

_VERSION = 1  # raise it when the same records would be judged or written otherwise


class ChunkNote(Record):
    """An entry of `chunks.json`."""

    extent: Extent
    basis: str  # a digest of all else that decided its fates, but for the other chunks
    passed: tuple[int, int]  # the records that passed the screen, and their bytes
    unsettled: list[int]  # rows to judge again in the next version, whatever arrives


class ChunkFiles(NamedTuple):
    """A chunk's files in one version."""

    ledger: StoredFile
    shards: dict[str, StoredFile]  # by split


@dataclass(frozen=True)
class Carryover:
    """How the chunks of a new version stand to those of its parent."""

    chunks: list[Chunk]
    bases: list[str]  # of each, as in `ChunkNote`
    parent: Artifact | None
    notes: list[ChunkNote]  # the parent's

    @cached_property
    def carried(self) -> dict[int, int]:
        """The parent's number for each chunk that can be carried over, by its own."""
        numbers = {(note.extent, note.basis): number for number, note in enumerate(self.notes)}
        found = (numbers.get((each.extent, self.bases[each.number])) for each in self.chunks)
        carried = {own: earlier for own, earlier in enumerate(found) if earlier is not None}
        # Order decides between duplicates, and any document may be chosen to fill an empty side.
        in_order = list(carried.values()) == sorted(carried.values())
        files = filter(None, map(self._files, carried.values()))
        has_both_sides = len({split for each in files for split in each.shards}) == len(SPLITS)
        is_whole = self.parent and not self.parent.altered
        return carried if in_order and has_both_sides and is_whole else {}

    def note_on(self, chunk: Chunk) -> ChunkNote:
        return self.notes[self.carried[chunk.number]]

    def predecessor(self, chunk: Chunk) -> ChunkFiles | None:
        """Finds the files of the parent that may turn out to be a chunk's own too."""
        number = self._by_start.get(chunk.extent.first, chunk.number)
        return self._files(self.carried.get(chunk.number, number))

    def write_notes(
        self, output: Store, passed: Sequence[tuple[int, int]], unsettled: Sequence[list[int]]
    ) -> None:
        notes = (
            ChunkNote(extent=chunk.extent, basis=basis, passed=counts, unsettled=rows)
            for chunk, basis, counts, rows in zip(
                self.chunks, self.bases, passed, unsettled, strict=True
            )
        )
        output.write(
            CHUNKS, b"[%s]" % b",\n".join(each.model_dump_json().encode() for each in notes)
        )

    @cached_property
    def _by_start(self) -> dict[str, int]:
        return {note.extent.first: n for n, note in enumerate(self.notes)}

    def _files(self, number: int) -> ChunkFiles | None:
        if not self.parent or ledger_path(number) not in (files := self.parent.manifest.files):
            return None
        paths: dict[str, str] = {split: shard_path(number, split) for split in SPLITS.values()}
        shards = {split: self.parent.stored(path) for split, path in paths.items() if path in files}
        return ChunkFiles(self.parent.stored(ledger_path(number)), shards)


def read_notes(corpus: Artifact | None) -> list[ChunkNote]:
    if corpus is None or CHUNKS not in corpus.manifest.files:  # as in one of format 1
        return []
    return [ChunkNote(**each) for each in corpus.store.read_json(CHUNKS)]


def bases_of(chunks: Sequence[Chunk], job: Job, purged: set[bytes]) -> list[str]:
    settings = {
        key: value for key, value in job.settings.items() if key not in ("sources", "order")
    }
    evaluation_sets = [
        [(file.name, file.sha256) for file in files]
        for name, files in job.sources.items()
        if name not in job.settings["sources"] and name.startswith("evaluation set")
    ]
    common = digest_of(_VERSION, settings, evaluation_sets, sorted(each.hex() for each in purged))
    by_source = {
        name: digest_of(common, name, own) for name, own in job.settings["sources"].items()
    }
    # A file that is read again has other batches, and a newer library may have read it otherwise.
    return [digest_of(by_source[chunk.source.name], chunk.batches) for chunk in chunks]
