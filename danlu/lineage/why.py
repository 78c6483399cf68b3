"""Where a document came from, what became of it, and which models have seen it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from danlu.errors import InputError
from danlu.formats.corpus import PURGED
from danlu.lineage.exposure import models_that_saw
from danlu.lineage.graph import Graph
from danlu.lineage.ledgers import LedgerRow, by_ids, by_url, is_url, quotable_texts
from danlu.storage import Artifact, Registry
from danlu.storage.purges import purged_digests

if TYPE_CHECKING:
    from danlu.lineage.search import Matches

_EXCERPT = 300
_AS_IN_LEDGER = ("id", "own_id", "source", "file", "position", "url", "date")

History = list[LedgerRow]  # of one document, a sighting for each corpus, oldest first


def why(
    workspace: Registry,
    query: str,
    name: str | None = None,
    passage: bool = False,
    limit: int = 10,
) -> dict[str, Any]:
    if not query.strip():
        raise InputError("the query is empty", fix="give a document's id, its URL or its text")
    if limit < 1:
        raise InputError(f"a limit of {limit} would show nothing", fix="give 1 or more")
    query, graph = query.encode(errors="replace").decode(), Graph(workspace)
    corpora = graph.corpora(name)
    answer: dict[str, Any] = {"query": query[:_EXCERPT], "name": name}
    matched_by, named = _by_id_or_url(corpora, query)
    coverage: dict[str, Any] = {"passages_searched": False, "searched": None, "not_searched": []}
    if passage or not named:
        from danlu.lineage.search import Matches  # an id needs no Numba

        matches = Matches(workspace, corpora, query, limit, everything=passage)
        coverage = matches.coverage()
        if matches.records or not named:
            return answer | _by_text(graph, corpora, matches, limit, passage) | coverage
    histories = list(histories_of(named).values())
    answer |= {
        "matched_by": matched_by,
        "found": "exact",
        "documents": _Teller(graph, corpora, histories[:limit]).stories(),
        "more": len(histories) > limit,
    }
    return answer | coverage


def _by_id_or_url(corpora: Sequence[Artifact], query: str) -> tuple[str, list[LedgerRow]]:
    sightings = by_ids(corpora, {query, query.strip()})
    if not sightings and is_url(query):
        return "url", by_url(corpora, query)
    return "id", sightings


def _by_text(
    graph: Graph, corpora: list[Artifact], matches: "Matches", limit: int, passage: bool
) -> dict[str, Any]:
    records = matches.records[:limit]
    histories = histories_of(by_ids(corpora, {each.fields["id"] for each in records}))
    teller = _Teller(graph, corpora, [histories[each.document] for each in records])
    is_document = not passage and matches.is_a_document(records, teller.texts)
    documents = [
        story | {"match": matches.describe(record, teller.texts, is_document)}
        for story, record in zip(teller.stories(), records, strict=True)
    ]
    found = documents and ("exact" if documents[0]["match"]["verbatim"] else "resemblance")
    return {
        "matched_by": ("text" if is_document else "passage") if documents else None,
        "found": found or None,
        "documents": documents,
        "more": len(matches.records) > limit,
    }


def histories_of(sightings: list[LedgerRow]) -> dict[tuple[Any, ...], History]:
    """Of a record that one file has twice, the copy that stayed is the one worth telling of."""
    found: dict[tuple[Any, ...], dict[str, LedgerRow]] = defaultdict(dict)
    for each in sightings:
        if each.shard or str(each.corpus.ref) not in found[each.document]:
            found[each.document][str(each.corpus.ref)] = each
    return {document: list(history.values()) for document, history in found.items()}


def present(graph: Graph, history: History) -> LedgerRow:
    """Its place in the latest accepted corpus that lists it, or else in the latest."""
    return next((e for e in reversed(history) if graph.is_accepted(e.corpus.ref)), history[-1])


def _originals(graph: Graph, corpora: list[Artifact], histories: list[History]) -> list[History]:
    """For each document, the history of the one that beat it, or an empty one."""
    beaten = [present(graph, history) for history in histories]
    sightings = by_ids(corpora, {each.fields["duplicate_of"] for each in beaten} - {None})
    known, originals = histories_of(sightings), []
    for loser in beaten:
        rivals = [
            each
            for each in sightings
            if each.corpus is loser.corpus
            and each.fields["id"] == loser.fields["duplicate_of"]
            and (each.path, each.row) != (loser.path, loser.row)
        ]
        winner = max(rivals, key=lambda each: bool(each.shard), default=None)
        originals.append(known[winner.document] if winner else [])
    return originals


class _Teller:
    def __init__(self, graph: Graph, corpora: list[Artifact], histories: list[History]) -> None:
        self._graph, self._purged = graph, purged_digests(graph.workspace)
        self._histories, self._originals = histories, _originals(graph, corpora, histories)
        everything = (each for history in [*histories, *self._originals] for each in history)
        self.texts = quotable_texts(graph.workspace, everything)

    def stories(self) -> list[dict[str, Any]]:
        stories = []
        for history, original in zip(self._histories, self._originals, strict=True):
            closeness = {"similarity": present(self._graph, history).fields["similarity"]}
            copied = self._story(original) | closeness if original else None
            stories.append(self._story(history) | {"match": None, "duplicate_of": copied})
        return stories

    def _story(self, history: History) -> dict[str, Any]:
        now = present(self._graph, history)
        fields, text = now.fields, self.texts.get(now.fields["digest"])
        return {key: fields[key] for key in _AS_IN_LEDGER} | {
            "details": json.loads(fields["details"] or "{}"),
            "source_file": source_file(now),
            "text": text and text[:_EXCERPT] + "…" * (len(text) > _EXCERPT),
            "purged": fields["digest"] in self._purged or fields["reason"] == PURGED,
            "corpus": str(now.corpus.ref),
            **{key: fields[key] for key in ("fate", "reason", "note")},
            "corpora": [
                {"ref": str(each.corpus.ref), "accepted": self._graph.is_accepted(each.corpus.ref)}
                | {key: each.fields[key] for key in ("fate", "reason")}
                for each in history
            ],
            "models": models_that_saw(self._graph, history),
        }


def source_file(sighting: LedgerRow) -> dict[str, Any] | None:
    files = sighting.corpus.manifest.sources.get(sighting.fields["source"], [])
    found = next((file for file in files if file.name == sighting.fields["file"]), None)
    return found.as_json() if found else None
