"""Each method's noise on one core, and its training step, with BART's beside Transformers'.

The `Trainer` needs `accelerate`.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import torch

from benchmarks.timing import print_table
from benchmarks.trainer import alone
from benchmarks.trainer_jobs import TimeOurs, TimeTransformers, make_job, random_text
from danlu.privacy import switch_off_telemetry
from danlu.recipe.methods import resolve_switches
from ray_train.data.stream import Stream
from ray_train.methods import LANGUAGE_MODELS, METHODS
from ray_train.pretrain.distributed import ProcessGroup
from ray_train.pretrain.trainer import BatchLoader

_EVERY_NOISE = {"masking": 0.1, "deletion": 0.1, "infilling": 0.1, "permutation": 1, "rotation": 1}
_NOISES: list[tuple[str, str, dict[str, Any]]] = [
    *((method, "its defaults", {}) for method in METHODS),
    ("bert", "sentence-pair", {"packing": "sentence-pair"}),
    ("spanbert", "entity masking", {"masking": "entity"}),
    ("mass", "doc-sentences", {"packing": "doc-sentences"}),
    ("bart", "all five noises", {"noise": _EVERY_NOISE}),
]
_NOISE_TOKENS = 500_000

_text = cache(random_text)


def noise_rows(folder: Path, scale: float) -> Iterator[list[object]]:
    for method, name, keys in _NOISES:
        switches, speeds = resolve_switches(method, keys), []
        for length in (128, 512):
            text = _text(folder, length, switches.packing)
            objective = METHODS[method](text.packer, switches)
            feed = BatchLoader(text, objective, 256, ProcessGroup(torch.device("cpu")))
            steps = range(max(1, round(scale * _NOISE_TOKENS / 256 / Stream(text).mean_length)))
            started = time.process_time()
            tokens = sum(batch.tokens for batches in feed.batches(steps, 32) for batch in batches)
            speeds.append(tokens / (time.process_time() - started))
        yield [method, name, *speeds]


def step_rows(folder: Path, gpu: bool, scale: float) -> Iterator[list[object]]:
    size, length, batch, warm_up, steps = (
        ("base", 512, 64, 3, 15) if gpu else ("small", 128, 32, 1, 4)
    )
    steps = warm_up + max(1, round(steps * scale))
    per_step = batch * Stream(_text(folder, length, "full-sentences")).mean_length
    for method in LANGUAGE_MODELS:
        text = _text(folder, length, resolve_switches(method, {}).packing)
        job = make_job(
            text, size, round(per_step / Stream(text).mean_length), steps, method, gpu=gpu
        )
        ours = alone(TimeOurs(job=job, warm_up=warm_up))
        speed, ratio = ours.tokens_per_second, ""
        if method == "bart":
            timing = TimeTransformers(job=job, warm_up=warm_up, compiled=ours.compiled)
            peer = alone(timing).tokens_per_second
            yield ["`BartForConditionalGeneration` in `Trainer`", job.shape.outline, peer, ""]
            ratio = f"{speed / peer:.2f}×"
        yield [method, job.shape.outline, speed, ratio]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--only", choices=["noise", "steps"])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the timed work")
    arguments = parser.parse_args()
    switch_off_telemetry()
    with tempfile.TemporaryDirectory() as private:
        if arguments.only != "steps":
            print_table(
                "Shuffling, packing, noise and batching: tokens of text a CPU second",
                ["Method", "With", "Length 128", "Length 512"],
                noise_rows(Path(private), arguments.scale),
            )
        if arguments.only != "noise":
            where = "a GPU" if arguments.gpu else f"{torch.get_num_threads()} CPU threads"
            print_table(
                f"Training on {where}: dropout 0.1, vocabulary 50,265, equal tokens an update",
                ["Method", "Model", "Tokens of text a second", "Ratio to Transformers"],
                step_rows(Path(private), arguments.gpu, arguments.scale),
            )


if __name__ == "__main__":
    main()
