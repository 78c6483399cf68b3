"""The models that workflows start from: one that the user names, a champion, and its forebears."""

import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from danlu import progress
from danlu.errors import InputError
from danlu.kinds.pretrained import is_miscased
from danlu.lineage.marks import marks_of, warnings
from danlu.recipe import Recipe
from danlu.storage import Artifact, Ref
from danlu.storage.champions import Move
from danlu.storage.refs import KINDS
from danlu.workspace import Workspace

USABLE = (
    "model",
    "pretrained",
    "finetuned",
)  # the kinds that can be scored, tuned and embedded with


def locate_model(given: str, folder: Path) -> str:
    """Makes a folder's path absolute. A ref, a hub name and an S3 prefix stay as they are."""
    path = folder / Path(given).expanduser()
    if given.startswith(("./", "../", "/", "~")) or (given and path.is_dir()):
        return str(path.resolve())
    return given.rstrip("/")


def is_folder(model: str) -> bool:
    return model.startswith(("/", "s3://"))


def is_ref(model: str) -> bool:
    return model.partition("/")[0] in KINDS


def hub_parts(model: str) -> tuple[str, str | None]:
    """The name and the revision of `NAME@REVISION`, which is a commit, a tag or a branch."""
    name, _, revision = model.partition("@")
    return name, revision or None


def hub_model(imported: Artifact) -> str:
    """As the user named it, if it came from the hub."""
    settings = imported.manifest.settings
    return "@".join(settings[key] for key in ("hub", "revision") if key in settings)


def name_of(model: str) -> str:
    """The name of the artifacts that are made from a model."""
    model = model if is_folder(model) or is_ref(model) else hub_parts(model)[0]
    return re.sub(r"[^\w.-]+", "-", PurePosixPath(model).name).strip(".-")[:70] or "model"


def accepted_model(
    workspace: Workspace, given: str, place: str, kinds: Collection[str] = ("model", "pretrained")
) -> Artifact:
    ref = Ref.parse(given)
    if ref.kind not in kinds:
        what = "is fine-tuned, and cannot stand here" if ref.kind in USABLE else "is not a model"
        raise InputError(f"{ref} {what}", place, "name a model, such as model/news@1")
    model = workspace.get(ref)
    if model.status != "accepted":
        raise InputError(f"{model.ref} has not passed its gate", place, "choose another model")
    model.require_files()
    if ref.kind == "pretrained" and is_miscased(model):
        cause = f"{model.ref} was imported with a tokenizer that drops its case or accents"
        raise InputError(cause, place, "give its folder or hub name, which imports it again")
    return model


def warn_about(workspace: Workspace, model: Artifact) -> None:
    """Tells whoever is about to use it if it was turned down, or saw purged text."""
    for warning in warnings(str(model.ref), marks_of(workspace, model)):
        progress.say(f"Warning: {warning}")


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
    """The move to a line's first champion: the model that it started from, or else its own."""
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
    """The corpora of the model and of every model that it was continued from, its own first."""
    trained = (each.manifest.inputs for each in forebears(workspace, model))
    tokens = (workspace.get(inputs["tokens"].ref) for inputs in trained if "tokens" in inputs)
    return [workspace.get(each.manifest.inputs["corpus"].ref) for each in tokens]
