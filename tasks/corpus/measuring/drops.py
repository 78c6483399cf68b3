"""The dropped records that a refusal shows, from the source that does worst."""

from collections.abc import Container
from typing import Any

from danlu.formats.losses import unread_share
from danlu.storage.records import Example
from danlu.wording import size
from data_quality.measurements import MAX_EXAMPLES, Row, example
from data_quality.suites import corpus as suite
from tasks.corpus import reasons
from tasks.corpus.records import BAD_RECORD


def drop_examples(
    metrics: dict[str, Any], sources: list[Row], faults: set[str]
) -> dict[str, list[Example]]:
    def worst(column: str) -> dict[str, Any]:
        return dict(metrics["sources"][max(sources, key=lambda row: row[column])["source"]])

    return {
        suite.ENOUGH_DOCUMENTS: _drops(metrics, metrics["dropped_by_reason"]),
        suite.FEW_BAD_RECORDS: _drops(worst("bad_share"), [BAD_RECORD]),
        suite.LITTLE_UNREAD: _unread_files(metrics),
        suite.FEW_FILTERED: _drops(worst("filtered_share"), faults),
        suite.FEW_DUPLICATES: _drops(metrics, reasons.DUPLICATES),
    }


def _drops(funnel: dict[str, Any], wanted: Container[str]) -> list[Example]:
    """Examples of the drops for these reasons, the commonest reason first."""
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
    subject = drop["place"] if reason == BAD_RECORD else reason
    return ": ".join(filter(None, (subject, drop["note"])))
