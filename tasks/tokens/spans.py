"""Where a document's entities and noun phrases are, as supplied or as spaCy finds them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from danlu.errors import InputError
from danlu.formats.tokens import SpanKind
from danlu.io.store import Store
from danlu.storage import digest_of

_PLACE = "tokenizer.spans"
_NUMERIC = {"CARDINAL", "DATE", "MONEY", "ORDINAL", "PERCENT", "QUANTITY", "TIME"}  # as SpanBERT
_PASSAGE_LENGTH = 20_000  # a parser's memory grows with the text


class Span(NamedTuple):
    """An entity or a noun phrase, in characters of its document."""

    kind: SpanKind
    document: int
    start: int
    stop: int


def supplied_spans(texts: Sequence[str], details: Sequence[str | None]) -> Iterator[Span]:
    """Finds each whole occurrence of a document's phrases, since cleaning has moved offsets."""
    kinds: tuple[SpanKind, ...] = ("entities", "noun_phrases")
    for document, (text, stored) in enumerate(zip(texts, details, strict=True)):
        given = json.loads(stored or "{}")
        for kind in kinds:
            for phrase in given.get(kind, ()):
                start = -1
                while (start := text.find(phrase, start + 1)) >= 0:
                    if not (_splits_word(text, start) or _splits_word(text, start + len(phrase))):
                        yield Span(kind, document, start, start + len(phrase))


def _splits_word(text: str, at: int) -> bool:
    pair = text[max(0, at - 1) : at + 1]
    return len(pair) == 2 and all(
        each.isdigit() or each.islower() or each.isupper() for each in pair
    )


def spacy_spans(pipeline: str, texts: Sequence[str]) -> Iterator[Span]:
    passages = (
        (match[0], (document, match.start()))
        for document, text in enumerate(texts)
        for match in re.finditer(
            rf".{{1,{_PASSAGE_LENGTH}}}(?:\n|\Z)|.{{1,{_PASSAGE_LENGTH}}}", text, re.DOTALL
        )
    )
    for parsed, (document, at) in _load(pipeline).pipe(passages, as_tuples=True, batch_size=16):
        for span in parsed.ents:
            if span.label_ not in _NUMERIC:
                yield Span("entities", document, at + span.start_char, at + span.end_char)
        # spaCy has no rule for the noun phrases of some languages, Chinese among them.
        with suppress(NotImplementedError):
            for span in parsed.noun_chunks if parsed.has_annotation("DEP") else ():
                yield Span("noun_phrases", document, at + span.start_char, at + span.end_char)


@lru_cache(maxsize=1)
def _load(pipeline: str) -> Any:
    import spacy

    try:
        return spacy.load(pipeline, exclude=["lemmatizer"])
    except OSError as error:
        fix = "install it on every Dask worker"
        raise InputError(f"spaCy cannot load it: {error}", _PLACE, fix) from error


def pipeline_identity(pipeline: str) -> str:
    """Names a pipeline for a fingerprint, without the seconds that loading spaCy takes."""
    if find_spec("spacy") is None:
        fix = "install Danlu's `spans` extra: pip install '.[spans]'"
        raise InputError("marking spans with a pipeline needs spaCy", _PLACE, fix)
    if "/" in pipeline:
        return _folder_identity(Path(pipeline))
    if pipeline not in metadata.entry_points(group="spacy_models").names:
        fix = "give `supplied`, ./FOLDER, or a name installed by `python -m spacy download NAME`"
        raise InputError(f"no spaCy pipeline `{pipeline}` is installed", _PLACE, fix)
    return f"{pipeline} {metadata.version(pipeline)}"


def _folder_identity(folder: Path) -> str:
    try:
        name = json.loads((folder / "meta.json").read_bytes())["name"]
    except (OSError, ValueError, KeyError) as error:
        fix = "point it at a folder written by spaCy's `to_disk`"
        raise InputError(f"{folder} is not a spaCy pipeline", _PLACE, fix) from error
    files = Store(str(folder))
    return f"{name} {digest_of({path: files.checksum(path).sha256 for path in files.walk()})}"
