"""Reads back the shards and the ledger, and measures them for the gate.

A shard is read once. What was found is remembered by its checksum, for the versions that share it.
"""

import base64
import math
import random
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from danlu.formats.corpus import (
    CorpusShard,
    corpus_shards,
    encode_table,
    ledger_paths,
    read_columns,
    read_table,
)
from danlu.io.store import Checksum, Store
from danlu.kinds.corpus import unread_share
from danlu.storage.records import Example
from danlu.storage.sharing import StoredFile
from danlu.wording import size
from data_quality.measurements import MAX_EXAMPLES, Measurements, Row, example
from data_quality.suites import corpus as suite
from tasks.corpus.columns import (
    Column,
    counts,
    values,
)
from tasks.corpus.crosschecks import Crosscheck, cluster_keys, document_keys
from tasks.corpus.records import DUPLICATES, FEWEST_FOR_A_RATE, Reason
from tasks.engines.mapreduce import Executor
from tasks.engines.memo import Memo
from tasks.overlap.leaks import LeakSearch, TextPart

_SAMPLE = 200  # documents in the table that a user's suite sees
_LEDGER_COLUMNS = ("source", "fate", "reason", "filtered", "since", "cluster")
_SAMPLE_CHARACTERS = 300
_VERSION = 1  # of what is remembered of a shard

# A continuation byte of UTF-8, as Windows-1252 or Latin-1 shows it.
_TAIL = "[\u0080-\u00bf€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"
_SIGNS = "|".join(
    [
        "\ufffd",
        "锟斤拷",  # U+FFFD, read as GBK
        f"Ã{_TAIL}",  # an accented letter
        f"â[€\u0080]{_TAIL}",  # a quotation mark or a dash
        f"(?:[Î-Ù]{_TAIL}){{2}}",  # Greek, Cyrillic, Hebrew, Arabic
        f"(?:[à-ï]{_TAIL}{{2}}){{2}}",  # Chinese, Japanese, Korean, Thai, Indic
    ]
)
_BYTES_A_SIGN = 1000  # a stray one does not spoil a long document


def measure_corpus(
    corpus: Store, files: Mapping[str, Checksum], metrics: Row, seed: int, executor: Executor
) -> Measurements:
    listed, paths = corpus_shards(corpus), ledger_paths(corpus)
    stored = [(each, StoredFile(corpus.locate(each.path), files[each.path])) for each in listed]
    crosscheck = Crosscheck.create(corpus, metrics["records"], executor)
    sampled_share = _SAMPLE / max(sum(shard.documents for shard in listed), 1)
    measure = partial(_measure_shard, crosscheck, executor.memo, seed, sampled_share)
    shards = executor.map_light("Checking shards", measure, stored)
    ledgers = executor.map_light("Checking the ledger", partial(_count_ledger, crosscheck), paths)
    across, offenders = crosscheck.measure([*(each.path for each in listed), *paths], executor)
    leaked, leaks = _measure_leaks(stored, executor)

    shard_rows = [shard.row for shard in shards]
    sources = [
        _source_row(name, funnel, shard_rows, ledgers)
        for name, funnel in metrics["sources"].items()
    ]
    sample = [row for shard in shards for row in shard.sample]
    tables = {
        "documents": random.Random(seed).sample(sample, min(len(sample), _SAMPLE)),
        "shards": shard_rows,
        "sources": sources,
        "corpus": [_corpus_row(shard_rows, across) | {"leaked": leaked}],
    }
    examples = _drop_examples(metrics, sources, {f for each in ledgers for f in each.faults})
    examples[suite.LONG_ENOUGH] = [example(row["id"], row["text"]) for row in sample[:MAX_EXAMPLES]]
    examples[suite.NO_LEAK] = leaks
    for found in [shard.examples for shard in shards] + [offenders]:
        for check, each in found.items():
            examples[check] = [*examples.get(check, []), *each][:MAX_EXAMPLES]
    return Measurements(tables=tables, examples={k: v for k, v in examples.items() if v})


# Leaks

Shards = list[tuple[CorpusShard, StoredFile]]


