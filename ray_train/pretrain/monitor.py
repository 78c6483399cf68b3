"""What a run tells of itself: events for its caller, its history, and TensorBoard's files."""

import json
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from danlu.errors import DanluError
from danlu.formats import model as model_format
from danlu.io.locations import fail_fast
from danlu.io.store import Store
from ray_train.pretrain.checkpoints import Row, State
from ray_train.pretrain.job import Notice, StepReport, TrainingEvent, ValidationReport, perplexity
from ray_train.pretrain.learner import Update

_HISTORY_ROWS = 1000  # about, whatever the length of the run
_EVENT_SECONDS = 0.5
_TENSORBOARD_SECONDS = 10


class Monitor:
    """Reports each step and validation to the caller, and adds them to the state's history."""

    def __init__(self, emit: Callable[[TrainingEvent], None], steps: int) -> None:
        self._emit, self._steps = emit, steps
        self._next_event = 0.0
        self._start: tuple[int, float] | None = None  # the step and time of this attempt's first

    def say(self, message: str) -> None:
        self._emit(Notice(message=message))

    def stepped(self, state: State, update: Update) -> None:
        now, last = time.monotonic(), state.step == self._steps
        first_step, first_time = self._start = self._start or (state.step, now)
        done = state.step - first_step
        pace = (now - first_time) / done if done else state.seconds / state.step
        report = StepReport(
            step=state.step,
            tokens=state.tokens,
            loss=update.loss,
            learning_rate=update.learning_rate,
            gradient_norm=update.gradient_norm,
            loss_scale=state.scale,
            tokens_per_second=state.tokens / state.seconds,
            seconds_left=pace * (self._steps - state.step),
        )
        if last or state.step % math.ceil(self._steps / _HISTORY_ROWS) == 0:
            state.history.append(dict(report))
        if last or now >= self._next_event:
            self._emit(report)
            self._next_event = now + _EVENT_SECONDS

    def validated(self, state: State, loss: float) -> None:
        report = ValidationReport(
            step=state.step, validation_loss=loss, validation_perplexity=perplexity(loss)
        )
        state.history.append(dict(report))
        self._emit(report)


class LiveTensorBoard:
    """Keeps a folder of events in step with a growing history.

    S3 cannot append, so each write is a new file. The first replaces those of any earlier attempt,
    which may have gone past the checkpoint that this one resumes from.
    """

    def __init__(self, folder: Store, history: Sequence[Row]) -> None:
        self._folder, self._history = folder, history
        self._written, self._next_write = 0, 0.0

    def write_if_due(self) -> None:
        if time.monotonic() >= self._next_write:
            self.write()

    def write(self) -> None:
        if rows := self._history[self._written :]:
            # The next write catches up: no curve is worth a run, or a wait for S3.
            with suppress(OSError, DanluError), fail_fast():
                if not self._written:
                    self._folder.remove()
                _write_events(rows, self._folder, restarts=not self._written)
                self._written += len(rows)
            self._next_write = time.monotonic() + _TENSORBOARD_SECONDS


def write_history(history: Sequence[Row], output: Store) -> None:
    """Writes the whole history into the model's artifact, as JSON lines and as events."""
    lines = (json.dumps(_finite(row)) + "\n" for row in history)
    output.write(model_format.HISTORY, "".join(lines).encode())
    _write_events(history, output / model_format.TENSORBOARD)


def _write_events(rows: Sequence[Row], folder: Store, restarts: bool = False) -> None:
    """With `restarts`, a TensorBoard that is already open forgets the steps that it has read."""
    from tensorboardX.proto.event_pb2 import Event, SessionLog
    from tensorboardX.proto.summary_pb2 import Summary
    from tensorboardX.record_writer import RecordWriter

    now = time.time()
    events = [Event(wall_time=now, file_version="brain.Event:2")]
    if restarts:
        events.append(Event(wall_time=now, session_log=SessionLog(status=SessionLog.START)))
    for row in map(_finite, rows):
        step = int(row.pop("step"))
        values = [Summary.Value(tag=name, simple_value=value) for name, value in row.items()]
        events.append(Event(wall_time=now, step=step, summary=Summary(value=values)))
    with tempfile.TemporaryDirectory() as private:
        file = Path(private, f"events.out.tfevents.{now:.6f}")  # they are read in order of name
        with closing(RecordWriter(str(file))) as records:
            for event in events:
                records.write(event.SerializeToString())
        folder.upload(file, file.name)


def _finite(row: Row) -> Row:
    return {name: value for name, value in row.items() if math.isfinite(value)}
