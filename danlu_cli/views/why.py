"""A document's story."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from danlu.lineage import findings
from danlu.lineage.marks import words
from danlu_cli.views.text import heading, printable, table

Json = dict[str, Any]

_FATES = {"kept": "kept for training", "held_out": "held out", "dropped": "dropped"}
_FLAGS = findings.Controls(everything="add --passage", more="raise --limit to see them")


def why_view(answer: Json) -> RenderableType:
    stories = [part for each in answer["documents"] for part in _story(each)]
    parts = [Text(printable(findings.headline(answer)), "bold"), *stories]
    if extent := findings.extent(answer, _FLAGS):
        parts += ["", *map(Text, extent)]
    if gaps := findings.gaps(answer, _FLAGS):
        parts += [heading("Not searched"), table(("-", gap) for gap in gaps)]
    return Group(*parts)


def _story(document: Json) -> Iterator[RenderableType]:
    title, match = heading(document["id"]), document["match"]
    if match:
        colour = "green" if match["verbatim"] else "yellow"
        title.append(f"  {findings.closeness(match)}", f"not bold {colour}")
    yield title
    yield _facts(document)
    if original := document["duplicate_of"]:
        similarity = original["similarity"]
        how = "" if similarity is None else f", similarity {similarity:.2f}"
        verb = "superseded by" if document["reason"] == "superseded" else "a copy of"
        yield Text(printable(f"\n  It is {verb} {original['id']}{how}:"), "bold")
        yield _facts(original)


def _context(pieces: list[Json]) -> Text:
    """The marks show where there is no colour."""
    shown = ((printable(each["text"]), each["matched"]) for each in pieces)
    return Text.assemble(*((f"«{text}»", "bold") if matched else text for text, matched in shown))


def _facts(document: Json) -> RenderableType:
    place = ", ".join(filter(None, (document["file"], document["position"])))
    file = document["source_file"]
    missing = "purged" if document["purged"] else "not stored"
    text = " ".join(document["text"].split()) if document["text"] else Text(missing, "yellow")
    context = (document.get("match") or {}).get("context")
    rows = [
        ("match", _context(context)) if context else ("text", text),
        ("source", f"{document['source']}: {place}"),
        ("file", file and f"{file['location']}\nsha256 {file['sha256']}"),
        ("url", document["url"]),
        ("date", document["date"]),
        ("own id", document["own_id"]),
        ("fate", ": ".join(filter(None, (_fate(document), document["note"])))),
        ("corpora", "\n".join(_corpora(document["corpora"]))),
        ("models", "\n".join(map(model_line, document["models"])) or "none was trained on it"),
    ]
    return table([(Text(label, "dim"), value) for label, value in rows if value])


def _fate(record: Json) -> str:
    reason = f" ({record['reason'].replace('_', ' ')})" if record["reason"] else ""
    return _FATES[record["fate"]] + reason


def _corpora(corpora: list[Json]) -> Iterator[str]:
    """A line for each name and fate."""
    by_name = sorted(corpora, key=lambda each: each["ref"].partition("@")[0])
    for (name, fate), run in groupby(by_name, lambda e: (e["ref"].partition("@")[0], _fate(e))):
        versions = (
            f"@{each['ref'].partition('@')[2]}" + " (not accepted)" * (not each["accepted"])
            for each in run
        )
        yield f"{name}{', '.join(versions)}: {fate}"


def model_line(model: Json) -> str:
    how = "trained on it in" if model["how"] == "directly" else "started from"
    return f"{model['ref']} ({', '.join(words(model))}): {how} {model['through']}"
