"""Reads back the shards and the ledger, and measures them for the gate."""

import random
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow.compute as pc

from danlu.formats.corpus import corpus_shards, ledger_paths, read_table
from danlu.formats.losses import unread_share
from danlu.io.store import Store
from data_quality.measurements import MAX_EXAMPLES, Measurements, Row, example
from data_quality.suites import corpus as suite
from tasks.corpus.funnel import counts
from tasks.corpus.measuring.drops import drop_examples
from tasks.corpus.measuring.leaks import measure_leaks
from tasks.corpus.measuring.overlaps import Overlaps
from tasks.corpus.measuring.shards import measure_shard
from tasks.corpus.records import BAD_RECORD, FEWEST_FOR_A_RATE
from tasks.crew import Crew

_SAMPLE = 200
_LEDGER_COLUMNS = ("id", "source", "fate", "reason", "filtered", "since", "cluster")


@dataclass(frozen=True)
class _CountedLedger:
    source: str
    counts: Counter[str]
    faults: set[str]  # the reasons that quality filters gave


def measure_corpus(corpus: Store, metrics: dict[str, Any], seed: int, crew: Crew) -> Measurements:
    listed, overlaps = corpus_shards(corpus), Overlaps.lay(crew, metrics["records"])
    sampled_share = _SAMPLE / max(sum(shard.documents for shard in listed), 1)
    measure = partial(measure_shard, corpus, overlaps, seed, sampled_share)
    shards = crew.map("Checking shards", measure, listed)
    count_ledger = partial(_count_ledger, corpus, overlaps)
    ledgers = crew.map("Checking the ledger", count_ledger, ledger_paths(corpus))
    across = crew.map("Checking across shards", overlaps.measure, overlaps.ids.numbers)
    leaked, leaks = measure_leaks(corpus, crew)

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
    examples = drop_examples(metrics, sources, {f for each in ledgers for f in each.faults})
    examples[suite.LONG_ENOUGH] = [example(row["id"], row["text"]) for row in sample[:MAX_EXAMPLES]]
    examples[suite.NO_LEAK] = leaks
    for found in [shard.examples for shard in shards] + [found for _, found in across]:
        for check, each in found.items():
            examples[check] = [*examples.get(check, []), *each][:MAX_EXAMPLES]
    return Measurements(tables=tables, examples={k: v for k, v in examples.items() if v})


def _count_ledger(corpus: Store, overlaps: Overlaps, path: str) -> _CountedLedger:
    ledger = read_table(corpus, path, _LEDGER_COLUMNS)
    overlaps.add_ledger(path, ledger)
    found = counts(ledger["fate"])
    found["bad"] = counts(ledger["reason"])[BAD_RECORD]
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
