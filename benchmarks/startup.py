"""A run of 20 steps and a retrain of that size, beside the same commands of an earlier commit.

    python -m benchmarks.startup [--against 5cfb984] [--repeats 3]

So little is trained that the time is nearly all engines and imports. The text is the demo's, of
which a quarter arrives for the retrain. The two checkouts take turns, after one untimed turn each
that compiles their bytecode and fills their caches.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import Usage, measured, print_table
from tasks.drafting.demo import write_demo

_ROOT = Path(__file__).parents[1]
_RECIPE = """\
name: startup
corpus:
  sources:
    - {name: docstrings, path: inbox/*.jsonl}
  holdout: {share: 0.05}
tokenizer: {vocab_size: 2048}
pretrain: {size: tiny, steps: 20, batch_size: 16, sequence_length: 64}
evaluate:
  tasks:
    - {name: package, kind: classify, path: task, mode: probe, max_train_examples: 200}
gates:
  model: {min_loss_drop: 0}
"""


def check_out(commit: str, folder: Path) -> Path:
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=_ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def write_project(folder: Path) -> Path:
    """The recipe, its task, the first text in `inbox/`, and the later text beside that."""
    demo = write_demo(folder / "demo").parent
    project = folder / "project"
    shutil.copytree(demo / "which-package", project / "task")
    files = sorted(demo.glob("docstrings/*.jsonl"))
    lines = [line for file in files for line in file.read_text().splitlines(keepends=True)]
    (project / "inbox").mkdir()
    (project / "inbox/first.jsonl").write_text("".join(x for n, x in enumerate(lines) if n % 4))
    (project / "later.jsonl").write_text("".join(lines[::4]))
    (project / "recipe.yaml").write_text(_RECIPE)
    return project


def take_turn(checkout: Path, template: Path, cache: Path) -> dict[str, Usage]:
    with tempfile.TemporaryDirectory() as folder:
        project = Path(shutil.copytree(template, Path(folder, "project")))
        environment = os.environ | {"PYTHONPATH": str(checkout), "DANLU_CACHE": str(cache)}
        run = _time("run", "evaluation", project, environment)
        (project / "later.jsonl").rename(project / "inbox/later.jsonl")
        return {"run": run, "retrain": _time("retrain", "verdict", project, environment)}


def _time(command: str, last_stage: str, project: Path, environment: dict[str, str]) -> Usage:
    words = [sys.executable, "-m", "danlu_cli", command, "recipe.yaml", "--json"]
    with measured() as usage:
        done = subprocess.run(words, cwd=project, env=environment, capture_output=True, text=True)
    if done.returncode or f"{last_stage}/" not in json.dumps(json.loads(done.stdout)["artifacts"]):
        sys.exit(f"danlu {command} did not reach its {last_stage}:\n{done.stderr}{done.stdout}")
    return usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="5cfb984")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        template = write_project(folder)
        checkouts = {"then": check_out(given.against, folder / "then"), "now": _ROOT}
        turns = [
            {
                name: take_turn(checkout, template, folder / f"{name}-cache")
                for name, checkout in checkouts.items()
            }
            for _ in range(1 + given.repeats)
        ][1:]
    rows = []
    for command in ("run", "retrain"):
        for measure in ("wall_seconds", "cpu_seconds"):
            then, now = (
                statistics.median(getattr(turn[name][command], measure) for turn in turns)
                for name in checkouts
            )
            rows.append((command, measure.replace("_", " "), then, now, f"{now / then:.0%}"))
    title = f"Medians of {given.repeats}, on {len(os.sched_getaffinity(0))} cores"
    print_table(title, ("command", "measure", given.against, "this checkout", "ratio"), rows)


if __name__ == "__main__":
    main()
