"""The training loop beside Transformers' `Trainer`, and scaling over Ray workers.

`--gpu` times the steps on one GPU, and needs neither Ray nor Prefect. The `Trainer` needs
`accelerate`.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from benchmarks.timing import print_table
from benchmarks.trainer_jobs import TimeOurs, TimeTransformers, Timing, make_job, random_text
from danlu.privacy import switch_off_telemetry
from danlu.recipe.pretrain import Precision
from danlu.recipe.recipe import Compute
from ray_train.architectures import architecture_of
from ray_train.architectures.layers import cpu_kernels
from ray_train.cards import accelerator_type, data_sheet
from ray_train.data.stream import Stream
from ray_train.hardware import Hardware, select_hardware
from ray_train.launcher import Launcher
from ray_train.pretrain.job import TrainingJob

_CPU_CASES = [("small", 128, 32, 5), ("base", 512, 4, 3)]  # size, length, batch and timed steps
_HEADER = ["Case", "Loop", "Tokens/s", "Ratio", "FLOPs utilisation"]


def cpu_rows(folder: Path, scale: float) -> Iterator[list[object]]:
    peak = _fastest_product(select_hardware(gpu=False))
    for size, length, batch, steps in _CPU_CASES:
        job = make_job(random_text(folder, length), size, batch, 1 + max(1, round(steps * scale)))
        results = {
            "Transformers `Trainer`": alone(TimeTransformers(job=job, warm_up=1)),
            "Danlu": alone(TimeOurs(job=job, warm_up=1)),
        }
        if cpu_kernels.USE_ONEDNN:
            plain = alone(TimeOurs(job=job, warm_up=1, onednn=False))
            results["Danlu without oneDNN, as on other CPUs"] = plain
        yield from _rows(f"{job.shape.outline}, {batch} × {length} tokens", job, results, peak)


def modernbert_rows(folder: Path, scale: float) -> Iterator[list[object]]:
    """Every sequence is full, and neither side has dropout, as the published model has none."""
    peak = _fastest_product(select_hardware(gpu=False))
    for length, batch in ((512, 4), (4096, 1)):
        steps = 1 + max(1, round(2 * scale))
        job = make_job(random_text(folder, length), "base", batch, steps, "modernbert")
        job = job.model_copy(update={"dropout": 0})
        results = {
            "Transformers `Trainer`": alone(TimeTransformers(job=job, warm_up=1)),
            "Danlu": alone(TimeOurs(job=job, warm_up=1)),
        }
        yield from _rows(f"{job.shape.outline}, {batch} × {length} tokens", job, results, peak)


def gpu_rows(folder: Path, precision: Precision, scale: float) -> Iterator[list[object]]:
    """Danlu finds its own micro-batch. The `Trainer` is compiled at its fastest uncompiled one."""
    text, hardware = random_text(folder, 512), select_hardware(True, precision)

    def job(steps: int) -> TrainingJob:
        count = 3 + max(1, round(steps * scale))
        return make_job(text, "base", 256, count, gpu=True, precision=precision)

    found = [alone(TimeTransformers(job=job(4), warm_up=3, micro_batches=[16, 32, 64, 128, 256]))]
    if hardware.can_compile:
        best = [found[0].micro_batch]
        found.append(
            alone(TimeTransformers(job=job(15), warm_up=3, micro_batches=best, compiled=True))
        )
    names = ["Transformers `Trainer`"] * len(found) + ["Danlu"]
    results = {
        f"{name}{', compiled' * each.compiled}, {each.micro_batch} at a time": each
        for name, each in zip(names, [*found, alone(TimeOurs(job=job(15), warm_up=3))], strict=True)
    }
    card = data_sheet(accelerator_type(hardware.name))
    peak = card.flops if card else _fastest_product(hardware)
    yield from _rows(precision, job(0), results, peak)


def _rows(
    case: str, job: TrainingJob, results: dict[str, Timing], peak: float
) -> Iterator[list[object]]:
    """Beside the `Trainer` at its best. It scores every position, and is credited for that."""
    speeds = {name: result.tokens_per_second for name, result in results.items()}
    peer = max(speed for name, speed in speeds.items() if "Trainer" in name)
    text, length = Stream(job.text).mean_length, job.text.sequence_length
    for name, speed in speeds.items():
        work = (length, length) if "Trainer" in name else (text + 2, job.switches.mask_share * text)
        used = speed / text * architecture_of(job.shape).executed_flops(*work) / peak
        yield [case, name, speed, f"{speed / peer:.2f}×", f"{used:.0%}"]


def alone(timer: TimeOurs | TimeTransformers) -> Timing:
    """In a fresh process, so that neither side inherits the other's memory or its allocator."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(timer.run, print).result()


def _fastest_product(hardware: Hardware) -> float:
    """In FLOP/s, for a device that has no data sheet here."""
    gpu, seconds = hardware.device.type == "cuda", []
    side, multiply = (8192, torch.nn.functional.linear) if gpu else (2048, cpu_kernels.linear)
    matrix = torch.randn(side, side, device=hardware.device)
    for _ in range(5):
        started = time.perf_counter()
        with hardware.autocast():
            multiply(matrix, matrix, matrix[0])[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return 2 * side**3 / min(seconds)


def scaling_rows(folder: Path, scale: float) -> Iterator[list[object]]:
    """A core for each worker, Ray's own processes included."""
    job = make_job(random_text(folder, 128), "small", 64, 2 + max(1, round(10 * scale)))
    cores, speeds = sorted(os.sched_getaffinity(0)), []
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    for workers in (1, 2):
        os.sched_setaffinity(0, cores[:workers])
        with Launcher(Compute(workers=workers)) as launcher:
            result = launcher.train(TimeOurs(job=job, warm_up=2), print)
        speeds.append(result.tokens_per_second)
        yield [workers, speeds[-1], f"{speeds[-1] / speeds[0]:.2f}×"]
    os.sched_setaffinity(0, cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--precision", choices=["bf16", "fp16"], action="append")
    parser.add_argument("--only", choices=["steps", "modernbert", "scaling"])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the timed steps")
    arguments = parser.parse_args()
    switch_off_telemetry()
    with tempfile.TemporaryDirectory() as private:
        folder, scale = Path(private), arguments.scale
        if arguments.gpu:
            hardware = select_hardware(gpu=True)
            precisions = arguments.precision or dict.fromkeys([hardware.precision, "fp16"])
            print_table(
                f"Training on {hardware.name} with PyTorch {torch.__version__}: "
                "12 layers × 768, 256 × 512 tokens, dropout 0.1, vocabulary 50,265",
                _HEADER,
                (row for each in precisions for row in gpu_rows(folder, each, scale)),
            )
            return
        if arguments.only in (None, "steps"):
            title = f"Training on {torch.get_num_threads()} CPU threads: fp32, dropout 0.1"
            print_table(f"{title}, vocabulary 50,265", _HEADER, cpu_rows(folder, scale))
        if arguments.only in (None, "modernbert"):
            print_table("ModernBERT on the CPU, in fp32", _HEADER, modernbert_rows(folder, scale))
        if arguments.only in (None, "scaling"):
            title = "Single-threaded Ray workers: 4 × 256, 64 × 128 tokens"
            print_table(title, ["Workers", "Tokens/s", "Ratio"], scaling_rows(folder, scale))


if __name__ == "__main__":
    main()
