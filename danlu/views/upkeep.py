"""What `verify` found, and what `gc` or a take-down would delete, or has."""

from typing import TYPE_CHECKING

from danlu.display.blocks import Block, Blocks, Lines, Paragraph, Section, Span, Table, Text
from danlu.views.why import model_line
from danlu.wording import counted, size

if TYPE_CHECKING:
    from danlu.upkeep.gc import Collected
    from danlu.upkeep.purge.erasing import Purged
    from danlu.upkeep.verify import Verified

_WHAT = {
    "artifact": "its bulk; records and lineage stay",
    "unfinished": "unfinished work",
    "cache": "can be made again",
}
_BRIEF_DOCUMENTS = 30
_SEVERAL = "Several texts answer to this. To purge only one, give its id as it is shown here."
_MODELS = (
    "A purge marks them, and leaves their weights. If the champion is one, the next "
    "`danlu retrain` trains its replacement from a start that never saw the text."
)


def verification(checked: "Verified") -> Blocks:
    extent = f"{counted(checked['artifacts'], 'artifact')}, {counted(checked['files'], 'file')}"
    extent += f", {size(checked['size'])}"
    if not (problems := checked["problems"]):
        return [Paragraph([Span("Intact", "good"), f": {extent}."])]
    lines: list[Text] = []
    for each in problems:
        lines.append([Span(f"{each['ref']}: " if each["ref"] else "", "strong"), each["problem"]])
        lines.append(Span(f"  {each['path']}", "quiet"))
    title: Text = [Span("Damaged", "bad"), f": {counted(len(problems), 'problem')} in {extent}."]
    return Section(title, [Lines(lines)]), Paragraph("Restore these from a copy of the workspace.")


def collection(freed: "Collected") -> Blocks:
    rows = [(each["name"], size(each["size"]), _WHAT[each["what"]]) for each in freed["items"]]
    yield Table(rows, right=[1], wraps=False)
    for each in freed["running"]:
        yield Paragraph(f"Spared, with its inputs, as it is running: {each}")
    total = size(freed["size"])
    told = f"Freed {total}." if freed["deleted"] else f"Nothing was deleted. --yes frees {total}."
    yield Paragraph(Span(told, "strong") if rows else "Nothing to free.")


def take_down(purged: "Purged") -> Blocks:
    documents = purged["documents"]
    several = len({each["exact_id"] for each in documents if not each["copy"]}) > 1
    rows = [
        (
            each["exact_id"] if several else each["id"],
            "a copy" if each["copy"] else "named",
            f"{each['source']}: {', '.join(filter(None, (each['file'], each['position'])))}",
            each["text"] or "",
        )
        for each in documents
    ]
    choice = Paragraph(_SEVERAL if several and not purged["deleted"] else "")
    yield Section("Documents", [Table(rows, brief=_BRIEF_DOCUMENTS), choice])
    cache = ["the cache"] * any(path.startswith("cache/") for path in purged["files"])
    stored = Paragraph(", ".join(purged["artifacts"] + cache))
    yield Section(f"Stored in {counted(len(purged['files']), 'file')} of", [stored])
    yield Section("Quotations are blanked in", [Lines(purged["servers"])])
    models: list[Block] = [Lines([*map(model_line, purged["models"])]), Paragraph(_MODELS)]
    yield Section("Models that saw it", models if purged["models"] else [Paragraph("none")])
    sources = Lines([f"the source file {each}" for each in purged["source_files"]])
    yield Section("Out of reach", [sources, *map(Paragraph, purged["out_of_reach"])])
    done = "The text is erased, and later runs will leave it out."
    undone = "Nothing was erased. --yes erases it for good."
    yield Paragraph(Span(done if purged["deleted"] else undone, "strong"))
