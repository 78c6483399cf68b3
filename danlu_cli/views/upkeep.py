"""What `gc` would delete, or has."""

from collections.abc import Iterator
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from danlu_cli.views.text import counted, heading, long_table, size, table, unbroken
from danlu_cli.views.why import model_line

Json = dict[str, Any]

_WHAT = {"artifact": "its bulk; records and lineage stay", "unfinished": "unfinished work",
         "cache": "can be made again"}  # fmt: skip
_MAX_DOCUMENTS = 30
_MODELS = (
    "A purge marks them, and leaves their weights. If the champion is one, the next "
    "`danlu retrain` trains its replacement from a start that never saw the text."
)


def collection_view(freed: Json) -> RenderableType:
    spared = [f"Spared, with its inputs, as it is running: {each}" for each in freed["running"]]
    if not freed["items"]:
        return Group(*spared, "Nothing to free.")
    rows = [(each["name"], size(each["size"]), _WHAT[each["what"]]) for each in freed["items"]]
    total = size(freed["size"])
    told = f"Freed {total}." if freed["deleted"] else f"Nothing was deleted. --yes frees {total}."
    return Group(long_table(rows, right=[1]), *spared, heading(told))


def purge_view(purged: Json) -> RenderableType:
    return Group(*_purge(purged))


def _purge(purged: Json) -> Iterator[RenderableType]:
    documents = purged["documents"]
    named = {each["exact_id"] for each in documents if not each["copy"]}
    rows = [
        (
            each["exact_id" if len(named) > 1 else "id"],
            "a copy" if each["copy"] else "named",
            f"{each['source']}: {', '.join(filter(None, (each['file'], each['position'])))}",
            each["text"] or "",
        )
        for each in documents
    ]
    yield from (Text("Documents", "bold"), table(rows[:_MAX_DOCUMENTS]))
    if len(rows) > _MAX_DOCUMENTS:
        yield f"  and {len(rows) - _MAX_DOCUMENTS:,} more; --json lists all"
    if len(named) > 1 and not purged["deleted"]:
        yield "  Several texts answer to this. To purge only one, give its id as it is shown here."
    yield heading(f"Stored in {counted(len(purged['files']), 'file')} of")
    elsewhere = ["the cache"] * any(path.startswith("cache/") for path in purged["files"])
    yield table([[", ".join(purged["artifacts"] + elsewhere)]])
    if purged["servers"]:
        yield heading("Quotations are blanked in")
        yield from map(unbroken, purged["servers"])
    yield heading("Models that saw it")
    yield table([[model_line(each)] for each in purged["models"]] or [["none"]])
    if purged["models"]:
        yield table([[_MODELS]])
    yield heading("Out of reach")
    yield from (unbroken(f"the source file {each}") for each in purged["source_files"])
    yield table([[each] for each in purged["out_of_reach"]])
    done = "The text is erased, and later runs will leave it out."
    yield heading(done if purged["deleted"] else "Nothing was erased. --yes erases it for good.")
