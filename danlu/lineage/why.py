"""Where a document came from, what became of it, and which models have seen it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from danlu.errors import InputError
from danlu.formats.corpus import PURGED
from danlu.kinds import kind_of
from danlu.lineage.answers import Coverage, Document, ModelThatSaw, Story, Why
from danlu.lineage.exposure import learns_from_its_corpus, taught_as_examples
from danlu.lineage.graph import Graph
from danlu.lineage.ledgers import (
    DocumentKey,
    LedgerRow,
    by_ids,
    by_url,
    is_address,
    quotable_texts,
)
from danlu.storage import Artifact, Registry
from danlu.storage.purges import purged_digests
from danlu.storage.records import SourceFileJson
from danlu.storage.refs import KINDS

if TYPE_CHECKING:
    from danlu.lineage.search import Matches

_EXCERPT = 300
_WEIGHTS = [kind for kind in KINDS if kind_of(kind).has_weights]

History = list[LedgerRow]  # of one document: its row in each corpus, oldest first


def why(registry: Registry, query: str, name: str | None, passage: bool, limit: int) -> Why:
    """Looks for documents by id, then by URL, and failing those or with `passage` by text."""
    if not query.strip():
        raise InputError("the query is empty", fix="give a document's id, its URL or its text")
    if limit < 1:
        raise InputError(f"a limit of {limit} would show nothing", fix="give 1 or more")
    query, graph = query.encode(errors="replace").decode(), Graph(registry)
    corpora = graph.corpora(name)
    matched_by, named = _by_id_or_url(corpora, query)
    coverage = Coverage(passages_searched=False, searched=None, not_searched=[])
    if passage or not named:
        from danlu.lineage.search import Matches  # an id needs no Numba

        matches = Matches(registry, corpora, query, limit, everything=passage)
        coverage = matches.coverage()
        if matches.rows or not named:
            how, documents = _by_text(graph, corpora, matches, limit, passage)
            best = documents[0]["match"] if documents else None
            return {
                "query": query[:_EXCERPT],
                "name": name,
                "matched_by": how if best else None,
                "found": ("exact" if best["verbatim"] else "resemblance") if best else None,
                "documents": documents,
                "more": len(matches.rows) > limit,
                **coverage,
            }
    histories = list(histories_of(named).values())
    return {
        "query": query[:_EXCERPT],
        "name": name,
        "matched_by": matched_by,
        "found": "exact",
        "documents": _Describer(graph, corpora, histories[:limit]).documents(),
        "more": len(histories) > limit,
        **coverage,
    }


def _by_id_or_url(
    corpora: Sequence[Artifact], query: str
) -> tuple[Literal["id", "url"], list[LedgerRow]]:
    rows = by_ids(corpora, {query, query.strip()})
    if not rows and is_address(query):
        return "url", by_url(corpora, query)
    return "id", rows


def _by_text(
    graph: Graph, corpora: list[Artifact], matches: "Matches", limit: int, passage: bool
) -> tuple[Literal["text", "passage"], list[Document]]:
    rows = matches.rows[:limit]
    histories = histories_of(by_ids(corpora, {row.fields["id"] for row in rows}))
    describer = _Describer(graph, corpora, [histories[row.document] for row in rows])
    is_document = not passage and matches.is_a_document(rows, describer.texts)
    documents = describer.documents()
    for document, row in zip(documents, rows, strict=True):
        document["match"] = matches.describe(row, describer.texts, is_document)
    return "text" if is_document else "passage", documents


def histories_of(rows: list[LedgerRow]) -> dict[DocumentKey, History]:
    """Groups rows by document. Of a record that one file has twice, the copy that stayed counts."""
    found: dict[DocumentKey, dict[str, LedgerRow]] = defaultdict(dict)
    for row in rows:
        if row.shard or str(row.corpus.ref) not in found[row.document]:
            found[row.document][str(row.corpus.ref)] = row
    return {document: list(history.values()) for document, history in found.items()}


def current_row(graph: Graph, history: History) -> LedgerRow:
    """Picks a document's row in the latest accepted corpus that lists it, or else in the latest."""
    return next((e for e in reversed(history) if graph.is_accepted(e.corpus.ref)), history[-1])


def source_file(row: LedgerRow) -> SourceFileJson | None:
    files = row.corpus.manifest.sources.get(row.fields["source"], [])
    found = next((file for file in files if file.name == row.fields["file"]), None)
    return found.as_json() if found else None


