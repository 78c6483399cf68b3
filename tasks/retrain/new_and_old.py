"""What Dask's workers do to one shard for the novelty and mix stages.

They give each document of a corpus its age, then divide the tokens by those ages.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from danlu.formats.corpus import CorpusShard, chunk_of_path
from danlu.formats.tokens import TokenArrays, TokenShard, array_lengths
from danlu.io.store import Checksum, Store
from danlu.kinds.mix import Part, origin_path, part_source, read_origin
from danlu.kinds.novelty import Age, ages_path, read_ages
from data_quality.measurements import Row
from tasks.overlap.exposure import Exposure, Past, has_grown, rows_behind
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
    ledger = rows_behind(recall.ledger(chunk_of_path(shard.path), "bytes"), shard)
    pasts, sizes = ledger["past"].to_numpy(), ledger["bytes"].to_numpy()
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
) -> list[tuple[TokenShard, Checksum | None]]:
    """Returns the shard's parts. One that is all of it is not written, and has no checksum."""
    (documents, whole), divided = pair, list[tuple[TokenShard, Checksum | None]]()
    ages, path = read_ages(novelty, documents), PurePosixPath(whole.path)
    for part in parts[whole.split]:
        if not (chosen := ages == Age[part.upper()]).any():
            continue
        own = str(path.with_stem(f"{path.stem}-{part}"))
        shard, checksum = replace(whole, path=own, source=part_source(part, whole.source)), None
        if not chosen.all():
            cut = take_documents(TokenArrays.decode(tokens.read(whole.path)), chosen)
            sentences, checksum = len(cut.sentence_starts) - 1, output.write(own, cut.encode())
            shard = replace(
                shard, documents=int(chosen.sum()), sentences=sentences, tokens=len(cut.ids)
            )
        origin = {"shard": documents.path, "rows": np.flatnonzero(chosen).tolist()}
        output.write(origin_path(own), json.dumps(origin).encode())
        divided.append((shard, checksum))
    return divided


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
    lengths = array_lengths(output, shard.path)
    return {
        "shard": shard.path,
        "tokens": lengths["ids"],
        "listed_tokens": shard.tokens,
        "documents": lengths["document_starts"] - 1,
        "rows": len(read_origin(output, shard.path)[1]),
    }
