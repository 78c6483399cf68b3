"""The shape of what `why` returns, and prints with --json. docs/lineage.md describes it."""

from typing import Any, Literal, TypedDict

from danlu.storage.catalogue import Word
from danlu.storage.records import SourceFileJson
from danlu.storage.registry import Status

# Why some text was not searched.
Gap = Literal["too_large", "damaged", "collected", "uncached", "purged", "unreadable", "left_out"]


class ModelThatSaw(TypedDict):
    ref: str
    how: Literal["directly", "init_from"]
    through: str  # the corpus that it was trained on, or the model that it started from
    status: Status
    standing: Word
    champion: bool


class InCorpus(TypedDict):
    """A document's fate in one version of a corpus."""

    ref: str
    accepted: bool
    fate: str
    reason: str | None


class Origin(TypedDict):
    """Where a document came from."""

    id: str
    own_id: str | None
    source: str
    file: str
    position: str
    url: str | None
    date: str | None


class Story(Origin):
    """A document's origin and fate, as of the latest accepted corpus that lists it."""

    details: dict[str, Any]
    source_file: SourceFileJson | None
    text: str | None  # its start, if it is still stored
    purged: bool
    corpus: str
    fate: str
    reason: str | None
    note: str | None
    corpora: list[InCorpus]
    models: list[ModelThatSaw]


class Original(Story):
    """The document that beat a duplicate."""

    similarity: float | None


class Piece(TypedDict):
    """Part of a quotation."""

    text: str
    matched: bool


class Match(TypedDict):
    """How closely a document matches the text that was asked about."""

    similarity: float
    verbatim: bool  # whether it has every word, in one piece
    exact: bool  # whether the similarity was measured, and not estimated from hashes
    share: float | None  # of the words asked about
    context: list[Piece]


class Document(Story):
    match: Match | None
    duplicate_of: Original | None


class Searched(TypedDict):
    texts: int
    bytes: int
    matches: int


class NotSearched(TypedDict):
    cause: Gap
    count: int
    bytes: int | None


class Coverage(TypedDict):
    """How much of the stored text was searched."""

    passages_searched: bool
    searched: Searched | None
    not_searched: list[NotSearched]


class Why(Coverage):
    query: str
    name: str | None
    matched_by: Literal["id", "url", "text", "passage"] | None
    found: Literal["exact", "resemblance"] | None
    documents: list[Document]
    more: bool  # whether more match than the limit
