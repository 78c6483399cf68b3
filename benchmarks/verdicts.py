"""Good and bad months and challengers, each put to a retrain with the default thresholds.

The embedder is downloaded from the Hugging Face hub.
"""

import argparse
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import rjieba

from benchmarks import months
from benchmarks.text import add_data_flag, chinese, write_files
from benchmarks.timing import print_table
from danlu.formats.verdict import read_verdict
from danlu.privacy import switch_off_telemetry
from danlu.recipe import parse_recipe
from danlu.recipe.recipe import Compute
from tasks.core.runner import GateRefusedError, Outcome, Runner
from tasks.engines import Engines
from tasks.retrain.report import Report
from tasks.workflows.retrain import Retraining

_MONTH = 900  # stories
_SMALL = {"size": "tiny", "steps": 600, "batch_size": 16, "sequence_length": 64}

Keys = dict[str, Any]  # sections of a recipe


@dataclass(frozen=True)
class Line:
    name: str
    keys: Keys
    first_month: Sequence[str] = ()  # that its champion is trained on, unless that is published


@dataclass(frozen=True)
class Case:
    line: Line
    name: str
    is_good: bool
    month: Sequence[str]
    keys: Keys = field(default_factory=dict)


def english_cases(data: Path) -> Iterator[Case]:
    march, june, october = (months.reuters(data, month) for month in ("03", "06", "10"))
    line = Line("Reuters", {"tokenizer": {"vocab_size": 2048}, "pretrain": _SMALL}, march[:_MONTH])
    good, bad = partial(Case, line, is_good=True), partial(Case, line, is_good=False)
    month = june[:_MONTH]
    yield good("April", month=months.reuters(data, "04")[:_MONTH])
    yield good("June", month=month)
    yield good("October, with the crash", month=october[:_MONTH])
    yield good("Only earnings notes", month=months.earnings_notes([*june, *october]))
    australian = (data / "lee/lee_background.cor").read_text("utf-8").splitlines()
    yield good("Australian news of 2001", month=australian)
    articles = months.field(data / "cnndm/cnndm-sample.jsonl.gz", "article")
    yield good("CNN and Daily Mail articles", month=articles)
    abstracts = months.field(data / "retrieval/cranfield/corpus.jsonl.gz", "text")
    yield good("Abstracts on aeronautics", month=abstracts[:600])
    yield bad("Spun adverts", month=months.adverts(_MONTH))
    yield bad("Half adverts, half June", month=[*months.interleaved(months.adverts(450), june)])
    yield bad("Generated listings", month=months.listings(_MONTH, june))
    yield bad("Ten stories, spun", month=months.spun(_MONTH, june))
    yield bad("Scrambled words", month=[months.shuffled(text.split(), " ") for text in month])
    yield bad("Cut off at 80 characters", month=[text[:80] for text in june[:1500]])
    yield bad("March again, each story edited", month=[f"{t}\nUpdated." for t in march[:_MONTH]])
    yield bad("Learns nothing: rate 1e-7", month=month, keys={"retrain": {"learning_rate": 1e-7}})
    yield bad("Wrecked: rate 0.05", month=month, keys={"retrain": {"learning_rate": 0.05}})
    hasty = {"retrain": {"start": "afresh"}, "pretrain": _SMALL | {"steps": 60}}
    yield bad("Afresh, for a tenth of the steps", month=month, keys=hasty)


def chinese_cases(data: Path) -> Iterator[Case]:
    passages, essays = months.chinese_wikipedia(data), chinese(data)
    keys = {"tokenizer": {"level": "character", "vocab_size": 4096}, "pretrain": _SMALL}
    line = Line("Chinese Wikipedia", keys, passages[:450])
    good, bad = partial(Case, line, is_good=True), partial(Case, line, is_good=False)
    month = passages[450:]
    yield good("More passages", month=month)
    yield good("Lu Xun's stories and essays", month=essays[:100])
    yield bad("Spun adverts", month=months.adverts(400, chinese=True))
    yield bad("Scrambled words", month=[months.shuffled(rjieba.cut(text), "") for text in month])
    yield bad("Learns nothing: rate 1e-7", month=month, keys={"retrain": {"learning_rate": 1e-7}})


def embedder_cases(data: Path) -> Iterator[Case]:
    start = {"init_from": "sentence-transformers/all-MiniLM-L6-v2", "learning_rate": 1e-4}
    line = Line(
        "MiniLM", {"pretrain": start | {"method": "roberta", "steps": 30, "batch_size": 16}}
    )
    month = months.reuters(data, "03")[:_MONTH]
    task = {"name": "stsb", "kind": "sts", "path": str(data / "stsb/stsb-en-dev.csv")}
    yield Case(line, "Continued as a masked LM, no task", False, month)
    yield Case(line, "The same, with STS-B", False, month, {"evaluate": {"tasks": [task]}})


def retrain(folder: Path, month: Sequence[str], keys: Keys, engines: Engines) -> Report:
    def run(runner: Runner) -> Outcome:
        return runner.materialise(runner.inputs, engines).unless_refused()

    # Numbered afresh each month, so ids collide, as an export's often do.
    write_files(month, folder / f"inbox/{len(list(folder.glob('inbox/*'))) + 1}")
    corpus = {"sources": [{"name": "inbox", "path": "inbox"}], "holdout": {"share": 0.08}}
    recipe = parse_recipe({"name": "line", "corpus": corpus} | keys, folder)
    return Retraining(recipe).run(run, engines)


def try_case(case: Case, scratch: Path, engines: Engines) -> tuple[str, str]:
    """How the retrain ended, and on what grounds."""
    first, folder = scratch / case.line.name, Path(tempfile.mkdtemp(dir=scratch))
    if case.line.first_month:
        if not first.exists():
            retrain(first, case.line.first_month, case.line.keys, engines)
        shutil.copytree(first, folder, dirs_exist_ok=True)
    try:
        report = retrain(folder, case.month, case.line.keys | case.keys, engines)
    except GateRefusedError as refusal:
        found = (f"`{each.expected.split()[0]}` {each.observed}" for each in refusal.failures)
        return f"{refusal.outcomes[-1].artifact.ref.kind} gate", ", ".join(found)
    comparisons = read_verdict(report.verdict).comparisons if report.verdict else []
    measured = (each for each in comparisons if each.gain is not None)
    gains = (f"{each.name} {each.gain:+.2f} ({each.result})" for each in measured)
    return report.result, ", ".join(gains)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_flag(parser)
    parser.add_argument("--only", default="", help="a pattern for the cases' lines and names")
    arguments = parser.parse_args()
    switch_off_telemetry()
    data = arguments.data.resolve()
    cases = [*english_cases(data), *chinese_cases(data), *embedder_cases(data)]
    cases = [each for each in cases if re.search(arguments.only, f"{each.line.name} {each.name}")]
    misses = []

    def rows(scratch: Path, engines: Engines) -> Iterator[list[str]]:
        for case in cases:
            ending, grounds = try_case(case, scratch, engines)
            if ending.endswith("gate") if case.is_good else ending == "promote":
                misses.append(f"{case.line.name}: {case.name}")
            yield [case.line.name, case.name, "good" if case.is_good else "bad", ending, grounds]

    with tempfile.TemporaryDirectory() as scratch, Engines(Compute()) as engines:
        header = ["Champion", "Month or challenger", "Is", "Ends in", "Gains, or the failed check"]
        print_table("Retrains", header, rows(Path(scratch), engines))
    print(f"\nBad ones promoted, or good ones stopped by a gate: {'; '.join(misses) or 'none'}")


if __name__ == "__main__":
    main()
