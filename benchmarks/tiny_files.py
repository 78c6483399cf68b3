"""The same text as one file and as many tiny ones: what `danlu run` takes in memory and on disk."""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.text import MB
from benchmarks.timing import measured, print_table

_HEADER = ["", "CPU s", "Peak MB, the command", "Peak MB, another process", "Workspace, MB"]
_RECIPE = "name: tiny\ncorpus: {filters: none, sources: [{name: text, path: text}]}\n"
_SETTLING_SECONDS = 2  # a newer file is always checksummed again


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000, help="of 200 bytes each")
    parser.add_argument("--danlu", default=Path(sys.executable).with_name("danlu"), type=Path)
    arguments = parser.parse_args()
    texts = _texts(arguments.files + 100)
    old, new = texts[: arguments.files], texts[arguments.files :]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "recipe.yaml").write_text(_RECIPE)
        (text := folder / "text").mkdir()
        (text / "all.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in old))
        rows = [("One file", *_run(arguments.danlu, folder))]
        shutil.rmtree(folder / "workspace")
        (text / "all.jsonl").unlink()
        for title, month in ((f"{len(old):,} files", old), (f"{len(new)} more", new)):
            for number, each in enumerate(month):
                (text / f"{len(month)}-{number:07}.txt").write_text(each)
            time.sleep(_SETTLING_SECONDS)
            rows.append((title, *_run(arguments.danlu, folder)))
    print_table(f"{sum(map(len, old)) / MB:.1f} MB of text", _HEADER, rows)


def _texts(count: int) -> list[str]:
    dice = random.Random(0)
    words = ["".join(dice.choices("bdklmnprstaeiou", k=5)) for _ in range(3000)]
    return [" ".join(dice.choices(words, k=33)) + "." for _ in range(count)]


def _run(danlu: Path, folder: Path) -> list[float]:
    command = [str(danlu), "run", "recipe.yaml", "--until", "corpus"]
    with measured() as usage:
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        if process.wait():
            sys.exit("danlu failed")
    own = usage.peak_bytes.pop(process.pid)
    stored = sum(path.stat().st_size for path in (folder / "workspace").rglob("*.*"))
    return [usage.cpu_seconds, own / MB, max(usage.peak_bytes.values()) / MB, stored / MB]


if __name__ == "__main__":
    main()
