"""A study of one's own, through the command: side by side, killed, and resumed."""

import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

from danlu import Workspace
from tests.command import DANLU, danlu, write_project

STUDY = """\
seeds: 2
variants:
  usual:
  frozen: {pretrain: {learning_rate: 1e-9}, data: 0.5}
"""


def test_a_study_resumes_after_a_kill_and_tells_learning_from_none(tmp_path):
    recipe, study = write_project(tmp_path), tmp_path / "速率.yaml"
    study.write_text(STUDY)
    words = ["ablate", recipe, study, "--set", "evaluate.tasks.topic.mode=probe", "--json"]
    with subprocess.Popen([DANLU, *words], stderr=subprocess.PIPE, text=True) as first:
        assert "2 variants × 2 seeds, 7,680 tokens each, about" in first.stderr.readline()
        while not list(tmp_path.glob("workspace/judgements/model/*/*/1.json")):
            assert first.poll() is None, first.stderr.read()
            time.sleep(0.2)
        first.kill()
    [early, *_] = Workspace(tmp_path / "workspace").artifacts("model")

    ran = danlu(*words)
    assert ran.status == 0, ran.stderr
    result, workspace = ran.json, Workspace(tmp_path / "workspace")
    task, probe = result["measures"]
    assert task["name"] == "topic, accuracy"
    assert probe["variants"]["frozen"]["reading"] == "worse"
    assert len(set(probe["variants"]["usual"]["scores"])) == 2
    assert "| frozen |" in Path(result["table"]).read_text()
    assert ElementTree.parse(result["plot"]).getroot().tag.endswith("svg")
    assert workspace.get(early.ref).manifest == early.manifest
    counts = {
        kind: len(workspace.artifacts(kind)) for kind in ("corpus", "tokenizer", "tokens", "model")
    }
    assert counts == {"corpus": 1, "tokenizer": 1, "tokens": 2, "model": 4}
    assert danlu("verify", "--workspace", tmp_path / "workspace").status == 0
