"""What a version of the corpus notes of its chunks, so that the next can carry them over."""

from collections.abc import Sequence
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

    @classmethod
    def of(cls, corpus: Artifact, number: int) -> "ChunkFiles | None":
        if ledger_path(number) not in (files := corpus.manifest.files):
            return None
        paths: dict[str, str] = {split: shard_path(number, split) for split in SPLITS.values()}
        shards = {split: corpus.stored(path) for split, path in paths.items() if path in files}
        return cls(corpus.stored(ledger_path(number)), shards)


def read_notes(corpus: Artifact | None) -> list[ChunkNote]:
    if corpus is None or CHUNKS not in corpus.manifest.files:  # as in one of format 1
        return []
    return [ChunkNote(**each) for each in corpus.store.read_json(CHUNKS)]


def write_notes(output: Store, notes: Sequence[ChunkNote]) -> None:
    output.write(CHUNKS, b"[%s]" % b",\n".join(each.model_dump_json().encode() for each in notes))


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
        name: digest_of(common, name, job.settings["sources"][name], folder.rpartition("/")[2])
        for name, folder in {chunk.source.name: chunk.cache.url for chunk in chunks}.items()
    }
    return [by_source[chunk.source.name] for chunk in chunks]


def find_carried(
    chunks: Sequence[Chunk], bases: Sequence[str], notes: Sequence[ChunkNote], parent: Artifact
) -> dict[int, int]:
    """Returns the parent's number for each chunk that can be carried over, by its own."""
    numbers = {(note.extent, note.basis): number for number, note in enumerate(notes)}
    found = ((each.number, numbers.get((each.extent, bases[each.number]))) for each in chunks)
    carried = {own: earlier for own, earlier in found if earlier is not None}
    # Order decides between duplicates, and any document may be chosen to fill an empty side.
    in_order = list(carried.values()) == sorted(carried.values())
    files = filter(None, (ChunkFiles.of(parent, number) for number in carried.values()))
    has_both_sides = len({split for each in files for split in each.shards}) == len(SPLITS)
    return carried if in_order and has_both_sides and not parent.altered else {}


def predecessors(
    chunks: Sequence[Chunk], notes: Sequence[ChunkNote], parent: Artifact | None
) -> list[ChunkFiles | None]:
    """Finds, for each chunk, the files of the parent's that may turn out to be its own too."""
    if parent is None:
        return [None] * len(chunks)
    numbers = {note.extent.first: number for number, note in enumerate(notes)}
    return [ChunkFiles.of(parent, numbers.get(each.extent.first, each.number)) for each in chunks]
