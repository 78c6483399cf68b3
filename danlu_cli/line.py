"""Commands that start from text or a recipe."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import danlu
from danlu import progress
from danlu.errors import InputError
from danlu_cli.command import (
    RECIPE,
    Result,
    argument,
    chosen_workspace,
    command,
    set_option,
    workspace_option,
)

if TYPE_CHECKING:
    from tasks.drafting.arguments import DraftTask
    from tasks.drafting.sources import DraftSource
    from tasks.workflows.line import Until

_UNTIL = argument(
    "--until",
    default="evaluation",
    metavar="STAGE",
    help="the last stage, such as corpus, tokens or model (evaluation)",
)


@command(
    "Run the whole line on text that is already on this machine.",
    argument(
        "folder", nargs="?", default="danlu-demo", help="for its text and recipe (./danlu-demo)"
    ),
    workspace_option("FOLDER/workspace"),
    set_option(),
)
def demo(arguments: Namespace) -> Result:
    import json

    from tasks.drafting.demo import write_demo

    try:
        with progress.track("Gathering docstrings"):
            recipe = write_demo(Path(arguments.folder))
    except OSError as error:
        fix = "name a folder that you can write to"
        raise InputError(f"cannot write the demo: {error}", arguments.folder, fix) from error
    progress.say(f"Running {recipe}")
    overrides = arguments.overrides
    if workspace := chosen_workspace(arguments):
        location = json.dumps(danlu.Workspace(workspace).store.url, ensure_ascii=False)
        overrides = [f"workspace={location}", *overrides]
    return _run(str(recipe), "evaluation", overrides)


@command(
    "Look at some files and write a commented recipe for them.",
    argument("paths", nargs="+", metavar="PATH", help="a file, folder or glob of text"),
    argument("--name", help="of the line (default: from the first path)"),
    argument(
        "--task",
        action="append",
        default=[],
        metavar="KIND:PATH",
        help="a task to score, and to ship",
    ),
    argument(
        "--from",
        dest="start",
        metavar="MODEL",
        help="a model to adapt: a hub name, a folder or a ref",
    ),
    set_option("layout=line or topics.label_field=tag", "give a key, not to be guessed"),
    argument("-o", "--output", default="recipe.yaml", help="where (recipe.yaml)"),
    workspace_option("workspace, beside the recipe"),
)
def init(arguments: Namespace) -> Result:
    from danlu_cli.views.draft import draft_view
    from tasks.drafting.arguments import absolute
    from tasks.drafting.draft import draft_recipe, recipe_text

    output = Path(absolute(arguments.output))
    if output.exists():
        raise InputError("this file is there already", str(output), "name another with --output")
    workspace = absolute(chosen_workspace(arguments) or str(output.with_name("workspace")))
    given = arguments.paths, arguments.task, arguments.overrides
    draft = draft_recipe(*given, arguments.name, workspace, output.parent, arguments.start)
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("x", encoding="utf-8") as file:
        file.write(recipe_text(draft))
    value = {
        "recipe": str(output),
        "name": draft.name,
        "sources": [_describe_source(each) for each in draft.sources if each.formats],
        "left_out": [_describe_source(each) for each in draft.sources if not each.formats],
        "tasks": [_describe_task(each) for each in draft.tasks],
        "suggested_start": draft.suggested_start if draft.is_too_small else None,
    }
    return Result(value, lambda: draft_view(draft, arguments.output))


def _describe_source(source: "DraftSource") -> dict[str, Any]:
    guessed = {guess.key: guess.values[0] for guess in source.guesses}
    return asdict(source) | {"keys": source.keys | guessed}


def _describe_task(task: "DraftTask") -> dict[str, Any]:
    guesses = [guess._asdict() for guess in task.report.guesses]
    entry = {"name": task.name, "kind": task.kind, "path": task.path}
    return entry | {"guesses": guesses, "read": task.report.as_json()}


@command(
    "Say what a run would reuse or build, and why. Builds nothing.",
    RECIPE,
    _UNTIL,
    set_option(),
    argument("--retrain", action="store_true", help="of a retrain, not a run"),
    argument("--text", metavar="SIZE", help="only estimate, for this much text such as 160GB"),
)
def plan(arguments: Namespace) -> Result:
    from danlu_cli.views.plan import plan_view

    planned = danlu.plan(
        arguments.recipe,
        arguments.until,
        overrides=arguments.overrides,
        retrain=arguments.retrain,
        text=arguments.text,
    )
    return Result(planned, lambda: plan_view(planned))


@command("Run the line, resuming whatever was interrupted.", RECIPE, _UNTIL, set_option())
def run(arguments: Namespace) -> Result:
    return _run(arguments.recipe, arguments.until, arguments.overrides)


def _run(recipe: str, until: "Until", overrides: Sequence[str]) -> Result:
    from danlu_cli.views.runs import run_view

    ran = danlu.run(recipe, until, overrides=overrides)
    return Result(ran, lambda: run_view(ran.detail, ran.workspace, recipe))


@command(
    "Train on what is new, and promote the result if it proves better.",
    RECIPE,
    set_option("retrain.epochs=1"),
)
def retrain(arguments: Namespace) -> Result:
    from danlu_cli.views.runs import retrain_view

    retrained = danlu.retrain(arguments.recipe, overrides=arguments.overrides)
    return Result(retrained, lambda: retrain_view(retrained.detail, retrained.workspace))


@command(
    "Show what the model will see, and what it must predict.",
    RECIPE,
    argument("-n", "--examples", type=int, default=3, metavar="N", help="how many (3)"),
    set_option("pretrain.method=spanbert"),
)
def preview(arguments: Namespace) -> Result:
    from danlu_cli.views.preview import preview_view
    from tasks.workflows.preview import preview

    shown = preview(danlu.load_recipe(arguments.recipe, arguments.overrides), arguments.examples)
    return Result(shown, lambda: preview_view(shown))


@command(
    "Train variants of a recipe on equal budgets, and compare them.",
    RECIPE,
    argument(
        "study",
        metavar="STUDY",
        help="a YAML file, or masking, input-format, batch-size, adam, bpe, data-and-steps, "
        "span-masking, span-objectives, mpnet, mass-k, mass-variants, bart-noise, methods "
        "or modernbert",
    ),
    argument(
        "--scale",
        choices=("recipe", "laptop", "paper"),
        default="recipe",
        help="whose model size and budget to use (the recipe's)",
    ),
    argument("--seeds", type=int, metavar="N", help="runs of each variant (3)"),
    argument("--plan", action="store_true", help="only say how long it would take"),
    set_option("pretrain.tokens=5M"),
)
def ablate(arguments: Namespace) -> Result:
    from danlu.display.blocks import Paragraph
    from danlu.kinds import metrics_of
    from danlu.kinds.ablation import PLOT, TABLE
    from danlu.recipe.studies import BUILT_IN
    from flows.launch import launch
    from tasks.workflows.ablate import Experiment, describe_study, estimate_study

    recipe, study = str(Path(arguments.recipe).expanduser().absolute()), arguments.study
    if study not in BUILT_IN and Path(study).expanduser().exists():
        study = str(Path(study).expanduser().absolute())
    options = {name: getattr(arguments, name) for name in ("overrides", "scale", "seeds")}
    experiment = Experiment(recipe, study, **options)
    estimate = estimate_study(experiment)
    outlook = [describe_study(estimate), *estimate["notes"]]
    if arguments.plan:
        return Result({"status": "ok", "estimate": estimate}, lambda: map(Paragraph, outlook))
    progress.say(outlook[0])
    ablation = launch(experiment, recipe=recipe, study=study, **options)[-1].artifact
    files = {"table": ablation.store.locate(TABLE), "plot": ablation.store.locate(PLOT)}
    value = {"status": "ok", "ref": str(ablation.ref), "estimate": estimate} | files
    summary = metrics_of(ablation).summary
    return Result(value | ablation.metrics, lambda: summary(ablation, experiment.workspace))


@command(
    "Check the services, versions, GPUs and disks that a recipe needs.",
    RECIPE,
    set_option("compute.ray=http://head:8265"),
)
def doctor(arguments: Namespace) -> Result:
    from danlu.display.blocks import Table, badge, joined
    from flows.doctor import Doctor

    found = Doctor(danlu.load_recipe(arguments.recipe, arguments.overrides)).examine()
    failed = any(each.status == "failed" for each in found)
    rows = [
        (each.subject, badge(each.status), joined([each.detail, each.fix and f"fix: {each.fix}"]))
        for each in found
    ]
    value = {"status": "failed" if failed else "ok", "checks": [*map(asdict, found)]}
    return Result(value, lambda: [Table(rows)], exit_status=int(failed))
