"""`danlu.predict` beside Transformers' `pipeline` at its best batch size, on ChemProt's test texts.

python -m benchmarks.predict DATA MODEL [--texts 1000] [--memory]

MODEL is an exported classifier. Both times include loading it, and neither the imports.
"""

import argparse
import json
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from subprocess import DEVNULL, run

import transformers

import danlu
from benchmarks.timing import measured, print_table
from danlu.datasets.texts import read_sentences

_BATCH_SIZES = (1, 4, 16, 64)


def speeds(model: Path, texts: list[str]) -> None:
    danlu.predict(model, texts[:8])  # which imports all that either side needs
    started = time.perf_counter()
    labels = [row["label"] for row in danlu.predict(model, texts)]
    ours, rows = time.perf_counter() - started, []
    for size in _BATCH_SIZES:
        started = time.perf_counter()
        pipeline = transformers.pipeline("text-classification", str(model), truncation=True)
        found = [row["label"] for row in pipeline(texts, batch_size=size)]
        seconds = time.perf_counter() - started
        differing = sum(a != b for a, b in zip(labels, found, strict=True))
        rows.append([size, len(texts) / seconds, seconds / ours, differing])
    title = f"Danlu labels {len(texts) / ours:.0f} texts a second"
    print_table(title, ["Batch", "The pipeline's", "Danlu's speed", "Other labels"], rows)


def memory(model: Path, texts: list[str]) -> None:
    """A few texts are repeated, and so are predicted once a part. All are read and written."""
    rows = []
    for count in (10_000, 300_000):
        with tempfile.TemporaryDirectory() as scratch:
            with (file := Path(scratch, "texts.jsonl")).open("w") as lines:
                lines.writelines(
                    json.dumps({"text": each}) + "\n" for each in islice(cycle(texts[:8]), count)
                )
            with measured() as usage:
                command = [sys.executable, "-m", "danlu_cli", "predict", model, file]
                run(command, cwd=scratch, stdout=DEVNULL, stderr=DEVNULL, check=True)
            rows.append([count, file.stat().st_size / 1e6, usage.peak_child_bytes / 1e6])
    print_table("Memory", ["Rows", "File, MB", "Peak, MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--texts", type=int, default=1000)
    parser.add_argument("--memory", action="store_true", help="measure that, and not speed")
    arguments = parser.parse_args()
    every = read_sentences(str(arguments.data.absolute() / "labelled/chemprot/test.jsonl.gz"))
    texts = [*dict.fromkeys(every)][: arguments.texts]  # a repeat would cost Danlu nothing
    (memory if arguments.memory else speeds)(arguments.model.absolute(), texts)


if __name__ == "__main__":
    main()
