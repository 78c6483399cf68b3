"""What a run tells of itself: live events, and the history that is stored with the model."""

import json
import math
import tempfile
import time
from pathlib import Path

from danlu.formats import model as model_format
from danlu.io.store import Store
from ray_train.launcher import Emit
from ray_train.pretrain.checkpoints import Row, State
from ray_train.pretrain.learner import Update

_HISTORY_ROWS = 1000  # about, whatever the length of the run
_EVENT_SECONDS = 0.5


class Monitor:
    """Emits `{"say": message}` and `{"progress": row}`."""

    def __init__(self, emit: Emit, steps: int) -> None:
        self._emit, self._steps = emit, steps
        self._next_event = 0.0
        self._start: tuple[int, float] | None = None  # the step and time of this attempt's first

    def say(self, message: str) -> None:
        self._emit({"say": message})

    def stepped(self, state: State, update: Update) -> None:
        row = {
            "step": state.step,
            "tokens": state.tokens,
            "loss": update.loss,
            "learning_rate": update.learning_rate,
            "gradient_norm": update.gradient_norm,
            "loss_scale": state.scale,
            "tokens_per_second": state.tokens / state.seconds,
        }
        now, last = time.monotonic(), state.step == self._steps
        first_step, first_time = self._start = self._start or (state.step, now)
        done = state.step - first_step
        pace = (now - first_time) / done if done else state.seconds / state.step
        row["seconds_left"] = pace * (self._steps - state.step)
        if last or state.step % math.ceil(self._steps / _HISTORY_ROWS) == 0:
            state.history.append(row)
        if last or now >= self._next_event:
            self._emit({"progress": row})
            self._next_event = now + _EVENT_SECONDS

    def validated(self, state: State, loss: float) -> None:
        row = {
            "step": state.step,
            "validation_loss": loss,
            "validation_perplexity": perplexity(loss),
        }
        state.history.append(row)
        self._emit({"progress": row})


def perplexity(loss: float) -> float:
    return math.inf if loss > 700 else math.exp(loss)


def write_history(history: list[Row], output: Store) -> None:
    from tensorboardX import SummaryWriter

    finite = [{key: each for key, each in row.items() if math.isfinite(each)} for row in history]
    output.write(model_format.HISTORY, "".join(json.dumps(row) + "\n" for row in finite).encode())
    with tempfile.TemporaryDirectory() as private:
        with SummaryWriter(private) as events:
            for row in finite:
                for name in row.keys() - {"step"}:
                    events.add_scalar(name, row[name], int(row["step"]))
        output.upload_folder(Path(private), model_format.TENSORBOARD)
