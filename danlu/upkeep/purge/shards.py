"""Blanking documents. Their rows stay, so that whatever counts on a row's place still holds."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from danlu.formats.corpus import PURGED, encode_table
from danlu.formats.tokens import SpanKind, TokenArrays

# Details and notes can quote the text. A ledger keeps its fate and reason: they are history.
BLANK = {"text": "", "details": None, "note": None}
BLANK_IN_CACHE = BLANK | {"reason": PURGED, "filtered": False, "bytes": 0}


def blanked(table: pa.Table, flags: np.ndarray, blank: dict[str, Any]) -> pa.Table:
    for place, name in enumerate(table.column_names):
        if name in blank:
            nothing = pa.scalar(blank[name], table[name].type)
            table = table.set_column(place, name, pc.if_else(flags, nothing, table[name]))
    return table


def blank_rows(rows: Sequence[int], blank: dict[str, Any], parquet: bytes) -> bytes:
    table = pq.ParquetFile(pa.BufferReader(parquet)).read(use_threads=False)
    return encode_table(blanked(table, np.isin(np.arange(len(table)), rows), blank))


def without_documents(rows: Collection[int], safetensors: bytes) -> bytes:
    """Removes documents' tokens from a shard. Each stays as a document that gives no token."""
    arrays = TokenArrays.decode(safetensors)
    stays = np.ones(len(arrays.ids), bool)
    for row in rows:
        stays[slice(*arrays.document_starts[row : row + 2])] = False
    moved = np.concatenate([[0], np.cumsum(stays)])  # the new place of each old one
    spans: dict[str, Any] = {
        kind: moved[pairs[stays[pairs[:, 0]]]].reshape(-1)
        for kind in get_args(SpanKind)
        for pairs in [getattr(arrays, kind).reshape(-1, 2)]
    }
    return replace(
        arrays,
        ids=arrays.ids[stays],
        document_starts=moved[arrays.document_starts],
        sentence_starts=np.unique(moved[arrays.sentence_starts]),
        word_start_bits=np.packbits(arrays.word_starts(0, len(stays))[stays]),
        **spans,
    ).encode()
