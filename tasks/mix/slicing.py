"""Cuts some documents out of a shard of tokens."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from danlu.formats.corpus import CorpusShard
from danlu.formats.mix import Part, origin_path, part_source, read_origin
from danlu.formats.novelty import Age, read_ages
from danlu.formats.tokens import TokenArrays, TokenShard
from danlu.io.store import Checksum, Store
from data_quality.measurements import Row


def divide_shard(
    tokens: Store,
    novelty: Store,
    parts: Mapping[str, Sequence[Part]],  # those wanted, by split
    output: Store,
    pair: tuple[CorpusShard, TokenShard],
) -> list[tuple[TokenShard, Checksum]]:
    documents, whole = pair
    arrays, ages = TokenArrays.decode(tokens.read(whole.path)), read_ages(novelty, documents)
    written = []
    for part in parts[whole.split]:
        if not (chosen := ages == Age[part.upper()]).any():
            continue
        cut, path = take_documents(arrays, chosen), PurePosixPath(whole.path)
        shard = replace(
            whole,
            path=str(path.with_stem(f"{path.stem}-{part}")),
            source=part_source(part, whole.source),
            documents=int(chosen.sum()),
            sentences=len(cut.sentence_starts) - 1,
            tokens=len(cut.ids),
        )
        origin = {"shard": documents.path, "rows": np.flatnonzero(chosen).tolist()}
        output.write(origin_path(shard.path), json.dumps(origin).encode())
        written.append((shard, output.write(shard.path, cut.encode())))
    return written


def take_documents(arrays: TokenArrays, chosen: NDArray[np.bool_]) -> TokenArrays:
    """`chosen` has a flag for each document."""
    lengths = np.diff(arrays.document_starts)
    stays = np.repeat(chosen, lengths)
    places = np.concatenate([[0], np.cumsum(stays)])  # where each token, or the end, comes to lie

    def spans(bounds: NDArray[np.int64]) -> NDArray[np.int64]:
        pairs = bounds.reshape(-1, 2)
        return places[pairs[stays[pairs[:, 0]]]].reshape(-1)

    sentences = arrays.sentence_starts
    return TokenArrays(
        ids=arrays.ids[stays],
        document_starts=places[arrays.document_starts[np.append(chosen, True)]],
        sentence_starts=places[sentences[np.append(stays, True)[sentences]]],
        word_start_bits=np.packbits(arrays.word_starts(0, len(stays))[stays]),
        entities=spans(arrays.entities),
        noun_phrases=spans(arrays.noun_phrases),
    )


def inspect_shard(output: Store, shard: TokenShard) -> Row:
    arrays = TokenArrays.decode(output.read(shard.path))
    return {
        "shard": shard.path,
        "tokens": len(arrays.ids),
        "listed_tokens": shard.tokens,
        "documents": len(arrays.document_starts) - 1,
        "rows": len(read_origin(output, shard.path)[1]),
    }
