"""A line about every artifact, for questions that span the workspace.

The listings of the records decide what is in it. `cache/catalogue.json` only spares reading again
the records that it has seen, which are create-only.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import orjson

from danlu.io.store import Store
from danlu.storage import layout
from danlu.storage.refs import Ref
from danlu.storage.registry import Altered, Registry, Status, altered_by

CACHE = "cache/catalogue-2.json"

_WORTH_SAVING = 100  # entries that had to be read
_WORDS = ("answer", "corpus", "study")  # metrics that are not numbers, yet belong in a list


Word = Literal["champion", "former champion", "accepted", "unjudged", "refused", "drifted",
               "undecided", "rolled back", "set aside"]  # fmt: skip

STANDS = ("champion", "former champion", "accepted")


class Standing(NamedTuple):
    """What has become of an artifact, and why."""

    word: Word
    reason: str = ""

    @property
    def stands(self) -> bool:
        """Whether a ref without a number may mean it."""
        return self.word in STANDS


class Entry(NamedTuple):
    """What listings and standings need to know of an artifact."""

    ref: str
    kind: str
    name: str
    fingerprint: str
    content: str
    status: Status
    judged: str  # when its gate last judged it, as `created`; empty if never
    altered: Altered | None
    created: str  # ISO 8601, in UTC
    size: int
    metrics: dict[str, Any]  # its plain numbers, and an evaluation's `tasks`
    inputs: list[str]  # refs
    parent: str | None
    model: str | None  # the input that it scores, judges or is made of
    is_challenger: bool  # a model that a retrain made
    records: list[int]  # the numbers of its last judgement and its last amendment, or 0


Entries = dict[str, Entry]  # by ref, in the order of the line, then by name and number


class Catalogue:
    """Entries by ref. Unless it is given them all, it reads a name's when first asked for one."""

    def __init__(self, registry: Registry, entries: Entries | None = None) -> None:
        self.registry, self._is_whole = registry, entries is not None
        self._versions: dict[tuple[str, str], Entries] = {}
        for ref, entry in (entries or {}).items():
            self._versions.setdefault((entry.kind, entry.name), {})[ref] = entry

    def versions(self, kind: str, name: str) -> Entries:
        if (kind, name) not in self._versions:
            self._versions[kind, name] = {} if self._is_whole else self._read(kind, name)
        return self._versions[kind, name]

    def find(self, ref: str | None) -> Entry | None:
        if not ref:
            return None
        kind, name = ref.partition("@")[0].split("/")
        return self.versions(kind, name).get(ref)

    def entry(self, ref: str) -> Entry:
        if found := self.find(ref):
            return found
        raise self.registry.damaged(Ref.parse(ref))

    def _read(self, kind: str, name: str) -> Entries:
        store = self.registry.store
        refs = [Ref(kind, name, number) for number in store.numbers(layout.claims(kind, name))]
        if not refs:
            return {}
        folders = (f"{layout.JUDGEMENTS}/{kind}/{name}", f"{layout.AMENDMENTS}/{kind}")
        return {each.ref: each for each in store.each(_Reader(self.registry, folders).entry, refs)}


def read_catalogue(registry: Registry) -> Entries:
    """Reads the entry of every artifact, and saves them if that took long."""
    store = registry.store
    reader, known = _Reader(registry), _remembered(store)
    refs = {str(ref): ref for ref in registry.refs()}
    unread = [ref for key, ref in refs.items() if not reader.is_current(known.get(key), ref)]
    known |= {entry.ref: entry for entry in store.each(reader.entry, unread)}
    entries = {key: known[key] for key in refs}
    if len(unread) >= _WORTH_SAVING:
        with suppress(OSError):  # whoever asks may only have the right to read
            store.write(CACHE, orjson.dumps([tuple(entry) for entry in entries.values()]))
    return entries


def _remembered(store: Store) -> Entries:
    try:
        return {row[0]: Entry(*row) for row in orjson.loads(store.read(CACHE))}
    except (OSError, ValueError, TypeError):
        return {}


class _Reader:
    """Reads records as plain JSON: their models would take several times as long."""

    def __init__(
        self, registry: Registry, tops: Sequence[str] = (layout.JUDGEMENTS, layout.AMENDMENTS)
    ) -> None:
        self._registry = registry
        self._store = store = registry.store
        self._last: dict[str, int] = defaultdict(int)
        for top, paths in zip(
            tops, store.each(lambda top: (store / top).walk(), tops), strict=True
        ):
            for folder, number in filter(None, map(layout.numbered, paths)):
                self._last[f"{top}/{folder}"] = max(self._last[f"{top}/{folder}"], number)

    def is_current(self, entry: Entry | None, ref: Ref) -> bool:
        return entry is not None and entry.records == self._records(ref, entry.fingerprint)

    def _records(self, ref: Ref, fingerprint: str) -> list[int]:
        folders = layout.judgements(ref, fingerprint), layout.amendments(ref.kind, fingerprint)
        return [self._last.get(folder, 0) for folder in folders]

    def entry(self, ref: Ref) -> Entry:
        try:
            return self._entry(ref)
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            raise self._registry.damaged(ref) from error

    def _entry(self, ref: Ref) -> Entry:
        claim = self._read(f"{layout.claims(ref.kind, ref.name)}/{ref.number}.json")
        fingerprint = claim["fingerprint"]
        manifest = self._read(layout.manifest(ref.kind, fingerprint))
        judged, amended = records = self._records(ref, fingerprint)
        status: Status = "unjudged"
        judgement = {}
        if judged:
            judgement = self._read(f"{layout.judgements(ref, fingerprint)}/{judged}.json")
            passed = all(each["passed"] for each in judgement["findings"])
            status = "accepted" if passed else "refused"
        inputs = {role: each["ref"] for role, each in manifest["inputs"].items()}
        is_on_mix = inputs.get("tokens", "").startswith("mix/")  # which only a retrain makes
        files, alterations = manifest["files"], []
        for number in range(1, amended + 1):
            amendment = self._read(f"{layout.amendments(ref.kind, fingerprint)}/{number}.json")
            files |= amendment["files"]
            alterations.append(amendment["how"])
        return Entry(
            ref=str(ref),
            kind=ref.kind,
            name=ref.name,
            fingerprint=fingerprint,
            content=manifest["content"],
            status=status,
            judged=judgement.get("created", ""),
            altered=altered_by(alterations),
            created=manifest["created"],
            size=sum(file["size"] for file in files.values() if file),
            metrics=_figures(manifest["metrics"]),
            inputs=list(inputs.values()),
            parent=manifest["parent"] and manifest["parent"]["ref"],
            model=inputs.get("model"),
            is_challenger=ref.kind == "model" and bool(manifest.get("rival") or is_on_mix),
            records=records,
        )

    def _read(self, path: str) -> Any:
        return orjson.loads(self._store.read(path))


def _figures(metrics: dict[str, Any]) -> dict[str, Any]:
    """Keeps the metrics that belong in a list. None holds text, so no purge need look here."""
    return {
        key: value
        for key, value in metrics.items()
        if type(value) in (int, float) or key == "tasks" or key in _WORDS
    }
