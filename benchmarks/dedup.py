"""Near-duplicate removal beside rensa and datasketch: speed and exactness."""

import argparse
import csv
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks import text
from benchmarks.deduplicators import THRESHOLD, in_process, with_danlu, with_datasketch, with_rensa
from benchmarks.timing import measured, print_table
from danlu.recipe.recipe import Compute
from danlu.text.minhash import draw_permutations
from tasks.engines import Engines

Contenders = dict[str, Callable[[Sequence[str]], set[int]]]

_ALONE, _ON_DASK = "Danlu, one process", "Danlu, on Dask"
_REPEAT_BELOW_MB = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    text.add_data_flag(parser)
    parser.add_argument("--megabytes", type=float, default=200, help="of recombined text")
    arguments = parser.parse_args()
    stories, english = text.news(arguments.data), text.english(arguments.data)
    permutations = draw_permutations()
    with Engines(Compute()) as engines:
        contenders: Contenders = {
            _ALONE: partial(with_danlu, in_process, permutations),
            _ON_DASK: partial(with_danlu, engines.map, permutations),
            "rensa": with_rensa,
            "datasketch": with_datasketch,
        }
        _start_up(contenders, english)
        dropped = _race("Reuters", list(stories.values()), contenders)
        _exactness(dropped, list(stories), arguments.data / "reuters-monthly" / "pairs.tsv")
        _race("Reuters and books", english, contenders)
        _race("Recombined", list(text.recombined(english, arguments.megabytes)), contenders)


def _start_up(contenders: Contenders, documents: list[str]) -> None:
    rows = []
    for name, contender in contenders.items():
        # Enough blocks for every Dask worker to load its kernels.
        sample = documents * 2 if name == _ON_DASK else documents[:300]
        with measured() as first:
            contender(sample)
        with measured() as second:
            contender(sample)
        rows.append((name, max(first.cpu_seconds - second.cpu_seconds, 0.0)))
    print_table("Start-up, after importing datasketch", ["", "CPU s"], rows)


def _race(title: str, texts: list[str], contenders: Contenders) -> dict[str, set[int]]:
    size, seconds, dropped = text.megabytes_of(texts), dict[str, float](), {}
    rounds = 3 if size < _REPEAT_BELOW_MB else 1
    for name, contender in contenders.items():
        with measured() as usage:
            for _ in range(rounds):
                dropped[name] = contender(texts)
        seconds[name] = usage.cpu_seconds / rounds
    print_table(
        f"{title}: {len(texts):,} documents, {size:.0f} MB",
        ["", "CPU s", "MB a CPU s", "× rensa", "× datasketch", "Dropped"],
        [
            (name, own, size / own, seconds["rensa"] / own, seconds["datasketch"] / own,
             len(dropped[name]))
            for name, own in seconds.items()
        ],
    )  # fmt: skip
    return dropped


def _exactness(dropped: dict[str, set[int]], ids: list[str], truth: Path) -> None:
    with truth.open() as stream:
        _, *listed = csv.reader(stream, delimiter="\t")
    pairs = [{one, other} for one, other, similarity in listed if float(similarity) >= THRESHOLD]
    rows = []
    for name, numbers in dropped.items():
        gone = {ids[number] for number in numbers}
        caught = sum(bool(pair & gone) for pair in pairs)
        rows.append((name, f"{caught / len(pairs):.1%}", len(gone.difference(*pairs))))
    header = ["", "Pairs caught", "Dropped with no partner"]
    print_table(f"Reuters: the {len(pairs)} pairs at {THRESHOLD} or more", header, rows)


if __name__ == "__main__":
    main()
