"""A batch: records that have been filtered and signed, stored by the content they came from."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_digest

from danlu.formats.corpus import ACCOUNT, Account
from danlu.lineage.ledgers import STORED_OF_LEFT_OUT, where
from danlu.recipe.filters import FilterChoice
from danlu.storage.purges import Purge
from danlu.text import minhash
from danlu.text.urls import canonical_url
from danlu.upkeep.purge.shards import BLANK_IN_CACHE, blanked
from danlu.upkeep.purge.traces import Traces
from tasks.corpus.columns import DIGEST, Column, to_binary, with_columns
from tasks.corpus.filters import SELECTION_REASONS, Cleaner, filter_settings
from tasks.corpus.records import BAD_RECORD, Record

_SURROGATE = re.compile("[\ud800-\udfff]")
_PLAIN_FIELDS = ("position", "text", "id", "url", "date", "reason", "note", "file")
_HUGE_BYTES = 100_000


@dataclass(frozen=True)
class Preparer:
    filters: FilterChoice
    permutations: np.ndarray
    purges: Sequence[Purge] = ()

    def batch_of(self, records: list[Record]) -> pa.Table:
        cleaner = Cleaner(self.filters)
        # The cleaner does not mask what is dropped already.
        excerpt = 0 if filter_settings(self.filters)["mask"] else STORED_OF_LEFT_OUT
        languages, faulted = [], []
        for record in records:
            if arrived_dropped := record.reason is not None:
                record.text = record.text[:excerpt]
            languages.append(cleaner.clean(record))
            selected_out = arrived_dropped or record.reason in SELECTION_REASONS
            faulted.append(record.reason is not None and not selected_out)
            if faulted[-1]:
                _count_as_unread(record)
        table = to_table(records)
        batch = with_columns(
            table,
            language=pa.array(languages, pa.string()),
            filtered=pa.array(faulted, pa.bool_()),
            bytes=pc.binary_length(table["text"]),
            digest=digests(table["text"]),
            signature=to_binary(minhash.sign(minhash.shingles(table["text"]), self.permutations)),
        )
        return blanked(batch, self._purged(batch), BLANK_IN_CACHE) if self.purges else batch

    def _purged(self, batch: pa.Table) -> np.ndarray:
        flags = Traces(self.purges).copies(batch["text"], batch["digest"])
        # A page that was cut out of the crawl arrives as a record that could not be read.
        urls = {url for purge in self.purges for url in purge.urls}
        for row in where(pc.equal(batch["reason"], BAD_RECORD)).tolist():
            flags[row] |= canonical_url(batch["url"][row].as_py() or "") in urls
        return flags


def _count_as_unread(record: Record) -> None:
    """A huge file that a filter drops as one document was more likely many, wrongly divided."""
    account = record.account
    if account and account.records == 1 and account.text_bytes > _HUGE_BYTES:
        account.read_bytes, account.unread_bytes = 0, account.read_bytes
        account.reason = record.reason
        account.note = f"taken for one document, and dropped as {record.reason}; see `layout`"


def digests(texts: Column) -> pa.Array:
    return pa.array(map(xxh3_128_digest, texts.cast(pa.large_binary()).to_pylist()), DIGEST)


def to_table(records: list[Record]) -> pa.Table:
    columns = {name: _strings([getattr(each, name) for each in records]) for name in _PLAIN_FIELDS}
    details = [_encode(record.details) if record.details else None for record in records]
    accounts = pa.array([each.account and _fields(each.account) for each in records], ACCOUNT)
    return pa.table(columns | {"details": _strings(details), "account": accounts})


def from_table(table: pa.Table) -> list[Record]:
    records = []
    for row in table.to_pylist():
        row["details"] = row["details"] and json.loads(row["details"])
        row["account"] = row["account"] and Account(**row["account"])
        records.append(Record(**row))
    return records


def _fields(account: Account) -> dict[str, Any]:
    words = {"member": account.member, "note": account.note}
    return asdict(account) | {key: text and _whole(text) for key, text in words.items()}


def _encode(details: dict[str, Any]) -> str:
    return json.dumps(details, ensure_ascii=False, default=str)


def _strings(texts: list[str | None]) -> pa.Array:
    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError:  # JSON and file names can spell half a character
        return pa.array([text and _whole(text) for text in texts], pa.string())


def _whole(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)
