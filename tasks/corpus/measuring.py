"""Reads back the shards and the ledger, and measures them for the gate."""

import math
import random
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from danlu.formats.corpus import CorpusShard, corpus_shards, ledger_paths, read_table
from danlu.io.arrow import digest_keys
from danlu.io.store import Store
from danlu.kinds.corpus import unread_share
from danlu.storage.records import Example
from danlu.wording import size
from data_quality.measurements import MAX_EXAMPLES, Measurements, Row, example
from data_quality.suites import corpus as suite
from tasks.corpus.columns import (
    DIGEST,
    Column,
    counts,
    digests,
    group_any,
    groups,
    string_keys,
    values,
    with_columns,
)
from tasks.corpus.records import DUPLICATES, FEWEST_FOR_A_RATE, Reason
from tasks.engines.mapreduce import Executor, Shuffle
from tasks.overlap.leaks import LeakSearch, shard_part

_SAMPLE = 200  # documents in the table that a user's suite sees
_LEDGER_COLUMNS = ("id", "source", "fate", "reason", "filtered", "since", "cluster")
_SAMPLE_CHARACTERS = 300
_MOST_COPIES_COUNTED = 100  # one boilerplate page must not fail a sound corpus

_DOCUMENT = pa.schema({"id": pa.string(), "digest": DIGEST, "held": pa.bool_()})
_MEMBER = pa.schema(
    {"id": pa.string(), "cluster": pa.int64(), "fate": pa.string(), "reason": pa.string()}
)
_CHECKS = {
    "repeated_ids": suite.UNIQUE_IDS,
    "shared_texts": suite.NO_SHARED_TEXT,
    "shared_clusters": suite.NO_SHARED_CLUSTER,
}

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
    corpus: Store, metrics: dict[str, Any], seed: int, executor: Executor
) -> Measurements:
    listed, overlaps = corpus_shards(corpus), _Overlaps.create(executor, metrics["records"])
    sampled_share = _SAMPLE / max(sum(shard.documents for shard in listed), 1)
    measure = partial(_measure_shard, corpus, overlaps, seed, sampled_share)
    shards = executor.map("Checking shards", measure, listed)
    count_ledger = partial(_count_ledger, corpus, overlaps)
    ledgers = executor.map("Checking the ledger", count_ledger, ledger_paths(corpus))
    across = executor.map("Checking across shards", overlaps.measure, overlaps.ids.numbers)
    leaked, leaks = _measure_leaks(corpus, executor)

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
        "corpus": [_corpus_row(shard_rows, [row for row, _ in across]) | {"leaked": leaked}],
    }
    examples = _drop_examples(metrics, sources, {f for each in ledgers for f in each.faults})
    examples[suite.LONG_ENOUGH] = [example(row["id"], row["text"]) for row in sample[:MAX_EXAMPLES]]
    examples[suite.NO_LEAK] = leaks
    for found in [shard.examples for shard in shards] + [found for _, found in across]:
        for check, each in found.items():
            examples[check] = [*examples.get(check, []), *each][:MAX_EXAMPLES]
    return Measurements(tables=tables, examples={k: v for k, v in examples.items() if v})


# Across shards


@dataclass(frozen=True)
class _Overlaps:
    """Finds repeated ids, and the texts and clusters that the two splits share."""

    ids: Shuffle
    texts: Shuffle
    clusters: Shuffle

    @classmethod
    def create(cls, executor: Executor, records: int) -> Self:
        partitions = executor.partitions_for(records)
        return cls(
            executor.shuffle("ids", _DOCUMENT, partitions),
            executor.shuffle("texts", _DOCUMENT, partitions),
            executor.shuffle("clusters", _MEMBER, partitions),
        )

    def add_documents(self, path: str, documents: pa.Table) -> None:
        held = pc.equal(documents["split"], "holdout")
        rows = with_columns(documents, digest=digests(documents["text"]), held=held)
        self.ids.scatter(_sender(path), string_keys(rows["id"]), rows)
        self.texts.scatter(_sender(path), digest_keys(rows["digest"]), rows)

    def add_ledger(self, path: str, ledger: pa.Table) -> None:
        linked = ledger.filter(ledger["cluster"].is_valid())
        self.clusters.scatter(_sender(path), values(linked["cluster"]), linked)

    def measure(self, partition: int) -> tuple[Row, dict[str, list[Example]]]:
        """Returns one partition's counts, and examples for the checks on them."""
        ids, texts = self.ids.receive(partition), self.texts.receive(partition)
        same_id, held = groups(ids, "id"), values(texts["held"])
        members = self.clusters.receive(partition)
        cluster = groups(members, "cluster")
        offenders = {
            "repeated_ids": ids.filter(np.bincount(same_id)[same_id] > 1),
            "shared_texts": texts.filter(held & group_any(groups(texts, "digest"), ~held)),
            "shared_clusters": members.filter(_held_beside_training(members, cluster)),
        }
        copies = values(pc.is_in(members["reason"], pa.array(DUPLICATES)))
        counted = np.minimum(np.bincount(cluster[copies]), _MOST_COPIES_COUNTED).sum()
        row = {name: len(rows) for name, rows in offenders.items()} | {"duplicates": int(counted)}
        return row, {_CHECKS[name]: _id_examples(rows) for name, rows in offenders.items()}


