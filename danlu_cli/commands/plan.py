from argparse import Namespace
from typing import Any

from pydantic import TypeAdapter, ValidationError
from rich.console import Group, RenderableType
from rich.text import Text

from danlu.errors import InputError
from danlu.recipe import Recipe, load_recipe
from danlu.recipe.base import Amount
from danlu_cli.commands import Result
from danlu_cli.views.estimate import estimate_view
from danlu_cli.views.text import printable, table
from tasks.line import Line, Step
from tasks.planning.estimates import estimate_line
from tasks.planning.forecast import forecast
from tasks.retraining.entry import plan_retrain


def call(arguments: Namespace) -> Result:
    recipe = load_recipe(arguments.recipe, arguments.overrides)
    if arguments.text:
        return _for_assumed_text(recipe, arguments.text)
    if arguments.retrain:
        steps, ending = plan_retrain(recipe)
        value = {"stages": _describe_all(steps), "message": ending}
        return Result(value, lambda: Group(_steps_view(steps), "", Text(printable(ending))))
    line = Line(recipe, arguments.until)
    steps = line.plan()
    if not any(step.kind == "model" and step.action == "build" for step in steps):
        return Result(
            {"stages": _describe_all(steps), "estimate": None}, lambda: _steps_view(steps)
        )
    built = {step.kind: step.artifact for step in steps if step.artifact}
    estimate = estimate_line(line.recipe, forecast(line.recipe, built))
    value = {"stages": _describe_all(steps), "estimate": estimate}
    return Result(value, lambda: Group(_steps_view(steps), estimate_view(estimate)))


def _for_assumed_text(recipe: Recipe, text: str) -> Result:
    try:
        size = TypeAdapter(Amount).validate_python(text)
    except ValidationError:
        raise InputError(
            f"`{text}` is not a size", "--text", "write it as 500MB or 160GB"
        ) from None
    estimate = estimate_line(recipe, forecast(recipe, {}, size))
    return Result({"stages": {}, "estimate": estimate}, lambda: estimate_view(estimate))


def _steps_view(steps: list[Step]) -> RenderableType:
    rows = [
        (
            str(step.artifact.ref) if step.artifact else step.kind,
            "judge again" if step.action == "judge" else step.action,
            "\n".join(filter(None, [step.reason, step.outlook])),
        )
        for step in steps
    ]
    return table(rows)


def _describe_all(steps: list[Step]) -> dict[str, Any]:
    return {step.kind: _describe(step) for step in steps}


def _describe(step: Step) -> dict[str, Any]:
    return {
        "action": step.action,
        "reason": step.reason,
        "ref": str(step.artifact.ref) if step.artifact else None,
        "outlook": step.outlook or None,
    }
