"""Blanking the excerpts that figures and findings hold as examples."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from danlu.upkeep.purge.traces import Traces

MARK = "[purged]"

_QUOTING = ("text", "note", "observed")


@dataclass(frozen=True)
class Redactor:
    traces: Traces
    ids: Collection[str]
    short_texts: Collection[str]  # too short to leave a trace

    def redacted(self, record: bytes, within: str | None = None) -> bytes:
        """The same bytes, if the JSON record quotes nothing, or nothing under the key `within`."""
        value = json.loads(record)
        places = list(_excerpts(value[within] if within else value))
        quoted = self.traces.quotations([holder[key] for holder, key in places])
        changed = False
        for (holder, key), is_quoted in zip(places, quoted, strict=True):
            is_named = isinstance(holder.get("id"), str) and holder["id"] in self.ids
            if is_quoted or is_named or any(text in holder[key] for text in self.short_texts):
                holder[key], changed = MARK, True
        return json.dumps(value, indent=1, ensure_ascii=False).encode() if changed else record

    def judgement(self, record: bytes) -> bytes:
        """Of an artifact whose measurements are redacted, and whose Data Docs therefore go."""
        value = json.loads(self.redacted(record)) | {"data_docs": None}
        return json.dumps(value, indent=1, ensure_ascii=False).encode()


def _excerpts(value: Any) -> Iterator[tuple[dict[str, Any], str]]:
    if isinstance(value, list):
        for inner in value:
            yield from _excerpts(inner)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in _QUOTING and isinstance(inner, str) and inner not in ("", MARK):
                yield value, key
            else:
                yield from _excerpts(inner)
