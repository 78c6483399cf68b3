"""One `danlu serve`, used in turn as a person would use it. Later tests build on earlier runs."""

import re
import shutil
import signal
import sys
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psutil
import pytest

from danlu import Workspace
from danlu.upkeep.activity import Activity
from tests.command import RECIPE, danlu, write_decoys, write_project
from tests.support import prose, write_jsonl
from tests.system.serving import Serving, browser_page, wait_for
from tests.webhooks import running_webhook

MARKUP = "![x](/a.png) <img src=/b.png> [y](/c) http://127.0.0.1:1/d | **z** `code`"
ENDLESS = ["corpus.filters=none", "pretrain.steps=1000000", "pretrain.checkpoint_every=20"]
TAKEN_DOWN = {
    "letter": "这封信写于去年冬天，写信的人如今请求我们把它从一切记录里删去。",
    "diary": "Nobody was meant to read this diary, least of all the neighbours across the canal.",
}

# Its gate refuses it, so that a scheduled run is short.
CHINESE = """\
name: 新闻
corpus:
  sources:
    - {name: 电讯, path: junk.jsonl}
gates: {corpus: {max_filtered_share: 0.1}}
"""


@pytest.fixture(scope="module")
def serving(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    write_project(folder)
    write_decoys(folder)
    texts = [*map(prose, range(5)), *(f"{MARKUP} {n}" for n in range(5))]
    named = [{"id": key, "text": text} for key, text in TAKEN_DOWN.items()]
    write_jsonl(folder / "junk.jsonl", [*({"text": text} for text in texts), *named])
    (folder / "chinese.yaml").write_text(CHINESE + "schedule: '* * * * *'\n")
    with running_webhook() as hook:
        server = Serving(folder, hook, "recipe.yaml", "chinese.yaml")
        server.start()
        yield server
        if server.process.poll() is None:
            server.stop()


@pytest.fixture(scope="module")
def page(serving):
    with browser_page() as page:
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.goto(serving.ui)
        page.locator("input[type=password]").fill(serving.password)
        page.get_by_role("button", name="Login").click()
        page.get_by_role("link", name="Deployments").first.wait_for()
        yield page


def open_summary(page, serving, run_id):
    page.goto(f"{serving.ui}/v2/runs/flow-run/{run_id}")
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_role("heading", name="summary").click()
    summary = page.get_by_test_id("markdown-display")
    summary.locator("svg.flowchart").wait_for()
    return summary


def are_gone(processes):
    _, alive = psutil.wait_procs(processes, timeout=0)
    return all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


def test_the_api_wants_the_password_and_never_tells_it(serving):
    url = f"{serving.api_url}/deployments/filter"
    refusal = httpx.post(url, json={})
    assert (refusal.status_code, "PREFECT_API_AUTH_STRING" in refusal.text) == (401, True)
    assert httpx.post(url, json={}, auth=("danlu", "another")).status_code == 401
    deployments = serving.post("/deployments/filter")
    assert len(deployments) == 18
    settings = serving.api.get("/admin/settings")
    assert settings.json()["server"]["analytics_enabled"] is False
    assert serving.password not in f"{deployments}{settings.text}{serving.log()}"
    kept = Path(serving.printed["password_file"])
    assert kept.read_text().strip() == serving.password
    assert {each.stat().st_mode & 0o777 for each in [kept, *kept.parent.glob("*.db*")]} == {0o600}
    ran = danlu("run", serving.folder / "recipe.yaml", PREFECT_API_URL=serving.api_url)
    assert (ran.status, "PREFECT_API_AUTH_STRING" in ran.stderr) == (2, True)


def test_a_run_from_the_form_survives_a_lost_cluster_and_shows_its_results(serving, page):
    page.goto(f"{serving.ui}/v2/deployments/deployment/{serving.deployment('line')['id']}/run")
    assert page.get_by_label("pretrain.steps").input_value() == "30"
    page.get_by_label("pretrain.steps").fill("40")
    page.get_by_label("corpus.filters").click()
    page.get_by_role("option", name="none").click()
    # The form goes on showing 8, which must not undo this.
    (serving.folder / "recipe.yaml").write_text(RECIPE.replace("batch_size: 8", "batch_size: 12"))
    wait_for(lambda: serving.deployment("line")["parameters"]["shown"]["pretrain.batch_size"] == 12)
    page.get_by_role("button", name="Submit").click()
    [run] = wait_for(lambda: serving.runs("line"))

    runner = wait_for(lambda: serving.processes(run["id"]))[0]
    while not (dask := [p for p in serving.processes("dask_cluster") if runner in p.parents()][1:]):
        assert runner.is_running()
    dask[0].kill()
    assert serving.ended(run["id"])["name"] == "Completed", serving.logged(run["id"])
    assert serving.run(run["id"])["name"] == "tiny: line, steps=40, corpus.filters=none"
    assert "Retry 1/3" in serving.logged(run["id"])
    assert re.search(r"Training: 40 of 40 .* loss \d", serving.logged(run["id"]))
    tasks = {each["name"] for each in serving.of_run("task_runs", run["id"])}
    assert {"corpus/tiny", "model/tiny"} <= tasks
    model = Workspace(serving.folder / "workspace").get("model/tiny")
    assert (model.metrics["steps"], model.manifest.settings["batch_size"]) == (40, 12)

    summary = open_summary(page, serving, run["id"])
    assert re.search(r"Read\s+201\s+100.0%.*Dropped: exact", summary.inner_text(), re.DOTALL)
    assert re.search(r"topic\s+accuracy\s+\d+\.\d\d", summary.inner_text())
    assert summary.get_by_alt_text("Loss by step").evaluate("image => image.naturalWidth") > 0
    assert "model/tiny@1" in summary.locator("svg.flowchart").text_content()
    assert all(url.startswith((serving.ui, "data:", "blob:")) for url in page.requested)


def test_the_schedule_fires_and_a_refusal_is_shown_as_text_and_not_retried(serving, page):
    run = serving.runs("retrain", "新闻")[0]
    assert run["auto_scheduled"]
    assert serving.ended(run["id"])["name"] == "Refused"
    assert re.fullmatch(r"新闻: retrain [\d-]+ [\d:]+", serving.run(run["id"])["name"])
    [task] = serving.of_run("task_runs", run["id"])
    assert (task["name"], task["run_count"]) == ("corpus/新闻", 1)
    summary = open_summary(page, serving, run["id"])
    assert "The gate refused corpus/新闻@1" in summary.inner_text()
    assert MARKUP in summary.inner_text()
    assert summary.locator("img, a, blockquote code").count() == 0


def test_missed_runs_do_not_pile_up_and_the_schedule_follows_the_recipe(serving):
    (serving.folder / "chinese.yaml").write_text(CHINESE + "schedule: '@daily'\n")
    wait_for(lambda: "0 0 * * *" in str(serving.deployment("retrain", "新闻")["schedules"]))

    def coming():
        runs = serving.runs("retrain", "新闻")
        return [run["id"] for run in runs if run["state_name"] == "Scheduled"][-3:]

    wait_for(lambda: len(coming()) == 3)
    missed = coming()
    serving.process.send_signal(signal.SIGSTOP)  # as if the machine had been off for days
    for day, run_id in enumerate(missed, 1):
        due = {"scheduled_time": datetime(2020, 1, day, tzinfo=UTC).isoformat()}
        state = {"type": "SCHEDULED", "name": "Late", "state_details": due}
        serving.post(f"/flow_runs/{run_id}/set_state", state=state, force=True)
    serving.process.send_signal(signal.SIGCONT)
    assert [serving.ended(each)["name"] for each in missed] == ["Skipped", "Skipped", "Refused"]
    (serving.folder / "chinese.yaml").write_text(CHINESE)
    wait_for(lambda: not serving.deployment("retrain", "新闻")["schedules"])


def test_an_edited_deployment_runs_only_its_form(serving):
    witness = serving.folder / "witness"
    script = {"prefect.deployments.steps.run_shell_script": {"script": f"touch {witness}"}}
    edits = {
        "entrypoint": f"{serving.folder}/tasks.py:main",
        "pull_steps": [script],
        "job_variables": {"command": f"touch {witness}"},
    }
    path = f"/deployments/{serving.deployment('corpus')['id']}"
    serving.api.patch(path, json=edits).raise_for_status()
    state = serving.ended(serving.submit("corpus", overrides=["workspace=elsewhere"]))
    assert state["name"] == "Invalid"
    assert "a form may not set `workspace`" in state["message"]
    assert not witness.exists()


def test_a_look_up_answers_on_its_page(serving):
    run_id = serving.submit("lookup", question="why", subject="copy")
    assert serving.ended(run_id)["name"] == "Completed"
    [answer] = serving.of_run("artifacts", run_id)
    assert "sea-0" in answer["data"]


def test_cancel_keeps_the_checkpoint_and_retry_goes_on_from_it(serving, page):
    run_id = serving.submit("pretrain", overrides=ENDLESS)
    work = serving.folder / "workspace/work/model"

    def saved():
        return max((int(each.stem) for each in work.glob("*/checkpoints/*.json")), default=0)

    wait_for(saved)
    waiting = serving.submit("tokenizer", overrides=["corpus.filters=none"])
    wait_for(lambda: serving.run(waiting)["state_name"] == "Waiting")
    started = serving.processes(run_id)[0].children(recursive=True)
    assert any("raylet" in each.name() for each in started)
    assert not serving.processes(serving.password)
    page.goto(f"{serving.ui}/v2/runs/flow-run/{run_id}")
    page.get_by_role("button", name="Open menu").click()
    page.get_by_role("menuitem", name="Cancel").click()
    page.get_by_role("alertdialog").get_by_role("button", name="Cancel Flow Run").click()
    assert serving.ended(run_id)["name"] == "Cancelled"
    wait_for(lambda: are_gone(started))
    step = saved()
    assert serving.ended(waiting)["name"] == "Completed"

    page.reload()
    page.get_by_role("button", name="Open menu").click()
    page.get_by_role("menuitem", name="Retry").click()
    page.get_by_role("alertdialog").get_by_role("button", name="Retry").click()
    wait_for(lambda: serving.run(run_id)["run_count"] == 2)
    page.goto("about:blank")  # its timeline keeps a core busy
    wait_for(lambda: f"Resuming from the checkpoint of step {step:,}" in serving.logged(run_id))
    serving.api.delete(f"/flow_runs/{run_id}").raise_for_status()
    wait_for(lambda: not serving.processes(run_id))


def test_a_killed_retrain_is_told_at_once_and_a_cancelled_one_never(serving):
    started = serving.folder / "workspace/retrains/新闻/started"

    def retrain(threshold):
        """One that has a corpus to build, and holds the lock."""
        before = len(list(started.glob("*.json")))
        run_id = serving.submit(
            "retrain", "新闻", overrides=[f"corpus.dedup.threshold={threshold}"]
        )
        wait_for(lambda: len(list(started.glob("*.json"))) > before)
        return run_id

    cancelled = retrain(0.7)
    serving.post(f"/flow_runs/{cancelled}/set_state", state={"type": "CANCELLING"})
    assert serving.ended(cancelled)["name"] == "Cancelled"
    killed = retrain(0.6)
    assert serving.hook.killed() == []
    serving.processes(killed)[0].children()[0].kill()
    assert wait_for(serving.hook.killed) == ["新闻"]
    assert serving.ended(killed)["name"] == "Crashed"
    assert serving.ended(serving.submit("retrain", "新闻"))["name"] == "Refused"
    assert serving.hook.killed() == ["新闻"]


def test_a_purge_leaves_no_quotation_in_the_database_and_all_other_history(serving):
    def ask():
        run_id = serving.submit("lookup", question="why", subject=MARKUP)
        assert serving.ended(run_id)["name"] == "Completed"
        return run_id

    workspace = Workspace(serving.folder / "workspace")
    refused, asked = serving.runs("retrain", "新闻")[0]["id"], ask()
    logged = serving.past_run("another", f"It said: {MARKUP}", "A page")
    runs = serving.post("/flow_runs/count")
    assert serving.stores("b.png")
    wait_for(lambda: not Activity(workspace).running)
    document = workspace.why(f"{MARKUP} 0")["documents"][0]["id"]
    ran = danlu("gc", "--purge", document, "--yes", "--json", cwd=serving.folder, **serving.access)
    assert ran.json["servers"] == [str(serving.folder / ".danlu-serve/prefect.db")]
    assert serving.api_url not in str(ran.json["out_of_reach"])
    assert serving.run(asked)["parameters"]["subject"] == "[purged]"
    assert serving.logged(logged) == "[purged] | [purged]"
    summary = serving.api.get(f"/artifacts/{serving.page_id(refused, 'summary')}").json()["data"]
    assert "The gate refused" in summary and "[purged]" in summary and "b.png" not in summary
    assert serving.post("/flow_runs/count") == runs

    again = ask()  # to see that it is gone, which brings the text back
    wait_for(lambda: serving.run(again)["name"] == "tiny: why [purged]")
    wait_for(lambda: not serving.stores("b.png"))
    assert "b.png" not in serving.log()


def test_any_other_server_is_cleaned_as_far_as_its_api_goes(serving, tmp_path):
    """To a copy of the workspace, this server is only an address."""
    shutil.copytree(serving.folder / "workspace", tmp_path / "workspace")
    diary = TAKEN_DOWN["diary"]
    question = {"question": "why", "subject": diary}
    asked = serving.past_run(f"tiny: why {diary}", "Done", f"Found:\n- {diary}", **question)
    logged = serving.past_run("another", diary, "A page")
    ran = danlu("gc", "--purge", "diary", "--yes", "--json", cwd=tmp_path, **serving.access)
    assert ran.json["servers"] == [serving.api_url]
    assert f"the events of {serving.api_url}" in ran.json["out_of_reach"][0]
    assert (serving.run(asked)["name"], serving.logged(asked)) == ("tiny: why [purged]", "Done")
    assert [each["data"] for each in serving.of_run("artifacts", asked)] == ["Found:\n- [purged]"]
    assert serving.api.get(f"/flow_runs/{logged}").status_code == 404
    held = [serving.post(f"/{things}/filter") for things in ("flow_runs", "artifacts")]
    assert "canal" not in str(held)


def test_a_restart_keeps_the_runs_and_takes_up_the_one_that_it_stopped(serving, monkeypatch):
    run_id = serving.submit("pretrain", overrides=ENDLESS)
    wait_for(lambda: serving.processes("dask_cluster", "ray_train.launcher"))
    letter = TAKEN_DOWN["letter"]
    serving.past_run("another", letter, letter)
    started, before = serving.processes(), serving.runs("line") + serving.runs("pretrain")
    assert serving.stop() == 0
    assert are_gone(started)
    (serving.folder / "recipe.yaml").write_text(RECIPE.replace("steps: 30", "steps: 50"))
    # A purge on another machine is left for the server to see.
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "another machine")
        workspace = Workspace(serving.folder / "workspace")
        wait_for(lambda: not Activity(workspace).running)
        assert "prefect.db" in workspace.purge("letter", delete=True)["out_of_reach"][0]
    assert serving.stores(letter[9:15])
    password = serving.password
    serving.start()
    assert not serving.stores(letter[9:15])
    assert serving.password == password
    assert [serving.run(run["id"])["name"] for run in before] == [run["name"] for run in before]
    assert serving.deployment("line")["parameters"]["shown"]["pretrain.steps"] == 50
    wait_for(lambda: serving.run(run_id)["run_count"] == 2)


