"""The models that have been trained on a document, above all on one that was taken down."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from danlu.lineage.graph import Graph, reach
from danlu.storage import Artifact, Ref, Registry, digest_of
from danlu.storage.purges import purged_digests

if TYPE_CHECKING:
    from danlu.lineage.ledgers import LedgerRow

_WEIGHTS = ("model", "pretrained", "embeddings")


def saw_purged_text(workspace: Registry, model: Artifact) -> bool:
    """Whether it, or a model that it started from, was trained on a document since purged."""
    return bool(those_that_saw_purged_text(workspace, [model]))


def those_that_saw_purged_text(workspace: Registry, artifacts: Iterable[Artifact]) -> set[str]:
    """Their refs. Only the corpora behind them are read."""
    models = [each for each in artifacts if each.ref.kind in _WEIGHTS]
    if not models or not (digests := purged_digests(workspace)):
        return set()
    get = cache(workspace.get)
    learnt = {str(model.ref): _corpora_learnt(get, model) for model in models}
    tainted = _trained_on(digests, [get(ref) for ref in set().union(*learnt.values())])
    return {ref for ref, corpora in learnt.items() if corpora & tainted}


def all_that_saw_purged_text(graph: Graph) -> set[str]:
    """The same of the whole workspace, working down from its corpora."""
    if not (digests := purged_digests(graph.workspace)):
        return set()
    tainted = _tainted_corpora(graph, digests)
    direct = [ref for corpus in tainted for ref in _learners(graph, corpus)]
    return set(reach(direct, lambda ref: graph.readers(ref, *_WEIGHTS)))


def _tainted_corpora(graph: Graph, digests: set[bytes]) -> list[str]:
    """A ledger's fates never change, so the answers are kept until the next purge."""
    store = graph.workspace.store
    path = f"cache/exposure/{digest_of(sorted(each.hex() for each in digests))}.json"
    known, corpora = {}, graph.of_kind("corpus")
    with suppress(OSError, ValueError):
        known = store.read_json(path)
    if unread := [entry for entry in corpora if entry.fingerprint not in known]:
        found = _trained_on(digests, graph.workspace.load_all(Ref.parse(e.ref) for e in unread))
        known |= {entry.fingerprint: entry.ref in found for entry in unread}
        with suppress(OSError):  # whoever asks may only have the right to read
            store.write_json(path, known)
    return [entry.ref for entry in corpora if known[entry.fingerprint]]


def _learners(graph: Graph, corpus: str) -> list[str]:
    """The models that were trained on a corpus, and the encoders that were calibrated on it."""
    tokens = graph.readers(corpus, "tokens", "mix")
    models = [model for each in tokens for model in graph.readers(each, "model")]
    return models + _fitted(graph, corpus)


def _fitted(graph: Graph, corpus: str) -> list[str]:
    encoders = graph.readers(corpus, "embeddings")
    return [ref for ref in encoders if _learns_from_its_corpus(graph.workspace.get(ref))]


def _corpora_learnt(get: Callable[[str], Artifact], model: Artifact) -> set[str]:
    behind, known = [model], set()
    for artifact in behind:
        for ref in (Ref.parse(each.ref) for each in artifact.manifest.inputs.values()):
            teaches = ref.kind in (*_WEIGHTS, "tokens", "mix") or (
                ref.kind == "corpus" and _learns_from_its_corpus(artifact)
            )
            if teaches and ref not in known:
                known.add(ref)
                behind.append(get(str(ref)))
    return {str(each.ref) for each in behind if each.ref.kind == "corpus"}


def _learns_from_its_corpus(artifact: Artifact) -> bool:
    """An encoder with no calibration only measures itself on it."""
    return artifact.manifest.settings.get("calibration") != "none"


def _trained_on(digests: set[bytes], corpora: Sequence[Artifact]) -> set[str]:
    """The corpora with one of these texts in their training split. A ledger outlives `gc`."""
    from danlu.lineage.ledgers import by_digests  # Arrow is slow to import

    sightings = by_digests(corpora, digests)
    return {str(each.corpus.ref) for each in sightings if each.fields["fate"] == "kept"}


def models_that_saw(graph: Graph, sightings: Iterable["LedgerRow"]) -> list[dict[str, Any]]:
    """Those with it in their training split, and all whose weights started from one of these."""
    corpora = dict.fromkeys(str(e.corpus.ref) for e in sightings if e.fields["fate"] == "kept")
    ways: dict[str, tuple[str, str]] = {}  # how each saw it, and through what
    new_text_only: set[str] = set()
    for corpus in reversed(corpora):
        for tokens in graph.readers(corpus, "tokens", "mix"):
            ways |= dict.fromkeys(graph.readers(tokens, "model"), ("directly", corpus))
            if graph.entries[tokens].kind == "mix" and not _has_old_text(graph, tokens):
                new_text_only.update(graph.readers(tokens, "model"))
    queue = list(ways)
    for ref in queue:
        # `init_from` reaches a model by way of a `pretrained` copy, which is not worth naming.
        origin = ways[ref][1] if graph.entries[ref].kind == "pretrained" else ref
        for heir in graph.readers(ref, *_WEIGHTS):
            if heir not in ways:
                queue.append(heir)
            if heir not in ways or heir in new_text_only:  # to it, the document was old
                ways[heir] = ("init_from", origin)
    for corpus in corpora:
        for encoder in _fitted(graph, corpus):
            ways.setdefault(encoder, ("directly", corpus))
    return [
        {
            "ref": entry.ref,
            "how": ways[entry.ref][0],
            "through": ways[entry.ref][1],
            "status": entry.status,
            "standing": graph.standings.of(entry.ref).word,
            "champion": entry.ref in graph.champions,
        }
        for entry in graph.of_kind("model", "embeddings")
        if entry.ref in ways
    ]


def _has_old_text(graph: Graph, mix: str) -> bool:
    return "old" in graph.workspace.get(mix).manifest.settings["train"]
