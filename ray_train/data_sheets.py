"""What NVIDIA's data sheets say of each card, by the name that Ray gives it."""

import re
from typing import NamedTuple


class DataSheet(NamedTuple):
    flops: float  # the peak for dense 16-bit matrices
    gigabytes: float
    has_bf16: bool = True  # and with it flash attention and Triton
    link_bytes: float = 12e9  # a second, each way, between the cards of a node: PCIe or NVLink


DATA_SHEETS = {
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
