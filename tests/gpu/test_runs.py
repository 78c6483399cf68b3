"""Whole runs: learning, overflow, memory, resuming, and waiting for the device."""

import copy
import math
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import pytest
import torch
import transformers

from danlu.io.store import Store
from ray_train.hardware import select_hardware
from ray_train.methods import LANGUAGE_MODELS, METHODS
from ray_train.pretrain import learner as learner_module
from ray_train.pretrain import trainer
from ray_train.pretrain.export import export_model, read_reference, write_reference
from ray_train.pretrain.optimizer import LossScale
from ray_train.pretrain.trainer import Trainer
from tests.gpu.support import GPU, distance, job_here, start
from tests.ray_train.support import interrupt, losses, train


@pytest.mark.parametrize("method", LANGUAGE_MODELS)
def test_a_run_learns_resumes_and_exports(tmp_path, method, precision):
    keys = {"precision": precision, "method": method, "checkpoint_every": 3}
    unbroken, _ = train(job_here(tmp_path / "unbroken", **keys))
    job = job_here(tmp_path / "broken", **keys)
    interrupt(job, after=7)
    resumed, _ = train(job)
    state, learner = resumed.state, resumed.learner
    assert (resumed.resumed_from_step, state.skipped_steps) == (6, 0)
    assert state.loss_scale == unbroken.state.loss_scale
    assert state.validation_loss < state.initial_losses["validation"] - 0.1
    # Some of a GPU's kernels add in no fixed order. Other dropout draws would differ by far more.
    assert losses(resumed) == pytest.approx(losses(unbroken), abs=0.005 * GPU, rel=0)
    weights = (each.learner.optimizer.weights for each in (resumed, unbroken))
    assert distance(*weights) <= 0.005 * GPU

    export_model(learner.model, learner.method, job, Store(job.output_url))
    write_reference(learner.model, resumed.samples["validation"], job)
    given = read_reference(Store(job.work_url))
    own, asked = given.pop("logits"), given.pop("labels") >= 0
    published = transformers.AutoModelForMaskedLM.from_pretrained(job.output_url)
    torch.testing.assert_close(published(**given).logits[asked], own, atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", METHODS)
def test_an_fp16_overflow_changes_nothing(tmp_path, method):
    training, batches = start(job_here(tmp_path, precision="fp16", method=method))
    learner, optimizer = training.learner, training.learner.optimizer
    before = copy.deepcopy([optimizer.weights, optimizer.state])
    update = learner.update(0, batches(0), loss_scale=2.0**30)
    assert update.skipped
    assert math.isfinite(update.loss)
    torch.testing.assert_close([optimizer.weights, optimizer.state], before, atol=0, rtol=0)
    assert not learner.update(0, batches(0), loss_scale=2.0**10).skipped
    assert not torch.equal(optimizer.weights, before[0])


def test_fp16_skips_steps_until_its_scale_fits_and_then_learns(tmp_path):
    training, _ = start(job_here(tmp_path, precision="fp16", steps=60))
    training.state.loss_scale = LossScale(value=2.0**42)
    training.run()
    state = training.state
    assert 20 < state.skipped_steps < 30  # more in a row than would mean divergence in fp32
    assert state.scale == 2.0 ** (42 - state.skipped_steps)
    assert training.learner.optimizer.state["updates"][0] == 60 - state.skipped_steps
    assert state.validation_loss < state.initial_losses["validation"] - 0.3


@pytest.fixture
def small_card(monkeypatch):
    """Leaves room for some hundreds of sequences. On a CPU, for about a hundred."""
    if GPU:
        torch.cuda.empty_cache()
        room = torch.cuda.memory_reserved() + 200e6
        torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
        yield
        torch.cuda.set_per_process_memory_fraction(1.0)
        return

    def overflow(module, arguments):
        if isinstance(module, torch.nn.LayerNorm) and len(arguments[0]) > 3000:
            raise torch.OutOfMemoryError

    monkeypatch.setattr(learner_module, "MICRO_BATCH_TOKENS", {"cpu": 8192})
    monkeypatch.setattr(learner_module, "_RUNS_OUT", {"cpu"})
    with torch.nn.modules.module.register_module_forward_pre_hook(overflow):
        yield


@pytest.mark.parametrize("method", METHODS)
def test_the_micro_batch_that_is_found_fits_and_twice_as_much_does_not(
    tmp_path, method, precision, small_card
):
    size = 2048 if GPU else 200
    job = job_here(tmp_path, method=method, precision=precision, batch_size=size, steps=1)
    training, batches = start(job)
    found, learner = training.state.micro_batch_size, training.learner
    assert not learner_module.fits(learner, job.text, 2 * found)
    assert not learner.update(0, batches(0)).skipped


@pytest.mark.parametrize("method", METHODS)
def test_a_step_waits_for_the_device_once(tmp_path, method, precision, kernel, monkeypatch):
    job = job_here(tmp_path, method=method, precision=precision, micro_batch_size=2)
    training, batches = start(job)
    steps = [batches(step) for step in range(3)]
    training.learner.update(0, steps[0], following=steps[1])
    with warnings.catch_warnings(record=True) as waits, kernel():
        warnings.simplefilter("always")
        if GPU:
            torch.cuda.set_sync_debug_mode("warn")
        else:
            warn_of_reads(monkeypatch)
        try:
            training.learner.update(1, steps[1], following=steps[2])
        finally:
            if GPU:
                torch.cuda.set_sync_debug_mode("default")
    places = [
        (each.filename, each.lineno) for each in waits if "a synchronizing" in str(each.message)
    ]
    assert len([place for place in places if "tests/gpu" not in place[0]]) == 1, places


def warn_of_reads(monkeypatch):
    """The calls that would make the host wait, if the tensor were on a GPU."""
    for name in ("item", "tolist", "numpy", "__float__", "__int__", "__bool__"):
        real = getattr(torch.Tensor, name)

        def read(tensor, real=real):
            warnings.warn("called a synchronizing operation", stacklevel=2)
            return real(tensor)

        monkeypatch.setattr(torch.Tensor, name, read)


def hardware_that_compiles(*given):
    return replace(select_hardware(*given), can_compile=True)


def test_a_compiled_run_compiles_before_its_first_step_and_learns(
    tmp_path, precision, compiler, monkeypatch
):
    monkeypatch.setattr(trainer, "select_hardware", hardware_that_compiles)
    job = job_here(tmp_path, method="bart", precision=precision, compile=True, micro_batch_size=4)
    training = Trainer(job, lambda _: None)
    assert training.learner.compiles
    with torch.compiler.set_stance("fail_on_recompile"):
        training.run()
    assert training.state.validation_loss < training.state.initial_losses["validation"] - 0.1


def test_a_run_goes_on_without_a_compiler(tmp_path):
    """In a process of its own, since PyTorch looks for the compiler once and keeps its kernels."""
    job = job_here(tmp_path, compile=True, steps=2)
    absent = dict.fromkeys(["CC", "CXX"], str(tmp_path / "absent"))
    caches = dict.fromkeys(["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"], str(tmp_path / "cache"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (absent | caches).items():
            patch.setenv(name, value)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            steps, [said] = process.submit(train_compiled, job).result()
    assert steps == 2
    assert said.startswith("torch.compile failed on")


def train_compiled(job):
    trainer.select_hardware = hardware_that_compiles
    training, said = train(job)
    return training.state.step, said
