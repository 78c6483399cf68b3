"""Commands that read a workspace."""

from argparse import ArgumentParser, ArgumentTypeError

from danlu_cli.parser.options import Add, with_workspace

_REF = "such as model/news, corpus/news@3, model/news@champion or model/news@latest"


def add_commands(add: Add) -> None:
    for adder in (_ls, _show, _lineage, _diff, _why, _report, _export):
        with_workspace(adder(add))


def _ls(add: Add) -> ArgumentParser:
    ls = add("ls", "List the artifacts of a workspace.")
    ls.add_argument("kind", nargs="?", metavar="KIND", help="only this kind, such as model")
    ls.add_argument("--name", help="only this name, or a pattern such as 'news*'")
    ls.add_argument(
        "--status", help="such as accepted, champion, refused, undecided or 'saw purged text'"
    )
    ls.add_argument("--since", metavar="DATE", help="such as 2026-03-01, or an age such as 7d")
    ls.add_argument("--until", metavar="DATE", help="up to the end of this day")
    ls.add_argument(
        "--metric",
        action="append",
        default=[],
        dest="metrics",
        metavar="CONDITION",
        help="such as 'validation_loss<3' or 'sst2.accuracy>=80'; a name alone shows that metric",
    )
    return ls


def _show(add: Add) -> ArgumentParser:
    show = add("show", "Show an artifact: its figures, settings and gate.")
    show.add_argument("ref", metavar="REF", help=_REF)
    return show


def _lineage(add: Add) -> ArgumentParser:
    lineage = add("lineage", "Show what an artifact was made from, or what was made from it.")
    lineage.add_argument("ref", nargs="?", metavar="REF", help=_REF)
    lineage.add_argument("--down", action="store_true", help="what was made from it")
    lineage.add_argument("--depth", type=_count, metavar="N", help="go no more than N steps")
    form = lineage.add_mutually_exclusive_group()
    form.add_argument("--mermaid", action="store_true", help="print a Mermaid flowchart")
    form.add_argument(
        "--openlineage",
        metavar="FILE|URL",
        help="send it as OpenLineage events; without REF, those of every artifact",
    )
    return lineage


def _diff(add: Add) -> ArgumentParser:
    diff = add("diff", "Compare two models or corpora: settings, data and scores.")
    diff.add_argument("first", metavar="REF", help=_REF)
    diff.add_argument("second", metavar="REF", help="another of the same kind")
    return diff


def _why(add: Add) -> ArgumentParser:
    why = add("why", "Say where a document came from, its fate, and which models saw it.")
    why.add_argument("query", metavar="QUERY", help="an id, a URL or text; - reads standard input")
    why.add_argument("--name", help="look only in the corpora of this name")
    why.add_argument(
        "--passage", action="store_true", help="search all the stored text, and before any id"
    )
    why.add_argument(
        "--limit", type=int, default=10, metavar="N", help="show up to N documents (default: 10)"
    )
    return why


def _report(add: Add) -> ArgumentParser:
    report = add("report", "Write one HTML page about a workspace, to read offline.")
    report.add_argument("--name", help="only the line of this name")
    report.add_argument(
        "-o", "--output", default="report.html", metavar="FILE", help="(default: report.html)"
    )
    return report


def _export(add: Add) -> ArgumentParser:
    export = add("export", "Write a model as a Hugging Face folder, or a corpus as JSON Lines.")
    export.add_argument("ref", metavar="REF", help=_REF)
    export.add_argument("path", metavar="PATH", help="a folder or a file that is not there yet")
    export.add_argument("--dropped", action="store_true", help="a corpus's drops, with reasons")
    export.add_argument("--force", action="store_true", help="write over what is at PATH")
    return export


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"`{text}` is not a whole number")
    return int(text)
