"""Whether a recipe's work runs on GPUs.

Defaults, and so fingerprints, follow `recipe.compute.accelerator` alone. Where the work runs, and
how long it will take, follow `choose_devices(recipe).compute`.
"""

from dataclasses import dataclass

from danlu.recipe import Recipe
from danlu.recipe.recipe import Compute
from ray_train.cards import Cards, local_cards


@dataclass(frozen=True)
class Devices:
    compute: Compute  # whose accelerator and workers are those that are used
    remark: str = ""  # what the user could not tell from the recipe


def choose_devices(recipe: Recipe) -> Devices:
    given = recipe.compute
    if given.device == "cpu":
        return Devices(given.model_copy(update={"accelerator": None}))
    if given.accelerator or given.ray != "local" or not (cards := local_cards()):
        return Devices(given)
    if problem := cards.problem or _lack_of_bf16(recipe, cards):
        return Devices(given, f"Using the CPU, not this machine's {cards.accelerator}: {problem}")
    workers = min(given.workers, cards.count)
    remark = (
        f"Using this machine's {cards.count} × {cards.accelerator}, and training on {workers}. "
        "The defaults are the CPU's until compute.accelerator names the card"
    )
    used = given.model_copy(update={"accelerator": cards.accelerator, "workers": workers})
    return Devices(used, remark)


def _lack_of_bf16(recipe: Recipe, cards: Cards) -> str | None:
    sections = [recipe.pretrain, *recipe.evaluate.tasks]
    if not cards.has_bf16 and any(getattr(each, "precision", "") == "bf16" for each in sections):
        return "it has no bf16, which a `precision` in the recipe asks for"
    return None
