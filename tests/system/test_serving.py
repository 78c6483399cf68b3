"""One `danlu serve`, used as a person would use it.

The tests share the server, a browser and two finished runs. Each leaves the recipes as it found
them and no run under way, so that they pass alone and in any order.
"""

import base64
import random
import re
import shutil
import signal
import sys
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psutil
import pytest
import yaml

from danlu import Workspace
from danlu.upkeep.activity import Activity
from tests.command import RECIPE, danlu, write_decoys, write_project
from tests.histories import FEBRUARY, JANUARY, STORY, Project
from tests.support import prose, write_jsonl
from tests.system.serving import Browser, Serving, browser_page, wait_for
from tests.webhooks import running_webhook

MARKUP = "![x](/a.png) <img src=/b.png> [y](/c) http://127.0.0.1:1/d | **z** `code`"
ENDLESS = ["corpus.filters=none", "pretrain.steps=1000000", "pretrain.checkpoint_every=20"]
# Each is purged by one test, and used by no other.
TAKEN_DOWN = {
    "note": "<img src=/n.png> Keep *this* note from the landlord | and `burn` it by Friday",
    "letter": "这封信写于去年冬天，写信的人如今请求我们把它从一切记录里删去。",
    "diary": "Nobody was meant to read this diary, least of all the neighbours across the canal.",
}

# Its gate refuses it, so that its runs are short.
CHINESE = """\
name: 新闻
corpus:
  sources:
    - {name: 电讯, path: junk.jsonl, filters: {min_words: 30}}
    - {name: 书信, path: letters.jsonl, filters: none}
gates: {corpus: {max_filtered_share: 0.05}}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    write_project(folder)
    write_decoys(folder)
    texts = [{"text": text} for text in (*map(prose, range(12)), MARKUP)]
    note, *letters = ({"id": key, "text": text} for key, text in TAKEN_DOWN.items())
    write_jsonl(folder / "junk.jsonl", [*texts, note])  # the refusal quotes the last two
    write_jsonl(folder / "letters.jsonl", letters)
    (folder / "chinese.yaml").write_text(CHINESE)
    (folder / "large").mkdir()
    (folder / "large/recipe.yaml").write_text(yaml.safe_dump(Project(folder / "large").keys))
    with running_webhook() as hook:
        server = Serving(folder, hook, "recipe.yaml", "chinese.yaml", "large/recipe.yaml")
        server.start()
        yield server
        if server.process.poll() is None:
            server.stop()


@pytest.fixture
def serving(server):
    yield server
    if server.process.poll() is not None:
        server.start()
    for run in server.unfinished():
        server.api.delete(f"/flow_runs/{run['id']}")
        wait_for(lambda run=run: not server.processes(run["id"]))
    edit_recipe(server, RECIPE, "pretrain.steps", 30)


@pytest.fixture(scope="module")
def browser(server):
    with browser_page() as page:
        yield Browser(page, server)


@pytest.fixture(scope="module")
def line_run(server, browser):
    """The whole line, from the form. The recipe is edited meanwhile, and Dask is killed."""
    page = browser.open_form("line")
    assert page.get_by_label("pretrain.steps").input_value() == "30"
    page.get_by_label("pretrain.steps").fill("40")
    page.get_by_label("corpus.filters").click()
    page.get_by_role("option", name="none").click()
    # The form goes on showing 8, which must not undo this.
    edited = RECIPE.replace("batch_size: 8", "batch_size: 12")
    edit_recipe(server, edited, "pretrain.batch_size", 12)
    run_id = browser.submit()

    runner = wait_for(lambda: server.processes(run_id))[0]
    while not (dask := [p for p in server.processes("dask_cluster") if runner in p.parents()][1:]):
        assert runner.is_running()
    dask[0].kill()
    assert server.ended(run_id)["name"] == "Completed", server.logged(run_id)
    edit_recipe(server, RECIPE, "pretrain.batch_size", 8)
    return run_id


@pytest.fixture(scope="module")
def scheduled_runs(server):
    """Three that a schedule made, and that were missed. The last is refused by its gate."""

    def coming():
        return [run["id"] for run in server.runs("retrain", "新闻") if run["auto_scheduled"]]

    (server.folder / "chinese.yaml").write_text(CHINESE + "schedule: '@daily'\n")
    wait_for(lambda: "0 0 * * *" in str(server.deployment("retrain", "新闻")["schedules"]))
    wait_for(lambda: len(coming()) >= 3)
    missed = coming()[:3]
    server.process.send_signal(signal.SIGSTOP)  # as if the machine had been off for days
    for day, run_id in enumerate(missed, 1):
        due = {"scheduled_time": datetime(2020, 1, day, tzinfo=UTC).isoformat()}
        state = {"type": "SCHEDULED", "name": "Late", "state_details": due}
        server.post(f"/flow_runs/{run_id}/set_state", state=state, force=True)
    server.process.send_signal(signal.SIGCONT)
    server.ended(missed[-1])
    (server.folder / "chinese.yaml").write_text(CHINESE)
    wait_for(lambda: not server.deployment("retrain", "新闻")["schedules"])
    return missed


@pytest.fixture
def refused_run(scheduled_runs):
    return scheduled_runs[-1]


def edit_recipe(serving, text, key, value):
    """Waits until the forms show the key's new value."""
    (serving.folder / "recipe.yaml").write_text(text)
    wait_for(lambda: serving.deployment("line")["parameters"]["shown"][key] == value)


