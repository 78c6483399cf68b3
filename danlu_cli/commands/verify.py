from argparse import Namespace
from typing import Any

from rich.console import RenderableType

from danlu_cli.command import Result, existing_workspace
from danlu_cli.views.text import Piece, counted, plain_lines, size


def call(arguments: Namespace) -> Result:
    checked = existing_workspace(arguments).verify(arguments.ref)
    return Result(checked, lambda: _view(checked), exit_status=int(checked["status"] != "ok"))


def _view(checked: dict[str, Any]) -> RenderableType:
    extent = f"{counted(checked['artifacts'], 'artifact')}, {counted(checked['files'], 'file')}"
    extent += f", {size(checked['size'])}"
    if not checked["problems"]:
        return plain_lines([[("Intact", "bold green"), f": {extent}."]])
    found = counted(len(checked["problems"]), "problem")
    lines: list[list[Piece]] = [[("Damaged", "bold red"), f": {found} in {extent}."], []]
    for each in checked["problems"]:
        lines.append([(f"  {each['ref']}: " if each["ref"] else "  ", "bold"), each["problem"]])
        lines.append([(f"    {each['path']}", "dim")])
    return plain_lines([*lines, [], ["Restore these from a copy of the workspace."]])
