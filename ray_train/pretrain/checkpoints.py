"""The state of a run, and its checkpoints.

A checkpoint is `STEP.safetensors`, which counts once `STEP.json` has vouched for it.
"""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from danlu.io.store import Checksum, Store
from danlu.storage.records import Record
from ray_train.pretrain.learner import Update
from ray_train.pretrain.optimizer import LossScale

_SMOOTHING = 0.05

Row = dict[str, float]  # of the history: the fields of a StepReport or a ValidationReport


class Health(Record):
    """Tells a run that has diverged from one that has had a bad batch."""

    average_loss: float | None = None
    lowest_average: float | None = None
    bad_steps: int = 0  # in a row. No checkpoint is written while there are any.

    def after_loss(self, loss: float) -> "Health":
        if self.average_loss is None or self.lowest_average is None:
            return Health(average_loss=loss, lowest_average=loss)
        if loss > self.lowest_average + max(2, self.lowest_average / 2):
            return self.after_bad_step()
        average = self.average_loss + _SMOOTHING * (loss - self.average_loss)
        return Health(average_loss=average, lowest_average=min(average, self.lowest_average))

    def after_bad_step(self) -> "Health":
        return self.model_copy(update={"bad_steps": self.bad_steps + 1})


class State(BaseModel):
    """All that a run knows besides its tensors."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    step: int = 0
    tokens: int = 0
    seconds: float = 0  # spent on updates
    skipped_steps: int = 0
    loss_scale: LossScale | None = None  # for fp16 alone
    health: Health = Health()
    # Sums come out the same only in the same order, so a resumed run keeps its micro-batch size.
    micro_batch_size: int = 0
    layout: str = ""  # what that size was found for
    initial_losses: dict[str, float] = {}
    latest_losses: dict[str, float] = {}  # of the validation sample
    initialised_tensors: list[str] = []
    history: list[Row] = []

    @property
    def scale(self) -> float:
        return self.loss_scale.value if self.loss_scale else 1

    @property
    def validation_loss(self) -> float:
        """The loss at the latest validation."""
        return next(
            row["validation_loss"] for row in self.history[::-1] if "validation_loss" in row
        )

    def advance(self, update: Update, seconds: float) -> None:
        if not update.skipped:
            self.health = self.health.after_loss(update.loss)
        elif self.scale == 1:  # otherwise a lower scale may be all that it needs
            self.health = self.health.after_bad_step()
        if self.loss_scale:
            self.loss_scale = self.loss_scale.after(update.skipped)
        self.step += 1
        self.tokens += update.tokens
        self.seconds += seconds
        self.skipped_steps += update.skipped


class _Commit(Record):
    checksum: Checksum
    validation_loss: float


@dataclass(frozen=True)
class Checkpoints:
    store: Store
    keep: int  # of the latest, besides the best

    def save(self, tensors: Mapping[str, Tensor], state: State) -> None:
        with tempfile.TemporaryDirectory() as private:
            file = Path(private, "checkpoint")
            save_file(dict(tensors), file, {"state": state.model_dump_json()})
            checksum = self.store.upload(file, f"{state.step}.safetensors")
        commit = _Commit(checksum=checksum, validation_loss=state.validation_loss)
        self.store.write(f"{state.step}.json", commit.encode())
        self._prune()

    def restore_latest(
        self, tensors: Mapping[str, Tensor], say: Callable[[str], None]
    ) -> State | None:
        for step in reversed(self.store.numbers()):
            if state := self.restore(step, tensors):
                return state
            say(f"The checkpoint of step {step:,} is damaged, so it is passed over")
            self._remove(step)
        return None

    def restore(self, step: int, tensors: Mapping[str, Tensor]) -> State | None:
        """Fills the tensors in place, unless the checkpoint is damaged."""
        commit, name = self._commit(step), f"{step}.safetensors"
        if commit is None or not self.store.exists(name):
            return None
        with self._local(name) as folder:
            if folder.checksum(name) != commit.checksum:
                return None
            with safe_open(folder.locate(name), "pt") as file:
                for key, tensor in tensors.items():
                    tensor.copy_(file.get_tensor(key))
                return State.model_validate_json(file.metadata()["state"])

    def best(self) -> int | None:
        """The step with the lowest validation loss."""
        commits = {step: self._commit(step) for step in self.store.numbers()}
        losses = {step: commit.validation_loss for step, commit in commits.items() if commit}
        return min(losses, key=losses.__getitem__, default=None)

    def _commit(self, step: int) -> _Commit | None:
        with suppress(ValidationError, FileNotFoundError):
            return _Commit.model_validate_json(self.store.read(f"{step}.json"))
        return None

    def _prune(self) -> None:
        steps = self.store.numbers()
        for step in set(steps[: -self.keep]) - {self.best()}:
            self._remove(step)

    def _remove(self, step: int) -> None:
        self.store.remove(f"{step}.json")
        self.store.remove(f"{step}.safetensors")

    @contextmanager
    def _local(self, name: str) -> Iterator[Store]:
        if self.store.is_local:
            yield self.store
            return
        with tempfile.TemporaryDirectory() as private:
            self.store.download(name, Path(private, name))
            yield Store(private)
