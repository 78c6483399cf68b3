"""These tests use the GPU if there is one, and otherwise the CPU, so that they cannot rot.

`make test-gpu` runs them without the engines, and so without the conftest above this one.
"""

from functools import partial

import pytest
import torch

from ray_train.architectures.layers import attention, models
from ray_train.hardware import select_hardware
from tests.gpu.support import GPU, plain_attention


@pytest.fixture(params=["fp16", "bf16"])
def precision(request):
    if GPU and request.param == "bf16" and select_hardware(GPU).precision != "bf16":
        pytest.skip("this card has no bf16")
    return request.param


@pytest.fixture(params=["flash", "memory-efficient"])
def kernel(request, monkeypatch):
    """The only attention kernel allowed. The second is a V100's, which any card can run."""
    backends = torch.nn.attention.SDPBackend
    if request.param == "memory-efficient":
        monkeypatch.setattr(models, "can_pack", lambda *_: False)
    elif not GPU:
        monkeypatch.setattr(models, "can_pack", lambda *_: torch.is_autocast_enabled("cpu"))
        monkeypatch.setattr(attention, "flash_attention", plain_attention)
    elif not select_hardware(GPU).can_compile:
        pytest.skip("this card has no flash attention")
    # A CPU calls its own fused kernel flash, and has none that gives MPNet's bias a gradient.
    allowed = [backends.EFFICIENT_ATTENTION] if GPU else [backends.FLASH_ATTENTION, backends.MATH]
    return partial(torch.nn.attention.sdpa_kernel, allowed)


@pytest.fixture
def compiler(monkeypatch):
    """On a CPU the graphs are traced and differentiated as on a GPU, but no kernel is built."""
    if not GPU:
        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    elif not select_hardware(GPU).can_compile:
        pytest.skip("Triton does not support this card")
    torch.compiler.reset()
