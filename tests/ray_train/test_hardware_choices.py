"""The GPU decisions, as plain functions. None of this needs a GPU."""

import pytest
import torch

from danlu.errors import InputError
from ray_train.hardware import choose_precision, require_kernels, select_hardware
from ray_train.pretrain.learner import even_split, largest_fitting

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.mark.parametrize(
    ("capability", "precision"),
    [(None, "fp32"), ((7, 0), "fp16"), ((7, 5), "fp16"), ((8, 0), "bf16"), ((9, 0), "bf16")],
)
def test_precision_follows_the_card(capability, precision):
    assert choose_precision("auto", capability) == precision


def test_bf16_on_a_v100_is_refused():
    with pytest.raises(InputError, match="no bf16"):
        choose_precision("bf16", (7, 0))


def test_a_build_without_kernels_for_the_card_names_the_fix():
    for capability in [(7, 5), (8, 9), (10, 0), (13, 0)]:
        require_kernels(capability, CUDA_13, "card")
    require_kernels((7, 0), ["sm_60", "sm_70", "sm_90a"], "V100")
    with pytest.raises(InputError, match=r"(?s)needs sm_70.*cu126"):
        require_kernels((7, 0), CUDA_13, "V100")
    with pytest.raises(InputError, match="needs sm_100"):
        require_kernels((10, 0), ["sm_70", "sm_90"], "B200")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_asking_for_a_gpu_that_pytorch_cannot_use_is_refused():
    with pytest.raises(InputError, match="cannot use a GPU"):
        select_hardware(gpu=True)


@pytest.mark.parametrize(("limit", "found"), [(1, 1), (20, 17), (128, 108), (500, 128)])
def test_the_search_finds_the_largest_size_with_headroom(limit, found):
    assert largest_fitting(lambda size: size <= limit, 128) == found


def test_a_model_that_never_fits_is_refused():
    with pytest.raises(InputError, match="activation_checkpointing"):
        largest_fitting(lambda size: False, 128)


def test_micro_batches_are_even():
    assert [even_split(*given) for given in [(32, 17), (8, 64), (100, 16)]] == [16, 8, 15]
