"""The model that a command is given: a ref, a folder or a hub name."""

import re
from pathlib import Path, PurePosixPath

from danlu.errors import InputError
from danlu.formats.casing import is_miscased
from danlu.storage import Artifact, Ref
from danlu.storage.refs import KINDS
from danlu.workspace import Workspace


def locate_model(given: str, folder: Path) -> str:
    """A folder becomes an absolute path; a ref, a hub name and an S3 prefix stay as they are."""
    path = folder / Path(given).expanduser()
    if given.startswith(("./", "../", "/", "~")) or (given and path.is_dir()):
        return str(path.resolve())
    return given.rstrip("/")


def is_folder(model: str) -> bool:
    return model.startswith(("/", "s3://"))


def is_ref(model: str) -> bool:
    return model.partition("/")[0] in KINDS


def name_of(model: str) -> str:
    """What artifacts made from it are called."""
    return re.sub(r"[^\w.-]+", "-", PurePosixPath(model).name).strip(".-")[:70] or "model"


def accepted_model(workspace: Workspace, given: str, place: str) -> Artifact:
    ref = Ref.parse(given)
    if ref.kind not in ("model", "pretrained"):
        raise InputError(f"{ref} is not a model", place, "name one, such as model/news@1")
    model = workspace.get(ref)
    if model.status != "accepted":
        raise InputError(f"{model.ref} has not passed its gate", place, "choose another model")
    model.require_files()
    if ref.kind == "pretrained" and is_miscased(model):
        cause = f"{model.ref} was imported with a tokenizer that drops its case or accents"
        raise InputError(cause, place, "give its folder or hub name, which imports it again")
    return model
