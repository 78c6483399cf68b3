import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from danlu import InputError, Workspace
from danlu.io.store import Store
from danlu.storage import leases
from danlu.storage.leases import Lease, LeaseHeldError, leased
from danlu.upkeep.activity import Activity

SKEWS = [-3600, -8, 8, 3600]
HOLDER = """
import sys
from danlu.io.store import Store
from danlu.storage.leases import leased

with leased(Store(sys.argv[1]), seconds=600):
    print(flush=True)
    input()
"""


def lease_of_0_1(expires):
    """As release 0.1 wrote it, with nothing but a time to go by."""
    return json.dumps({"holder": "another machine", "expires": expires, "inputs": []}).encode()


@contextmanager
def held_elsewhere(folder, skew):
    done = threading.Event()

    def renew():
        while not done.wait(0.05):
            folder.write("1.json", lease_of_0_1(time.time() + skew + 8))

    folder.create("1.json", lease_of_0_1(time.time() + skew + 8))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(renew)
        try:
            yield
        finally:
            done.set()


@pytest.fixture
def pauses(monkeypatch):
    """Those that a waiter would have made."""
    made = []
    monkeypatch.setattr(leases, "time", SimpleNamespace(time=time.time, sleep=made.append))
    return made


def test_a_lease_excludes_others_for_longer_than_its_term(tmp_path):
    folder, events, holding = Store(str(tmp_path)), [], threading.Event()

    def first():
        with leased(folder, seconds=1):
            holding.set()
            time.sleep(1.6)
            events.append("first done")

    thread = threading.Thread(target=first)
    thread.start()
    holding.wait()
    with leased(folder, seconds=1):
        events.append("second began")
    thread.join()
    assert events == ["first done", "second began"]


@pytest.mark.parametrize("skew", SKEWS)
def test_a_living_holder_is_respected_whatever_its_clock_says(tmp_path, skew):
    workspace = Workspace(tmp_path)
    workspace.store.write("work/corpus/f/part", b"x")
    with held_elsewhere(folder := workspace.store / "leases/corpus/f", skew):
        with pytest.raises(LeaseHeldError), leased(folder, queue=False):
            pass
        assert workspace.gc(idle_days=0, delete=True)["running"] == ["corpus/f"]
        with pytest.raises(InputError, match="could store the text again"):
            workspace.purge("story", delete=True)
    assert workspace.store.exists("work/corpus/f/part")


@pytest.mark.parametrize("skew", SKEWS)
def test_a_dead_holder_costs_one_term_whatever_its_clock_said(tmp_path, skew, pauses):
    workspace = Workspace(tmp_path)
    for work in ("corpus/f", "model/g"):
        workspace.store.write(f"work/{work}/part", b"x")
        workspace.store.write(f"leases/{work}/1.json", lease_of_0_1(time.time() + skew + 8))
    assert len(workspace.gc(idle_days=0, delete=True)["items"]) == 2
    assert sum(pauses) == 8
    with leased(folder := workspace.store / "leases/corpus/f", queue=False):
        assert folder.numbers() == [1, 2]
    assert sum(pauses) == 16


def test_a_lease_that_is_released_empty_or_days_old_is_not_waited_for(tmp_path, pauses):
    folder = Store(str(tmp_path))
    released = Lease(holder="ahead", expires=time.time() + 3600, inputs=[], seconds=0)
    for number, record in [(1, released.encode()), (3, b""), (5, lease_of_0_1(time.time() - 1e5))]:
        folder.write(f"{number}.json", record)
        with leased(folder), leased(folder / "own"):
            pass
    assert (folder.numbers(), pauses) == ([1, 2, 3, 4, 5, 6], [])


@pytest.mark.skipif(sys.platform != "linux", reason="it takes /proc to know the process")
def test_a_holder_killed_on_this_machine_is_waited_for_only_until_its_term_ends(tmp_path):
    workspace = Workspace(tmp_path)
    command = [sys.executable, "-c", HOLDER, workspace.store.locate("leases/corpus/f")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        lease = Lease.model_validate_json(workspace.store.read("leases/corpus/f/1.json"))
        overdue = lease.model_copy(update={"expires": time.time() - 1})
        was_over = overdue.is_over
        holder.kill()
    assert (was_over, lease.is_over, overdue.is_over) == (False, False, True)
    assert not overdue.model_copy(update={"process": ("another machine", holder.pid)}).is_over


@pytest.mark.parametrize("work", ["model/new", "model/stalled"])
def test_work_that_begins_or_wakes_after_a_look_is_noticed(tmp_path, pauses, work):
    workspace = Workspace(tmp_path)
    for each in ("model/dead", "model/stalled"):
        workspace.store.write(f"leases/{each}/1.json", lease_of_0_1(time.time()))
    activity = Activity(workspace)
    assert not activity.running
    activity.require_none_began()
    workspace.store.write(f"leases/{work}/1.json", lease_of_0_1(time.time() - 60))
    with pytest.raises(InputError, match=f"{work} has just begun"):
        activity.require_none_began()