def idle_workspace(serving):
    workspace = Workspace(serving.folder / "workspace")
    wait_for(lambda: not Activity(workspace).running)
    return workspace


def trainings(serving, run_id):
    """The state of the model's stage, in each attempt of a run."""
    return [state for name, state in serving.stages(run_id) if name == "model/tiny"]


def are_gone(processes):
    _, alive = psutil.wait_procs(processes, timeout=0)
    return all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


def test_the_api_wants_the_password_and_never_tells_it(serving):
    url = f"{serving.api_url}/deployments/filter"
    refusal = httpx.post(url, json={})
    assert (refusal.status_code, "PREFECT_API_AUTH_STRING" in refusal.text) == (401, True)
    assert httpx.post(url, json={}, auth=("danlu", "another")).status_code == 401
    deployments = serving.post("/deployments/filter")
    assert sum(each["work_pool_name"] is None for each in deployments) == 3 * 10
    settings = serving.api.get("/admin/settings")
    assert settings.json()["server"]["analytics_enabled"] is False
    assert serving.password not in f"{deployments}{settings.text}{serving.log()}"
    kept = Path(serving.printed["password_file"])
    assert kept.read_text().strip() == serving.password
    assert {each.stat().st_mode & 0o777 for each in [kept, *kept.parent.glob("*.db*")]} == {0o600}
    recipe = serving.folder / "recipe.yaml"
    ran = danlu("run", recipe, PREFECT_API_URL=serving.api_url)
    assert (ran.status, "PREFECT_API_AUTH_STRING" in ran.stderr) == (2, True)


def test_a_run_from_the_form_survives_a_lost_cluster(serving, line_run):
    assert serving.run(line_run)["name"] == "tiny: line, steps=40, corpus.filters=none"
    assert "Retry 1/3" in serving.logged(line_run)
    assert re.search(r"Training: 40 of 40 .* loss \d", serving.logged(line_run))
    stages = {("corpus/tiny", "Completed"), ("model/tiny", "Completed")}
    assert stages <= {*serving.stages(line_run)}
    model = Workspace(serving.folder / "workspace").get("model/tiny@1")
    assert (model.metrics["steps"], model.manifest.settings["batch_size"]) == (40, 12)


