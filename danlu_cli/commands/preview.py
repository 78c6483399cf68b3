from argparse import Namespace

from danlu.recipe import load_recipe
from danlu_cli.commands import Result
from danlu_cli.views.preview import preview_view
from tasks.planning.preview import preview


def call(arguments: Namespace) -> Result:
    shown = preview(load_recipe(arguments.recipe, arguments.overrides), arguments.examples)
    return Result(shown, lambda: preview_view(shown))
