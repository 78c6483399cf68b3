import numpy as np
import pytest
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from ray_train.architectures import architecture_of
from ray_train.data.batch import Batch
from tests.ray_train.support import objective_of, passage_of, small_shape

TOKENS = 32


@pytest.mark.parametrize("method", ["roberta", "mpnet", "mass", "bart"])
def test_the_flops_are_those_that_pytorch_counts(method):
    keys = {"noise": {"masking": 0.3}} if method == "bart" else {"mask_share": 0.5}
    objective, shape = objective_of(method, **keys), small_shape(method)
    model = objective.model(shape, 0).double()  # which keeps to PyTorch's own kernels
    model.init_weights(0)
    example = objective.example(passage_of([*range(4, 2 + TOKENS)]), np.random.default_rng(0))
    batch = Batch.of([example] * 16)  # so that no filler is needed
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        sum(objective.losses(model, batch)).backward()
    targets = batch.targets / 16
    rows = TOKENS + 2 * targets * (method == "mpnet")
    padded = shape.model_copy(update={"vocab_size": 64})
    assert counter.get_total_flops() == 16 * architecture_of(padded).executed_flops(rows, targets)