class _Describer:
    """Describes some documents, and for each duplicate among them the original that beat it."""

    def __init__(self, graph: Graph, corpora: list[Artifact], histories: list[History]) -> None:
        self._graph, self._purged = graph, purged_digests(graph.registry)
        self._histories, self._originals = histories, _originals(graph, corpora, histories)
        rows = (row for history in [*histories, *self._originals] for row in history)
        self.texts = quotable_texts(graph.registry, rows)

    def documents(self) -> list[Document]:
        documents: list[Document] = []
        for history, original in zip(self._histories, self._originals, strict=True):
            document: Document = {**self._story(history), "match": None, "duplicate_of": None}
            if original:
                similarity = current_row(self._graph, history).fields["similarity"]
                document["duplicate_of"] = {**self._story(original), "similarity": similarity}
            documents.append(document)
        return documents

    def _story(self, history: History) -> Story:
        now = current_row(self._graph, history)
        fields, text = now.fields, self.texts.get(now.fields["digest"])
        return Story(
            id=fields["id"],
            own_id=fields["own_id"],
            source=fields["source"],
            file=fields["file"],
            position=fields["position"],
            url=fields["url"],
            date=fields["date"],
            details=json.loads(fields["details"] or "{}"),
            source_file=source_file(now),
            text=text and text[:_EXCERPT] + "…" * (len(text) > _EXCERPT),
            purged=fields["digest"] in self._purged or fields["reason"] == PURGED,
            corpus=str(now.corpus.ref),
            fate=fields["fate"],
            reason=fields["reason"],
            note=fields["note"],
            corpora=[
                {
                    "ref": str(row.corpus.ref),
                    "accepted": self._graph.is_accepted(row.corpus.ref),
                    "fate": row.fields["fate"],
                    "reason": row.fields["reason"],
                }
                for row in history
            ],
            models=models_that_saw(self._graph, history),
        )


def _originals(graph: Graph, corpora: list[Artifact], histories: list[History]) -> list[History]:
    """Finds, for each document, the history of the one that beat it, or else an empty one."""
    losers = [current_row(graph, history) for history in histories]
    rows = by_ids(corpora, {id_ for each in losers if (id_ := each.fields["duplicate_of"])})
    known, originals = histories_of(rows), []
    for loser in losers:
        rivals = [
            each
            for each in rows
            if each.corpus is loser.corpus
            and each.fields["id"] == loser.fields["duplicate_of"]
            and (each.path, each.row) != (loser.path, loser.row)
        ]
        winner = max(rivals, key=lambda each: bool(each.shard), default=None)
        originals.append(known[winner.document] if winner else [])
    return originals


def models_that_saw(graph: Graph, rows: Iterable[LedgerRow]) -> list[ModelThatSaw]:
    """Lists the models trained on a document, and all whose weights started from one of them."""
    rows = list(rows)
    corpora = dict.fromkeys(str(row.corpus.ref) for row in rows if row.fields["fate"] == "kept")
    ways: dict[str, tuple[Literal["directly", "init_from"], str]] = {}  # how, and through what
    new_text_only: set[str] = set()
    for corpus in reversed(corpora):
        for tokens in graph.readers(corpus, "tokens", "mix"):
            ways.update((model, ("directly", corpus)) for model in graph.readers(tokens, "model"))
            if graph.entries[tokens].kind == "mix" and not _has_old_text(graph, tokens):
                new_text_only.update(graph.readers(tokens, "model"))
    digests = {row.fields["digest"] for row in rows}
    for ref in taught_as_examples(graph.registry, graph.of_kind("finetuned"), digests):
        ways[ref] = ("directly", "its labelled examples")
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
        for encoder in graph.readers(corpus, "embeddings"):
            if learns_from_its_corpus(graph.registry, graph.entries[encoder]):
                ways.setdefault(encoder, ("directly", corpus))
    return [
        ModelThatSaw(
            ref=entry.ref,
            how=ways[entry.ref][0],
            through=ways[entry.ref][1],
            status=entry.status,
            standing=graph.standings.of(entry.ref).word,
            champion=entry.ref in graph.champions,
        )
        for entry in graph.of_kind(*_WEIGHTS)
        if entry.ref in ways and entry.kind != "pretrained"
    ]


def _has_old_text(graph: Graph, mix: str) -> bool:
    return "old" in graph.registry.get(mix).manifest.settings["train"]
