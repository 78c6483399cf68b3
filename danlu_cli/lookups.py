"""Commands that read a workspace, and those that look after one."""

import sys
from argparse import ArgumentTypeError, Namespace

from danlu.errors import InputError
from danlu_cli.command import (
    Result,
    argument,
    at_most_one,
    command,
    existing_workspace,
    workspace_option,
)

_REF = "such as model/news, corpus/news@3, model/news@champion or model/news@latest"


@command(
    "List the artifacts of a workspace.",
    argument("kind", nargs="?", metavar="KIND", help="only these, such as model or model/news"),
    argument("--name", help="only this name, or a pattern such as 'news*'"),
    argument(
        "--status", help="such as accepted, champion, refused, undecided or 'saw purged text'"
    ),
    argument("--since", metavar="DATE", help="such as 2026-03-01, or an age such as 7d"),
    argument("--until", metavar="DATE", help="up to the end of this day"),
    argument(
        "--metric",
        action="append",
        default=[],
        dest="metrics",
        metavar="CONDITION",
        help="such as 'validation_loss<3' or 'sst2.accuracy>=80'; a name alone shows that metric",
    ),
    workspace_option(),
)
def ls(arguments: Namespace) -> Result:
    from danlu.lineage.lookups import metric_of
    from danlu.views.lookups import kind_and_name, listing

    filters = {key: getattr(arguments, key) for key in ("status", "since", "until", "metrics")}
    kind, name = arguments.kind, arguments.name
    if kind and "/" in kind:
        kind, name = kind_and_name(kind)
    listed = existing_workspace(arguments).ls(kind, name=arguments.name or name, **filters)
    metrics = list(dict.fromkeys(map(metric_of, arguments.metrics)))
    return Result(listed, lambda: listing(listed, metrics, any([kind, name, *filters.values()])))


@command(
    "Show an artifact: its figures, settings and gate.",
    argument("ref", metavar="REF", help=_REF),
    workspace_option(),
)
def show(arguments: Namespace) -> Result:
    from danlu.views.artifact import artifact_page

    workspace = existing_workspace(arguments)
    artifact = workspace.get(arguments.ref)
    shown = workspace.show(artifact.ref)
    return Result(shown, lambda: artifact_page(artifact, workspace, shown))


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"`{text}` is not a whole number")
    return int(text)


@command(
    "Show what an artifact was made from, or what was made from it.",
    argument("ref", nargs="?", metavar="REF", help=_REF),
    argument(
        "--down",
        action="store_const",
        const="down",
        default="up",
        dest="direction",
        help="what was made from it",
    ),
    argument("--depth", type=_count, metavar="N", help="go no more than N steps"),
    at_most_one(
        argument("--mermaid", action="store_true", help="print a Mermaid flowchart"),
        argument(
            "--openlineage",
            metavar="FILE|URL",
            help="send it as OpenLineage events; without REF, those of every artifact",
        ),
    ),
    workspace_option(),
)
def lineage(arguments: Namespace) -> Result:
    from danlu.display.blocks import Lines
    from danlu.views.lineage import lineage_graph
    from danlu.wording import counted

    if not arguments.ref and not arguments.openlineage:
        raise InputError("no artifact is named", "danlu lineage", "give a ref from `danlu ls`")
    workspace = existing_workspace(arguments)
    ref, direction, depth = arguments.ref, arguments.direction, arguments.depth
    if arguments.openlineage:
        sent = workspace.emit_openlineage(arguments.openlineage, ref, direction, depth)
        told = f"Sent {counted(sent['events'], 'event')} to {sent['destination']}"
        return Result(sent, lambda: [Lines([told])])
    if arguments.mermaid:
        chart = workspace.mermaid(ref, direction, depth)
        return Result({"mermaid": chart}, lambda: [Lines(chart.split("\n"))])
    found = workspace.lineage(ref, direction, depth)
    return Result(found, lambda: [lineage_graph(found)])


