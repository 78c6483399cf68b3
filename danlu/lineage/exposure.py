"""Which weights were trained on a document that has since been taken down."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from danlu.formats.finetuned import read_learnt
from danlu.kinds import kind_of
from danlu.lineage.graph import reach
from danlu.storage import Artifact, Registry, digest_of
from danlu.storage.catalogue import Catalogue, Entry
from danlu.storage.purges import purged_digests


def saw_purged_text(registry: Registry, model: Artifact) -> bool:
    """Tells whether a model, or one that it started from, was trained on a purged document."""
    return bool(exposed_among(Catalogue(registry), [str(model.ref)]))


def exposed_among(catalogue: Catalogue, refs: Iterable[str]) -> set[str]:
    """Picks the refs whose weights saw purged text. Only the corpora behind them are read."""
    models = {ref for ref in refs if kind_of(ref.partition("/")[0]).has_weights}
    if not models or not (digests := purged_digests(catalogue.registry)):
        return set()
    learners: dict[str, list[str]] = defaultdict(list)

    def teachers(ref: str) -> list[str]:
        entry = catalogue.entry(ref)
        inputs = filter(None, map(catalogue.find, entry.inputs))
        found = [each.ref for each in inputs if _teaches(catalogue.registry, each, entry)]
        for teacher in found:
            learners[teacher].append(ref)
        return found

    behind = [*map(catalogue.entry, reach(models, teachers))]
    tainted = _tainted(catalogue.registry, [e for e in behind if e.kind == "corpus"], digests)
    tainted += taught_as_examples(catalogue.registry, behind, digests)
    return models & reach(tainted, learners.__getitem__).keys()


def taught_as_examples(
    registry: Registry, entries: Iterable[Entry], digests: set[bytes]
) -> list[str]:
    """Picks the fine-tuned models that had one of these very texts among their labelled rows."""
    tuned = registry.load_all(entry.ref for entry in entries if entry.kind == "finetuned")
    return [str(each.ref) for each in tuned if read_learnt(each.store) & digests]


def learns_from_its_corpus(registry: Registry, entry: Entry) -> bool:
    """An encoder with no calibration only measures itself on its corpus."""
    return (
        entry.kind != "embeddings"
        or registry.get(entry.ref).manifest.settings.get("calibration") != "none"
    )


def _teaches(registry: Registry, given: Entry, learner: Entry) -> bool:
    if given.kind == "corpus":
        return learns_from_its_corpus(registry, learner)
    return given.kind in ("tokens", "mix") or kind_of(given.kind).has_weights


def _tainted(registry: Registry, corpora: list[Entry], digests: set[bytes]) -> list[str]:
    """Picks the corpora with one of these texts in their training split.

    A ledger outlives `gc` and its fates never change, so the answers are kept until the next purge.
    """
    path = f"cache/exposure/{digest_of(sorted(each.hex() for each in digests))}.json"
    known: dict[str, bool] = {}
    with suppress(OSError, ValueError):
        known = registry.store.read_json(path)
    if unread := [entry for entry in corpora if entry.fingerprint not in known]:
        from danlu.lineage.ledgers import by_digests  # Arrow is slow to import

        rows = by_digests(registry.load_all(entry.ref for entry in unread), digests)
        found = {str(row.corpus.ref) for row in rows if row.fields["fate"] == "kept"}
        known |= {entry.fingerprint: entry.ref in found for entry in unread}
        with suppress(OSError):  # whoever asks may only have the right to read
            registry.store.write_json(path, known)
    return [entry.ref for entry in corpora if known[entry.fingerprint]]