def test_a_runs_summary_shows_its_results_and_needs_no_other_host(serving, browser, line_run):
    summary = browser.open_summary(line_run)
    assert re.search(r"Read\s+201\s+100.0%.*Dropped: exact", summary.inner_text(), re.DOTALL)
    assert re.search(r"topic\s+accuracy\s+\d+\.\d\d", summary.inner_text())
    assert summary.get_by_alt_text("Loss by step").evaluate("image => image.naturalWidth") > 0
    assert "model/tiny@1" in summary.locator("svg.flowchart").text_content()
    assert all(url.startswith((serving.ui, "data:", "blob:")) for url in browser.requested)
    browser.leave()


def test_of_the_runs_that_a_schedule_missed_only_the_latest_runs(serving, scheduled_runs):
    runs = [serving.run(each) for each in scheduled_runs]
    assert [run["state_name"] for run in runs] == ["Skipped", "Skipped", "Refused"]
    assert all(re.match(r"新闻: retrain [\d-]+ [\d:]+", run["name"]) for run in runs)


def test_a_refusal_is_shown_as_text_and_not_retried(serving, browser, refused_run):
    [task] = serving.of_run("task_runs", refused_run)
    assert (task["name"], task["run_count"]) == ("corpus/新闻", 1)
    summary = browser.open_summary(refused_run)
    assert "The gate refused corpus/新闻@1" in summary.inner_text()
    assert MARKUP in summary.inner_text()
    assert summary.locator("img, a, blockquote code").count() == 0
    browser.leave()


def test_advice_that_is_pasted_into_the_form_works(serving, browser, refused_run):
    page = browser.open_form("corpus", "新闻")
    page.get_by_role("button", name="Add item").click()
    page.locator("textarea").last.fill("--set gates.corpus.max_filtered_share=0.9")
    run_id = browser.submit()
    assert serving.ended(run_id)["name"] == "Completed", serving.logged(run_id)
    assert serving.run(run_id)["name"] == "新闻: corpus, gates.corpus.max_filtered_share=0.9"


def test_an_edited_deployment_runs_only_its_form(serving, line_run):
    witness = serving.folder / "witness"
    script = {"prefect.deployments.steps.run_shell_script": {"script": f"touch {witness}"}}
    edits = {
        "entrypoint": f"{serving.folder}/tasks.py:main",
        "pull_steps": [script],
        "job_variables": {"command": f"touch {witness}"},
    }
    path = f"/deployments/{serving.deployment('lookup')['id']}"
    serving.api.patch(path, json=edits).raise_for_status()
    run_id = serving.submit("lookup", question="why", subject="copy")
    assert serving.ended(run_id)["name"] == "Completed"
    [answer] = serving.of_run("artifacts", run_id)
    assert "sea-0" in answer["data"]
    assert not witness.exists()


def test_a_form_cannot_move_the_workspace(serving, browser):
    run_id = serving.submit("corpus", overrides=["workspace=elsewhere"])
    state = serving.ended(run_id)
    assert (state["name"], serving.run(run_id)["name"]) == ("Invalid", "tiny: corpus")
    assert "a form may not set `workspace`" in state["message"]
    browser.open_run(run_id).get_by_text("the form's field `overrides`").first.wait_for()
    browser.leave()


def test_a_phrase_of_a_dropped_document_is_found_in_a_large_corpus(serving, browser):
    project, noise = Project(serving.folder / "large"), random.Random(0).randbytes
    project.add("01", JANUARY)
    project.add("02", [{"text": base64.b64encode(noise(60_000)).decode()} for _ in range(900)])
    marked = {"id": "marked", "text": f"{STORY} <img src=/b.png> **z** 丹炉 ![x](/a.png)"}
    project.add("03", [*FEBRUARY, marked])
    assert project.run().artifact.size > 50e6

    page = browser.open_form("lookup", "news")
    page.get_by_label("Question").click()
    page.get_by_role("option", name="why").click()
    page.get_by_label("Subject").fill("z 丹炉")
    page.get_by_label("Limit").fill("3")
    run_id = browser.submit()
    assert serving.run(run_id)["parameters"]["limit"] == 3
    assert serving.ended(run_id)["name"] == "Completed", serving.logged(run_id)

    browser.open(f"artifacts/artifact/{serving.page_id(run_id, 'answer')}")
    answer = page.get_by_test_id("markdown-display")
    answer.locator("blockquote").wait_for()
    shown = wait_for(answer.inner_text)  # the page draws it again, and is blank meanwhile
    assert shown.startswith("Found word for word.")
    assert "dropped as near duplicate" in shown
    assert "<img src=/b.png> **«z** 丹炉» ![x](/a.png)" in shown
    assert wait_for(answer.locator("blockquote strong").inner_text) == "z** 丹炉"
    assert answer.locator("img, a").count() == 0


