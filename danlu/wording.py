"""Numbers, sizes and durations, written the same way in the terminal and on pages."""

from collections.abc import Iterator, Mapping
from typing import Any

_MOST_ITEMS = 8


def number(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "none" if value is None else str(value)
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"


def dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings or figures under dotted keys."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The same in words, without those that are empty."""
    for key, value in dotted(values):
        if isinstance(value, list) and value:
            more = f", and {len(value) - _MOST_ITEMS:,} more" if len(value) > _MOST_ITEMS else ""
            yield key, ", ".join(map(number, value[:_MOST_ITEMS])) + more
        elif value not in (None, []):
            yield key, number(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Something is never shown as nothing."""
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
