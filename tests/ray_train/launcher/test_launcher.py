import itertools
import math
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from danlu.errors import DanluError, InputError
from danlu.io.store import Store
from danlu.recipe.recipe import Compute
from danlu.workspace import Workspace
from ray_train.cards import Cards
from ray_train.launcher import Launcher
from ray_train.launcher.calls import run_call
from ray_train.launcher.pool import Pool, Share
from ray_train.launcher.protocol import append_reply, furthest_step
from ray_train.launcher.request import Call
from ray_train.launcher.training import Failures
from ray_train.pretrain.trainer import Trainer
from tests.ray_train.launcher import remote_requests as requests
from tests.ray_train.support import job_in


@pytest.fixture(scope="module")
def three_workers():
    with Launcher(Compute(workers=3)) as launcher:
        yield launcher


def test_the_model_stage_and_the_launcher_import_no_engine():
    code = "import sys, tasks.model.stage, ray_train.launcher; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"ray", "torch", "transformers", "pandas"} & set(imported)


def test_results_keep_their_order_and_events_their_index(three_workers):
    events = []
    asked = [requests.Double(number=number) for number in range(5)]
    results = three_workers.map(asked, lambda *event: events.append(event))
    assert results == [requests.Doubled(2 * n) for n in range(5)]
    assert sorted(events) == [(n, ("got", n)) for n in range(5)]


def test_numbers_that_are_not_finite_survive_the_trip(three_workers):
    asked = [requests.Double(number=number) for number in (math.nan, -math.inf)]
    assert [str(result.number) for result in three_workers.map(asked)] == ["nan", "-inf"]


def test_failures_come_back_explained(three_workers):
    with pytest.raises(InputError) as refusal:
        three_workers.map([requests.Refuse()])
    assert refusal.value.args == ("no good", "here", "mend it")
    with pytest.raises(DanluError, match=r"(?s)in run.*ZeroDivisionError") as crash:
        three_workers.map([requests.Crash()])
    assert crash.value.exit_status == 1


def test_a_node_that_cannot_reach_the_workspace_is_refused(three_workers, tmp_path):
    with pytest.raises(InputError, match="cannot reach the workspace"):
        three_workers.check(Store(str(tmp_path)))
    Workspace(tmp_path).initialise()
    three_workers.check(Store(str(tmp_path)))


def test_three_workers_train_as_one_does_and_skip_together(three_workers, tmp_path):
    alone = Trainer(job_in(tmp_path / "one", dropout=0, batch_size=8), lambda _: None)
    alone.run()
    job, events = (
        job_in(tmp_path / "three", dropout=0, batch_size=8, micro_batch_size=1),
        [],
    )
    result = three_workers.train(requests.TrainAndPoison(job=job.model_dump()), events.append)
    losses = [row["loss"] for row in alone.state.history if "loss" in row]
    assert result["losses"] == pytest.approx(losses, abs=1e-4)
    assert result["validation_loss"] == pytest.approx(alone.state.validation_loss, abs=1e-4)
    assert result["gradients_sent"] == pytest.approx(job.optimisation.steps, abs=0.1)
    assert result["threads"] <= max(1, len(psutil.Process().cpu_affinity()) // 3)
    assert events == [{"skipped": True, "unchanged": True, "sum": events[0]["sum"]}] * 3


def test_one_workers_refusal_ends_training_without_a_retry(three_workers):
    events = []
    with pytest.raises(InputError, match="no good"):
        three_workers.train(requests.RefuseOnOneRank(), events.append)
    assert events == []


def test_a_lone_worker_is_started_again_if_it_dies_but_not_if_it_refuses(engines, tmp_path):
    attempts = tmp_path / "attempts"
    assert engines.ray.train(requests.DieAtFirst(attempts=attempts, deaths=2), print) == 3
    attempts.unlink()
    with pytest.raises(DanluError, match="failed 4 times without getting past step 0"):
        engines.ray.train(requests.DieAtFirst(attempts=attempts, deaths=9), print)
    attempts.unlink()
    with pytest.raises(InputError, match="attempt 1"):
        engines.ray.train(requests.DieAtFirst(attempts=attempts, deaths=0, refuses=True), print)


def test_a_pretend_v100_pool_and_its_end_by_ctrl_c(tmp_path, monkeypatch):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").touch()
    Workspace(tmp_path / "workspace").initialise()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("ray_train.launcher.client.local_cards", lambda: Cards("V100", 2))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "8,9")  # cards that no machine of ours has
    others = set(psutil.Process().children(recursive=True))
    with Launcher(Compute(workers=2, accelerator="V100")) as launcher:
        seen = launcher.map([requests.Surroundings()] * 2)
        assert {each["gpus"] for each in seen} <= {"8", "9"}
        assert seen[0]["pid"] != seen[1]["pid"]
        assert seen[0]["credentials"]
        with pytest.raises(InputError, match="cannot use a GPU"):
            launcher.check(Store(str(tmp_path / "workspace")))
        started = set(psutil.Process().children(recursive=True)) - others

        def interrupt(_index, pid):
            started.add(psutil.Process(pid))
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            launcher.map([requests.Wait()], interrupt)
    assert len(started) > 3
    assert not [process for process in started if process.is_running()]
    assert not Path(seen[0]["home"]).parent.exists()
    assert sorted(entry.name for entry in tmp_path.iterdir()) == [".aws", "workspace"]
    assert (tmp_path / ".aws/credentials").exists()


