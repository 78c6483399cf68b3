"""Runs the installed `danlu` command, as a user does."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.released.json_keys import require_released_keys
from tests.support import prose, write_jsonl

DANLU = str(Path(sys.executable).with_name("danlu"))

RECIPE = """\
name: tiny
corpus:
  sources:
    - {name: stories, path: text/*.jsonl}
tokenizer: {vocab_size: 340}
pretrain: {size: tiny, steps: 30, batch_size: 8, sequence_length: 32, learning_rate: 2e-3}
evaluate:
  tasks:
    - {name: topic, kind: classify, path: topic, epochs: 3}
"""


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def reused(self):
        assert self.status == 0, self.stderr
        return [kind for kind, each in self.json["artifacts"].items() if each["reused"]]


def danlu(*words, cwd=None, program=(DANLU,), **environment):
    done = subprocess.run(
        [*program, *map(str, words)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    ran = Ran(done.returncode, done.stdout, done.stderr)
    if "--json" in words and ran.stdout:
        require_released_keys(words, ran.json)
    return ran


def write_project(folder):
    """A recipe for the whole line, its text and its task. One story is there twice."""
    topics = ("sea", "farm")
    stories = [{"id": f"{t}-{n}", "text": prose(n, t)} for t in topics for n in range(100)]
    write_jsonl(folder / "text/stories.jsonl", [*stories, {"id": "copy", "text": prose(0)}])
    for split, seeds in (("train", range(500, 700)), ("dev", range(700, 725))):
        rows = [{"text": prose(n, t, sentences=2), "label": t} for n in seeds for t in topics]
        write_jsonl(folder / f"topic/{split}.jsonl", rows)
    (folder / "recipe.yaml").write_text(RECIPE)
    return folder / "recipe.yaml"


def write_decoys(folder):
    """Modules of the user's own, with the names of ours."""
    (folder / "flows").mkdir(parents=True)
    for name in ("tasks.py", "flows/__init__.py", "ray_train.py"):
        (folder / name).write_text("raise SystemExit('a decoy was imported')\n")