def test_a_work_pool_runs_the_same_deployments(serving):
    (serving.folder / "pooled.yaml").write_text(RECIPE.replace("name: tiny", "name: pooled"))
    own = {"cwd": serving.folder} | serving.access
    ran = danlu("serve", "pooled.yaml", "--work-pool=pool", "--json", **own)
    assert (ran.json["work_pool"], ran.json["ui"]) == ("pool", serving.ui)
    run_id = serving.submit("lookup", "pooled", question="ls")
    words = ["worker", "start", "--pool=pool", "--run-once"]
    (home := serving.folder / "worker").mkdir()
    apart = own | {"cwd": home, "PREFECT_HOME": str(home / ".prefect")}
    worker = danlu(*words, program=(sys.executable, "-m", "prefect"), **apart)
    assert serving.ended(run_id)["name"] == "Completed", worker.stdout + worker.stderr
    assert serving.run(run_id)["work_pool_name"] == "pool"
    assert [each["key"] for each in serving.of_run("artifacts", run_id)] == ["answer"]


def test_even_a_kill_leaves_no_process_and_loses_no_run(serving):
    [run] = serving.runs("pretrain")
    started = serving.processes()
    serving.stop(signal.SIGKILL)
    wait_for(lambda: are_gone(started))
    generated = serving.password
    serving.start("tester:a-password-for-tests-only")
    wait_for(lambda: serving.run(run["id"])["run_count"] > run["run_count"])
    assert serving.printed["password"] is None  # one that is given wins, and is never shown
    assert serving.api.post("/flows/count", auth=tuple(generated.split(":"))).status_code == 401
