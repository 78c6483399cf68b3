"""BERT base on STS-B, and the BERT-flow paper's diagnostics, beside the published figures.

python -m benchmarks.sts --data FOLDER [--only scores] [--sentences 2000]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.text import add_data_flag
from benchmarks.timing import print_table
from danlu.formats.model import DIAGNOSTICS, FOLDER
from danlu.workspace import Workspace

MODEL = "google-bert/bert-base-uncased"
SCORES = {
    "cls": 20.29,
    "mean": 47.29,
    "first-last": 59.04,
    "first-last+flow": 70.72,
    "first-last+whitening": 71.34,
}
NORMS, NEIGHBOURS = (0.95, 1.04, 1.22, 1.45), (0.77, 0.93, 1.16, 1.30)
EDIT_DISTANCE = {"gold": -24.61, "pooled": -50.49, "calibrated": -28.01}


def danlu(*words: object) -> Any:
    command = [sys.executable, "-m", "danlu_cli", *map(str, words), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def scores(data: Path, workspace: Path, sentences: int) -> None:
    task, limit = f"stsb=sts:{data}/stsb/stsb-en-*", f"max_sentences={sentences}"
    result = danlu("evaluate", MODEL, "--task", task, "--set", limit, "--workspace", workspace)
    details, rows = result["details"]["stsb"], []
    for metric, score in result["tasks"]["stsb"].items():
        variant = metric.partition("/")[2] or "mean, as shipped"
        seeds = dict.fromkeys(f"{run['scores'][metric]:.2f}" for run in details["runs"])
        spread = ", ".join(seeds) if len(seeds) > 1 else ""
        rows.append((variant, str(SCORES.get(variant, "")), f"{score:.2f}", spread))
    title = f"STS-B test, Spearman; fitted on {details['fitted_on']}"
    print_table(title, ("Variant", "Published", "Danlu", "By seed"), rows)


def diagnostics(data: Path, workspace: Path, sentences: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "one.txt")).write_text("One sentence.")
        fitting = ("--fit-on", data / "stsb/stsb-en-*", "--max-length", 64)
        places = ("--output", file.with_suffix(".npy"), "--workspace", workspace)
        limit = f"embeddings.max_sentences={sentences}"
        result = danlu("embed", MODEL, file, *fitting, "--set", limit, *places)
    encoder = Workspace(workspace).get(result["encoder"])
    measured = encoder.store.read_json(f"{FOLDER}/{DIAGNOSTICS}")
    print_table(
        "Spearman with edit distance, STS-B dev",
        ("Similarity", "Published", "Danlu"),
        [
            (name, str(EDIT_DISTANCE[name]), f"{value:.2f}")
            for name, value in measured["edit_distance"]["spearman"].items()
        ],
    )
    print_table(
        "Anisotropy of held-out sentences",
        ("Vectors", "Mean cosine", "Effective dimensions"),
        [
            (name, stage["mean_cosine"], stage["effective_dimensions"])
            for name, stage in measured["anisotropy"].items()
        ],
    )
    rows = [
        ("{:,}–{:,}".format(*band["ranks"]), norm, band["norm"], distance, band["knn"]["3"])
        for band, norm, distance in zip(measured["word_frequency"], NORMS, NEIGHBOURS, strict=False)
    ]
    header = ("Ranks", "Published norm", "Danlu", "Published 3-NN distance", "Danlu")
    print_table("Input embeddings, by frequency in STS-B", header, rows)


def main() -> None:
    parts = {"scores": scores, "diagnostics": diagnostics}
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_flag(parser)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--sentences", type=int, default=20_000, help="the most to fit on (all)")
    parser.add_argument("--workspace", type=Path, help="to keep the results, and reuse them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in [arguments.only] if arguments.only else parts:
            parts[name](arguments.data, arguments.workspace or Path(scratch), arguments.sentences)


if __name__ == "__main__":
    main()
