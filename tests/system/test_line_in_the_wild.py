"""The whole line on S3, on a Prefect server of the user's, under Ctrl-C, and with no network."""

import os
import re
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import httpx
import psutil
import pytest

from danlu import Workspace
from danlu.io.store import Store
from danlu.processes import Child
from tests import isolation
from tests.command import DANLU, danlu, write_project


def test_the_line_runs_from_s3_to_s3_on_the_users_prefect_server(tmp_path, s3_bucket, s3_server):
    recipe = write_project(tmp_path)
    (Store(s3_bucket) / "in").upload_folder(tmp_path)
    overrides = [
        f"workspace={s3_bucket}/workspace",
        f"corpus.sources.0.path={s3_bucket}/in/text/*.jsonl",
        f"evaluate.tasks.0.path={s3_bucket}/in/topic",
        "compute.workers=2",
        "pretrain.steps=200",
    ]
    words = ["run", recipe, "--json", *(f"--set={override}" for override in overrides)]
    with Child("Prefect", "flows.embedded_server", environment={"PREFECT_HOME": "{folder}"}) as api:
        url = api.announcement()
        first, second = (danlu(*words, PREFECT_API_URL=url) for _ in range(2))
        assert first.status == 0, first.stderr
        flows, logs, artifacts = (
            httpx.post(f"{url}/{kind}/filter", json={}).json()
            for kind in ("flow_runs", "logs", "artifacts")
        )
    assert (first.reused, len(second.reused)) == ([], 5)
    assert "Starting" not in second.stderr
    assert [run["state_type"] for run in flows] == ["COMPLETED"] * 2
    built = {log["message"].split()[1]: log for log in logs if log["message"].startswith("Built")}
    assert len({log["task_run_id"] for log in built.values()}) == 5
    assert any(each["type"] == "progress" and "loss" in each["description"] for each in artifacts)
    workspace = Workspace(f"{s3_bucket}/workspace")
    model = workspace.get("model/tiny")
    assert model.manifest.flow_run == built["model/tiny@1:"]["flow_run_id"]
    assert s3_server not in f"{flows}{logs}{model.manifest}"
    exported = danlu("export", "model/tiny", tmp_path / "out", "--workspace", workspace.store.url)
    assert exported.status == 0
    assert (tmp_path / "out/model.safetensors").read_bytes() == model.store.read(
        "hf/model.safetensors"
    )


def marked_processes(mark):
    """Whatever a run started inherits its environment, however it was detached."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("DANLU_TEST_MARK") == mark:
                found.append(process)
    return found


def test_ctrl_c_leaves_no_process_and_the_next_run_goes_on(tmp_path):
    write_project(tmp_path)
    words = ["run", "recipe.yaml", "--json", "--until=model", "--set=pretrain.steps=1000"]
    words += ["--set=pretrain.checkpoint_every=20"]
    mark, work = uuid.uuid4().hex, Store(str(tmp_path / "workspace/work/model"))
    run = subprocess.Popen(
        [DANLU, *words],
        cwd=tmp_path,
        env=os.environ | {"DANLU_TEST_MARK": mark},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background jobs inherit an ignored SIGINT, and these tests may be one.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not any(re.search(r"checkpoints/\d+\.json", path) for path in work.walk()):
        assert run.poll() is None, run.stderr.read()
        time.sleep(0.1)
    started = psutil.Process(run.pid).children(recursive=True) + marked_processes(mark)
    assert len(started) > 10
    os.killpg(run.pid, signal.SIGINT)
    errors = run.communicate(timeout=120)[1]
    assert (run.returncode, "Traceback" in errors) == (130, False), errors
    assert [process for process in started if process.is_running()] + marked_processes(mark) == []
    again = danlu(*words, cwd=tmp_path)
    assert again.reused == ["corpus", "tokenizer", "tokens"]
    assert again.json["artifacts"]["model"]["metrics"]["resumed_from_step"] >= 20


def test_the_line_tries_no_other_host(tmp_path):
    """In a namespace with only loopback, the kernel counts every try to reach anything else."""
    write_project(tmp_path)
    script = (
        '"$0" run recipe.yaml --set compute.workers=2 >&2 && cat /proc/net/snmp /proc/net/snmp6'
    )
    program = (sys.executable, isolation.__file__, "--strict", "sh", "-c", script, DANLU)
    ran = danlu(
        program=program, cwd=tmp_path, HF_HUB_OFFLINE="0", AWS_EC2_METADATA_DISABLED="false"
    )
    if ran.status == isolation.UNAVAILABLE:
        pytest.skip("needs network namespaces")
    assert ran.status == 0, ran.stderr
    names, counts = (line.split() for line in ran.stdout.splitlines()[:2])
    assert dict(zip(names, counts, strict=True))["OutNoRoutes"] == "0"
    assert [line.split()[1] for line in ran.stdout.splitlines() if "Ip6OutNoRoutes" in line] == [
        "0"
    ]
