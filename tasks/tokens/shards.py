"""From a shard of documents to a shard of tokens, and reading that back for the gate.

Sentences, words and spans are found in the text, not in the ids, so they mean the same for every
tokenizer.
"""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from danlu.formats.corpus import CorpusShard, read_table
from danlu.formats.tokenizer import read_tokenizer, read_vocabulary
from danlu.formats.tokens import SpanKind, TokenArrays, TokenShard, array_lengths
from danlu.io.store import Checksum, Store
from danlu.recipe.tokenizer import SUPPLIED
from danlu.storage.records import Example
from data_quality.measurements import Row, example
from tasks.engines.memo import Memo
from tasks.tokens.encoder import Encoder
from tasks.tokens.joined import Encoded, JoinedText
from tasks.tokens.spans import Span, spacy_spans, supplied_spans
from tasks.tokens.starts import find_starts

# Working arrays take some tens of bytes a character, so a shard is done in parts.
_BATCH_LENGTH = 2_000_000

_VERSION = 1  # of what is remembered of a shard
_NEAR_ENOUGH = 0.8  # to a share of the text, for its documents to stay whole
_SAMPLED_DOCUMENTS = 16
_SAMPLED_LENGTH = 2000
# Cutting a text short can change the tokens of its last word.
_UNSETTLED_TOKENS = 100


def tokens_path(shard: CorpusShard) -> str:
    return str("shards" / PurePosixPath(shard.path.partition("/")[2]).with_suffix(".safetensors"))