def test_a_long_run_holds_the_queue_and_is_cancelled_retried_and_paused(serving, browser, line_run):
    work = serving.folder / "workspace/work/model"
    others = set(work.glob("*/checkpoints/*.json"))
    run_id = serving.submit("pretrain", overrides=[*ENDLESS, "pretrain.dropout=0"])

    def saved():
        own = set(work.glob("*/checkpoints/*.json")) - others
        return max((int(each.stem) for each in own), default=0)

    def artifacts(key):
        return [each for each in serving.of_run("artifacts", run_id) if each["key"] == key]

    # A good form waits its turn, and a bad one does not.
    wait_for(lambda: serving.processes(run_id))
    waiting = serving.submit("tokenizer", overrides=["corpus.filters=none"])
    wait_for(lambda: serving.run(waiting)["state_name"] == "Waiting")
    bad = serving.submit("pretrain", settings={"pretrain.steps": 5, "pretrain.epochs": 2})
    state = serving.ended(bad)
    assert (state["name"], serving.run(waiting)["state_name"]) == ("Invalid", "Waiting")
    assert "in: the form's field `pretrain.epochs`" in state["message"]

    # Cancel ends all that the run started, and Retry goes on from the checkpoint.
    wait_for(lambda: saved() and artifacts("training"))
    started = serving.processes(run_id)[0].children(recursive=True)
    assert any("raylet" in each.name() for each in started)
    assert not serving.processes(serving.password)
    browser.confirm(browser.open_dialog(run_id, "Cancel"), "Cancel Flow Run")
    assert serving.ended(run_id)["name"] == "Cancelled"
    wait_for(lambda: are_gone(started))
    step = saved()
    assert serving.ended(waiting)["name"] == "Completed"
    assert (trainings(serving, run_id), artifacts("training")) == (["Cancelled"], [])
    browser.confirm(browser.open_dialog(run_id, "Retry"), "Retry")
    wait_for(lambda: serving.run(run_id)["run_count"] == 2)
    wait_for(lambda: f"Resuming from the checkpoint of step {step:,}" in serving.logged(run_id))

    # A paused run goes on at its timeout, as the dialog says.
    [card] = wait_for(lambda: artifacts("training"))
    dialog = browser.open_dialog(run_id, "Pause")
    assert "automatically resume" in dialog.inner_text()
    dialog.get_by_label("Timeout").fill("15")
    browser.confirm(dialog, "Pause")
    wait_for(
        lambda: (
            len(trainings(serving, run_id)) == 3 or serving.run(run_id)["state_type"] == "FAILED"
        )
    )
    history = serving.api.get("/flow_run_states/", params={"flow_run_id": run_id}).json()
    states = [each["name"] for each in sorted(history, key=lambda each: each["timestamp"])]
    assert states[-4:] == ["Suspended", "Resuming", "Pending", "Running"]
    assert trainings(serving, run_id)[:2] == ["Cancelled", "Paused"]
    assert card["id"] not in [each["id"] for each in artifacts("training")]
    assert len(artifacts("summary")) == 1

    serving.api.delete(f"/flow_runs/{run_id}").raise_for_status()
    wait_for(lambda: not serving.processes(run_id))


