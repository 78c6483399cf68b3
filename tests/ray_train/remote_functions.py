"""What the launcher's tests call on Ray."""

import os
import time
from pathlib import Path

from danlu.errors import InputError


def double(payload, emit):
    emit({"got": payload["number"]})
    return {"doubled": 2 * payload["number"]}


def surroundings(payload, emit):
    return {
        "pid": os.getpid(),
        "threads": os.environ["OMP_NUM_THREADS"],
        "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "home": str(Path.home()),
        "credentials": Path.home().joinpath(".aws/credentials").exists(),
    }


def refuse(payload, emit):
    raise InputError("no good", "here", "mend it")


def crash(payload, emit):
    return {"quotient": 1 / 0}


def train_and_poison(payload, emit):
    """Trains, then makes one more update in which a single worker's gradients are not finite."""
    import torch
    import torch.distributed as dist

    from ray_train.data.batch import in_batches
    from ray_train.pretrain.job import TrainingJob
    from ray_train.pretrain.loop import Training

    training, sizes, all_reduce = (
        Training(TrainingJob(**payload), lambda _: None),
        [],
        dist.all_reduce,
    )
    dist.all_reduce = lambda sent, **how: sizes.append(sent.numel()) or all_reduce(sent, **how)
    training.run()
    learner, weights = training.learner, training.learner.optimizer.weights.clone()
    gradients_sent = sum(sizes) / len(weights)
    if dist.get_rank() == 1:
        learner.model.head.norm.bias.register_hook(lambda gradient: gradient * torch.nan)
    own = [] if dist.get_rank() == 2 else training.samples["validation"]  # and one has no batch
    update = learner.update(0, list(in_batches(own, 8)))
    unchanged = torch.equal(weights, learner.optimizer.weights)
    emit({"skipped": update.skipped, "unchanged": unchanged, "sum": float(weights.double().sum())})
    return {
        "losses": [row["loss"] for row in training.state.history if "loss" in row],
        "validation_loss": training.state.validation_loss,
        "gradients_sent": gradients_sent,
        "threads": torch.get_num_threads(),
    }


def refuse_on_one_rank(payload, emit):
    import torch.distributed as dist

    if dist.get_rank() == 1:
        refuse(payload, emit)
    dist.barrier()
    return {}


def wait(payload, emit):
    emit({"pid": os.getpid()})
    time.sleep(600)
    return {}


def count_workers(payload, emit):
    import torch.distributed as dist

    return {"workers": dist.get_world_size()}
