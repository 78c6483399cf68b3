"""What Dask's workers do to one shard for the novelty and mix stages.

They give each document of a corpus its age, then divide the tokens by those ages.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from danlu.formats.corpus import CorpusShard, read_table
from danlu.formats.tokens import TokenArrays, TokenShard
from danlu.io.store import Checksum, Store
from danlu.kinds.mix import Part, origin_path, part_source, read_origin
from danlu.kinds.novelty import Age, ages_path, read_ages
from data_quality.measurements import Row
from tasks.overlap.exposure import Exposure, Past, has_grown, ledger_number, rows_behind
from tasks.overlap.unseen import SeenRows

# What the metrics call each part of a corpus.
_PARTS = {
    "new": ("train", Age.NEW),
    "old": ("train", Age.OLD),
    "new_held_out": ("holdout", Age.NEW),
    "old_held_out": ("holdout", Age.OLD),
    "spoilt_held_out": ("holdout", Age.SPOILT),
}


def mark_shard(
    recall: Exposure, spoilt: SeenRows, output: Store, shard: CorpusShard
) -> dict[str, int]:
    """Writes the ages of a shard's documents, and returns the documents and bytes of each part."""
    ledger = rows_behind(recall.ledger(ledger_number(shard.path)), shard)
    pasts = ledger["past"].to_numpy()
    sizes = pc.binary_length(read_table(recall.corpus, shard.path, ["text"])["text"]).to_numpy()
    ages = np.full(len(pasts), Age.NEW, np.uint8)
    if shard.split == "train":
        ages[(pasts == Past.TRAINED) & ~has_grown(ledger, sizes)] = Age.OLD
    else:
        ages[pasts == Past.HELD_OUT] = Age.OLD
        ages[spoilt.get(shard.path, [])] = Age.SPOILT
    output.write(ages_path(shard), ages.tobytes())
    counts: dict[str, int] = {}
    for name, (split, age) in _PARTS.items():
        chosen = sizes[(ages == age) & (split == shard.split)]
        counts |= {f"{name}_documents": len(chosen), f"{name}_bytes": int(chosen.sum())}
    return counts


def inspect_marks(output: Store, shard: CorpusShard) -> Row:
    marks = len(read_ages(output, shard))
    return {"shard": shard.path, "marks": marks, "documents": shard.documents}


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
    """Cuts out some of a shard's documents. `chosen` has a flag for each."""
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


def inspect_part(output: Store, shard: TokenShard) -> Row:
    arrays = TokenArrays.decode(output.read(shard.path))
    return {
        "shard": shard.path,
        "tokens": len(arrays.ids),
        "listed_tokens": shard.tokens,
        "documents": len(arrays.document_starts) - 1,
        "rows": len(read_origin(output, shard.path)[1]),
    }
