"""The loop in this process. tests/system/test_training_kills.py does the same with real kills."""

import json
from pathlib import Path

import pytest
import torch

from danlu.errors import DivergedError
from danlu.io.store import Store
from ray_train.methods import METHODS
from ray_train.pretrain import learner as learner_module
from ray_train.pretrain.trainer import Trainer
from tests.ray_train.support import interrupt, job_in, losses, train


def same_weights(one, other):
    return torch.equal(one.learner.optimizer.weights, other.learner.optimizer.weights)


@pytest.mark.parametrize("method", METHODS)
def test_a_resumed_run_repeats_an_unbroken_one(tmp_path, method):
    unbroken, _ = train(job_in(tmp_path / "unbroken", method=method))
    job = job_in(tmp_path / "broken", method=method, checkpoint_every=3)
    interrupt(job, after=4)
    interrupt(job, after=8)
    resumed, said = train(job)
    assert resumed.resumed_from_step == 6
    assert said == ["Resuming from the checkpoint of step 6"]
    assert same_weights(resumed, unbroken)
    assert losses(resumed) == losses(unbroken)
    assert resumed.state.skipped_steps == 0
    assert resumed.state.initial_losses == unbroken.state.initial_losses
    finished_already, _ = train(job)
    assert finished_already.resumed_from_step == 12
    assert same_weights(finished_already, unbroken)


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("6.safetensors", flip_a_bit),
        ("6.safetensors", lambda file: file.write_bytes(file.read_bytes()[:999])),
        ("6.safetensors", Path.unlink),
        ("6.json", lambda file: file.write_bytes(b"\xff{")),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, name, damage):
    job = job_in(tmp_path / "broken", checkpoint_every=3)
    damage(interrupt(job, after=7) / name)
    resumed, said = train(job)
    assert resumed.resumed_from_step == 3
    assert "step 6 is damaged" in said[0]
    assert same_weights(resumed, train(job_in(tmp_path / "unbroken"))[0])


def test_the_last_few_checkpoints_and_the_best_are_kept(tmp_path, monkeypatch):
    scores = iter([9, 8, 1, 5, 4, 3, 2])
    monkeypatch.setattr(Trainer, "score", lambda *_: {"validation": next(scores)})
    training, _ = train(job_in(tmp_path, checkpoint_every=2, keep_checkpoints=2))
    assert set(training.checkpoints.store.names()) == {
        f"{step}.{kind}" for step in (4, 10, 12) for kind in ("json", "safetensors")
    }


@pytest.mark.parametrize(("seconds", "steps"), [("0.000001s", [3, 4, 5]), ("1h", [])])
def test_checkpoints_by_time(tmp_path, seconds, steps):
    folder = interrupt(job_in(tmp_path, checkpoint_every=seconds), after=5)
    assert Store(str(folder)).numbers()[-3:] == steps


def test_the_micro_batch_size_is_pinned_by_the_checkpoint(tmp_path, monkeypatch):
    job = job_in(tmp_path, checkpoint_every=3)
    interrupt(job, after=4)
    monkeypatch.setattr(learner_module, "MICRO_BATCH_TOKENS", {"cpu": 64})
    assert train(job)[0].state.micro_batch_size == 6
    assert train(job_in(tmp_path / "fresh"))[0].state.micro_batch_size == 2


def test_another_micro_batch_size_gives_the_same_losses_without_dropout(tmp_path):
    whole, _ = train(job_in(tmp_path / "whole", dropout=0))
    interrupt(job_in(tmp_path / "parts", dropout=0, checkpoint_every=3), after=4)
    parts, _ = train(job_in(tmp_path / "parts", dropout=0, micro_batch_size=1))
    assert (parts.resumed_from_step, parts.state.micro_batch_size) == (3, 1)
    assert losses(parts) == pytest.approx(losses(whole), abs=1e-4)


@pytest.mark.parametrize("wild_rate", [30, 1e30], ids=["large loss", "not finite"])
def test_divergence_stops_the_run_and_keeps_the_last_good_checkpoint(
    tmp_path, monkeypatch, wild_rate
):
    monkeypatch.setattr(
        learner_module, "learning_rate", lambda _, step: wild_rate if step > 10 else 3e-3
    )
    job = job_in(tmp_path, steps=100, checkpoint_every=5)
    with pytest.raises(DivergedError, match="training has diverged") as caught:
        train(job)
    assert "lower pretrain.learning_rate" in caught.value.fix
    assert f"step 10, also set pretrain.init_from to {job.work_url}/best" in caught.value.fix
    assert json.loads(Path(job.work_url, "best/config.json").read_text())["model_type"] == "roberta"
    again = Trainer(job, lambda _: None)
    assert again.resumed_from_step == 10
    assert again.score("validation")["validation"] < again.state.initial_losses["validation"]


@pytest.mark.parametrize(
    ("has_bf16", "speed", "chosen"), [(True, 2, "bf16"), (True, 1.1, "fp32"), (False, 2, "fp32")]
)
def test_a_cpu_uses_bf16_only_if_it_is_faster_and_a_resumed_run_keeps_its_choice(
    tmp_path, monkeypatch, has_bf16, speed, chosen
):
    times = iter([speed, 1])  # none are left for a second trial
    monkeypatch.setattr(learner_module, "cpu_has_bf16", lambda: has_bf16)
    monkeypatch.setattr(learner_module, "_BF16_WIDTH", 1)
    monkeypatch.setattr(learner_module, "repeat", lambda run, **_: [run() or next(times)])
    job = job_in(tmp_path / "auto", method="modernbert", checkpoint_every=3)
    interrupt(job, after=4)
    resumed, _ = train(job)
    given, _ = train(job_in(tmp_path / "given", method="modernbert", precision=chosen))
    assert resumed.state.layout == f"1 × CPU, {chosen}"
    assert same_weights(resumed, given)
