"""TensorBoard's events, while a run goes on and once it has ended."""

import json

import pytest
from tensorboardX.proto.event_pb2 import SessionLog

from danlu.errors import RetryableError
from danlu.formats.model import HISTORY, TENSORBOARD
from danlu.io.store import Store
from ray_train.pretrain import monitor
from ray_train.pretrain.job import StepReport
from ray_train.pretrain.trainer import pretrain
from tests.ray_train.support import InterruptionError, job_in, read_events, read_scalars


@pytest.fixture
def every_step(monkeypatch):
    monkeypatch.setattr(monitor, "_EVENT_SECONDS", 0)
    monkeypatch.setattr(monitor, "_TENSORBOARD_SECONDS", 0)


@pytest.fixture
def job(tmp_path):
    return job_in(tmp_path, checkpoint_every=6)


def steps_in(folder, tag="loss"):
    return [step for step, _ in read_scalars(folder).get(tag, [])]


def watch(job, stop_at=None):
    """Trains. Returns the steps that TensorBoard could show as each step was reported."""
    shown = {}

    def look(event):
        if isinstance(event, StepReport):
            if event.step in (4, 7):
                shown[event.step] = steps_in(job.live_tensorboard)
            if event.step == stop_at:
                raise InterruptionError

    try:
        pretrain(job, look)
    except InterruptionError:
        assert stop_at
    return shown


def test_events_are_written_as_training_goes_and_a_resume_repeats_no_step(job, every_step):
    live, kept = job.live_tensorboard, Store(job.output_url) / TENSORBOARD
    assert watch(job, stop_at=9)[4] == [1, 2, 3]
    assert steps_in(live) == [*range(1, 10)]
    earlier = live.walk()

    assert watch(job)[7] == [*range(1, 7)]  # from the checkpoint of step 6
    assert steps_in(live) == [*range(1, 13)]
    assert steps_in(live, "validation_loss") == [0, 6, 12]
    # An open TensorBoard goes on to later names only, and forgets its steps at such an event.
    assert min(live.walk()) > max(earlier)
    assert [each.session_log.status for each in read_events(live)].count(SessionLog.START) == 1

    assert (len(kept.walk()), read_scalars(kept)) == (1, read_scalars(live))
    rows = map(json.loads, Store(job.output_url).read(HISTORY).splitlines())
    losses = [row["loss"] for row in rows if "loss" in row]
    assert [loss for _, loss in read_scalars(kept)["loss"]] == pytest.approx(losses)


def test_quick_steps_share_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "_TENSORBOARD_SECONDS", 3600)
    pretrain(job := job_in(tmp_path), lambda _: None)
    assert len(job.live_tensorboard.walk()) == 2  # the first validation, and the rest at the end
    assert steps_in(job.live_tensorboard) == [*range(1, 13)]


@pytest.mark.parametrize("error", [ConnectionError(), RetryableError("S3 is away")])
def test_a_write_that_fails_stops_nothing_and_is_made_up_for(
    tmp_path, monkeypatch, every_step, error
):
    upload, failures = Store.upload, iter([True, False, True, True])

    def unreliable(store, source, path):
        if "tfevents" in path and next(failures, False):
            raise error
        return upload(store, source, path)

    monkeypatch.setattr(Store, "upload", unreliable)
    assert pretrain(job := job_in(tmp_path), lambda _: None).steps == 12
    assert steps_in(job.live_tensorboard) == [*range(1, 13)]
