"""A line whose text arrives by the month, and engines that do its work in this process."""

import random
import shutil
from functools import cache, partial
from types import SimpleNamespace

from danlu.recipe import parse_recipe
from danlu.recipe.recipe import Compute
from danlu.storage import champions
from danlu.workspace import Workspace
from tasks.core.workflow import reuse_only
from tasks.workflows.line import Line
from tasks.workflows.retrain import Retraining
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


class RayHere:
    def check(self, store):
        pass

    def map(self, requests, on_event=lambda *_: None, work=None):
        return [request.run(partial(on_event, n)) for n, request in enumerate(requests)]

    def divide(self, runs):
        return 1

    def train(self, request, on_event, work=None):
        return request.run(on_event)


HERE = SimpleNamespace(
    compute=Compute(), map=in_process, ray=RayHere(), start_ahead=lambda kinds: None
)


def run_here(runner):
    return runner.materialise(runner.inputs, HERE).unless_refused()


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
        outcomes = Line(self.recipe(**changes)).run(run_here, HERE)
        return {each.artifact.ref.kind: each for each in outcomes}

    def retrain(self, run=run_here, **changes):
        return Retraining(self.recipe(**changes)).run(run, HERE)

    def retrain_at_once(self, **changes):
        """Fails if it would need an engine."""
        return self.retrain(reuse_only, **changes)

    def plan_retrain(self, **changes):
        return Retraining(self.recipe(**changes)).rehearse()


# Cached, and not fixtures, so that tests in any folder share one training of each.
# `base` is the session's temporary folder.
@cache
def after_first_month(base):
    project = Project(base / "monthly")
    project.add("01", stories(0, 100))
    project.run()
    return project


@cache
def after_promotion(base):
    project = after_first_month(base).copy(base / "promoted")
    project.add("02", stories(100, 100))
    return project, project.retrain()


def made_by(report):
    return {each.artifact.ref.kind: each.artifact for each in report.outcomes}
