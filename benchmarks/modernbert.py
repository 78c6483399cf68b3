"""What `modernbert` reaches beside `roberta`, for the CPU time that each is given.

python -m benchmarks.modernbert DATA FOLDER [--text english chinese] [--only rates reach tasks]

Each run is a recipe's own, at tiny size, trained in this process on one thread. FOLDER keeps the
runs, so a benchmark that is stopped goes on.
"""

import argparse
import json
import math
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
import torch

import danlu
from benchmarks.timing import print_table
from benchmarks.trainer_jobs import TimeTransformers
from danlu.formats.tokenizer import read_vocabulary
from danlu.recipe import Recipe, parse_recipe
from danlu.recipe.evaluate import Evaluate
from danlu.storage import Artifact, digest_of
from ray_train.data.shards import Text, TrainingText, index_shard, list_shards
from ray_train.data.stream import describe_validation
from ray_train.finetune.job import JobInputs
from ray_train.finetune.masked_lm import held_out_loss
from ray_train.pretrain.job import Folder, TrainingJob
from ray_train.pretrain.trainer import pretrain
from tasks.downstream.kind import Setup
from tasks.downstream.kinds import read_task
from tasks.downstream.model import ModelFacts
from tasks.model.job import optimisation_of
from tasks.model.settings import settings_for

_TOKENS = {"english": 3_000_000, "chinese": 2_000_000}  # for RoBERTa
_LENGTH, _PROBE_TOKENS, _SEEDS = 128, 50_000, (1, 2, 3)
_SOURCES: dict[str, list[dict[str, str]]] = {
    "english": [{"path": "reuters-monthly/*.jsonl.gz"}, {"path": "gutenberg"}],
    "chinese": [
        {"path": "luxun/luxun.tar.gz"},
        {"path": "labelled/tnews/unlabeled.json.gz", "text_field": "sentence"},
    ],
}
_TASKS: dict[str, dict[str, dict[str, Any]]] = {
    "english": {
        "SST-2": {"kind": "glue", "path": "glue/SST-2", "max_train_examples": 20_000, "epochs": 1},
        "ChemProt": {"kind": "classify", "path": "labelled/chemprot", "epochs": 2},
    },
    "chinese": {"TNEWS": {"kind": "classify", "path": "labelled/tnews", "epochs": 5}},
}


class Run(NamedTuple):
    folder: Path
    cpu_seconds: float
    loss: float  # by the common probe


@dataclass
class Bench:
    data: Path
    folder: Path
    text: str

    @property
    def tokens(self) -> int:
        return _TOKENS[self.text]

    def recipe(self, seed: int = 1, **pretrain: Any) -> Recipe:
        sources = [each | {"name": f"text{n}"} for n, each in enumerate(_SOURCES[self.text])]
        level = {"level": "character"} if self.text == "chinese" else {}
        given = {
            "name": self.text,
            "seed": seed,
            "workspace": str(self.folder / "workspace"),
            "corpus": {"sources": sources},
            "tokenizer": {"vocab_size": 8192, **level},
            "pretrain": {"size": "tiny", "sequence_length": _LENGTH, "batch_size": 16, **pretrain},
        }
        return parse_recipe(given, self.data)

    @cached_property
    def built(self) -> dict[str, Artifact]:
        outcomes = danlu.run(self.recipe(), "tokens").detail
        return {each.artifact.ref.kind: each.artifact for each in outcomes}

    def job(self, recipe: Recipe, scratch: str) -> TrainingJob:
        tokens, tokenizer = self.built["tokens"], self.built["tokenizer"]
        vocabulary = read_vocabulary(tokens.store)
        settings = settings_for(recipe, tokens.metrics["train_tokens"], vocabulary, None)

        def packed(packing: str) -> TrainingText:
            text = Text(
                url=tokens.store.url,
                shards=list_shards(tokens, "train"),
                vocabulary=vocabulary,
                packing=packing,
                sequence_length=_LENGTH,
                seed=recipe.seed,
            )
            store = danlu.Workspace(recipe.workspace).store / "cache/packing"
            indexes = [index_shard(text, shard, store) for shard in text.shards]
            return TrainingText(**dict(text), index_url=store.url, indexes=indexes, shares=None)

        text = packed(settings.switches.packing)
        return TrainingJob(
            **{key: getattr(settings, key) for key in ("method", "switches", "shape", "dropout")},
            optimisation=optimisation_of(settings, text, packed("full-sentences")),
            execution=recipe.pretrain.execution,
            text=text,
            validation=describe_validation(tokens, _LENGTH, 1, 2000, text.packing),
            tokenizer=Folder(url=tokenizer.store.url, files=tokenizer.manifest.files),
            work_url=scratch,
            output_url="",
        )

    def train(self, seed: int = 1, **keys: Any) -> Run:
        with tempfile.TemporaryDirectory() as scratch:
            job = self.job(self.recipe(seed, **keys), scratch)
            folder = self.folder / digest_of(job.model_dump(mode="json", exclude={"work_url"}))
            if not (note := folder / "run.json").exists():
                started = time.process_time()
                pretrain(job.model_copy(update={"output_url": str(folder)}), lambda _: None)
                seconds = time.process_time() - started
                sample = describe_validation(self.built["tokens"], _LENGTH, 1, _PROBE_TOKENS)
                loss = held_out_loss(_inputs(folder / "hf"), sample)["loss"]
                note.write_text(json.dumps([seconds, loss]))
        return Run(folder / "hf", *json.loads(note.read_text()))

    def score(self, run: Run, name: str, seed: int) -> float:
        if not (note := run.folder.with_name(f"{name}.json")).exists():
            keys = _TASKS[self.text][name]
            path = str(self.data / keys["path"])
            kind = read_task(Evaluate(tasks=[keys | {"name": "task", "path": path}]).tasks[0])
            plan = kind.plan(Setup(ModelFacts(width=128, max_length=_LENGTH), seed, on_gpu=False))
            dev = plan.unscored or plan.scored  # no test split, since these choose a default
            result = plan.jobs[0].run(_inputs(run.folder, plan.train, dev))
            scores = kind.score(dev, result["epochs"][-1])
            note.write_text(json.dumps(scores[kind.metrics[0]]))
        return float(note.read_text())

    def roberta(self, seed: int, **keys: Any) -> Run:
        return self.train(seed, method="roberta", tokens=self.tokens, **keys or self.tuned)

    @cached_property
    def rates(self) -> dict[float, Run]:
        """RoBERTa's first seed, at rates that double, until the best has a worse on each side."""
        tried = {rate: self.roberta(1, learning_rate=rate) for rate in (2e-3, 1e-3)}
        while (best := min(tried, key=lambda rate: tried[rate].loss)) in (min(tried), max(tried)):
            rate = best / 2 if best == min(tried) else best * 2
            tried[rate] = self.roberta(1, learning_rate=rate)
        return dict(sorted(tried.items()))

    @property
    def tuned(self) -> dict[str, float]:
        return {"learning_rate": min(self.rates, key=lambda rate: self.rates[rate].loss)}

    def seconds_to_reach(self, loss: float, seed: int) -> float:
        """Between whole runs, each with its own decay, of the two budgets on either side."""
        runs, tokens = [], self.tokens // 6
        while len({run.loss <= loss for run in runs}) < 2:
            runs.append(self.train(seed, method="modernbert", tokens=tokens))
            tokens = tokens // 2 if runs[-1].loss <= loss else tokens * 2
        better, worse = sorted(runs[-2:], key=lambda run: run.loss)
        times = np.log([better.cpu_seconds, worse.cpu_seconds])
        return math.exp(np.interp(loss, [better.loss, worse.loss], times))

    def trainer_seconds(self) -> float:
        """`Trainer` on RoBERTa's batches, which teach it the same. 40 of its steps are timed."""
        job = self.job(self.recipe(method="roberta", steps=45), "")
        return self.tokens / TimeTransformers(job=job, warm_up=5).run(print).tokens_per_second