def _measure_leaks(shards: Shards, executor: Executor) -> tuple[int, list[Example]]:
    """Counts the held-out documents that have leaked, from the shards alone, and quotes some."""
    held = [file for shard, file in shards if shard.split == "holdout"]
    training = [TextPart.of(file) for shard, file in shards if shard.split == "train"]
    search = LeakSearch.run(list(map(TextPart.of, held)), training, executor)
    return search.analyse(partial(_leaks, held), executor)


def _leaks(held: list[StoredFile], search: LeakSearch) -> tuple[int, list[Example]]:
    leaked = search.held_out().leaked(search.sharers())
    if not leaked.any():
        return 0, []
    documents = pa.concat_tables(read_table(each.store, "", ["id", "text"]) for each in held)
    shown = documents.filter(leaked)[:MAX_EXAMPLES].to_pylist()
    return int(leaked.sum()), [example(row["id"], row["text"]) for row in shown]


# Each shard


@dataclass(frozen=True)
class _MeasuredShard:
    row: Row
    sample: list[Row]
    examples: dict[str, list[Example]]  # by check
    keys: str = ""  # for the crosscheck: Parquet, in base 64


def _measure_shard(
    crosscheck: Crosscheck,
    memo: Memo,
    seed: int,
    sampled_share: float,
    stored: tuple[CorpusShard, StoredFile],
) -> _MeasuredShard:
    shard, file = stored
    wanted = math.ceil(sampled_share * shard.documents)
    key = ("shards", _VERSION, file.checksum.sha256, seed)
    found = memo.recall(_MeasuredShard, key, partial(_read_shard, file, seed, 4 * wanted))
    keys = pq.ParquetFile(pa.BufferReader(base64.b64decode(found.keys))).read(use_threads=False)
    crosscheck.add(shard.path, keys)
    named = {"shard": shard.path, "source": shard.source, "split": shard.split}
    row = named | {"documents": 0, "listed_documents": shard.documents} | found.row
    return _MeasuredShard(row, found.sample[:wanted], found.examples)


def _read_shard(file: StoredFile, seed: int, sampled: int) -> _MeasuredShard:
    documents = read_table(file.store, "", ["id", "text", "source", "split", "language"])
    texts = documents["text"].fill_null("")
    sizes, garbled = values(pc.binary_length(texts)), looks_garbled(texts)
    empty = (sizes == 0) | values(pc.utf8_is_space(texts))
    row = {
        "documents": len(documents),
        "bytes": int(sizes.sum()),
        "longest_bytes": int(sizes.max(initial=0)),
        "empty": int(empty.sum()),
        "mojibake": int(garbled.sum()),
    }
    dice = random.Random(f"{seed} {file.checksum.sha256}")
    picks = dice.sample(range(len(documents)), min(_SAMPLE, len(documents)))[:sampled]
    examples = {
        suite.NOT_EMPTY: _document_examples(documents, np.flatnonzero(empty)),
        suite.NO_MOJIBAKE: _document_examples(documents, np.flatnonzero(garbled)),
    }
    keys = base64.b64encode(encode_table(document_keys(documents))).decode()
    return _MeasuredShard(row, [_sample_row(_row(documents, n)) for n in picks], examples, keys)


def looks_garbled(texts: Column) -> np.ndarray:
    """Flags text that was decoded with the wrong character set somewhere before it arrived."""
    garbled = np.zeros(len(texts), bool)
    rows = np.flatnonzero(~values(pc.string_is_ascii(texts)))
    suspects = texts.take(rows)
    signs = values(pc.count_substring_regex(suspects, _SIGNS)).astype(np.int64)
    garbled[rows] = signs * _BYTES_A_SIGN >= values(pc.binary_length(suspects))
    return garbled


def _row(table: pa.Table, number: int) -> Row:
    return dict(table.slice(number, 1).to_pylist()[0])


def _document_examples(documents: pa.Table, rows: np.ndarray) -> list[Example]:
    chosen = (_row(documents, number) for number in rows[:MAX_EXAMPLES].tolist())
    return [example(row["id"], row["text"] or "") for row in chosen]


def _sample_row(document: Row) -> Row:
    text = document["text"] or ""
    lengths = {"characters": len(text), "bytes": len(text.encode())}
    return document | {"text": text[:_SAMPLE_CHARACTERS]} | lengths


# The ledger, and the totals


@dataclass(frozen=True)
class _CountedLedger:
    source: str
    counts: Counter[str]
    faults: set[str]  # the reasons that quality filters gave