def used_texts(shard: CorpusShard, texts: list[str], share: float) -> list[str]:
    """What gets tokens: all held out, and an even spread of the other documents.

    Where those are still too much, as a few books are, each is cut short.
    """
    if share == 1 or shard.split != "train":
        return texts
    count = math.ceil(share * len(texts))
    used = {place * len(texts) // count for place in range(count)}
    kept = share * sum(map(len, texts)) / max(1, sum(len(texts[row]) for row in used))
    kept = 1 if kept > _NEAR_ENOUGH else kept
    return [text[: math.ceil(kept * len(text)) * (row in used)] for row, text in enumerate(texts)]


def tokenize_shard(
    corpus: Store,
    tokenizer: Store,
    output: Store,
    annotator: str | None,
    share: float,
    shard: CorpusShard,
) -> Checksum:
    table = read_table(
        corpus, shard.path, ["text", "details"] if annotator == SUPPLIED else ["text"]
    )
    texts = used_texts(shard, table["text"].to_pylist(), share)
    spans: Iterable[Span] = ()
    if annotator == SUPPLIED:
        spans = supplied_spans(texts, table["details"].to_pylist())
    elif annotator:
        spans = spacy_spans(annotator, texts)
    arrays = tokenize(_encoder_for(tokenizer), texts, list(spans))
    return output.write(tokens_path(shard), arrays.encode())


def describe_shard(stored: tuple[CorpusShard, str]) -> tuple[TokenShard, dict[str, int]]:
    """Returns the entry for a shard's tokens at some location, and their spans counted by kind."""
    shard, location = stored
    lengths = array_lengths(Store(location), "")
    entry = TokenShard(
        path=tokens_path(shard),
        source=shard.source,
        split=shard.split,
        documents=lengths["document_starts"] - 1,
        sentences=lengths["sentence_starts"] - 1,
        tokens=lengths["ids"],
    )
    return entry, {kind: lengths[kind] // 2 for kind in get_args(SpanKind)}


@lru_cache(maxsize=1)
def _encoder_for(tokenizer: Store) -> Encoder:
    """Keeps an encoder between a worker's shards, which is safe since artifacts never change."""
    return Encoder(read_tokenizer(tokenizer))


def tokenize(encoder: Encoder, documents: Sequence[str], spans: Sequence[Span] = ()) -> TokenArrays:
    ids, document_starts, sentence_starts, word_flags, total = [], [], [], [], 0
    bounds: dict[str, list[np.ndarray]] = {kind: [] for kind in get_args(SpanKind)}
    for batch in _batches(documents):
        text = JoinedText.join(documents[batch.start : batch.stop])
        encoded = encoder.encode(text)
        sentences, words = find_starts(text, encoded)
        ids.append(encoded.ids)
        document_starts.append(encoded.document_starts + total)
        sentence_starts.append(sentences + total)
        word_flags.append(words)
        here = [s._replace(document=s.document - batch.start) for s in spans if s.document in batch]
        for kind, found in bounds.items():
            found.append(_span_bounds(text, encoded, [s for s in here if s.kind == kind]) + total)
        total += len(encoded.ids)
    return TokenArrays(
        ids=np.concatenate(ids),
        document_starts=np.concatenate([*document_starts, [total]]),
        sentence_starts=np.concatenate([*sentence_starts, [total]]),
        word_start_bits=np.packbits(np.concatenate(word_flags)),
        **{kind: np.concatenate(found) for kind, found in bounds.items()},
    )


def _batches(documents: Sequence[str]) -> Iterator[range]:
    start = length = 0
    for index, document in enumerate(documents):
        if length >= _BATCH_LENGTH:
            yield range(start, index)
            start, length = index, 0
        length += len(document)
    yield range(start, len(documents))


def _span_bounds(text: JoinedText, encoded: Encoded, spans: Sequence[Span]) -> NDArray[np.int64]:
    """Gives starts and stops in tokens, by turns. Of overlapping spans, the first longest stays."""
    if not spans:
        return np.zeros(0, np.int64)
    places = np.array([(span.document, span.start, span.stop) for span in spans], np.int64)
    documents, starts, stops = places.T
    aligned = np.append(np.flatnonzero(encoded.aligned), len(encoded.ids))
    positions, offsets = encoded.positions[aligned[:-1]], text.document_starts[documents]
    firsts = aligned[np.searchsorted(positions, offsets + starts, "right").clip(1) - 1]
    firsts = np.maximum(firsts, encoded.document_starts[documents])
    ends = aligned[np.searchsorted(positions, offsets + stops)]
    order = np.lexsort((-ends, firsts))
    bounds: list[int] = []
    for first, end in zip(firsts[order].tolist(), ends[order].tolist(), strict=True):
        if (bounds[-1] if bounds else 0) <= first < end:
            bounds += first, end
    return np.array(bounds, np.int64)


class Inspected(NamedTuple):
    row: Row
    changed: list[Example]


def inspect_once(
    memo: Memo,
    inspect: Callable[[CorpusShard], Inspected],
    keyed: tuple[CorpusShard, tuple[Any, ...]],
) -> Inspected:
    shard, key = keyed
    row, changed = memo.recall(Inspected, ("tokens", _VERSION, *key), partial(inspect, shard))
    return Inspected(row | {"shard": tokens_path(shard)}, changed)


def inspect_shard(
    corpus: Store, tokenizer: Store, output: Store, share: float, shard: CorpusShard
) -> Inspected:
    """Sets a stored shard of tokens against its corpus shard, and gives the gate's row for it."""
    arrays = TokenArrays.decode(output.read(tokens_path(shard)))
    vocabulary = read_vocabulary(tokenizer)
    special = _count_among(arrays.ids, vocabulary.special_ids)
    unknown = _count_among(arrays.ids, [vocabulary.unknown_id])
    changed = _changed_documents(corpus, tokenizer, shard, share, arrays)
    row = {
        "shard": tokens_path(shard),
        "source": shard.source,
        "split": shard.split,
        "tokens": len(arrays.ids),
        "documents": len(arrays.document_starts) - 1,
        "corpus_documents": shard.documents,
        "sentences": len(arrays.sentence_starts) - 1,
        "ids_out_of_range": int(np.count_nonzero(arrays.ids >= vocabulary.size)),
        "unknown_ids": unknown,
        "special_ids": special - unknown,
        "starts_agree": int(_starts_agree(arrays)),
        "sampled_documents_changed": len(changed),
    }
    return Inspected(row, changed)


def _count_among(ids: NDArray[np.unsignedinteger], wanted: Sequence[int]) -> int:
    return sum(int(np.count_nonzero(ids == id_)) for id_ in wanted)


def _starts_agree(arrays: TokenArrays) -> bool:
    documents, sentences, count = arrays.document_starts, arrays.sentence_starts, len(arrays.ids)
    return bool(
        documents[0] == sentences[0] == 0
        and documents[-1] == sentences[-1] == count
        and (np.diff(documents) >= 0).all()
        and (np.diff(sentences) > 0).all()
        and (sentences[np.searchsorted(sentences, documents)] == documents).all()
        and arrays.word_starts(0, count)[sentences[:-1]].all()
    )


def _changed_documents(
    corpus: Store, tokenizer: Store, shard: CorpusShard, share: float, arrays: TokenArrays
) -> list[Example]:
    """Finds, in a sample, the documents whose stored ids are not the plain library's."""
    table, plain = read_table(corpus, shard.path, ["id", "text"]), _encoder_for(tokenizer).tokenizer
    texts = used_texts(shard, table["text"].to_pylist(), share)
    rows = [row for row, text in enumerate(texts[: len(arrays.document_starts) - 1]) if text]
    changed = []
    for row in random.Random(shard.path).sample(rows, min(len(rows), _SAMPLED_DOCUMENTS)):
        text = texts[row]
        expected = plain.encode(text[:_SAMPLED_LENGTH], add_special_tokens=False).ids
        stored = arrays.ids[arrays.document_starts[row] : arrays.document_starts[row + 1]]
        if len(text) > _SAMPLED_LENGTH:
            settled = max(0, min(len(expected) // 2, len(expected) - _UNSETTLED_TOKENS))
            expected, stored = expected[:settled], stored[:settled]
        if stored.tolist() != expected:
            changed.append(example(table["id"][row].as_py(), text))
    return changed
