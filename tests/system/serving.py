"""A running `danlu serve`, and a browser on its UI."""

import json
import os
import shutil
import signal
import subprocess
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.command import DANLU

PATIENCE = 600
UNDER_WAY = ("SCHEDULED", "PENDING", "RUNNING", "CANCELLING")

_QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


def wait_for(probe):
    deadline = time.monotonic() + PATIENCE
    while not (answer := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return answer


class Serving:
    def __init__(self, folder, hook, *recipes):
        self.folder, self._recipes, self._mark = folder, recipes, uuid.uuid4().hex
        self.hook = hook

    def start(self, password=""):
        self.environment = {
            "PREFECT_API_AUTH_STRING": password,
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "DANLU_TEST_MARK": self._mark,
            "DANLU_WEBHOOK_URL": self.hook.url,
        }
        with (self.folder / "serve.log").open("a") as log:
            self.process = subprocess.Popen(
                [DANLU, "serve", *self._recipes, "--port=0", "--json"],
                cwd=self.folder,
                env=os.environ | self.environment,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self.printed = printed = json.loads(self.process.stdout.readline())
        self.ui, self.api_url = printed["ui"], printed["api"]
        self.password = password or printed["password"]
        self.access = {"PREFECT_API_URL": self.api_url, "PREFECT_API_AUTH_STRING": self.password}
        credentials = tuple(self.password.split(":"))
        self.api = httpx.Client(base_url=self.api_url, auth=credentials, timeout=PATIENCE)

    def stop(self, by=signal.SIGTERM):
        self.api.close()
        self.process.send_signal(by)
        self.process.communicate(timeout=PATIENCE)
        return self.process.returncode

    def log(self):
        return (self.folder / "serve.log").read_text()

    def processes(self, *words):
        """Those that it started, however they were detached, with any of the words in them."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                command = " ".join(process.cmdline())
                if words and not any(word in command for word in words):
                    continue
                # Ray's workers write their titles over their environments.
                if any(self._is_marked(each) for each in [process, *process.parents()]):
                    found.append(process)
        return found

    def _is_marked(self, process):
        with suppress(psutil.Error):
            return process.environ().get("DANLU_TEST_MARK") == self._mark

    def post(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def deployment(self, job, name="tiny"):
        return self.api.get(f"/deployments/name/danlu-{job}/{name}").raise_for_status().json()

    def submit(self, job, name="tiny", **parameters):
        path = f"/deployments/{self.deployment(job, name)['id']}/create_flow_run"
        return self.post(path, parameters=parameters)["id"]

    def runs(self, job, name="tiny"):
        of = {"id": {"any_": [self.deployment(job, name)["id"]]}}
        return self.post("/flow_runs/filter", deployments=of, sort="EXPECTED_START_TIME_ASC")

    def unfinished(self):
        states = {"type": {"any_": [*UNDER_WAY, "PAUSED"]}}
        return self.post("/flow_runs/filter", flow_runs={"state": states})

    def run(self, run_id):
        return self.api.get(f"/flow_runs/{run_id}").json()

    def ended(self, run_id):
        wait_for(lambda: self.run(run_id)["state_type"] not in UNDER_WAY)
        return self.run(run_id)["state"]

    def of_run(self, things, run_id):
        """Its logs, artifacts or task runs."""
        return self.post(f"/{things}/filter", **{things: {"flow_run_id": {"any_": [run_id]}}})

    def stages(self, run_id):
        """The name and the state of each task run, in order."""
        tasks = sorted(self.of_run("task_runs", run_id), key=lambda each: each["created"])
        return [(each["name"], each["state_name"]) for each in tasks]

    def logged(self, run_id):
        return "\n".join(each["message"] for each in self.of_run("logs", run_id))

    def past_run(self, name, log, page, **parameters):
        """Of the look-up flow, without the seconds that running it would take."""
        run = {"flow_id": self.deployment("lookup")["flow_id"], "parameters": parameters}
        run_id = self.post("/flow_runs/", name=name, state={"type": "COMPLETED"}, **run)["id"]
        self.post("/artifacts/", flow_run_id=run_id, key="answer", type="markdown", data=page)
        line = {"name": "test", "level": 20, "timestamp": "2026-01-01T00:00:00Z", "message": log}
        self.api.post("/logs/", json=[line | {"flow_run_id": run_id}]).raise_for_status()
        return run_id

    def stores(self, passage):
        """Whether it is anywhere in the bytes of the database, as it is or as JSON has it."""
        stored = b"".join(map(Path.read_bytes, self.folder.glob(".danlu-serve/prefect.db*")))
        return passage.encode() in stored or json.dumps(passage)[1:-1].encode() in stored

    def page_id(self, run_id, key):
        return next(each["id"] for each in self.of_run("artifacts", run_id) if each["key"] == key)


@contextmanager
def browser_page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on the PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        page.set_default_timeout(120_000)
        yield page
        browser.close()


class Browser:
    """A tab on a server's UI. It logs in when it must, as after a restart on another port."""

    def __init__(self, page, serving):
        self.page, self._serving, self._admitted_to = page, serving, None
        self.requested = []
        page.on("request", lambda request: self.requested.append(request.url))

    def open(self, path):
        page, serving = self.page, self._serving
        if self._admitted_to != serving.ui:
            self.leave()
            self.requested.clear()
            page.goto(serving.ui)
            page.locator("input[type=password]").fill(serving.password)
            page.get_by_role("button", name="Login").click()
            page.get_by_role("link", name="Deployments").first.wait_for()
            self._admitted_to = serving.ui
        page.goto(f"{serving.ui}/v2/{path}")
        return page

    def leave(self):
        """A run's timeline keeps a core busy."""
        self.page.goto("about:blank")

    def open_form(self, job, name="tiny"):
        return self.open(f"deployments/deployment/{self._serving.deployment(job, name)['id']}/run")

    def submit(self):
        """Returns the id of the run that the open form starts."""
        with self.page.expect_response("**/create_flow_run") as response:
            self.page.get_by_role("button", name="Submit").click()
        run_id = response.value.json()["id"]
        self.leave()
        return run_id

    def open_run(self, run_id):
        return self.open(f"runs/flow-run/{run_id}")

    def open_dialog(self, run_id, action):
        page = self.open_run(run_id)
        page.get_by_role("button", name="Open menu").click()
        page.get_by_role("menuitem", name=action).click()
        return page.get_by_role("alertdialog").or_(page.get_by_role("dialog"))

    def confirm(self, dialog, button):
        with self.page.expect_response("**/set_state"):
            dialog.get_by_role("button", name=button).click()
        self.leave()

    def open_summary(self, run_id):
        page = self.open_run(run_id)
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_role("heading", name="summary").click()
        summary = page.get_by_test_id("markdown-display")
        summary.locator("svg.flowchart").wait_for()
        return summary
