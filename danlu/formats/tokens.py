"""Tokens: one safetensors file of flat arrays for each corpus shard, read by memory map."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from danlu.io.store import Store

INDEX = "shards.json"

SpanKind = Literal["entities", "noun_phrases"]

_DTYPES = {"U8": np.uint8, "U16": np.uint16, "U32": np.uint32, "I64": np.int64}


@dataclass(frozen=True)
class TokenShard:
    """An entry of the index. Its documents are the rows of its corpus shard, in order."""

    path: str
    source: str
    split: Literal["train", "holdout"]
    documents: int
    sentences: int
    tokens: int


def token_shards(tokens: Store) -> list[TokenShard]:
    return [TokenShard(**entry) for entry in tokens.read_json(INDEX)]


def array_lengths(tokens: Store, path: str) -> dict[str, int]:
    """Reads the length of each of a shard's arrays from its header alone."""
    with tokens.open_sparsely(path) as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
    return {name: entry["shape"][0] for name, entry in header.items()}


@dataclass(frozen=True)
class TokenArrays:
    """Ids with no special tokens between them: each objective adds its own.

    Both `starts` arrays ascend and end with the number of tokens. Every document start is a
    sentence start, and every sentence start a word start. A document whose text gives no token
    repeats its start; sentences are never empty.
    """

    ids: NDArray[Any]  # uint16, or uint32 for a vocabulary past 65,536
    document_starts: NDArray[np.int64]
    sentence_starts: NDArray[np.int64]
    word_start_bits: NDArray[np.uint8]  # `np.packbits` of one flag a token
    # Annotated spans, if the recipe asks for them: start, stop, start, stop, … with no overlap.
    entities: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    noun_phrases: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))

    def word_starts(self, start: int, stop: int) -> NDArray[np.bool_]:
        """For each token of a range, whether it begins a word."""
        bits = np.unpackbits(self.word_start_bits[start // 8 : (stop + 7) // 8])
        return bits[start % 8 : start % 8 + stop - start].view(np.bool_)

    def spans(self, kind: SpanKind, start: int, stop: int) -> NDArray[np.int64]:
        """A row of start and stop, counted from `start`, for each span wholly inside a range."""
        bounds: NDArray[np.int64] = getattr(self, kind)
        first = (np.searchsorted(bounds, start, "left") + 1) // 2
        last = np.searchsorted(bounds, stop, "right") // 2
        return bounds[2 * first : 2 * last].reshape(-1, 2) - start

    def encode(self) -> bytes:
        return safetensors.numpy.save({f.name: getattr(self, f.name) for f in fields(self)})

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(**safetensors.numpy.load(data))

    @classmethod
    def map(cls, path: Path) -> Self:
        # safetensors' own NumPy reader would copy each array into memory.
        file = np.asarray(np.memmap(path, np.uint8, mode="r"))
        header_end = 8 + int(file[:8].view("<u8")[0])
        header, body = json.loads(file[8:header_end].tobytes()), file[header_end:]
        arrays: dict[str, Any] = {
            f.name: body[slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]])
            for f in fields(cls)
            for entry in [header[f.name]]
        }
        return cls(**arrays)