V100S = {"CPU": 32, "GPU": 8, "accelerator_type:V100": 1}
MIXED = {"a": V100S, "b": V100S, "c": {"CPU": 4, "GPU": 1, "accelerator_type:T4": 1}}


def test_each_worker_asks_for_one_gpu_of_the_type():
    from ray_train.launcher.worker_group import scaling

    pool = Pool(Compute(workers=16, accelerator="V100"), MIXED)
    wanted = scaling(16, pool.worker_share()).total_resources
    assert wanted == {"CPU": 16, "GPU": 16, "accelerator_type:V100": pytest.approx(0.016)}
    assert list(pool.suitable) == ["a", "b"]


@pytest.mark.parametrize(
    ("nodes", "accelerator", "fix"),
    [
        (MIXED, "V100", "lower compute.workers to 16"),
        (MIXED, "v100", "set it to T4 or V100"),
        ({"a": {"CPU": 2}}, "V100", "remove it to train on the CPU"),
    ],
)
def test_a_pool_that_can_never_supply_the_workers_is_refused(nodes, accelerator, fix):
    with pytest.raises(InputError, match=fix):
        Pool(Compute(workers=17, accelerator=accelerator), nodes).worker_share()


def test_a_gpu_has_the_same_cores_however_many_runs_are_still_to_get_nodes():
    pool = Pool(Compute(workers=8, accelerator="V100"), {"a": V100S}, may_grow=True, lanes=16)
    assert pool.worker_share() == pool.task_share(99) == Share(1, "V100")


@pytest.mark.parametrize(
    ("steps", "attempts"),
    [
        ([0] * 9, 4),  # the workers never come, or never make a step
        ([500] * 9, 4),  # the same step fails every time, however long it takes to reach
        ([500, 480, 0, 500, 900], 4),
        ([0, 0, 0, 10, 10, 10, 20, 0, 0, 0, 99], 10),
        (range(1, 100), None),
    ],
)
def test_only_a_later_step_clears_the_count_of_failures(steps, attempts):
    counts = itertools.accumulate(steps, Failures.after, initial=Failures())
    assert next((n for n, each in enumerate(counts) if each.are_too_many), None) == attempts


def test_progress_is_read_from_the_requests_own_events(tmp_path, monkeypatch):
    replies = tmp_path / "replies"
    append_reply(replies, {"say": "Resuming"})
    assert furthest_step(replies) == 0
    threads = sys.modules["torch"].get_num_threads()
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    outbox = SimpleNamespace(send=partial(append_reply, replies))
    run_call(Call.of(requests.ReportSteps(steps=[40, 20])), threads, outbox, 0)
    assert furthest_step(replies) == 40


def test_no_share_is_larger_than_a_node_and_runs_side_by_side_split_the_pool():
    nodes = {"head": {}, "a": {"CPU": 4}, "b": {"CPU": 4}}
    assert [Pool(Compute(workers=n), nodes).worker_share().cpus for n in (1, 3, 9)] == [4, 2, 0.8]
    assert Pool(Compute(workers=2), nodes, lanes=4).worker_share().cpus == 1


def test_cores_are_shared_out():
    nodes = {"a": {"CPU": 8}}
    assert Pool(Compute(workers=3), nodes).worker_share() == Share(2, None)
    assert Pool(Compute(workers=12), nodes).worker_share() == Share(0.666, None)
    assert [Pool(Compute(), nodes).task_share(tasks).threads for tasks in (1, 2, 99)] == [8, 4, 1]
