"""Pools that start with no worker, under the autoscaler that KubeRay runs.

Its nodes are processes of this machine, started by Ray's fake provider, and their GPUs are pretend.
"""

import json
import os
import secrets
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.processes import Child
from danlu.recipe.recipe import Compute
from danlu.workspace import Workspace
from flows.doctor import Doctor
from ray_train.launcher import Launcher
from ray_train.launcher.environment import START_TIMEOUT, local_environment
from tests.ray_train.launcher.remote_requests import CountWorkers, Surroundings
from tests.support import make_recipe

HEAD_ID = "f" * 51 + "00000"  # which the fake provider expects
SMALL = {"object_store_memory": 80_000_000}
GROUPS = {
    "ray.head.default": ({"CPU": 0}, 0),
    "v100": ({"CPU": 1, "GPU": 2, "accelerator_type:V100": 1} | SMALL, 2),
    "cpu": ({"CPU": 2} | SMALL, 1),
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def autoscaling_config(port):
    provider = {
        "type": "external",  # the wheel lacks the defaults file of `fake_multinode`
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "gcs_address": f"127.0.0.1:{port}",
        "head_node_id": HEAD_ID,
        "launch_multiple": True,
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    }
    groups = {
        name: {"resources": resources, "node_config": {}, "max_workers": most}
        for name, (resources, most) in GROUPS.items()
    }
    return {
        "cluster_name": "test",
        "provider": provider,
        "available_node_types": groups,
        "head_node_type": "ray.head.default",
        "max_workers": 3,
        "upscaling_speed": 1000,
        "idle_timeout_minutes": 60,
        **{key: {} for key in ("auth", "file_mounts")},
        **{f"{each}setup_commands": [] for each in ("", "head_", "worker_")},
        **{f"{each}_start_ray_commands": [] for each in ("head", "worker")},
        **{key: [] for key in ("cluster_synced_files", "initialization_commands")},
    }


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    """Not Ray's `AutoscalingCluster`, which stops every Ray process of the machine."""
    home, port, dashboard = tmp_path_factory.mktemp("home"), free_port(), free_port()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    (home / "pool.json").write_text(json.dumps(autoscaling_config(port)))
    words = (
        f"start --head --block --num-cpus=0 --port={port} --dashboard-port={dashboard} "
        f"--object-store-memory=80000000 --autoscaling-config={home}/pool.json"
    )
    token = secrets.token_hex(16)
    environment = local_environment() | {
        "HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": token,
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": HEAD_ID,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "PYTHONUNBUFFERED": "1",
    }
    address = f"http://127.0.0.1:{dashboard}"
    with (
        Child("Ray", "ray.scripts.scripts", words.split(), environment, 0) as child,
        pytest.MonkeyPatch.context() as patch,
    ):
        child.wait_for(lambda: "Ray runtime started" in child.output() or None)
        patch.setenv("RAY_AUTH_TOKEN", token)
        patch.setenv(START_TIMEOUT, "300")
        yield address


@pytest.fixture
def said():
    messages = []
    with progress.listening(SimpleNamespace(said=messages.append)):
        yield messages


def test_a_cpu_pool_grows_from_zero_and_trains(head, said):
    with Launcher(Compute(ray=head, workers=2)) as launcher:
        assert launcher.train(CountWorkers(), print) == {"workers": 2}
    assert said == ["Waiting up to 10 min for 2 cores; the pool has 0"]


def test_a_gpu_pool_grows_for_what_it_can_hold_and_for_nothing_else(
    head, said, tmp_path, monkeypatch
):
    Workspace(tmp_path).initialise()
    with Launcher(Compute(ray=head, workers=5, accelerator="V100")) as launcher:
        with pytest.raises(InputError, match="cannot use a GPU"):  # said by a node, so one came
            launcher.check(Workspace(tmp_path).store)
        assert said.pop() == "Waiting up to 10 min for 1 V100 GPU; the pool has 0"
        monkeypatch.setenv(START_TIMEOUT, "1")
        with pytest.raises(DanluError) as refusal:
            launcher.train(CountWorkers(), print)
    assert refusal.value.cause == "the pool did not grow to 5 V100 GPUs: it has 2 of them"
    assert len(said) == 4

    monkeypatch.setenv(START_TIMEOUT, "60")  # a tenth of it is spent waiting for a third node
    with Launcher(Compute(ray=head, workers=2, accelerator="V100")) as launcher:
        assert launcher.divide(3) == 2
        assert said.pop() == "Waiting up to 1 min for 6 V100 GPUs; the pool has 2"
        assert all(each["gpus"] for each in launcher.map([Surroundings()] * 2))


def test_doctor_names_a_card_that_no_group_has(head, tmp_path, monkeypatch):
    monkeypatch.setenv(START_TIMEOUT, "1")
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    recipe = make_recipe(tmp_path, compute={"ray": head, "accelerator": "H100"})
    [pool] = [each for each in Doctor(recipe).examine() if each.subject == "Ray pool"]
    assert pool.status == "failed"
    assert pool.detail.startswith("the pool did not grow to 1 H100 GPU")
