"""What the kinds that learn from examples share: the mode, the splits and the defaults."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from danlu.datasets.examples import Example, hold_out, subsample, without
from danlu.formats.finetuned import HEADS, Head, digest
from danlu.recipe.evaluate import SupervisedTask
from ray_train.finetune.job import Mode, Predictions, Schedule, Tuning
from tasks.core.stage import Settings
from tasks.downstream.jobs import ModelJob, Submission
from tasks.downstream.kind import Details, Plan, ResultOf, Run, Setup, TaskKind, subsample_note
from tasks.downstream.model import ModelFacts

TaskKeys = TypeVar("TaskKeys", bound=SupervisedTask)

_BASE_WIDTH, _HIGHEST_RATE = 768, 1e-3
# On a CPU, unless `epochs` is given: about this many examples are seen, and at most this much is
# computed, which takes two cores about half an hour.
_CPU_EXAMPLES, _CPU_FLOPS = 10_000, 3e14


@dataclass(frozen=True)
class SupervisedJob(ModelJob[Predictions]):
    """Fits a model to a task and predicts. A kind's job adds the fields that its head needs."""

    version = 2

    tuning: Tuning

    def head_settings(self) -> Settings:
        own = {
            each.name: getattr(self, each.name) for each in fields(self) if each.name != "tuning"
        }
        return {name: value for name, value in own.items() if value is not None}

    def shared_settings(self) -> Settings:
        tuning, length = self.tuning, self.tuning.schedule.max_length
        settings = {"mode": tuning.mode, "precision": tuning.precision, "max_length": length}
        training = asdict(tuning.schedule) | {"every_epoch": tuning.every_epoch}
        return settings | self.head_settings() | (training if self.seed is not None else {})

    def own_settings(self) -> Settings:
        return {} if self.seed is None else {"seed": self.seed}

    @property
    def seed(self) -> int | None:
        """None unless it fine-tunes, since nothing else is left to chance."""
        return self.tuning.seed if self.tuning.mode == "fine-tune" else None

    @property
    def epochs(self) -> int:
        return self.tuning.schedule.epochs if self.tuning.mode == "fine-tune" else 1


@dataclass(frozen=True)
class _Division:
    """A task's examples by their use."""

    train: list[Example]
    dev: list[Example]  # picks the epoch
    scored: list[Example]
    split: str  # what the scored are
    left_training: int = 0
    left_dev: int = 0
    left_learnt: int = 0

    def notes(self) -> Iterator[str]:
        if self.left_training:
            use = "are scored or pick the epoch" if self.dev else "are also scored"
            yield f"rows left out of training because they {use}: {self.left_training:,}"
        if self.left_dev:
            yield f"dev rows left out because they are also scored: {self.left_dev:,}"
        if self.left_learnt:
            yield f"rows not scored because the model was fine-tuned on them: {self.left_learnt:,}"