def _inputs(folder: Path, train: Any = (), asked: Any = ()) -> JobInputs:
    return JobInputs(folder, False, [*train], [*asked], {}, lambda _: None)


def rate_rows(bench: Bench) -> Iterator[list[object]]:
    for rate, run in bench.rates.items():
        yield [bench.text, rate, f"{run.loss:.3f}", run.cpu_seconds]


def reach_rows(bench: Bench) -> Iterator[list[object]]:
    theirs, trainer = [bench.roberta(seed) for seed in _SEEDS], bench.trainer_seconds()
    loss, seconds = mean(run.loss for run in theirs), mean(run.cpu_seconds for run in theirs)
    each = [bench.seconds_to_reach(loss, seed) for seed in _SEEDS]
    shares = [f"{mean(each) / whole:.3f} of {whole:.0f} s" for whole in (seconds, trainer)]
    yield [bench.text, f"{loss:.3f}", _spread(each), *shares]


def task_rows(bench: Bench) -> Iterator[list[object]]:
    runs = {"roberta": [bench.roberta(seed) for seed in _SEEDS]}
    seconds = mean(run.cpu_seconds for run in runs["roberta"])
    for optimizer in ("adamw", "muon"):
        keys: dict[str, Any] = {"method": "modernbert", "optimizer": optimizer}
        trial = bench.train(tokens=bench.tokens // 6, **keys)
        tokens = int(bench.tokens // 6 * seconds / trial.cpu_seconds // 1e5 * 1e5)
        runs[optimizer] = [bench.train(seed, tokens=tokens, **keys) for seed in _SEEDS]
    for name, own in runs.items():
        cost, loss = mean(run.cpu_seconds for run in own), mean(run.loss for run in own)
        for task in _TASKS[bench.text]:
            scores = [bench.score(run, task, seed) for run, seed in zip(own, _SEEDS, strict=True)]
            yield [task, name, cost, f"{loss:.3f}", _spread(scores)]


def _spread(values: list[float]) -> str:
    return f"{mean(values):.1f} ({min(values):.1f} to {max(values):.1f})"


_TABLES = {
    "rates": (rate_rows, ["Text", "RoBERTa's rate", "Loss", "CPU seconds"]),
    "reach": (reach_rows, ["Text", "Loss", "Seconds", "Of roberta's", "Of Trainer's"]),
    "tasks": (task_rows, ["Task", "Model", "CPU seconds", "Loss", "Score"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--text", nargs="+", choices=_SOURCES, default=[*_SOURCES])
    parser.add_argument("--only", nargs="+", choices=_TABLES, default=[*_TABLES])
    given = parser.parse_args()
    torch.set_num_threads(1)
    benches = [Bench(given.data.absolute(), given.folder.absolute(), each) for each in given.text]
    for name in given.only:
        rows, header = _TABLES[name]
        print_table(name, header, (row for bench in benches for row in rows(bench)))


if __name__ == "__main__":
    main()
