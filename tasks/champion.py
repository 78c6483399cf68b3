"""How a recipe comes by its champion, and what a model has been trained on."""

from danlu.recipe import Recipe
from danlu.storage import Artifact
from danlu.storage.champions import Move
from danlu.workspace import Workspace


def starts_from_champion(recipe: Recipe) -> bool:
    return recipe.pretrain.init_from in ("champion", f"model/{recipe.name}@champion")


def starting_from(recipe: Recipe, model: str | None) -> Recipe:
    """A start that Danlu chooses sets aside the keys for the other way to come by a tokenizer."""
    if model == recipe.pretrain.init_from:
        return recipe
    pretrain = recipe.pretrain.model_copy(update={"init_from": model})
    tokenizer = recipe.tokenizer.model_copy(
        update={"level": "byte", "vocab_size": None} if model else {"add_words": []}
    )
    return recipe.model_copy(update={"pretrain": pretrain, "tokenizer": tokenizer})


def first_move(model: Artifact) -> Move:
    """To the model that a line started from or, if there is none, to its own first."""
    if model.ref.kind == "model":
        return Move.after(None, str(model.ref), "first", "the first model of its name")
    original = next((each.ref for each in model.manifest.inputs.values()), str(model.ref))
    return Move.after(None, original, "start", "the model that the line started from")


def forebears(workspace: Workspace, model: Artifact) -> list[Artifact]:
    """The model and all that it was continued from, newest first, without the copies between."""
    line = [model]
    while start := (inputs := line[-1].manifest.inputs).get("pretrained") or inputs.get("model"):
        line.append(workspace.get(start.ref))
    return [each for each in line if each.ref.kind == "model" or each is line[-1]]


def corpora_behind(workspace: Workspace, model: Artifact) -> list[Artifact]:
    """Those of the model and of every model that it was continued from, its own first."""
    trained = (each.manifest.inputs for each in forebears(workspace, model))
    tokens = (workspace.get(inputs["tokens"].ref) for inputs in trained if "tokens" in inputs)
    return [workspace.get(each.manifest.inputs["corpus"].ref) for each in tokens]
