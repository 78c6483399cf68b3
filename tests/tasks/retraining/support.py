"""A line whose text arrives by the month, and engines that do its work in this process."""

import pkgutil
import random
import shutil
from functools import partial
from types import SimpleNamespace

from danlu.recipe import parse_recipe
from danlu.recipe.recipe import Compute
from danlu.storage import champions
from danlu.workspace import Workspace
from tasks.line import Line
from tasks.outcomes import GateRefusedError
from tasks.retraining.entry import retrain_once, retrain_without_work
from tasks.retraining.passes import Pass
from tests.support import prose, write_jsonl
from tests.tasks.corpus.growing import in_process

KEYS = {
    "name": "test",
    "corpus": {
        "sources": [{"name": "wire", "path": "wire"}],
        "filters": "none",
        "holdout": {"share": 0.2},
    },
    "tokenizer": {"vocab_size": 400},
    "pretrain": {"steps": 30, "batch_size": 8, "sequence_length": 32, "learning_rate": 2e-3},
    "retrain": {"min_new_bytes": 5000, "old_share": 0.5, "verdict": {"seeds": 1}},
}


def _call_each(function, payloads, on_event=lambda *_: None, work=None):
    call = pkgutil.resolve_name(function)
    return [call(payload, partial(on_event, n)) for n, payload in enumerate(payloads)]


HERE = SimpleNamespace(
    compute=Compute(),
    map=in_process,
    ray=SimpleNamespace(
        check=lambda store: None,
        map=_call_each,
        train=lambda function, payload, emit, work=None: pkgutil.resolve_name(function)(
            payload, emit
        ),
    ),
)


def run_here(runner):
    outcome = runner.materialise(runner.inputs_among({}), HERE)
    if outcome.artifact.status == "refused":
        raise GateRefusedError([outcome])
    return outcome


def stories(start, count, topics=("sea", "farm")):
    return [prose(n, topics[n % len(topics)], 6) for n in range(start, start + count)]


def garbage(count):
    dice = random.Random(0)
    return [dice.randbytes(150).hex(" ", 3) for _ in range(count)]


class Project:
    def __init__(self, folder, **sections):
        self.folder, self.keys = folder, KEYS | sections

    def copy(self, folder):
        return Project(shutil.copytree(self.folder, folder / "project"), **self.keys)

    @property
    def workspace(self):
        return Workspace(self.folder / "workspace")

    @property
    def history(self):
        return [(move.model, move.how) for move in champions.moves(self.workspace, "test")]

    def add(self, month, texts):
        rows = [{"id": f"{month}-{n}", "text": text} for n, text in enumerate(texts)]
        return write_jsonl(self.folder / f"wire/{month}.jsonl", rows)

    def recipe(self, **changes):
        changed = {key: self.keys.get(key, {}) | value for key, value in changes.items()}
        return parse_recipe(self.keys | changed, self.folder)

    def run(self, **changes):
        line, made = Line(self.recipe(**changes)), Pass(run_here)
        line.open()
        made.make_all(line.runners)
        line.close(made.outcomes)
        return {each.artifact.ref.kind: each for each in made.outcomes}

    def retrain(self, run=run_here, **changes):
        return retrain_once(self.recipe(**changes), run)

    def retrain_at_once(self, **changes):
        report = retrain_without_work(self.recipe(**changes))
        assert report, "it would have needed an engine"
        return report


def made_by(report):
    return {each.artifact.ref.kind: each.artifact for each in report.outcomes}
