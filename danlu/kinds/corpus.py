"""A corpus: documents, and the fate of every record. `danlu.formats.corpus` reads its files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, zip_longest

from danlu.display.blocks import Blocks, Facts, Paragraph, Quote, Section, Span, Table, Text, joined
from danlu.kinds import Kind, Latest
from danlu.storage import Artifact, Registry
from danlu.storage.catalogue import Entry, Standing
from danlu.storage.records import Record
from danlu.wording import counted, number, percent, size

_MEASUREMENTS = "measurements.json"
_BAR_CELLS, _SAMPLES, _FILES = 12, 6, 6


class Drop(Record):
    id: str
    text: str | None = None
    note: str | None = None
    place: str = ""


class UnreadFile(Record):
    file: str
    bytes: int
    note: str | None = None


class Funnel(Record):
    """What became of the records of a corpus, or of one of its sources."""

    records: int = 0
    kept: int = 0
    held_out: int = 0
    dropped: int = 0
    dropped_by_reason: dict[str, int] = {}
    bytes: int = 0  # of the training text
    renamed: int = 0
    languages: dict[str, int] = {}
    drop_examples: dict[str, list[Drop]] = {}
    # Of files that hold writing. Release 0.1 did not weigh them.
    read_bytes: int = 0
    unread_bytes: int = 0
    unread_by_reason: dict[str, int] = {}
    unread_files: int = 0
    most_unread: list[UnreadFile] = []

    @property
    def unread_share(self) -> float:
        return self.unread_bytes / (self.unread_bytes + self.read_bytes or 1)

    @property
    def loss(self) -> str:
        amount = f"{size(self.unread_bytes)} in {counted(self.unread_files, 'file')}"
        return f"{percent(self.unread_share)} of its bytes were not read: {amount}"


class Source(Funnel):
    read_as: list[str] = []


class Corpus(Kind, Funnel):
    sources: dict[str, Source] = {}
    files_read: int = 0
    files_reused: int = 0
    generation: int = 1
    departed: int = 0
    moved_to_training: int = 0

    bulk, holds_inputs = "documents", True
    export_as = "lines"
    key_figure, column = ("kept", "{} documents"), "corpus"

    @classmethod
    def objection(cls, entry: Entry, latest: Latest) -> Standing | None:
        drift = latest("drift")
        if drift and drift.status == "refused":
            return Standing("drifted", f"the drift gate refused it, in {drift.ref}")
        if drift and drift.status == "unjudged":
            return Standing("undecided", f"the drift gate has not judged {drift.ref}")
        return None

    @classmethod
    def exported_rows(cls, artifact: Artifact, dropped: bool) -> Iterator[Mapping[str, object]]:
        from danlu.formats import corpus

        return corpus.dropped(artifact.store) if dropped else corpus.documents(artifact.store)

    def summary(self, artifact: Artifact, workspace: Registry) -> Blocks:
        read_as = [(name, joined(source.read_as[:3])) for name, source in self.sources.items()]
        yield Section("Read as", [Facts(read_as)])
        header = ("fate", "records", "share", "")
        yield Section("Documents", [Table([*self._fates()], header, right=(1, 2))])
        for name, source in self.sources.items():
            if source.unread_bytes:
                files = [(f.file, size(f.bytes), f.note or "") for f in source.most_unread]
                table = Table(files, ("file", "not read", "why"), right=[1])
                yield Section(f"Not read in {name}", [Paragraph(source.loss), table])

    def details(self, artifact: Artifact) -> Blocks:
        rows = [
            (name, *map(number, (s.records, s.dropped, s.held_out, s.kept)), size(s.bytes))
            for name, s in self.sources.items()
        ]
        header = ("source", "records", "dropped", "held out", "kept", "text")
        yield Section("Sources", [Table(rows, header, right=range(1, 6))])
        drops = (
            Quote(each.text or "", each.id, ": ".join(filter(None, [_words(reason), each.note])))
            for reason, examples in self.drop_examples.items()
            for each in examples
        )
        yield Section("Some of the dropped", drops)

    def _fates(self) -> Iterator[tuple[Text, ...]]:
        fates = [("Read", self.records)]
        for reason, count in sorted(self.dropped_by_reason.items(), key=lambda item: -item[1]):
            # One record may be a whole file, so its bytes are told.
            unread = self.unread_by_reason.get(reason)
            amount = "" if unread is None else f" ({size(unread)})"
            fates.append((f"Dropped: {_words(reason)}{amount}", count))
        fates.append(("Held out", self.held_out))
        fates.append((f"Kept for training ({size(self.bytes)})", self.kept))
        for fate, count in fates:
            share = count / max(self.records, 1)
            bar = "█" * round(share * _BAR_CELLS) or "▏" * bool(share)
            yield fate, number(count), percent(share), Span(bar, "note")


def contents(corpus: Artifact) -> Blocks:
    """Some of the documents that its gate saw, taking the sources in turn, and its last files."""
    by_source = defaultdict(list)
    if _MEASUREMENTS in corpus.manifest.files:
        for row in corpus.store.read_json(_MEASUREMENTS).get("tables", {}).get("documents", []):
            is_cut = row["characters"] > len(row["text"]) and row["text"] != "[purged]"
            note = f"{row['source']} · {row['split']}"
            by_source[row["source"]].append(Quote(row["text"] + "…" * is_cut, row["id"], note))
    samples = [each for each in chain(*zip_longest(*by_source.values())) if each]
    yield Section("Some of its documents", samples[:_SAMPLES])
    rows = []
    for name, files in corpus.manifest.sources.items():
        rows += [(name, f.name, size(f.size), f.sha256[:16]) for f in files[-_FILES:]]
        if len(files) > _FILES:
            rows.append((name, f"and {counted(len(files) - _FILES, 'other file')}", "", ""))
    yield Section("Source files", [Table(rows, ("source", "file", "size", "sha256"), right=[2])])


def unread_share(funnel: Mapping[str, object]) -> float:
    return Funnel.model_validate(funnel).unread_share


def _words(reason: str) -> str:
    return reason.replace("_", " ")
