"""Retraining on S3 with real engines and a kill, and in Chinese by every method."""

import math
import subprocess
import tarfile
import time

import pytest

from danlu import Workspace
from danlu.formats.verdict import read_verdict
from danlu.io.store import Store
from tests.command import DANLU, RECIPE, danlu
from tests.support import write_jsonl
from tests.tasks.retrain.support import Project, made_by, stories
from tests.webhooks import running_webhook


@pytest.fixture
def hook(monkeypatch):
    with running_webhook() as server:
        monkeypatch.setenv("DANLU_WEBHOOK_URL", server.url)
        yield server


def test_a_killed_retrain_is_told_of_by_the_next_one_which_promotes(tmp_path, s3_bucket, hook):
    def arrive(month, texts):
        write_jsonl(tmp_path / f"text/{month}.jsonl", [{"text": text} for text in texts])

    (tmp_path / "recipe.yaml").write_text(RECIPE.partition("evaluate:")[0])
    keys = (f"workspace={s3_bucket}", "corpus.holdout.share=0.1", "corpus.filters=none")
    words = [tmp_path / "recipe.yaml", "--json", *(f"--set={key}" for key in keys)]
    arrive(1, stories(0, 200))
    assert danlu("run", *words).reused == []
    assert str(Workspace(s3_bucket).get("model/tiny@champion").ref) == "model/tiny@1"
    quiet = danlu("retrain", *words)
    assert (quiet.json["result"], "Starting" in quiet.stderr) == ("nothing new", False)

    arrive(2, stories(200, 400))
    with subprocess.Popen([DANLU, "retrain", *words], stderr=subprocess.DEVNULL) as first:
        try:
            while not Store(s3_bucket).names("names/drift/tiny"):
                assert first.poll() is None
                time.sleep(0.2)
            assert danlu("retrain", *words).json["result"] == "busy"
            assert hook.events == []
        finally:
            first.kill()
    second = danlu("retrain", *words)
    assert "corpus" in second.reused
    assert (second.json["result"], second.json["champion"]) == ("promote", "model/tiny@2")
    assert [event["result"] for event in hook.events] == ["killed", "promote"]


@pytest.fixture(scope="module")
def paragraphs(real_data):
    with tarfile.open(real_data / "luxun/luxun.tar.gz", "r|gz") as archive:
        texts = [archive.extractfile(each).read().decode() for each in archive if each.isfile()]
    return [line for text in texts for line in text.splitlines() if 80 < len(line) < 300][:600]


@pytest.mark.parametrize(
    "method", ["bert", "roberta", "spanbert", "mpnet", "mass", "bart", "modernbert"]
)
def test_every_method_continues_on_chinese(tmp_path, paragraphs, method):
    project = Project(tmp_path, tokenizer={"vocab_size": 1000})
    keys = {
        "pretrain": {"method": method},
        "retrain": {"verdict": {"seeds": 1, "max_bytes": 10_000}},
    }
    project.add("01", paragraphs[:300])
    assert project.retrain(**keys).result == "first champion"
    project.add("02", paragraphs[300:])
    report = project.retrain(**keys)
    first, model = project.workspace.get("model/test@1"), made_by(report)["model"]
    assert model.manifest.settings["method"] == method
    assert model.metrics["initial_validation_loss"] < first.metrics["initial_validation_loss"] - 0.3
    new, old = read_verdict(report.verdict).comparisons
    assert new.interval and old.interval and new.gain != 0
    assert max(new.scores.values()) < math.log(1000) - 0.1  # both do better than chance
