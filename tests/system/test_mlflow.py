"""Tracking, against a real MLflow server."""

import os
import signal
import socket
import subprocess
import sys
import time

import httpx
import pytest

import danlu
from danlu import Workspace, progress
from tasks.core.tracking import Tracker
from tests.command import danlu as command
from tests.command import write_project
from tests.histories import made


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mlflow"), free_port()
    flags = f"--backend-store-uri sqlite:///mlflow.db --workers 1 --host 127.0.0.1 --port {port}"
    process = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *flags.split()],
        cwd=folder,
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        start_new_session=True,
    )
    try:
        url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 300
        while not answers(url):
            assert process.poll() is None and time.monotonic() < deadline, "MLflow did not start"
            time.sleep(0.3)
        yield url
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def answers(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.fixture
def client(server, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    return MlflowClient(server)


def runs(client, experiment):
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def test_a_run_sends_its_settings_curves_scores_and_refs_once(tmp_path, client):
    recipe = write_project(tmp_path)
    ran = command("run", recipe, "--json")
    assert ran.status == 0, ran.stderr
    artifacts = ran.json["artifacts"]
    danlu.run(recipe)  # reuses everything, and has nothing to add
    (run,) = runs(client, "tiny")
    assert (run.info.run_name, run.info.status) == ("model/tiny@1", "FINISHED")
    for kind in ("corpus", "tokenizer", "tokens", "model", "evaluation"):
        assert run.data.tags[f"danlu.{kind}"] == artifacts[kind]["ref"]
    assert "0.002" in [v for key, v in run.data.params.items() if key.endswith("learning_rate")]
    model, scores = (artifacts[kind]["metrics"] for kind in ("model", "evaluation"))
    curve = client.get_metric_history(run.info.run_id, "validation_loss")
    steps = sorted(point.step for point in curve)
    assert (steps[0], steps[-1]) == (0, 30) and len(set(steps)) == len(steps)
    assert run.data.metrics["validation_loss"] == pytest.approx(model["validation_loss"], abs=1e-3)
    assert run.data.metrics["topic/accuracy"] == scores["tasks"]["topic"]["accuracy"]


class Ear(list):
    said = list.append


def test_what_a_server_missed_is_sent_by_the_next_run(tmp_path, client, monkeypatch):
    workspace = Workspace(tmp_path)
    workspace.initialise()
    model = made(workspace, "model", "missed.v2", settings={"method": "bert"})
    scores = {"tasks": {"检索": {"ndcg@10": 41.5, "undefined": None}}}
    evaluation = made(workspace, "evaluation", "missed.v2", {"model": model}, scores)
    comparison = {"name": "new text", "subject": "new text", "metric": "loss", "examples": 9}
    comparison |= {"seeds": 1, "gain": 1.5, "result": "better", "reason": ""}
    ruling = {"answer": "promote", "reasons": [], "models": {}, "champion_move": 1}
    ruling["comparisons"] = [comparison]
    verdict = made(workspace, "verdict", "missed.v2", {"model": model}, ruling)

    def send():
        with progress.listening(ear := Ear()):
            tracker = Tracker(workspace, "missed.v2")
            for artifact in (model, evaluation, verdict):
                tracker.record(artifact)
        return ear

    with monkeypatch.context() as away:
        away.setenv("MLFLOW_TRACKING_URI", f"http://user:s3cret@127.0.0.1:{free_port()}")
        (warning,) = send()
    assert "model/missed.v2@1" in warning and "s3cret" not in warning
    assert send() == []
    (run,) = runs(client, "missed.v2")
    assert run.data.params == {"method": "bert"}
    assert run.data.metrics == {"检索/ndcg_10": 41.5, "gain/new text": 1.5}
    assert run.data.tags["danlu.verdict.answer"] == "promote"
