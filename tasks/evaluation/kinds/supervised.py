"""What the kinds that learn from examples share: the mode, the splits and the defaults."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import ClassVar, TypeVar

from danlu.datasets.examples import Example, hold_out, subsample, without
from danlu.recipe.task import SupervisedTask
from ray_train.launcher import Json
from tasks.evaluation.kinds.kind import Kind, Plan, Run, Setup
from tasks.evaluation.model_facts import Head, ModelFacts

TaskKeys = TypeVar("TaskKeys", bound=SupervisedTask)

_BASE_WIDTH, _HIGHEST_RATE = 768, 1e-3
# On a CPU, unless `epochs` is given: about this many examples are seen, and at most this much is
# computed, which takes two cores about half an hour.
_CPU_EXAMPLES, _CPU_FLOPS = 10_000, 3e14
_MOST_EPOCHS = 10
_BYTES_A_TOKEN = 4


@dataclass(frozen=True)
class Schedule:
    """The defaults are RoBERTa's on GLUE."""

    learning_rate: float = 1e-5
    batch_size: int = 16
    epochs: int = 10
    max_length: int = 512
    weight_decay: float = 0.1
    warmup: float = 0.06
    clip_norm: float | None = None


@dataclass(frozen=True)
class _Division:
    train: list[Example]
    tuning: list[Example]  # picks the epoch
    scored: list[Example]
    split: str  # what the scored are
    left_training: int = 0
    left_tuning: int = 0

    def notes(self) -> Iterator[str]:
        if self.left_training:
            use = "are scored or pick the epoch" if self.tuning else "are also scored"
            yield f"rows left out of training because they {use}: {self.left_training:,}"
        if self.left_tuning:
            yield f"dev rows left out because they are also scored: {self.left_tuning:,}"


