"""NVIDIA's cards: their data sheets, those of this machine, and whether PyTorch can use them.

A child process looks at the machine, so that the caller neither imports PyTorch nor initialises
CUDA. `python -m ray_train.cards` prints what it finds.
"""

import ctypes
import itertools
import json
import re
import subprocess
import sys
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from danlu.errors import InputError

_DRIVER = "libcuda.so.1"
_PATIENCE_SECONDS = 120  # a faulty card can hang its driver


class DataSheet(NamedTuple):
    """What NVIDIA says of a card."""

    flops: float  # the peak for dense 16-bit matrices
    gigabytes: float
    has_bf16: bool = True  # and with it flash attention and Triton
    link_bytes: float = 12e9  # a second, each way, between the cards of a node: PCIe or NVLink


DATA_SHEETS = {  # by the name that Ray gives a card
    "T4": DataSheet(65e12, 16, has_bf16=False, link_bytes=6e9),
    "V100": DataSheet(125e12, 32, has_bf16=False, link_bytes=150e9),
    "L4": DataSheet(121e12, 24),
    "A10": DataSheet(125e12, 24),
    "A10G": DataSheet(70e12, 24),
    "L20": DataSheet(119.5e12, 48),
    "L40S": DataSheet(362e12, 48),
    "A100": DataSheet(312e12, 40, link_bytes=300e9),
    "A800": DataSheet(312e12, 80, link_bytes=200e9),
    "H20": DataSheet(148e12, 96, link_bytes=450e9),
    "H100": DataSheet(989e12, 80, link_bytes=450e9),
    "H800": DataSheet(989e12, 80, link_bytes=200e9),
    "H200": DataSheet(989e12, 141, link_bytes=450e9),
    "B200": DataSheet(2250e12, 180, link_bytes=900e9),
    "GB200": DataSheet(2500e12, 186, link_bytes=900e9),
}


def data_sheet(accelerator: str) -> DataSheet | None:
    """`V100-16G` is a V100, but for its memory."""
    name, _, variant = accelerator.upper().partition("-")
    if (sheet := DATA_SHEETS.get(name)) and (size := re.search(r"(\d+)GB?$", variant)):
        return sheet._replace(gigabytes=int(size[1]))
    return sheet


@dataclass(frozen=True)
class Cards:
    """The first card that CUDA_VISIBLE_DEVICES shows, and the like ones that follow it."""

    accelerator: str  # as Ray names it
    count: int
    has_bf16: bool = False
    problem: str | None = None  # why PyTorch cannot use them, and the fix


@cache
def local_cards() -> Cards | None:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return None
    try:
        printed = subprocess.check_output(
            [sys.executable, "-m", "ray_train.cards"],
            cwd=Path(__file__).parents[1],  # so that no file of the user's is imported
            stderr=subprocess.DEVNULL,
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.SubprocessError:
        problem = f"CUDA does not start; `{sys.executable} -m ray_train.cards` shows why"
        return Cards("GPU", 0, problem=problem)
    found = json.loads(printed.splitlines()[-1])
    return Cards(**found) if found else None


def accelerator_type(product: str) -> str:
    """Ray's name for a card: `Tesla V100-SXM2-32GB` is V100, and `NVIDIA RTX A6000` RTX-A6000."""
    model = re.match(r"\w+ ([A-Z ]*\d[A-Z\d]*)", product)
    return "-".join(re.findall(r"\w+", model[1] if model else product.removeprefix("NVIDIA ")))


def _find_cards() -> Cards | None:
    runs = itertools.groupby(map(accelerator_type, _products()))
    accelerator, alike = next(runs, ("", iter(())))
    if not (count := len(list(alike))):
        return None
    from ray_train.hardware import select_hardware

    try:
        return Cards(accelerator, count, select_hardware(gpu=True).precision == "bf16")
    except InputError as error:
        return Cards(accelerator, count, problem=f"{error.cause}; {error.fix}")


def _products() -> list[str]:
    """From the driver, since a CPU build of PyTorch sees no card."""
    driver, count, names = ctypes.CDLL(_DRIVER), ctypes.c_int(), []
    if status := driver.cuInit(0):
        if status in (34, 100):  # a stub library, or no device
            return []
        raise RuntimeError(f"cuInit failed with CUDA error {status}")
    driver.cuDeviceGetCount(ctypes.byref(count))
    for ordinal in range(count.value):
        device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
        driver.cuDeviceGet(ctypes.byref(device), ordinal)
        driver.cuDeviceGetName(name, len(name), device)
        names.append(name.value.decode())
    return names


if __name__ == "__main__":
    cards = _find_cards()
    print(json.dumps(cards and asdict(cards)))