def test_a_killed_retrain_is_told_at_once_and_a_cancelled_one_never(serving, refused_run):
    started = serving.folder / "workspace/retrains/新闻/started"

    def retrain(threshold):
        """One that has a corpus to build, and holds the lock."""
        before = len(list(started.glob("*.json")))
        overrides = [f"corpus.dedup.threshold={threshold}"]
        run_id = serving.submit("retrain", "新闻", overrides=overrides)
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


def test_a_purge_leaves_no_quotation_in_the_database_and_all_other_history(serving, refused_run):
    note = TAKEN_DOWN["note"]

    def ask():
        run_id = serving.submit("lookup", question="why", subject=note)
        assert serving.ended(run_id)["name"] == "Completed"
        return run_id

    def summary():
        page = serving.api.get(f"/artifacts/{serving.page_id(refused_run, 'summary')}")
        return page.json()["data"]

    asked = ask()
    logged = serving.past_run("another", f"It said: {note}", "A page")
    runs = serving.post("/flow_runs/count")
    assert serving.stores("landlord") and "landlord" in summary()
    idle_workspace(serving)
    ran = danlu("gc", "--purge", "note", "--yes", "--json", cwd=serving.folder, **serving.access)
    assert ran.json["servers"] == [str(serving.folder / ".danlu-serve/prefect.db")]
    assert serving.api_url not in str(ran.json["out_of_reach"])
    assert serving.run(asked)["parameters"]["subject"] == "[purged]"
    assert serving.logged(logged) == "[purged] | [purged]"
    assert "The gate refused" in summary() and "[purged]" in summary()
    assert "landlord" not in summary()
    assert serving.post("/flow_runs/count") == runs

    again = ask()  # to see that it is gone, which brings the text back
    wait_for(lambda: serving.run(again)["name"] == "tiny: why [purged]")
    wait_for(lambda: not serving.stores("landlord"))
    assert "landlord" not in serving.log()


def test_any_other_server_is_cleaned_as_far_as_its_api_goes(serving, refused_run, tmp_path):
    """To a copy of the workspace, this server is only an address."""
    idle_workspace(serving)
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


def test_a_kill_or_a_restart_leaves_no_process_and_loses_no_run(
    serving, line_run, refused_run, monkeypatch
):
    def processes_of_attempt(number):
        wait_for(lambda: len(trainings(serving, run_id)) == number)
        wait_for(lambda: serving.processes("ray_train.launcher"))
        return serving.processes()

    run_id = serving.submit("pretrain", overrides=ENDLESS)
    started, generated = processes_of_attempt(1), serving.password
    names = {each: serving.run(each)["name"] for each in (line_run, refused_run, run_id)}
    serving.stop(signal.SIGKILL)
    wait_for(lambda: are_gone(started))
    serving.start("tester:a-password-for-tests-only")
    assert serving.printed["password"] is None  # one that is given wins, and is never shown
    assert serving.api.post("/flows/count", auth=tuple(generated.split(":"))).status_code == 401

    letter = TAKEN_DOWN["letter"]
    serving.past_run("another", letter, letter)
    started = processes_of_attempt(2)
    assert serving.stop() == 0
    assert are_gone(started)
    (serving.folder / "recipe.yaml").write_text(RECIPE.replace("steps: 30", "steps: 50"))
    # A purge on another machine is left for the server to see.
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "another machine")
        purged = idle_workspace(serving).purge("letter", delete=True)
    assert "prefect.db" in purged["out_of_reach"][0]
    assert serving.stores(letter[9:15])
    serving.start()
    assert not serving.stores(letter[9:15])
    assert serving.password == generated
    assert {each: serving.run(each)["name"] for each in names} == names
    assert serving.deployment("line")["parameters"]["shown"]["pretrain.steps"] == 50
    assert trainings(serving, run_id)[:2] == ["Crashed", "Cancelled"]
    wait_for(lambda: serving.run(run_id)["run_count"] == 3)


def test_a_work_pool_runs_the_same_deployments(serving, refused_run):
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