class Supervised(Kind[TaskKeys]):
    """Each job returns `epochs`, its predictions after each or the last, and any `details`."""

    head: ClassVar[Head]
    can_probe: ClassVar[bool] = True
    picks_epoch_on_dev: ClassVar[bool] = True  # when a test split is the one scored
    picks_epoch_on_scored: ClassVar[bool] = False  # optimistic, but what GLUE's papers report
    stratifies: ClassVar[bool] = False  # its held-out fifth, by the targets

    @cached_property
    def _divisions(self) -> dict[str, _Division]:
        """By mode. A run plans many times, and dividing reads every text."""
        return {}

    @property
    @abstractmethod
    def schedule(self) -> Schedule:
        """For a base model on GPUs."""

    @abstractmethod
    def own_settings(self, model: ModelFacts, as_is: bool) -> Json:
        """What its jobs need besides. Refuses a model that cannot do the task at all."""

    def has_head(self, model: ModelFacts) -> bool:
        return model.head == self.head

    def wants_training(self, model: ModelFacts) -> bool:
        """Of a model that has the head."""
        return "train" in self.dataset.splits

    def plan(self, setup: Setup) -> Plan:
        task, mode = self.task, self._mode(setup.model)
        if mode not in self._divisions:
            self._divisions[mode] = self._disjoint(self._divide(mode))
        division = self._divisions[mode]
        all_train, tuning, all_scored = division.train, division.tuning, division.scored
        schedule, affordable = self._schedule(setup, all_train if mode == "fine-tune" else [])
        train = subsample(all_train, task.max_train_examples or affordable)
        scored = subsample(all_scored, task.max_examples)
        settings: Json = {
            "mode": mode,
            "precision": task.precision,
            "max_length": schedule.max_length,
        }
        settings |= self.own_settings(setup.model, mode == "as-is")
        parts = [*_subsample_note("trained on", train, all_train)]
        parts += _subsample_note("scored", scored, all_scored)
        details: Json = {"mode": mode, "split": division.split, "train_examples": len(train)}
        details |= {
            "subsample": bool(parts),
            "left_out_of_training": division.left_training,
            "notes": [*parts, *division.notes(), *_empty_note(train + scored)],
        }
        if mode != "fine-tune":
            return Plan(scored, settings, [{}], details, train)
        settings |= asdict(schedule) | {"every_epoch": bool(tuning) or self.picks_epoch_on_scored}
        details["epochs"] = schedule.epochs
        jobs = [{"seed": seed} for seed in self.seeds(setup)]
        return Plan(scored, settings, jobs, details, train, subsample(tuning, task.max_examples))

    def _mode(self, model: ModelFacts) -> str:
        self.own_settings(model, as_is=False)  # its refusal says more than those below
        mode, has_head = self.task.mode, self.has_head(model)
        if mode == "as-is" and not has_head:
            labels = f" (its labels are {', '.join(model.labels):.200})" * (model.head == self.head)
            cause = f"the model has no head for this task{labels}"
            raise self.refusal(cause, "set the task's `mode` to fine-tune")
        if mode == "probe" and not self.can_probe:
            cause = f"a task of the kind `{self.task.kind}` has no probe"
            raise self.refusal(cause, "set the task's `mode` to auto")
        if mode == "auto":
            return "as-is" if has_head and not self.wants_training(model) else "fine-tune"
        return mode

    def _divide(self, mode: str) -> _Division:
        splits = self.dataset.splits
        name = "test" if "test" in splits else "dev"
        scored = splits.get("test") or splits["dev"]
        if all(file.split != name for file in self.dataset.account.files):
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
        tuning = without(given.tuning, given.scored)
        train = without(given.train, given.scored + tuning)
        if given.train and not train:
            cause = "every training row is also in the dev or test split"
            raise self.refusal(cause, "give each split rows of its own, or give only one file")
        left = len(given.train) - len(train), len(given.tuning) - len(tuning)
        return _Division(train, tuning, given.scored, given.split, *left)

    def hold_out(self, examples: list[Example]) -> tuple[list[Example], list[Example]]:
        train, scored = hold_out(examples, self.stratifies)
        if len(train) < 4:
            cause = "there is no training split, and too few examples to hold out a fifth"
            raise self.refusal(cause, "give a folder with train and dev files")
        return train, scored

    def _schedule(self, setup: Setup, train: list[Example]) -> tuple[Schedule, int | None]:
        """With the most examples that the hardware has time for, if it has not for all."""
        task, paper, model = self.task, self.schedule, setup.model
        # Narrow models need far higher rates than the papers' base and large ones.
        boosted = paper.learning_rate * max(1, _BASE_WIDTH / model.width) ** 3
        schedule = replace(
            paper,
            learning_rate=task.learning_rate or float(f"{min(boosted, _HIGHEST_RATE):.2g}"),
            batch_size=task.batch_size or paper.batch_size,
            epochs=task.epochs or paper.epochs,
            max_length=min(task.max_length or paper.max_length, model.max_length),
        )
        if setup.on_gpu or task.epochs or not train:
            return schedule, None
        count = min(len(train), task.max_train_examples or len(train))
        affordable = int(
            _CPU_FLOPS / model.training_flops / _mean_tokens(train, schedule.max_length)
        )
        epochs = min(round(_CPU_EXAMPLES / count), affordable // count, _MOST_EPOCHS)
        return replace(schedule, epochs=max(1, epochs)), max(affordable, schedule.batch_size)

    def runs(self, plan: Plan, results: list[Json]) -> list[Run]:
        return [
            self._best_epoch(plan, job.get("seed"), result)
            for job, result in zip(plan.jobs, results, strict=True)
        ]

    def _best_epoch(self, plan: Plan, seed: int | None, result: Json) -> Run:
        epochs, details, best = result["epochs"], result.get("details", {}), 0
        if len(epochs) > 1:
            judges = plan.unscored or plan.scored
            curve = [self.score(judges, each[-len(judges) :])[self.metrics[0]] for each in epochs]
            best = curve.index(max(curve))
            details |= {"best_epoch": best + 1, "dev_by_epoch": curve}
        return Run(seed, epochs[best][: len(plan.scored)], details)


def _subsample_note(verb: str, part: list[Example], whole: list[Example]) -> Iterator[str]:
    if len(part) < len(whole):
        yield f"{verb} a subsample of {len(part):,} of {len(whole):,} examples"


def _empty_note(examples: list[Example]) -> Iterator[str]:
    if empty := [each.id for each in examples if "" in (each.text, each.pair)]:
        yield f"examples with an empty text: {len(empty):,}, such as {empty[0]}"


def _mean_tokens(examples: list[Example], max_length: int) -> float:
    sample = examples[:: max(1, len(examples) // 500)]
    sizes = (len((each.text + (each.pair or "")).encode()) / _BYTES_A_TOKEN for each in sample)
    return sum(min(2 + size, max_length) for size in sizes) / len(sample)
