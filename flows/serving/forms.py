"""The jobs that can be started from the UI. Each is a form, and what is done with it."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from danlu import progress
from danlu.errors import InputError
from danlu.recipe import load_recipe
from danlu.recipe.studies import BUILT_IN, Scale
from flows.flow import run_workflow
from flows.serving.fields import MODEL_REF, SCORED_REF, require_permitted
from flows.serving.served import base_overrides
from tasks.core.runner import Outcome
from tasks.workflows.ablate import Experiment, describe_study, estimate_study
from tasks.workflows.evaluate import Scoring
from tasks.workflows.finetune import Finetuning
from tasks.workflows.line import Line, Until
from tasks.workflows.retrain import Retraining, load_unattended

_CORPUS = ("corpus.filters", "corpus.dedup.threshold", "corpus.holdout.share")
_TOKENIZER = ("tokenizer.vocab_size", "tokenizer.sample_bytes")
_MODEL = ("pretrain.method", "pretrain.size", "pretrain.steps")
_TRAINING = ("pretrain.batch_size", "pretrain.sequence_length", "pretrain.learning_rate")
_EMBEDDINGS = ("embeddings.pooling", "embeddings.calibration", "embeddings.max_sentences")
_BUDGET = ("pretrain.steps", "pretrain.epochs", "pretrain.tokens")


def one_of(choices: Iterable[str], default: str | None = None) -> Any:
    """Declares a drop-down of choices that are not known to the type checker."""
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

    @classmethod
    def submitted(
        cls, parameters: Mapping[str, object], environment: Mapping[str, str] = os.environ
    ) -> Self:
        """Reads a flow run's parameters. A bad value is refused in the name of its field."""
        try:
            form = cls.model_validate(parameters)
        except ValidationError as error:
            problem = error.errors()[0]
            raise _in_field(str(problem["loc"][0]), InputError(problem["msg"])) from None
        form._check(base_overrides(form.recipe, environment))
        return form

    def _check(self, base: Sequence[str]) -> None:
        """Refuses what the types of the fields let through."""

    def title(self) -> str:
        """What the run is called, after the recipe's name."""
        return self.job

    def run(self) -> str:
        """Does the job, and says in a sentence what came of it."""
        raise NotImplementedError


class _Change(NamedTuple):
    field: str  # of the form, where it was typed
    override: str


class RecipeForm(Form):
    """The form of a job whose recipe may be changed for one run."""

    shown: dict[str, JsonValue] = {}  # what the settings were filled with
    settings: dict[str, JsonValue] = {}
    """Filled from the recipe. What you change holds for this run; the rest is read from the file
    when the run starts."""
    overrides: list[str] = []
    """Other keys, each as key=value or --set key=value, such as pretrain.dropout=0. Paths and
    addresses can be changed only in the recipe."""

    def title(self) -> str:
        changed = [each for _, each in self._changes() if not each.endswith("=null")]
        return ", ".join([self.work(), *(each.removeprefix("pretrain.") for each in changed)])

    def work(self) -> str:
        """The start of the title, before what was changed."""
        return self.job

    def all_overrides(self) -> list[str]:
        return [*base_overrides(self.recipe), *(each.override for each in self._changes())]

    def run_line(self, until: Until, *first: str) -> str:
        recipe = load_recipe(self.recipe, [*first, *self.all_overrides()])
        return _describe(run_workflow(Line(recipe, until)))

    def _changes(self) -> list[_Change]:
        # A value that the form merely showed must not undo a later edit of the file.
        changed: dict[str, JsonValue]
        changed = {k: v for k, v in self.settings.items() if v not in (None, self.shown.get(k))}
        if changed.keys() & _BUDGET:  # a recipe takes one budget, so this replaces the file's
            changed = {key: None for key in _BUDGET if key not in changed} | changed
        typed = [each for entry in self.overrides for each in _overrides_in(entry)]
        return [_Change("overrides", each) for each in typed] + [
            _Change(key, f"{key}={value if isinstance(value, str) else json.dumps(value)}")
            for key, value in changed.items()
        ]

    def _check(self, base: Sequence[str]) -> None:
        changes = self._changes()
        for field, override in changes:
            try:
                require_permitted(override)
            except InputError as error:
                raise _in_field(field, error) from None

        def error_with(count: int) -> InputError | None:
            try:
                load_recipe(self.recipe, [*base, *(each.override for each in changes[:count])])
            except InputError as error:
                return error
            return None

        # A file that is bad by itself is left to the run, since a retrain tells its webhook.
        if not (last := error_with(len(changes))) or error_with(0):
            return
        # Changes may be valid only together, so the one to blame is the one that brings this error.
        count = next(n for n in range(1, len(changes) + 1) if str(error_with(n)) == str(last))
        raise _in_field(changes[count - 1].field, last)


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

    model: str | None = Field(None, pattern=f"^{SCORED_REF}$")
    """A model of the workspace, such as model/NAME@2 or finetuned/NAME@champion. Without one, the
    recipe's own, which is trained if need be."""

    def work(self) -> str:
        return " ".join(filter(None, [self.job, self.model]))

    def run(self) -> str:
        if self.model is None:
            return self.run_line("evaluation")
        recipe = load_recipe(self.recipe, self.all_overrides())
        return _describe(run_workflow(Scoring.on_tasks_of(recipe, self.model)))


class FinetuneForm(RecipeForm):
    """Fine-tunes a model on the recipe's tasks and keeps the weights, to try them out. What the
    line ships stays as it is."""

    job = "finetune"

    model: str | None = Field(None, pattern=f"^{MODEL_REF}$")
    """A model of the workspace, such as model/NAME@2. Without one, the champion."""

    def work(self) -> str:
        return " ".join(filter(None, [self.job, self.model]))

    def run(self) -> str:
        recipe = load_recipe(self.recipe, self.all_overrides())
        model = self.model or f"model/{recipe.name}@champion"
        return _describe(run_workflow(Finetuning.on_tasks_of(recipe, model)))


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
        study = Experiment(self.recipe, self.study, self.all_overrides(), self.scale, self.seeds)
        progress.say(describe_study(estimate_study(study)))
        return _describe(run_workflow(study)[-1:])


class RetrainForm(RecipeForm):
    """Trains on what is new since the champion, and promotes the result if it is better."""

    job = "retrain"
    keys = ("retrain.start", "retrain.min_new_bytes", "retrain.old_share", "retrain.epochs")

    def run(self) -> str:
        recipe = load_unattended(self.recipe, self.all_overrides())
        return run_workflow(Retraining(recipe)).message


def _overrides_in(entry: str) -> list[str]:
    """An entry may be pasted from advice or from a command: `--set a=1 --set 'b=[x, y]'`."""
    parts = re.split(r"(?:^|\s)--set[\s=]", _unquoted(entry))
    return [*filter(None, map(_unquoted, parts))]


def _unquoted(text: str) -> str:
    return re.sub(r"""^(['"`])(.*)\1$""", r"\2", text.strip())


def _in_field(field: str, error: InputError) -> InputError:
    return InputError(error.cause, f"the form's field `{field}`", error.fix)


def _describe(outcomes: list[Outcome]) -> str:
    built = [str(each.artifact.ref) for each in outcomes if not each.reused]
    if not built:
        return f"Nothing has changed since {outcomes[-1].artifact.ref}."
    return f"Built {', '.join(built)}."
