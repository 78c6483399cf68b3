"""The answers to look-ups, from what `Workspace`'s methods return."""

from typing import Any

from danlu.lineage import findings, marks
from danlu.lineage.lookups import headline
from flows.pages.markdown import bullets, heading, page, section, table, text

Json = dict[str, Any]

_MOST_ROWS = 200
_FIELDS = findings.Controls(
    everything="ask again with Passage switched on",
    more="ask again with a higher Limit to see them",
)


def ls_page(listed: list[Json]) -> str:
    newest = sorted(listed, key=lambda each: each["created"], reverse=True)[:_MOST_ROWS]
    rows = [
        (each["ref"], _standing(each), each["created"][:16].replace("T", " "), _headline(each))
        for each in newest
    ]
    shown = f"The newest {len(rows)} of {len(listed):,}." if len(listed) > len(rows) else ""
    return page(shown, table(("Artifact", "Standing", "Made (UTC)", ""), rows)) or "No artifacts."


def _standing(artifact: Json) -> str:
    return ", ".join(marks.words(artifact))


def standing_section(ref: str, marked: Json) -> str:
    lines = [f"Standing of {ref}: {_standing(marked)}.", *marks.warnings(ref, marked)]
    return page(*map(text, lines))


def _headline(artifact: Json) -> str:
    return headline(artifact["kind"], artifact["metrics"])


def files_section(lineage: Json) -> str:
    files = {
        (source, file["name"], file["size"], file["sha256"][:16])
        for artifact in lineage["artifacts"].values()
        for source, found in artifact["sources"].items()
        for file in found
    }
    rows = sorted(files)[:_MOST_ROWS]
    more = f"And {len(files) - len(rows):,} more." if len(files) > len(rows) else ""
    return section("Source files", table(("Source", "File", "Bytes", "SHA-256"), rows, [2]), more)


def diff_page(diff: Json) -> str:
    def pairs(name: str, right: tuple[int, ...] = ()) -> str:
        rows = [(key, *pair) for key, pair in diff[name].items()]
        return section(name.capitalize(), table(("", *diff["refs"]), rows, right))

    files = [(each["source"], each["file"], each["change"]) for each in diff["files"]]
    documents = [
        (split, counts["shared"], counts["removed"], counts["added"])
        for split, counts in (diff["documents"] or {}).items()
    ]
    return page(
        heading(" and ".join(diff["refs"]), 2),
        pairs("scores", (1, 2)),
        pairs("settings"),
        pairs("inputs"),
        section("Files", table(("Source", "File", "Change"), files[:_MOST_ROWS])),
        section("Documents", table(("Split", "Shared", "Removed", "Added"), documents, [1, 2, 3])),
        pairs("figures", (1, 2)),
    )


def why_page(answer: Json) -> str:
    """What was not searched comes before the documents, where it cannot be overlooked."""
    gaps = findings.gaps(answer, _FIELDS)
    return page(
        f"**{text(findings.headline(answer))}**",
        text(" ".join(findings.extent(answer, _FIELDS))),
        *(["Not searched:", bullets(gaps)] if gaps else []),
        *(_story(each, "") for each in answer["documents"]),
    )


def _story(document: Json, role: str) -> str:
    place = ", ".join(filter(None, (document[key] for key in ("source", "file", "position"))))
    match = document.get("match")
    context = _context(match["context"]) if match else ""
    stored = "purged" if document["purged"] else document["text"] or "not stored"
    facts = {
        "Origin": place,
        "URL": document["url"],
        "Fate": f"{_fate(document)} in {document['corpus']}",
        "Note": document["note"],
        "Text": None if context else stored,
    }
    corpora = [(c["ref"], "yes" if c["accepted"] else "no", _fate(c)) for c in document["corpora"]]
    models = [(m["ref"], _standing(m), f"{m['how']}, {m['through']}") for m in document["models"]]
    original = document.get("duplicate_of")
    return page(
        heading(f"{role}{document['id']}"),
        text(f"This document {findings.closeness(match)}.") if match else "",
        context,
        bullets(f"{label}: {fact}" for label, fact in facts.items() if fact),
        table(("Corpus", "Accepted", "Fate"), corpora),
        table(("Trained on it", "Standing", "How"), models) or "No model was trained on it.",
        _story(original, "It is a copy of ") if original else "",
    )


def _context(pieces: list[Json]) -> str:
    """Within the marks, bold works whatever stands beside it, as in Chinese."""

    def shown(words: str, matched: bool) -> str:
        if matched:
            return f"«**{text(words)}**»"
        return " " * words.startswith(" ") + text(words) + " " * words.endswith(" ")

    quoted = "".join(shown(each["text"], each["matched"]) for each in pieces)
    return quoted and f"> {quoted}"


def _fate(entry: Json) -> str:
    return " as ".join(filter(None, (entry["fate"], entry["reason"]))).replace("_", " ")
