"""The jobs that can be started from the UI. Each is a form, and what is done with it."""

import re
from collections.abc import Iterable
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from danlu.recipe import load_recipe
from danlu.recipe.studies import BUILT_IN, Scale
from flows.serving.fields import changes
from flows.serving.keys import MODEL_REF, require_permitted
from flows.serving.served import standing_overrides
from tasks.core.runner import Outcome
from tasks.workflows.line import Until

_CORPUS = ("corpus.filters", "corpus.dedup.threshold", "corpus.holdout.share")
_TOKENIZER = ("tokenizer.vocab_size", "tokenizer.sample_bytes")
_MODEL = ("pretrain.method", "pretrain.size", "pretrain.steps")
_TRAINING = ("pretrain.batch_size", "pretrain.sequence_length", "pretrain.learning_rate")
_EMBEDDINGS = ("embeddings.pooling", "embeddings.calibration", "embeddings.max_sentences")


def one_of(choices: Iterable[str], default: str | None = None) -> Any:
    """A drop-down of choices that are not known to the type checker."""
    listed: list[JsonValue] = [*choices]
    pattern = f"^({'|'.join(re.escape(str(each)) for each in listed)})$"
    return Field(default, pattern=pattern, json_schema_extra={"enum": listed})


class Form(BaseModel):
    """A subclass's docstring describes its deployment, and a field's describes the field."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    job: ClassVar[str]
    keys: ClassVar[tuple[str, ...]] = ()  # of the recipe, each with a field among the settings
    builds: ClassVar[bool] = True

    recipe: str

    def title(self) -> str:
        """What the run is called, after the recipe's name."""
        return self.job

    def run(self) -> str:
        """Does the job, and says in a sentence what came of it."""
        raise NotImplementedError


class RecipeForm(Form):
    shown: dict[str, Any] = {}  # what the settings were filled with
    settings: dict[str, Any] = {}
    """Filled from the recipe. What you change holds for this run; the rest is read from the file
    when the run starts."""
    overrides: list[str] = []
    """Other keys, each as key=value, such as pretrain.dropout=0. Paths and addresses can be
    changed only in the recipe."""

    def title(self) -> str:
        changed = [each for each in self.requested() if not each.endswith("=null")]
        return ", ".join([self.work(), *(each.removeprefix("pretrain.") for each in changed)])

    def work(self) -> str:
        return self.job

    def requested(self) -> list[str]:
        return [*self.overrides, *changes(self.settings, self.shown)]

    def all_overrides(self) -> list[str]:
        standing = standing_overrides(self.recipe)
        for override in self.requested():
            require_permitted(override)
        return [*standing, *self.requested()]

    def run_line(self, until: Until, *first: str) -> str:
        from flows.line import run_line

        return _told(run_line.fn(self.recipe, [*first, *self.all_overrides()], until))


class LineForm(RecipeForm):
    """Runs the whole line, reusing what exists and resuming what was interrupted."""

    job, keys = "line", (*_MODEL, *_TRAINING, "tokenizer.vocab_size", "corpus.filters", "seed")

    until: Until = "evaluation"
    """The last stage to run."""

    def run(self) -> str:
        return self.run_line(self.until)


class CorpusForm(RecipeForm):
    """Reads, filters and deduplicates the sources."""

    job, keys = "corpus", _CORPUS

    def run(self) -> str:
        return self.run_line("corpus")


class TokenizerForm(RecipeForm):
    """Trains the tokenizer, after bringing the corpus up to date."""

    job, keys = "tokenizer", _TOKENIZER

    def run(self) -> str:
        return self.run_line("tokenizer")


class PretrainForm(RecipeForm):
    """Pretrains a model, after whatever it needs. It goes on from a checkpoint if there is one."""

    job = "pretrain"
    keys = (*_MODEL, "pretrain.epochs", *_TRAINING, "pretrain.precision", "compute.workers", "seed")

    def run(self) -> str:
        return self.run_line("model")


class EvaluateForm(RecipeForm):
    """Scores a model on the recipe's tasks."""

    job = "evaluate"

    model: str | None = Field(None, pattern=f"^{MODEL_REF}$")
    """A model of the workspace, such as model/NAME@2 or model/NAME@champion. Without one, the
    recipe's own, which is trained if need be."""

    def work(self) -> str:
        return " ".join(filter(None, [self.job, self.model]))

    def run(self) -> str:
        from flows.evaluate import score_on_tasks_of

        if self.model is None:
            return self.run_line("evaluation")
        return _told(score_on_tasks_of(load_recipe(self.recipe, self.all_overrides()), self.model))


class EmbeddingsForm(RecipeForm):
    """Makes a sentence encoder of the recipe's model, which is trained if need be."""

    job, keys = "embeddings", _EMBEDDINGS

    def run(self) -> str:
        has_section = load_recipe(self.recipe, self.all_overrides()).embeddings is not None
        return self.run_line("embeddings", *([] if has_section else ["embeddings={}"]))


class AblateForm(RecipeForm):
    """Trains the variants of a built-in study on equal budgets, and compares them."""

    job = "ablate"

    study: str = one_of(BUILT_IN, next(iter(BUILT_IN)))
    """What to vary. A study of your own runs from the command line."""
    scale: Scale = "recipe"
    """The recipe's own model and budget, a laptop's, or the paper's."""
    seeds: int | None = Field(None, ge=1, le=100)
    """Runs of each variant; by default as the study says."""

    def work(self) -> str:
        return f"{self.job} {self.study}"

    def run(self) -> str:
        from flows.ablate import ablate

        outcomes = ablate.fn(self.recipe, self.study, self.all_overrides(), self.scale, self.seeds)
        return _told(outcomes[-1:])


class RetrainForm(RecipeForm):
    """Trains on what is new since the champion, and promotes the result if it is better."""

    job = "retrain"
    keys = ("retrain.start", "retrain.min_new_bytes", "retrain.old_share", "retrain.epochs")

    def run(self) -> str:
        from flows.retrain import retrain

        return retrain.fn(self.recipe, self.all_overrides()).message


def _told(outcomes: list[Outcome]) -> str:
    built = [str(each.artifact.ref) for each in outcomes if not each.reused]
    if not built:
        return f"Nothing has changed since {outcomes[-1].artifact.ref}."
    return f"Built {', '.join(built)}."
