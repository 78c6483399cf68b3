"""What a corpus's metrics say was not read, in the same words wherever it is shown."""

from dataclasses import dataclass
from typing import Any

from danlu.wording import counted, percent, size


@dataclass(frozen=True)
class Loss:
    source: str
    summary: str
    files: list[tuple[str, str, str]]  # the worst: each one's name, how much, and why


def unread_share(funnel: dict[str, Any]) -> float:
    """Of the bytes of files that hold writing. Release 0.1 did not weigh them."""
    unread = funnel.get("unread_bytes", 0)
    return float(unread and unread / (unread + funnel["read_bytes"]))


def losses(metrics: dict[str, Any]) -> list[Loss]:
    return [
        Loss(
            name,
            f"{percent(share)} of its bytes were not read: {size(source['unread_bytes'])} "
            f"in {counted(source['unread_files'], 'file')}",
            [(each["file"], size(each["bytes"]), each["note"]) for each in source["most_unread"]],
        )
        for name, source in metrics["sources"].items()
        if (share := unread_share(source))
    ]


def drops(metrics: dict[str, Any]) -> list[tuple[str, int]]:
    """Each reason in words, with its records. One record may be a whole file, so bytes are told."""
    unread = metrics.get("unread_by_reason", {})
    return [
        (reason.replace("_", " ") + (f" ({size(unread[reason])})" if reason in unread else ""), n)
        for reason, n in sorted(metrics["dropped_by_reason"].items(), key=lambda item: -item[1])
    ]
