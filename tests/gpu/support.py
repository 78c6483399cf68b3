from itertools import pairwise

import torch

from ray_train.pretrain.trainer import BatchLoader, Trainer
from tests.ray_train.support import job_in

GPU = torch.cuda.is_available()
# Of the length of a difference, beside that of the CPU's result in fp32.
TOLERANCE = {"fp16": 0.005, "bf16": 0.03}


def job_here(folder, **changes):
    """A run on this machine's device, with heads as wide as a real model's on a GPU."""
    job = job_in(folder, gpu=GPU, **changes)
    width = 128 if GPU else 32
    sizes = {"hidden_size": width, "feed_forward_size": 2 * width}
    return job.model_copy(update={"shape": job.shape.model_copy(update=sizes)})


def start(job):
    """The training, and a function from a step to its batches."""
    training = Trainer(job, lambda _: None)
    feed = BatchLoader(
        job.text, training.learner.method, job.optimisation.batch_size, training.group
    )

    def batches(step):
        [own] = feed.batches(range(step, step + 1), training.state.micro_batch_size)
        return own

    return training, batches


def distance(found, expected):
    found, expected = (each.detach().double().cpu() for each in (found, expected))
    return float((found - expected).norm() / expected.norm())


def plain_attention(parts, queries, keys, dropout_rate, causal):
    """What flash attention computes, a sequence at a time. Rows in no sequence are left as NaN."""
    query, key, value = (each.transpose(0, 1) for each in parts)
    mixed = torch.full_like(query, torch.nan)
    bounds = (pairwise(layout.starts.tolist()) for layout in (queries, keys))
    for (a, b), (c, d) in zip(*bounds, strict=True):
        assert 0 < b - a <= queries.longest and 0 < d - c <= keys.longest
        mixed[:, a:b] = torch.nn.functional.scaled_dot_product_attention(
            query[:, a:b], key[:, c:d], value[:, c:d], None, dropout_rate, causal
        )
    return mixed.transpose(0, 1)
