from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from danlu.display.terminal import printable
from danlu.errors import DanluError, InputError
from danlu.storage import Artifact
from danlu.storage.records import Finding
from danlu_cli.terminal import console
from danlu_cli.views.run import describe_outcomes
from tasks.core.runner import GateRefusedError


def describe_error(error: DanluError) -> dict[str, Any]:
    told = {"error": {"cause": error.cause, "place": error.place, "fix": error.fix}}
    if isinstance(error, GateRefusedError):
        failures = [finding.model_dump() for finding in error.failures]
        artifacts = describe_outcomes(error.outcomes)
        return {"status": "refused", "artifacts": artifacts, "failures": failures} | told
    return {"status": "invalid" if isinstance(error, InputError) else "failed"} | told


def show_error(error: DanluError) -> None:
    if isinstance(error, GateRefusedError):
        view = _refusal(error.outcomes[-1].artifact, error.failures)
    else:
        view = Text.assemble(("Error: ", "bold red"), printable(str(error)))
    console(stderr=True).print(view, soft_wrap=True)


def _refusal(artifact: Artifact, failures: list[Finding]) -> RenderableType:
    return Group(
        Text(f"\nThe gate refused {artifact.ref}.", "bold red"),
        *map(failure_view, failures),
        Text(
            f"\nIt is kept, marked refused, and no later stage reads it: danlu show {artifact.ref}"
        ),
    )


def failure_view(finding: Finding) -> Text:
    lines = [
        ("expectation", finding.expectation),
        ("expected", finding.expected),
        ("observed", finding.observed),
        *(("example", ": ".join(filter(None, [e.id, e.text]))) for e in finding.examples),
        ("fix", finding.advice),
        ("recipe key", finding.setting or ""),
    ]
    body = "".join(f"\n    {label + ':':13}{printable(text)}" for label, text in lines if text)
    return Text.assemble((f"\n  Not met: {printable(finding.check)}", "bold"), body)
