"""What a month of text costs up to the start of training, beside the first build.

The same month is added to a small corpus and to one of ten times the size. A twentieth of all
documents repeat an earlier one, from anywhere in the corpus. Start-up is paid beforehand.
"""

import argparse
import gzip
import json
import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks import text
from benchmarks.timing import measured, print_table
from danlu.privacy import switch_off_telemetry
from danlu.recipe import Recipe, parse_recipe
from danlu.recipe.recipe import Compute
from tasks.core.runner import Outcome, Runner
from tasks.core.stage import Job
from tasks.engines import Engines
from tasks.model.job import describe_training
from tasks.workflows.retrain import Retraining

_COPIES, _FILE_MB, _WARM_UP_MB = 0.05, 20, 4
_REMEMBERED = 0.02  # of the documents, for copies to be made of
_PACKING = "packing"


class _TrainingWouldStartError(Exception):
    pass


@dataclass
class Cost:
    """By stage."""

    seconds: dict[str, float] = field(default_factory=dict)
    written: dict[str, float] = field(default_factory=dict)  # MB, temporary files included
    stored: float = 0  # MB by which the workspace grew

    def add(self, stage: str, work: Callable[[], Outcome | None]) -> Outcome | None:
        before = _written()
        with measured() as usage:
            outcome = work()
        self.seconds[stage], self.written[stage] = usage.cpu_seconds, _written() - before
        return outcome

    @property
    def totals(self) -> list[float]:
        return [sum(self.seconds.values()), sum(self.written.values()), self.stored]


class Inbox:
    """A source's folder, to which files are added."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._earlier, self._documents = folder, list[str](), 0
        folder.mkdir(parents=True)

    def add(self, documents: Iterator[str], megabytes: float) -> None:
        dice = random.Random(self._documents)
        while megabytes > 0:
            lines, size = [], 0
            while size < min(megabytes, _FILE_MB) * text.MB:
                row = {"id": str(self._documents), "text": self._next(documents, dice)}
                lines.append(json.dumps(row, ensure_ascii=False).encode() + b"\n")
                size, self._documents = size + len(lines[-1]), self._documents + 1
            path = self.folder / f"{self._documents:012}.jsonl.gz"
            path.write_bytes(gzip.compress(b"".join(lines), compresslevel=1))
            megabytes -= _FILE_MB

    def _next(self, documents: Iterator[str], dice: random.Random) -> str:
        if self._earlier and dice.random() < _COPIES:
            return dice.choice(self._earlier) + dice.choice(["", " More follows."])
        document = next(documents)
        if dice.random() < _REMEMBERED:
            self._earlier.append(document)
        return document


def recipe_in(folder: Path) -> Recipe:
    given = {
        "name": "benchmark",
        "corpus": {"sources": [{"name": "text", "path": "text"}]},
        "tokenizer": {"vocab_size": 50_265, "sample_bytes": "30MB"},
        "pretrain": {"steps": 2},
        "gates": {"model": {"min_loss_drop": -1}},
        "retrain": {"min_new_bytes": 1},
    }
    return parse_recipe(given, folder)


def retrain(folder: Path, engines: Engines, is_first: bool) -> Cost:
    """Runs a retrain. The first goes on to give a champion, and the others stop at training."""
    workflow, cost = Retraining(recipe_in(folder)), Cost()
    store = workflow.workspace.store
    before = sum(store.sizes().values())

    def pack(runner: Runner) -> None:
        settings, work = runner.decide(runner.inputs).order.settings, store / "work/benchmark"
        job = Job(runner.inputs, {}, settings, None, work, work, store / "cache/model", engines)
        describe_training(runner.stage.recipe, job)

    def execute(runner: Runner) -> Outcome:
        def materialise() -> Outcome:
            return runner.materialise(runner.inputs, engines).unless_refused()

        if runner.stage.kind == "model":
            cost.add(_PACKING, lambda: pack(runner))
            cost.stored = (sum(store.sizes().values()) - before) / text.MB
            if not is_first:
                raise _TrainingWouldStartError
        outcome = None if _PACKING in cost.seconds else cost.add(runner.stage.kind, materialise)
        return outcome or materialise()

    with suppress(_TrainingWouldStartError):
        workflow.run(execute, engines)
    assert _PACKING in cost.seconds, "the retrain ended before training"
    return cost


def _written() -> float:
    """MB that this process and all below it have sent to the disk."""
    own, total = psutil.Process(), 0
    for process in [own, *own.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.io_counters().write_bytes
    return total / text.MB


def first_and_next(
    make: Callable[[int], Iterator[str]], megabytes: float, month: float, engines: Engines
) -> tuple[Cost, Cost]:
    with tempfile.TemporaryDirectory() as scratch:
        inbox = Inbox(Path(scratch, "text"))
        inbox.add(make(1), megabytes)
        first = retrain(Path(scratch), engines, is_first=True)
        inbox.add(make(2), month)
        return first, retrain(Path(scratch), engines, is_first=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    text.add_data_flag(parser)
    parser.add_argument("--megabytes", type=float, default=2000, help="of the larger corpus")
    parser.add_argument(
        "--recurring", action="store_true", help="text whose every sentence recurs many times"
    )
    arguments = parser.parse_args()
    switch_off_telemetry()
    english, large = text.english(arguments.data), arguments.megabytes

    def make(seed: int) -> Iterator[str]:
        if arguments.recurring:
            return text.recombined(english, 2 * large, 0, seed)
        return text.spliced(english, seed)

    with Engines(Compute()) as engines:
        first_and_next(make, 10 * _WARM_UP_MB, _WARM_UP_MB, engines)
        _, on_small = first_and_next(make, large / 10, large / 100, engines)
        first, on_large = first_and_next(make, large, large / 100, engines)
    costs = {
        f"First build, {large:g} MB": first,
        f"{large / 100:g} MB more": on_large,
        f"The same added to {large / 10:g} MB": on_small,
    }
    stages = list(dict.fromkeys([*on_large.seconds, *first.seconds]))
    rows = [(each, *(cost.seconds.get(each, "") for cost in costs.values())) for each in stages]
    print_table("CPU seconds by stage", ["", *costs], rows)
    names = ["CPU seconds", "MB written", "MB stored"]
    totals = zip(names, *(cost.totals for cost in costs.values()), strict=True)
    print_table(
        "In all",
        ["", *costs, "Share of the first", "Large to small"],
        [(*row, f"{row[2] / row[1]:.1%}", f"{row[2] / row[3]:.2f}×") for row in totals],
    )


if __name__ == "__main__":
    main()
