"""The corpus stage at ten times the size, as many files and as one gzip file."""

import argparse
import gzip
import tempfile
from pathlib import Path

from benchmarks import text
from benchmarks.corpus_runs import build_corpus, warm_up
from benchmarks.timing import Usage, print_table
from danlu.recipe.recipe import Compute
from tasks.engines import Engines

_FILES = 10  # of the smaller corpus
_HEADER = ["", "Records", "CPU s", "Wall s", "Peak MB, a worker", "Peak MB, the driver"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    text.add_data_flag(parser)
    parser.add_argument("--megabytes", type=float, default=200, help="of the smaller corpus")
    arguments = parser.parse_args()
    english, small = text.english(arguments.data), arguments.megabytes
    with tempfile.TemporaryDirectory() as scratch:
        many, one = Path(scratch, "many"), Path(scratch, "one.jsonl.gz")
        runs: dict[str, list[tuple[int, Usage]]] = {"Many files": [], "One gzip file": []}
        for megabytes in (small, 10 * small):
            paths = text.write_files(text.recombined(english, megabytes), many, small / _FILES)
            with gzip.open(one, "wb", compresslevel=1) as joined:
                joined.writelines(gzip.decompress(path.read_bytes()) for path in paths)
            for results, files in zip(runs.values(), (many, one), strict=True):
                with Engines(Compute()) as engines:  # new workers, with no memory left over
                    warm_up(english, engines)
                    usage, metrics = build_corpus(files, "auto", engines)
                results.append((metrics["records"], usage))
    for title, results in runs.items():
        before, after = (_figures(*result) for result in results)
        growth = [f"{large / little:.2f}×" for little, large in zip(before, after, strict=True)]
        rows = [(f"{small:g} MB", *before), (f"{10 * small:g} MB", *after), ("Growth", *growth)]
        print_table(title, _HEADER, rows)


def _figures(records: int, usage: Usage) -> list[float]:
    peaks = usage.peak_child_bytes / text.MB, usage.peak_own_bytes / text.MB
    return [records, usage.cpu_seconds, usage.wall_seconds, *peaks]


if __name__ == "__main__":
    main()
