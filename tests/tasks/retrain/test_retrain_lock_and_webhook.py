import subprocess
import sys
import time

import pytest

from danlu import progress
from danlu.errors import InputError
from danlu.recipe.retrain import Retrain
from danlu.storage.leases import Lease, leased
from tasks.retrain import webhook
from tasks.retrain.attempts import Attempt
from tasks.retrain.report import Report
from tasks.workflows.retrain import Retraining, load_unattended
from tests.tasks.retrain.support import stories
from tests.webhooks import running_webhook

REPORT = Report("test", "promote", "<!channel> 新的冠军", "model/test@2")


@pytest.fixture
def hook(monkeypatch):
    with running_webhook() as server:
        server.messages = []
        server.said, server.changed = server.messages.append, lambda bar: None
        monkeypatch.setenv("DANLU_WEBHOOK_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(webhook, "_PAUSE_SECONDS", 0)
        with progress.listening(server):
            yield server


def after_a_retrain_stopped_by(stop, project, called_off=False):
    """Leaves what it would have left, had its process then died."""

    def stopped():
        raise stop

    with pytest.raises(stop):
        Retraining(project.recipe()).supervised(stopped, lambda: called_off)
    started = project.workspace.store / "retrains/test/started"
    for name in started.names():
        started.write_json(name, started.read_json(name) | {"host": "another machine"})


def test_a_verdict_is_told_as_text_that_stays_text(hook):
    webhook.tell_report(Retrain(), REPORT)
    [event] = hook.events
    assert event["text"] == "test: &lt;!channel&gt; 新的冠军"
    assert (event["event"], event["result"], event["champion"]) == (
        "verdict",
        "promote",
        "model/test@2",
    )


def test_a_failure_is_told_and_a_quiet_month_is_not(hook, project):
    def broken(runner):
        raise OSError("the disk is full")

    assert project.retrain().result == "nothing new"
    project.add("02", stories(100, 100))
    with pytest.raises(OSError, match="disk"):
        project.retrain(broken)
    with pytest.raises(InputError):
        load_unattended(str(project.folder / "gone.yaml"), ())
    assert [event["event"] for event in hook.events] == ["failure", "failure"]
    assert "the disk is full" in hook.events[0]["text"]


@pytest.mark.parametrize("url", [None, "file:///s3cret", "http://127.0.0.1:port/s3cret"])
def test_a_failing_webhook_is_reported_without_its_url(hook, monkeypatch, url):
    hook.status = 500
    if url:
        monkeypatch.setenv("DANLU_WEBHOOK_URL", url)
    webhook.tell_report(Retrain(), REPORT)
    [message] = hook.messages
    assert "could not be told" in message and "s3cret" not in message


def test_a_second_retrain_does_not_queue_behind_the_first(project):
    with leased(project.workspace.store / "leases/retrain/test", seconds=4):
        assert project.retrain().result == "busy"
    assert project.retrain().result == "nothing new"


def test_the_lock_of_a_dead_retrain_lapses(project):
    lease = Lease(holder="a dead process", expires=time.time() + 0.5, inputs=[], seconds=0.5)
    project.workspace.store.write("leases/retrain/test/1.json", lease.encode())
    assert project.retrain().result == "nothing new"


@pytest.mark.parametrize(
    ("stop", "called_off", "told"),
    [
        (SystemExit, False, ["killed"]),  # as SIGTERM is
        (SystemExit, True, []),
        (KeyboardInterrupt, False, []),
        (OSError, False, ["failed"]),
    ],
)
def test_only_a_kill_is_told_by_the_next_retrain_and_once(hook, project, stop, called_off, told):
    after_a_retrain_stopped_by(stop, project, called_off)
    assert [project.retrain().result for _ in range(2)] == ["nothing new"] * 2
    assert [event["result"] for event in hook.events] == told


@pytest.mark.parametrize("lack", ["answer", "URL"])
def test_a_kill_waits_for_a_webhook_that_takes_it(hook, project, monkeypatch, lack):
    after_a_retrain_stopped_by(SystemExit, project)
    with monkeypatch.context() as patch:
        patch.setattr(hook, "status", 503) if lack == "answer" else patch.delenv(
            "DANLU_WEBHOOK_URL"
        )
        assert project.retrain().result == "nothing new"
    assert hook.killed() == []
    project.retrain()
    assert hook.killed() == ["test"]


def test_a_retrain_that_lost_its_lock_is_not_killed_until_it_dies(hook, project):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stalled:
        (attempt := Attempt(project.recipe())).start(stalled.pid)
        project.retrain()
        assert hook.killed() == []
        stalled.kill()
    project.retrain()
    assert attempt.tell_killed()  # as `danlu serve` would, had it come second
    assert hook.killed() == ["test"]
