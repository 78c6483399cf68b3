"""What a run would do, and what it is expected to cost."""

from collections.abc import Iterator, Mapping
from typing import Any

from danlu.display.blocks import Blocks, Facts, Paragraph, Section, Table, joined
from danlu.wording import duration, number, size

_LEAST_MONTH = 100e6  # bytes; a smaller one costs mostly what does not grow with it


def plan_view(planned: Mapping[str, Any]) -> Blocks:
    rows = [
        (
            step["ref"] or kind,
            "judge again" if step["action"] == "judge" else step["action"],
            joined([step["reason"], step["outlook"] or ""]),
        )
        for kind, step in planned["stages"].items()
    ]
    yield Table(rows)
    if estimate := planned.get("estimate"):
        yield Section("Estimate", [Facts([*_costs(estimate)])])
    yield Paragraph(planned.get("message", ""))


def _costs(estimate: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "text", f"{size(estimate['text_bytes'])} in {_count(estimate['documents'])} documents"
    preparing = duration(3600 * estimate["data_core_hours"])
    yield "tokens", f"{_count(estimate['tokens'])}, from {preparing} of one core's work"
    yield "model", f"{_count(estimate['parameters'])} parameters"
    trained = f"{_count(estimate['trained_tokens'])} tokens, {estimate['epochs']:.3g} epochs"
    yield "budget", f"{estimate['steps']:,} steps, {trained}"
    storage = estimate["storage_bytes"]
    parts = ", ".join(f"{part} {size(count)}" for part, count in storage.items())
    yield "storage", f"{size(sum(storage.values()))}: {parts}"
    if (month := estimate["month"])["text_bytes"] >= _LEAST_MONTH:
        work, stored = duration(3600 * month["data_core_hours"]), size(month["storage_bytes"])
        yield "1% more", f"{work} of one core's work before training, and {stored} stored"
    update = f"{estimate['compute_seconds_a_step']:.2g} s an update"
    if estimate["all_reduce_seconds_a_step"]:
        update += f" and {estimate['all_reduce_seconds_a_step']:.2g} s more for its all-reduce"
    yield "training", f"{duration(3600 * estimate['hours'])}, at {update}"
    if estimate["gpu_hours"]:
        yield "GPU-hours", number(estimate["gpu_hours"])
        yield "GPU memory", _memory(estimate)
    for assumption in estimate["assumptions"]:
        yield "", assumption


def _memory(estimate: dict[str, Any]) -> str:
    used = f"{size(estimate['gpu_memory_bytes'])} of {size(estimate['card_memory_bytes'])}"
    if estimate["gpu_memory_bytes"] > estimate["card_memory_bytes"]:
        return f"{used}: too much, so set pretrain.activation_checkpointing"
    return f"{used}, with micro-batches of {estimate['micro_batch_size']}"


def _count(value: float) -> str:
    for suffix, unit in (("T", 1e12), ("B", 1e9), ("M", 1e6), ("K", 1e3)):
        if value >= unit:
            return f"{value / unit:.3g}{suffix}"
    return f"{value:.0f}"
