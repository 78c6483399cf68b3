"""The deployment files, as far as their tools can check them with no cluster and no Docker."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from danlu import load_recipe

ROOT = Path(__file__).parents[2]
INFRA = ROOT / "infra"


def tool(name, *words, **environment):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs `{name}` on the PATH")
    clean = {"PATH": os.environ["PATH"]} | environment
    return subprocess.run([name, *map(str, words)], env=clean, capture_output=True, text=True)


def pinned(library):
    return re.search(rf"(?m)^{library}==(.+)", (ROOT / "requirements.lock").read_text())[1]


def test_compose_needs_its_secrets_and_publishes_ports_on_loopback_alone():
    files = [
        "--env-file",
        os.devnull,
        "-f",
        INFRA / "compose/compose.yaml",
        "-f",
        INFRA / "compose/gpus.yaml",
    ]
    lines = subprocess.check_output(INFRA / "compose/write-secrets.sh", text=True).split()
    secrets = dict(line.split("=") for line in lines)
    for name in secrets:
        without = {key: value for key, value in secrets.items() if key != name}
        assert name in tool("docker-compose", *files, "config", **without).stderr
    services = json.loads(
        tool("docker-compose", *files, "config", "--format=json", **secrets).stdout
    )["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {
        "127.0.0.1"
    }
    assert all(re.search(r":(\d|cpu$)", each["image"]) for each in services.values())
    compute = load_recipe(INFRA / "compose/recipes/first.yaml").compute
    assert {
        re.search(r"//(.+):", address)[1] for address in (compute.dask, compute.ray)
    } <= services.keys()


def test_kubernetes_manifests_render_with_secrets_by_reference_and_disks_that_fit():
    import kubernetes_validate

    rendered = tool("kustomize", "build", INFRA / "kubernetes")
    assert rendered.returncode == 0, rendered.stderr
    objects = list(yaml.safe_load_all(rendered.stdout))
    [ray] = [each for each in objects if each["kind"] == "RayCluster"]
    [pool] = ray["spec"]["workerGroupSpecs"]
    pods = [group["template"]["spec"] for group in (ray["spec"]["headGroupSpec"], pool)]
    as_pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "x"}, "spec": spec}
        for spec in pods
    ]
    for each in [*as_pods, *(each for each in objects if each is not ray)]:
        kubernetes_validate.validate(each, "1.32", strict=True)
    assert "Secret" not in {each["kind"] for each in objects}
    assert set(re.findall(r"image: (.+)", rendered.stdout)) == {"danlu:cpu", "danlu:cu126"}
    [flows] = [each for each in objects if each["metadata"]["name"] == "prefect-worker"]
    for pod in (pods[1], flows["spec"]["template"]["spec"]):  # those that fill a node cache
        [container] = pod["containers"]
        variables = {each["name"]: each.get("value") for each in container["env"]}
        disk = container["resources"]["requests"]["ephemeral-storage"].removesuffix("Gi")
        assert int(disk) >= 2 * int(variables["DANLU_CACHE_GB"])
    assert ray["spec"]["rayVersion"] == pinned("ray")


def test_rays_autoscaler_reads_the_pool_as_growing_from_zero_to_the_largest_recipe():
    from ray.autoscaler._private.kuberay import autoscaling_config

    ray = yaml.safe_load((INFRA / "kubernetes/ray.yaml").read_text())
    ray["metadata"]["namespace"] = "danlu"
    config = autoscaling_config._derive_autoscaling_config_from_ray_cr(ray)
    group = config["available_node_types"]["v100"]
    recipe = load_recipe(ROOT / "recipes/roberta-large.yaml").compute
    assert f"accelerator_type:{recipe.accelerator}" in group["resources"]
    assert group["min_workers"] == 0
    assert group["max_workers"] * group["resources"]["GPU"] == recipe.workers


def test_the_image_has_the_locked_pytorch_and_all_that_the_wheel_needs(tmp_path):
    dockerfile = (INFRA / "Dockerfile").read_text()
    assert f"torch=={pinned('torch')}+" in dockerfile
    assert re.findall(r"(?m)^USER (.+)", dockerfile) == ["1000"]
    for name in re.findall(r"(?m)^!(.+)", (INFRA / "Dockerfile.dockerignore").read_text()):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True
    )
    [wheel] = (tmp_path / "dist").iterdir()
    assert {"flows/flow.py", "danlu/recipe/studies.yaml"} <= set(zipfile.ZipFile(wheel).namelist())