def _held_beside_training(members: pa.Table, cluster: np.ndarray) -> np.ndarray:
    held, training = (values(pc.equal(members["fate"], fate)) for fate in ("held_out", "kept"))
    return np.asarray(held & group_any(cluster, training))


def _id_examples(rows: pa.Table) -> list[Example]:
    return [example(each) for each in rows["id"].unique().sort()[:MAX_EXAMPLES].to_pylist()]


def _sender(path: str) -> str:
    return path.rpartition("/")[2]


def _measure_leaks(corpus: Store, executor: Executor) -> tuple[int, list[Example]]:
    """Counts the held-out documents that have leaked, from the shards alone, and quotes some."""
    shards = corpus_shards(corpus)
    held = [shard for shard in shards if shard.split == "holdout"]
    training = [shard_part(corpus, shard) for shard in shards if shard.split == "train"]
    search = LeakSearch.run([shard_part(corpus, shard) for shard in held], training, executor)
    return search.analyse(partial(_leaks, corpus, held), executor)


def _leaks(corpus: Store, held: list[CorpusShard], search: LeakSearch) -> tuple[int, list[Example]]:
    leaked = search.held_out().leaked(search.sharers())
    if not leaked.any():
        return 0, []
    documents = pa.concat_tables(read_table(corpus, shard.path, ["id", "text"]) for shard in held)
    shown = documents.filter(leaked)[:MAX_EXAMPLES].to_pylist()
    return int(leaked.sum()), [example(row["id"], row["text"]) for row in shown]


# Each shard


@dataclass(frozen=True)
class _MeasuredShard:
    row: Row
    sample: list[Row]
    examples: dict[str, list[Example]]  # by check


def _measure_shard(
    corpus: Store, overlaps: _Overlaps, seed: int, sampled_share: float, shard: CorpusShard
) -> _MeasuredShard:
    documents = read_table(corpus, shard.path, ["id", "text", "source", "split", "language"])
    overlaps.add_documents(shard.path, documents)
    texts = documents["text"].fill_null("")
    sizes, garbled = values(pc.binary_length(texts)), looks_garbled(texts)
    empty = (sizes == 0) | values(pc.utf8_is_space(texts))
    row = {
        "shard": shard.path,
        "source": shard.source,
        "split": shard.split,
        "documents": len(documents),
        "listed_documents": shard.documents,
        "bytes": int(sizes.sum()),
        "longest_bytes": int(sizes.max(initial=0)),
        "empty": int(empty.sum()),
        "mojibake": int(garbled.sum()),
    }
    wanted = min(math.ceil(sampled_share * len(documents)), len(documents))
    picks = random.Random(f"{seed} {shard.path}").sample(range(len(documents)), wanted)
    examples = {
        suite.NOT_EMPTY: _document_examples(documents, np.flatnonzero(empty)),
        suite.NO_MOJIBAKE: _document_examples(documents, np.flatnonzero(garbled)),
    }
    return _MeasuredShard(row, [_sample_row(_row(documents, pick)) for pick in picks], examples)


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


def _count_ledger(corpus: Store, overlaps: _Overlaps, path: str) -> _CountedLedger:
    ledger = read_table(corpus, path, _LEDGER_COLUMNS)
    overlaps.add_ledger(path, ledger)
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


def _corpus_row(shards: list[Row], partitions: list[Row]) -> Row:
    totals = {name: sum(row[name] for row in partitions) for name in partitions[0]}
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
