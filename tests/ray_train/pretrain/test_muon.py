import copy

import pytest
import torch
import torch.distributed as dist
import torch.multiprocessing

from danlu.recipe.methods import AdamW
from ray_train.architectures import architecture_of
from ray_train.pretrain.distributed import ProcessGroup
from ray_train.pretrain.muon import Muon, orthogonalised
from ray_train.pretrain.optimizer import learning_rate
from tests.ray_train.support import (
    interrupt,
    job_in,
    losses,
    optimisation,
    small_shape,
    train,
    with_random_weights,
)


def test_the_rate_rises_stays_level_and_falls():
    settings = optimisation(steps=20, warmup_steps=2, learning_rate=1, decay_share=0.2)
    rates = [learning_rate(settings, step) for step in range(20)]
    assert rates == [0.5, *[1] * 16, 0.75, 0.5, 0.25]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("size", [1e-9, 1e6])
def test_singular_values_come_near_to_one_whatever_the_size_of_the_gradient(dtype, size):
    matrices = size * torch.randn(3, 48, 16, generator=torch.Generator().manual_seed(0))
    values = torch.linalg.svdvals(orthogonalised(matrices, dtype).float())
    assert 0.65 < values.min() < values.max() < 1.2


@pytest.mark.parametrize("method", ["modernbert", "bart"])
def test_the_blocks_move_as_under_pytorchs_muon_and_the_rest_as_under_its_adamw(method):
    model = with_random_weights(architecture_of(small_shape(method)).build())
    plain, start = copy.deepcopy(model), copy.deepcopy(model.state_dict())
    ours = Muon(model, AdamW(weight_decay=0.1), ProcessGroup(torch.device("cpu")), torch.float32)
    named = dict(plain.named_parameters())
    blocks = [named.pop(name) for name in [*named] if ".blocks." in name and named[name].ndim > 1]
    rest = [{"params": [w], "weight_decay": 0.1 * (w.ndim > 1)} for w in named.values()]
    theirs = [
        torch.optim.Muon(blocks, 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, 0.01, (0.9, 0.98), 1e-6),
    ]
    for _ in range(4):
        for own, other in zip(model.parameters(), plain.parameters(), strict=True):
            other.grad = torch.randn_like(other)
            own.grad.copy_(8 * other.grad)
        ours.step(0.01, 8)
        for optimizer in theirs:
            optimizer.step()
    for name, expected in plain.state_dict().items():
        error = (model.state_dict()[name] - expected).norm() / (expected - start[name]).norm()
        assert error < (0.05 if name not in named else 1e-3), name  # theirs rounds to bfloat16


def muon_job(folder, **changes):
    return job_in(folder, 0, "modernbert", optimizer="muon", decay_share=0.2, **changes)


def work(rank, workers, jobs, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=workers)
    unbroken, _ = train(jobs[0])
    interrupt(jobs[1], after=7)
    resumed, _ = train(jobs[1])
    weights = [each.learner.optimizer.weights for each in (unbroken, resumed)]
    torch.save((weights, resumed.resumed_from_step, losses(resumed)), folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_three_workers_share_the_matrices_agree_exactly_and_resume_exactly(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    jobs = [muon_job(tmp_path / name, checkpoint_every=3) for name in ("unbroken", "broken")]
    torch.multiprocessing.spawn(work, (3, jobs, tmp_path), 3)
    weights, steps, curves = zip(*(torch.load(tmp_path / f"{n}.pt") for n in range(3)), strict=True)
    assert all(torch.equal(each, weights[0][0]) for pair in weights for each in pair)
    assert steps == (6, 6, 6)
    assert curves[0] == pytest.approx(losses(train(muon_job(tmp_path / "alone"))[0]), abs=1e-3)
