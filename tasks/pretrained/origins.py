"""Brings the files of a hub model, a folder or an artifact to a local folder."""

import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from danlu.errors import InputError, RetryableError
from danlu.formats.model import FOLDER
from danlu.formats.pipeline import INDEX, MODULE_CONFIG, SETTINGS, module_folders, read_pipeline
from danlu.io.locations import is_url
from danlu.io.store import Store, open_location
from tasks.core.models import hub_parts
from tasks.core.stage import Job

SENTENCEPIECE = ("sentencepiece*.model", "spiece.model", "spm.model")

_DESCRIPTIONS = (
    "config.json",
    "generation_config.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "heads.safetensors",
    *SENTENCEPIECE,
)
_READINGS = "sentence_*_config.json"
_WEIGHTS_BY_PREFERENCE = (
    "model.safetensors",
    "model-*.safetensors",
    "pytorch_model.bin",
    "pytorch_model-*.bin",
)


@dataclass(frozen=True)
class Origin:
    model: str
    place: str  # where the user named it

    def hub_settings(self) -> dict[str, str]:
        if self.model == "champion":
            fix = "write model/NAME@champion"
            raise InputError("outside a recipe, `champion` needs a name", self.place, fix)
        if not re.fullmatch(r"[\w.-]+(/[\w.-]+)?(@\w[\w.-]*(/\w[\w.-]*)*)?", self.model, re.ASCII):
            fix = "give a hub name such as FacebookAI/roberta-base, a model's folder, or a ref"
            raise InputError(f"`{self.model}` is neither a folder nor a hub name", self.place, fix)
        name, revision = hub_parts(self.model)
        return {"hub": name} | ({"revision": revision} if revision else {})

    def needed_files(self, model: Store, names: Collection[str]) -> list[str]:
        """Of all the files in a model's folder, its own and those of its pipeline. Never code."""
        home, *modules = module_folders(model, self.place)
        needed = [_join(home, name) for name in self.model_files(_inside(home, names))]
        if home or modules:
            needed += matching(names, INDEX, SETTINGS, _join(home, _READINGS))
        for folder in modules:
            own = _inside(folder, names)
            needed += [_join(folder, n) for n in matching(own, MODULE_CONFIG) + weights_among(own)]
        return needed

    def model_files(self, names: Collection[str]) -> list[str]:
        """The configuration, the tokenizer and one kind of weights."""
        weights = weights_among(names)
        if not weights or "config.json" not in names:
            raise InputError(
                f"{self.model} lacks config.json, or model.safetensors and pytorch_model.bin",
                self.place,
                "point it at a folder written by save_pretrained or `danlu export`",
            )
        return weights + matching(names, *_DESCRIPTIONS)

    def fetch(self, job: Job, scratch: Path) -> Path:
        if "hub" in job.settings:
            return self._from_hub()
        locations = {file.name: file.location for file in job.sources.get("model", [])}
        for model in job.inputs.values():
            folder = model.store / FOLDER
            names = self.needed_files(folder, folder.walk())
            locations = {name: folder.locate(name) for name in names}
        for name, location in locations.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            if not is_url(location):
                (scratch / name).symlink_to(location)
                continue
            with open_location(location) as source, (scratch / name).open("wb") as target:
                shutil.copyfileobj(source, target)
        return scratch

    def _from_hub(self) -> Path:
        root = self._download(INDEX, "config.json")
        home, *modules = module_folders(Store(str(root)), self.place)
        self._download_weights(home, *_DESCRIPTIONS, _READINGS)
        if modules:
            self._download(SETTINGS, *(_join(folder, MODULE_CONFIG) for folder in modules))
        for folder, module in read_pipeline(Store(str(root)), self.place).modules.items():
            if module.has_weights:
                self._download_weights(folder)
        return root

    def _download_weights(self, folder: str, *others: str) -> None:
        for weights in _WEIGHTS_BY_PREFERENCE:
            root = self._download(*(_join(folder, name) for name in (weights, *others)))
            if any((root / folder).glob(weights)):
                return

    def _download(self, *patterns: str) -> Path:
        from huggingface_hub import constants, errors, snapshot_download
        from huggingface_hub.utils import disable_progress_bars

        disable_progress_bars()
        name, revision = hub_parts(self.model)
        try:
            return Path(snapshot_download(name, revision=revision, allow_patterns=[*patterns]))
        except errors.GatedRepoError as error:
            fix = (
                "accept its terms on its page of the hub, and set HF_TOKEN to that account's token"
            )
            raise InputError(f"`{name}` is a gated model", self.place, fix) from error
        except errors.RevisionNotFoundError as error:
            fix = "give a commit, a tag or a branch of that model"
            raise InputError(f"`{name}` has no revision `{revision}`", self.place, fix) from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            fix = "check the name; a private model needs HF_TOKEN, and a folder must exist"
            raise InputError(f"the hub has no model `{self.model}`", self.place, fix) from error
        except Exception as error:  # the HTTP client's errors share no base with OSError
            fix = "check the name and the network (HF_ENDPOINT names a mirror), or give a folder"
            if constants.HF_HUB_OFFLINE:
                cause = f"`{self.model}` is neither a folder nor cached, and HF_HUB_OFFLINE is set"
                raise InputError(cause, self.place, fix) from error
            raise RetryableError(
                f"cannot download `{self.model}`: {error}", self.place, fix
            ) from error


def weights_among(names: Collection[str]) -> list[str]:
    """The files of the best kind that there is."""
    return next(filter(None, (matching(names, kind) for kind in _WEIGHTS_BY_PREFERENCE)), [])


def _join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def _inside(folder: str, paths: Collection[str]) -> list[str]:
    parts = (path.rpartition("/") for path in paths)
    return [name for parent, _, name in parts if parent == folder]


def matching(names: Collection[str], *patterns: str) -> list[str]:
    return [name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]