class Supervised(TaskKind[TaskKeys]):
    """A kind whose model is fine-tuned, probed, or scored with the head that it has."""

    head: ClassVar[str]  # how the name of its Transformers class ends
    can_probe: ClassVar[bool] = True
    picks_epoch_on_dev: ClassVar[bool] = True  # when a test split is the one scored
    picks_epoch_on_scored: ClassVar[bool] = False  # optimistic, but what GLUE's papers report
    stratifies: ClassVar[bool] = False  # its held-out fifth, by the targets
    most_cpu_epochs: ClassVar[int] = 10

    @cached_property
    def _divisions(self) -> dict[Mode, _Division]:
        """By mode. A run plans many times, and dividing reads every text."""
        return {}

    @property
    @abstractmethod
    def schedule(self) -> Schedule:
        """For a base model on GPUs."""

    @abstractmethod
    def job(self, model: ModelFacts, tuning: Tuning) -> SupervisedJob: ...

    def schedule_for(self, model: ModelFacts) -> Schedule:
        """Narrow models need far higher rates than the papers' base and large ones."""
        boosted = self.schedule.learning_rate * max(1, _BASE_WIDTH / model.width) ** 3
        return replace(self.schedule, learning_rate=float(f"{min(boosted, _HIGHEST_RATE):.2g}"))

    def check_model(self, model: ModelFacts) -> None:
        """Refuses a model that cannot do the task in any mode."""

    def has_head(self, model: ModelFacts) -> bool:
        return model.head == self.head

    def wants_training(self, model: ModelFacts) -> bool:
        """Of a model that has the head."""
        return "train" in self.dataset.splits

    def hold_out(self, examples: list[Example]) -> tuple[list[Example], list[Example]]:
        """Those to train on and those to score, where there is no training split."""
        train, scored = hold_out(examples, self.stratifies)
        if len(train) < 4:
            cause = "there is no training split, and too few examples to hold out a fifth"
            raise self.refusal(cause, "give a folder with train and dev files")
        return train, scored

    def plan(self, setup: Setup) -> Plan[SupervisedJob]:
        self.check_model(setup.model)
        task, mode = self.task, self.mode_for(setup.model)
        if mode not in self._divisions:
            self._divisions[mode] = self._disjoint(self._divide(mode))
        whole, trains = self._unlearnt(self._divisions[mode], setup.model), mode == "fine-tune"
        schedule, affordable = self._schedule(setup, whole.train if trains else [])
        train = subsample(whole.train, task.max_train_examples or affordable)
        scored, dev = (subsample(each, task.max_examples) for each in (whole.scored, whole.dev))
        every_epoch = trains and (bool(dev) or self.picks_epoch_on_scored)
        jobs = [
            self.job(setup.model, Tuning(mode, task.precision, schedule, seed, every_epoch))
            for seed in (self.seeds(setup) if trains else [0])
        ]
        subsampled = [
            *subsample_note("trained on", train, whole.train),
            *subsample_note("scored", scored, whole.scored),
        ]
        details: Details = {
            "mode": mode,
            "split": whole.split,
            "train_examples": len(train),
            "subsample": bool(subsampled),
            "left_out_of_training": whole.left_training,
            **({"epochs": schedule.epochs} if trains else {}),
        }
        notes = [*subsampled, *whole.notes(), *_empty_note(train + scored)]
        return Plan(scored, jobs, train, dev, details, notes)

    def settings(self, plan: Plan[Any]) -> Settings:
        """To ship changes no score, unless the scored examples would have picked the epoch."""
        is_affected = self.task.ship and self.picks_epoch_on_scored
        return super().settings(plan) | ({"ship": True} if is_affected else {})

    def submissions(self, plan: Plan[Any], keep: bool = False) -> list[Submission[Any]]:
        first, *others = super().submissions(plan)
        if keep and plan.details["mode"] == "fine-tune":
            targets = [each.target for each in plan.unscored]
            first = replace(first, keeps_weights=True, dev_targets=targets)
        return [first, *others]

    def as_shipped(self, plan: Plan[SupervisedJob]) -> Plan[SupervisedJob]:
        """Scores the same examples with the weights that the plan's first job has kept."""
        job = plan.jobs[0]
        tuning = replace(job.tuning, mode="as-is", every_epoch=False)
        return replace(plan, jobs=[replace(job, tuning=tuning)], train=[], unscored=[])

    def head_of(self, plan: Plan[Any]) -> Head | None:
        """How `predict` is to ask the weights that a plan keeps."""
        columns = self.dataset.report.columns.items()
        own = plan.settings.items()
        return Head(
            kind=HEADS[self.head],
            pairs=self.head == "ForSequenceClassification" and plan.train[0].pair is not None,
            columns={key: name for key, name in columns if isinstance(name, str)},
            **{key: value for key, value in own if key in Head.model_fields},
        )

    def learnt_texts(self, plan: Plan[Any]) -> list[str]:
        """Each by itself, for a take-down to find, and each example whole."""
        return [text for each in plan.train for text in (*self.texts_of(each), _whole(each))]

    def runs(self, plan: Plan[SupervisedJob], result_of: ResultOf) -> list[Run]:
        return [self._best_epoch(plan, job.seed, result_of(job)) for job in plan.jobs]

    def mode_for(self, model: ModelFacts) -> Mode:
        mode, has_head = self.task.mode, self.has_head(model)
        if mode == "as-is" and not has_head:
            labels = f" (its labels are {', '.join(model.labels):.200})" * (model.head == self.head)
            cause = f"the model has no head for this task{labels}"
            raise self.refusal(cause, "set the task's `mode` to fine-tune")
        if mode == "probe" and not self.can_probe:
            cause = f"a task of the kind `{self.task.kind}` has no probe"
            raise self.refusal(cause, "set the task's `mode` to auto")
        if mode == "auto":
            trains = self.task.ship or not has_head or self.wants_training(model)
            return "fine-tune" if trains else "as-is"
        return mode

    def _divide(self, mode: Mode) -> _Division:
        splits = self.dataset.splits
        name = "test" if "test" in splits else "dev"
        scored = splits.get("test") or splits["dev"]
        if all(file.split != name for file in self.dataset.report.files):
            name = "all"
        if mode == "as-is":
            return _Division([], [], scored, name)
        if "train" in splits:
            picks = mode == "fine-tune" and "test" in splits and self.picks_epoch_on_dev
            return _Division(splits["train"], splits.get("dev", []) if picks else [], scored, name)
        train, scored = self.hold_out(scored)
        return _Division(train, [], scored, "held-out fifth")

    def _disjoint(self, given: _Division) -> _Division:
        """No scored row picks the epoch, and no row that does either is trained on."""
        dev = without(given.dev, given.scored)
        train = without(given.train, given.scored + dev)
        if given.train and not train:
            cause = "every training row is also in the dev or test split"
            raise self.refusal(cause, "give each split rows of its own, or give only one file")
        left = len(given.train) - len(train), len(given.dev) - len(dev)
        return _Division(train, dev, given.scored, given.split, *left)

    def _unlearnt(self, given: _Division, model: ModelFacts) -> _Division:
        if not model.learnt:
            return given
        scored = [each for each in given.scored if digest(_whole(each)) not in model.learnt]
        if not scored:
            cause = "the model was fine-tuned on every row that would be scored"
            raise self.refusal(cause, "give examples that it has not seen")
        return replace(given, scored=scored, left_learnt=len(given.scored) - len(scored))

    def _schedule(self, setup: Setup, train: list[Example]) -> tuple[Schedule, int | None]:
        """With the most examples that the hardware has time for, if it has not for all."""
        task, paper, model = self.task, self.schedule_for(setup.model), setup.model
        schedule = replace(
            paper,
            learning_rate=task.learning_rate or paper.learning_rate,
            batch_size=task.batch_size or paper.batch_size,
            epochs=task.epochs or paper.epochs,
            max_length=min(task.max_length or paper.max_length, model.max_length),
        )
        if setup.on_gpu or task.epochs or not train:
            return schedule, None
        count = min(len(train), task.max_train_examples or len(train))
        affordable = int(
            _CPU_FLOPS / model.training_flops / self.tokens_an_example(train, schedule.max_length)
        )
        epochs = min(round(_CPU_EXAMPLES / count), affordable // count, self.most_cpu_epochs)
        return replace(schedule, epochs=max(1, epochs)), max(affordable, schedule.batch_size)

    def _best_epoch(self, plan: Plan[SupervisedJob], seed: int | None, result: Predictions) -> Run:
        epochs, details, best = result["epochs"], result.get("details", {}), 0
        if self.task.ship and not plan.unscored:  # what is scored may not pick what ships
            best = len(epochs) - 1
        elif len(epochs) > 1:
            judges = plan.unscored or plan.scored
            curve = [self.score(judges, each[-len(judges) :])[self.metrics[0]] for each in epochs]
            best = curve.index(max(curve))
            details |= {"best_epoch": best + 1, "dev_by_epoch": curve}
        return Run(seed, epochs[best][: len(plan.scored)], details)


def _whole(example: Example) -> str:
    return example.text if example.pair is None else f"{example.text}\0{example.pair}"


def _empty_note(examples: list[Example]) -> Iterator[str]:
    if empty := [each.id for each in examples if "" in (each.text, each.pair)]:
        yield f"examples with an empty text: {len(empty):,}, such as {empty[0]}"
