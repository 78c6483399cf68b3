"""Several workers, over NCCL on GPUs and Gloo on a CPU. With one card, they share it."""

import os

import pytest
import torch
import torch.distributed as dist
import torch.multiprocessing

from ray_train.hardware import select_hardware
from ray_train.methods import METHODS
from ray_train.pretrain import distributed
from tests.gpu.support import GPU, TOLERANCE, distance, job_here, start
from tests.ray_train.support import losses

WORKERS = 2
PRECISIONS = ["fp32", "fp16", "bf16"][
    : 2 if GPU and select_hardware(GPU).precision == "fp16" else 3
]
# With a batch of one, the second worker has nothing to learn from.
CASES = [(each, precision, 5) for each in METHODS for precision in PRECISIONS] + [
    ("bert", "fp16", 1)
]


def observe(job):
    """One update's gradients, then a short run, with the collectives of a step in the middle."""
    training, batches = start(job)
    learner, sent, real = training.learner, [], dist.all_reduce
    learner.update(0, batches(0), training.state.scale, batches(1))
    gradients = learner.optimizer.gradients.cpu().clone()

    def record(tensor, *arguments, **keywords):
        sent.append((tensor.numel(), tensor.element_size(), len(passes) == len(own)))
        return real(tensor, *arguments, **keywords)

    own, passes = batches(1), []  # a backward pass ends at the encoder's embeddings
    encoder = learner.model.encoder
    first = getattr(encoder, "positions", encoder.norm.weight)
    first.register_post_accumulate_grad_hook(passes.append)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dist, "all_reduce", record)
        learner.update(1, own, training.state.scale, batches(2))
    training.run()
    weights = learner.optimizer.weights.cpu()
    return {
        "gradients": gradients,
        "sent": sent,
        "losses": losses(training),
        "weights": weights,
        "tokens": training.state.tokens,
    }


def work(rank, jobs, folder):
    # NCCL refuses two ranks on one card of one host, so each is given a host's name of its own.
    os.environ.update(
        NCCL_HOSTID=f"worker-{rank}", NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo"
    )
    os.environ.update(NCCL_IB_DISABLE="1")
    if GPU:
        torch.cuda.set_device(rank % torch.cuda.device_count())
    torch.set_num_threads(1)
    backend, meeting = "nccl" if GPU else "gloo", f"file://{folder}/meeting"
    dist.init_process_group(backend, meeting, rank=rank, world_size=WORKERS)
    distributed._BUCKET_ELEMENTS = 1  # so that a small model has many
    torch.save([observe(job) for job in jobs], folder / f"{rank}.pt")
    dist.destroy_process_group()


def job_of(folder, method, precision, batch_size):
    keys = {"dropout": 0, "steps": 3, "micro_batch_size": 2, "batch_size": batch_size}
    return job_here(folder, method=method, precision=precision, **keys)


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    jobs = [job_of(folder / str(number), *case) for number, case in enumerate(CASES)]
    torch.multiprocessing.spawn(work, (jobs, folder), WORKERS)
    by_rank = (torch.load(folder / f"{rank}.pt") for rank in range(WORKERS))
    return dict(zip(CASES, zip(*by_rank, strict=True), strict=True))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_workers_learn_what_one_would_and_stay_alike(observed, tmp_path, case):
    (first, second), alone = observed[case], observe(job_of(tmp_path, *case))
    tolerance = TOLERANCE.get(case[1], 1e-5)
    assert distance(first["gradients"], alone["gradients"]) < tolerance
    assert first["losses"] == pytest.approx(alone["losses"], rel=10 * tolerance)
    assert first["tokens"] == alone["tokens"]
    assert torch.equal(first["weights"], second["weights"])


@pytest.mark.parametrize("case", [each for each in CASES if each[0] != "contrastive"], ids=str)
def test_a_step_sends_its_gradients_once_and_the_blocks_during_the_backward_pass(observed, case):
    leader = observed[case][0]
    *buckets, last = leader["sent"]
    riders = sum(size for size, *_ in leader["sent"]) - len(leader["gradients"])
    assert riders in (4, 5)  # the loss, the clock, the tokens, and each term's targets
    assert {width for _, width, _ in buckets} == {4 if case[1] == "fp32" else 2}
    assert last[1] == 4
    after_backward = [late for *_, late in leader["sent"]]
    assert after_backward.count(True) == (3 if case[0] in ("mass", "bart") else 2)
    assert after_backward.count(False) >= 8