def _count_ledger(crosscheck: Crosscheck, path: str) -> _CountedLedger:
    ledger = read_columns(crosscheck.corpus, path, _LEDGER_COLUMNS)
    crosscheck.add(path, cluster_keys(ledger))
    found = counts(ledger["fate"])
    found["bad"] = counts(ledger["reason"])[Reason.BAD_RECORD]
    faults = counts(ledger["reason"].filter(ledger["filtered"]))
    found["filtered"] = faults.total()
    found["passed"] = pc.count(ledger["since"]).as_py()
    return _CountedLedger(ledger["source"][0].as_py(), found, set(faults))


def _source_row(name: str, funnel: Row, shards: list[Row], ledgers: list[_CountedLedger]) -> Row:
    ledger = sum((each.counts for each in ledgers if each.source == name), Counter[str]())
    documents, size, mojibake = (
        sum(row[column] for row in shards if row["source"] == name)
        for column in ("documents", "bytes", "mojibake")
    )
    return {
        "source": name,
        "records": funnel["records"],
        **{fate: ledger[fate] for fate in ("kept", "held_out", "dropped")},
        "accounted_for": ledger["kept"] + ledger["held_out"] + ledger["dropped"],
        "ledger_documents": ledger["kept"] + ledger["held_out"],
        "documents": documents,
        "bytes": size,
        "bad_share": ledger["bad"] / max(funnel["records"], FEWEST_FOR_A_RATE),
        "unread_bytes": funnel["unread_bytes"],
        "unread_share": unread_share(funnel),
        "filtered_share": ledger["filtered"] / max(ledger["filtered"] + ledger["passed"], 1),
        "mojibake_share": mojibake / max(documents, FEWEST_FOR_A_RATE),
    }


def _corpus_row(shards: list[Row], totals: Row) -> Row:
    documents, duplicates = sum(row["documents"] for row in shards), totals.pop("duplicates")
    training = sum(row["documents"] for row in shards if row["split"] == "train")
    return totals | {
        "training_documents": training,
        "held_out_documents": documents - training,
        "misreported_shards": sum(row["documents"] != row["listed_documents"] for row in shards),
        "empty_documents": sum(row["empty"] for row in shards),
        "mean_bytes": sum(row["bytes"] for row in shards) / max(documents, 1),
        "duplicate_share": duplicates / max(duplicates + documents, 1),
    }


# Examples for a refusal to show


def _drop_examples(
    metrics: dict[str, Any], sources: list[Row], faults: set[str]
) -> dict[str, list[Example]]:
    """Picks dropped records for each check, from the source that does worst."""

    def worst(column: str) -> dict[str, Any]:
        return dict(metrics["sources"][max(sources, key=lambda row: row[column])["source"]])

    return {
        suite.ENOUGH_DOCUMENTS: _drops(metrics, metrics["dropped_by_reason"]),
        suite.FEW_BAD_RECORDS: _drops(worst("bad_share"), [Reason.BAD_RECORD]),
        suite.LITTLE_UNREAD: _unread_files(metrics),
        suite.FEW_FILTERED: _drops(worst("filtered_share"), faults),
        suite.FEW_DUPLICATES: _drops(metrics, DUPLICATES),
    }


def _drops(funnel: dict[str, Any], wanted: Container[str]) -> list[Example]:
    """Quotes the drops for these reasons, the commonest reason first."""
    return [
        example(drop["id"], f"({_explanation(reason, drop)}) {drop['text']}")
        for reason in funnel["dropped_by_reason"]
        if reason in wanted
        for drop in funnel["drop_examples"][reason]
    ][:MAX_EXAMPLES]


def _unread_files(metrics: dict[str, Any]) -> list[Example]:
    sources = sorted(metrics["sources"].items(), key=lambda item: -unread_share(item[1]))
    return [
        example(f"{name}/{file['file']}", f"{size(file['bytes'])} not read: {file['note']}")
        for name, source in sources
        for file in source["most_unread"]
    ][:MAX_EXAMPLES]


def _explanation(reason: str, drop: dict[str, str]) -> str:
    subject = drop["place"] if reason == Reason.BAD_RECORD else reason
    return ": ".join(filter(None, (subject, drop["note"])))
