from argparse import Namespace

from danlu.errors import InputError
from danlu.lineage.graph import Direction
from danlu_cli.command import Result, existing_workspace
from danlu_cli.views.lineage import lineage_view
from danlu_cli.views.text import counted, plain_lines, unbroken


def call(arguments: Namespace) -> Result:
    if not arguments.ref and not arguments.openlineage:
        raise InputError("no artifact is named", "danlu lineage", "give a ref from `danlu ls`")
    workspace, ref = existing_workspace(arguments), arguments.ref
    direction: Direction = "down" if arguments.down else "up"
    if arguments.openlineage:
        sent = workspace.emit_openlineage(arguments.openlineage, ref, direction, arguments.depth)
        told = f"Sent {counted(sent['events'], 'event')} to {sent['destination']}"
        return Result(sent, lambda: unbroken(told))
    if arguments.mermaid:
        chart = workspace.mermaid(ref, direction, arguments.depth)
        return Result({"mermaid": chart}, lambda: plain_lines([line] for line in chart.split("\n")))
    lineage = workspace.lineage(ref, direction, arguments.depth)
    return Result(lineage, lambda: lineage_view(lineage))
