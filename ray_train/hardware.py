"""The device that a worker computes on, and the precision that suits it."""

import ctypes
import gc
import re
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from danlu.errors import InputError
from danlu.recipe.pretrain import Precision

Capability = tuple[int, int]  # CUDA's: (7, 0) is V100, and (8, 0) A100

AMPERE = (8, 0)
DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # of glibc's mallopt


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str  # fp16 needs its loss scaled
    can_compile: bool = False

    @property
    def name(self) -> str:
        return "CPU" if self.device.type == "cpu" else torch.cuda.get_device_name(self.device)

    def autocast(self) -> torch.autocast:
        reduced = self.precision != "fp32"
        return torch.autocast(self.device.type, DTYPES[self.precision], enabled=reduced)


def select_hardware(gpu: bool, precision: Precision = "auto") -> Hardware:
    """The GPU that Ray has given this process, or else the CPU."""
    if not gpu:
        return Hardware(torch.device("cpu"), choose_precision(precision, None))
    node = socket.gethostname()
    if not torch.cuda.is_available():
        raise InputError(
            f"PyTorch {torch.__version__} cannot use a GPU on {node}",
            "compute.accelerator",
            "install a CUDA build of PyTorch there (cu126 for V100), and check `nvidia-smi`",
        )
    capability = torch.cuda.get_device_capability()
    require_kernels(
        capability, torch.cuda.get_arch_list(), f"{torch.cuda.get_device_name()} on {node}"
    )
    return Hardware(
        torch.device("cuda", torch.cuda.current_device()),
        choose_precision(precision, capability),
        can_compile=capability >= AMPERE,  # Triton has dropped older cards
    )


def choose_precision(wanted: Precision, capability: Capability | None) -> str:
    """By the card's generation: PyTorch's own test for bf16 also counts slow emulation."""
    if capability is None:
        return "fp32" if wanted == "auto" else wanted
    if wanted == "auto":
        return "bf16" if capability >= AMPERE else "fp16"
    if wanted == "bf16" and capability < AMPERE:
        raise InputError("this GPU has no bf16", "pretrain.precision", "set it to auto or fp16")
    return wanted


def cpu_has_bf16() -> bool:
    """In its instructions. Other processors emulate it, more slowly than they compute fp32."""
    processor = torch.cpu.get_capabilities()
    return bool(processor.get("avx512_bf16") or processor.get("amx_bf16"))


def require_kernels(capability: Capability, built_for: Sequence[str], card: str) -> None:
    """`sm_80` runs on 8.0 and later minor versions; `compute_80` compiles for any later card."""
    for name in built_for:
        if match := re.fullmatch(r"(sm|compute)_(\d+)(\d)[a-z]?", name):
            built = (int(match[2]), int(match[3]))
            if built <= capability and (match[1] == "compute" or built[0] == capability[0]):
                return
    fix = "install a build of PyTorch for this card"
    if capability < (7, 5):
        fix = "install torch==2.13.0 from PyTorch's cu126 index: the default build has dropped it"
    needed = f"sm_{capability[0]}{capability[1]}"
    raise InputError(
        f"PyTorch has no kernels for the {card}: it needs {needed} and has {', '.join(built_for)}",
        "compute.accelerator",
        fix,
    )


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, which must then zero it for the next."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


def return_freed_memory() -> None:
    """For a process that lives on after its largest job."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
