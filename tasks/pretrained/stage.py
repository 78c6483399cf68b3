"""The stages that import a published model: to continue it, or only to use it as it is."""

from functools import cached_property, partial
from typing import ClassVar

from danlu.errors import InputError
from danlu.formats.model import FOLDER
from danlu.formats.pipeline import INDEX, module_folders
from danlu.io.store import Store
from danlu.kinds.pretrained import casing_of, is_miscased
from danlu.recipe import Recipe
from danlu.storage import Artifact, Ref
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.model import pretrained_checks
from ray_train.architectures import has_mask_head
from tasks.core.models import accepted_model, is_folder, is_ref, name_of
from tasks.core.stage import Built, Inputs, Job, Settings, Sources, Stage
from tasks.pretrained.origins import Origin


class ImportStage(Stage):
    """Any encoder or encoder-decoder, with its head: a folder (an absolute path) or a hub name."""

    kind = "pretrained"
    version = 1
    payload = (f"{FOLDER}/",)
    is_continued: ClassVar[bool] = False

    def __init__(self, recipe: Recipe, workspace: Workspace, model: str) -> None:
        super().__init__(recipe, workspace)
        self.model = model
        self.origin = Origin(model, "pretrain.init_from" if self.is_continued else "MODEL")

    @property
    def name(self) -> str:
        return name_of(self.model)

    def prepare(self, memo: ChecksumMemo) -> Sources:
        if not is_folder(self.model):
            return {}
        choose = partial(self.origin.needed_files, Store(self.model))
        return {"model": memo.source_files(self.model, self.origin.place, choose)}

    def settings(self, inputs: Inputs) -> Settings:
        settings: Settings = {} if self.is_continued else {"any_architecture": True}
        if is_ref(self.model):
            return settings
        settings |= {"own_casing": True} if self._needs_own_casing else {}
        if is_folder(self.model):
            return settings
        settings |= self.origin.hub_settings()
        return settings | ({"modules": True} if self._was_imported_bare else {})

    @cached_property
    def _needs_own_casing(self) -> bool:
        """Whether an import by Transformers' default casing is wrong, and must not be reused."""
        if is_folder(self.model):
            folder = Store(self.model)
            home = module_folders(folder, self.origin.place)[0]
            return bool(casing_of(folder / home if home else folder))
        earlier = self.workspace.history(self.kind, self.name)
        return any(e.manifest.settings.get("hub") == self.model and is_miscased(e) for e in earlier)

    @cached_property
    def _was_imported_bare(self) -> bool:
        """Whether an import of this hub model left its modules behind, and must not be reused.

        Those that looked for modules have a metric of that name. A folder's modules are sources.
        """
        return any(
            _has_modules_on_hub(self.model, each)
            for each in self.workspace.history(self.kind, self.name)
            if each.manifest.settings.get("hub") == self.model and "modules" not in each.metrics
        )

    def build(self, job: Job) -> Built:
        from tasks.pretrained.importing import import_model

        return import_model(job, self.origin, self.is_continued)

    def measure(self, job: Job, built: Built) -> Measurements:
        from tasks.pretrained.importing import inspect_model

        return Measurements(tables={"model": [inspect_model(job.output, built, self.is_continued)]})

    def checks(self) -> list[Check]:
        return pretrained_checks("pretrain.init_from" if self.is_continued else None)


class PretrainedStage(ImportStage):
    """The model of `pretrain.init_from`, which may also be a ref. Training must know its type."""

    is_continued = True

    def __init__(self, recipe: Recipe, workspace: Workspace) -> None:
        assert recipe.pretrain.init_from is not None
        super().__init__(recipe, workspace, recipe.pretrain.init_from)

    def named_inputs(self) -> dict[str, Artifact]:
        if not is_ref(self.model):
            return {}
        model = accepted_model(self.workspace, self.model, self.origin.place)
        moving = (Ref("model", self.recipe.name), Ref("model", self.recipe.name, latest=True))
        if Ref.parse(self.model) in moving:
            cause = (
                f"{self.model} would mean a newer model after every run, so none could be reused"
            )
            raise InputError(cause, self.origin.place, f"write {model.ref}, or champion")
        return {model.ref.kind: model}


def _has_modules_on_hub(name: str, imported: Artifact) -> bool:
    """Embedders are saved without a masked-LM head, so for a plain BERT the hub is not asked."""
    from huggingface_hub import file_exists, try_to_load_from_cache

    revision = imported.metrics.get("revision")
    if cached := try_to_load_from_cache(name, INDEX, revision=revision):
        return isinstance(cached, str)  # or else the cache knows that there is none
    if imported.altered or has_mask_head(imported.store):
        return False
    try:
        return bool(file_exists(name, INDEX, revision=revision))
    except Exception:  # the HTTP client's errors share no base with OSError
        return True  # importing it again settles the matter, or says why it cannot
