"""All that goes into a new recipe, and the check that `plan` will take it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from danlu.recipe import Recipe, parse_recipe
from danlu.recipe.documents import parse_yaml
from danlu.storage.sources import ChecksumMemo, find_files
from danlu.workspace import Workspace
from ray_train.cards import local_cards
from tasks.corpus.readers.surveys import settle
from tasks.drafting.arguments import Overrides, absolute, draft_tasks, name_for
from tasks.drafting.sources import draft_sources
from tasks.drafting.text import Draft, recipe_text
from tasks.evaluation.stage import EvaluationStage
from tasks.workflows.forecast import estimate_line, forecast


def draft_recipe(
    paths: Sequence[str],
    tasks: Sequence[str],
    keys: Sequence[str],
    name: str | None,
    workspace: str,
    folder: Path,
) -> Draft:
    """Drafts a recipe that is to be saved in `folder`."""
    overrides = Overrides(keys)
    drafted = draft_tasks(tasks, overrides)
    sources = draft_sources(paths, overrides)
    overrides.require_all_used()
    name = name or (sources[0].name if len(paths) > 1 else name_for(absolute(paths[0])))
    draft = Draft(name, workspace, folder, sources, drafted, local_cards())
    draft = replace(draft, text=forecast(_parsed(draft), {}).text)
    _check_as_plan_does(_parsed(draft), draft)
    return draft


def _parsed(draft: Draft) -> Recipe:
    origin = "the new recipe"
    return parse_recipe(parse_yaml(recipe_text(draft), origin), draft.folder, origin)


def _check_as_plan_does(recipe: Recipe, draft: Draft) -> None:
    """Leaves out only the checksums of the sources, which would read all of them."""
    for source in recipe.corpus.sources:
        if source.format != "reddit":
            files = find_files(source.path, "PATH")
            settle(source, files, files, source.path)
    workspace = Workspace(recipe.workspace)
    EvaluationStage(recipe, workspace).prepare(ChecksumMemo(workspace, recipe.name))
    estimate_line(recipe, forecast(recipe, {}, max(1, round(draft.text.bytes))))