@command(
    "Compare two models or corpora: settings, data and scores.",
    argument("first", metavar="REF", help=_REF),
    argument("second", metavar="REF", help="another of the same kind"),
    workspace_option(),
)
def diff(arguments: Namespace) -> Result:
    from danlu.views.lookups import difference

    compared = existing_workspace(arguments).diff(arguments.first, arguments.second)
    return Result(compared, lambda: difference(compared))


@command(
    "Say where a document came from, its fate, and which models saw it.",
    argument("query", metavar="QUERY", help="an id, a URL or text; - reads standard input"),
    argument("--name", help="look only in the corpora of this name"),
    argument(
        "--passage", action="store_true", help="search all the stored text, and before any id"
    ),
    argument(
        "--limit", type=int, default=10, metavar="N", help="show up to N documents (default: 10)"
    ),
    workspace_option(),
)
def why(arguments: Namespace) -> Result:
    from danlu.views.why import Controls, why_answer

    workspace, query = existing_workspace(arguments), arguments.query
    if query == "-":
        from danlu.io.decoding import decode

        query = decode(sys.stdin.buffer.read(), "standard input")
    told = workspace.why(
        query, name=arguments.name, passage=arguments.passage, limit=arguments.limit
    )
    flags = Controls(everything="add --passage", more="raise --limit to see them")
    return Result(told, lambda: why_answer(told, flags))


@command(
    "Write one HTML page about a workspace, to read offline.",
    argument("--name", help="only the line of this name"),
    argument(
        "-o", "--output", default="report.html", metavar="FILE", help="(default: report.html)"
    ),
    workspace_option(),
)
def report(arguments: Namespace) -> Result:
    from danlu.display.blocks import Lines
    from danlu.wording import size

    written = existing_workspace(arguments).report(arguments.output, name=arguments.name)
    told = f"Wrote {written['path']} ({size(written['size'])})"
    return Result(written, lambda: [Lines([told])])


_POLICY = ("keep", "idle_days", "cache")


@command(
    "Check every checksum and record. Exits with 1 if any is damaged.",
    argument("ref", nargs="?", metavar="REF", help="only this artifact's files"),
    workspace_option(),
)
def verify(arguments: Namespace) -> Result:
    from danlu.views.upkeep import verification

    checked = existing_workspace(arguments).verify(arguments.ref)
    return Result(checked, lambda: verification(checked), int(checked["status"] != "ok"))


@command(
    "List what can be freed, or where a document is stored. --yes deletes it.",
    argument("-y", "--yes", action="store_true", help="delete what is listed"),
    argument(
        "--keep", type=int, metavar="N", help="accepted versions of each name to keep (default: 2)"
    ),
    argument(
        "--idle-days",
        type=float,
        metavar="DAYS",
        help="how long unfinished work, such as checkpoints, is kept (default: 7)",
    ),
    argument(
        "--cache", action="store_true", default=None, help="the cache too, except fetched pages"
    ),
    argument("--purge", metavar="ID", help="instead, take down the document of this id or URL"),
    argument("--name", help="with --purge: the corpus whose id this is"),
    workspace_option(),
)
def gc(arguments: Namespace) -> Result:
    from danlu.views.upkeep import collection, take_down
    from flows.server import has_own_server

    policy = {key: value for key in _POLICY if (value := getattr(arguments, key)) is not None}
    if arguments.purge is None:
        if arguments.name:
            raise InputError("--name belongs to --purge", "danlu gc", "leave it out")
        freed = existing_workspace(arguments).gc(**policy, delete=arguments.yes)
        return Result(freed, lambda: collection(freed))
    if policy:
        fix = "purge and collect in two commands"
        raise InputError("--purge takes no --keep, --idle-days or --cache", "danlu gc", fix)
    workspace = existing_workspace(arguments)
    purged = workspace.purge(arguments.purge, name=arguments.name, delete=arguments.yes)
    if has_own_server():
        from flows.purging import with_own_server

        purged = with_own_server(workspace, purged)
    return Result(purged, lambda: take_down(purged))
