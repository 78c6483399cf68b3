"""The line across hosts that share no file system, and through faults, on one deployment."""

import os
import shutil
import socket
import time

import pytest
import yaml

from danlu import Workspace
from danlu.io.s3 import RetryingS3
from danlu.io.store import Store
from ray_train.launcher.environment import START_TIMEOUT
from tasks.corpus.stage import CorpusStage
from tasks.engines import Engines
from tests.command import RECIPE, write_project
from tests.support import make_recipe, prose, run_stage, write_jsonl
from tests.system.cluster.deployment import COMPUTE, KEYS, Deployment, postgres_programs
from tests.system.cluster.hosts import SCRATCH, kill, wait_until

NOTES = 1010  # S3 lists 1,000 keys at a time
OUTAGE_SECONDS = float(os.environ.get("DANLU_TEST_OUTAGE_SECONDS", 30))
STEPS = int(os.environ.get("DANLU_TEST_STEPS", 60))


def _lack():
    if os.geteuid() or [name for _, name in socket.if_nameindex()] != ["lo"]:
        return "root, in the empty network namespace that `make test-system` gives"
    absent = [name for name in ("weed", "ip", "nsenter", "openssl") if not shutil.which(name)]
    return ", ".join(absent + ([] if postgres_programs() else ["PostgreSQL"]))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("project")).parent
    write_jsonl(folder / "text/near.jsonl", [{"id": "near", "text": prose(1) + " The end."}])
    for number in range(NOTES):
        write_jsonl(
            folder / f"notes/{number:04}.jsonl", [{"text": prose(f"note {number}", sentences=3)}]
        )
    return folder


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, project):
    if lack := _lack():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {lack}")
    with (
        Deployment(tmp_path_factory.mktemp("hosts")) as hosts,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in (KEYS | {"AWS_ENDPOINT_URL": hosts.endpoint}).items():
            patch.setenv(name, value)
        RetryingS3.clear_instance_cache()
        hosts.start()
        bucket = Store("s3://danlu/project")
        bucket.each(lambda path: bucket.upload(project / path, path), Store(str(project)).walk())
        yield hosts
    RetryingS3.clear_instance_cache()


@pytest.fixture
def cluster(deployment):
    yield deployment
    deployment.fault()


def recipe_named(name, workspace, *folders, root="s3://danlu/project"):
    recipe = yaml.safe_load(RECIPE) | {"name": name, "workspace": workspace, "compute": COMPUTE}
    recipe["corpus"]["sources"] = [{"name": each, "path": f"{root}/{each}"} for each in folders]
    recipe["evaluate"]["tasks"][0]["path"] = f"{root}/topic"
    recipe["pretrain"] |= {"steps": STEPS, "checkpoint_every": 20, "validation_tokens": 500}
    return recipe


@pytest.fixture(scope="module")
def local_corpus(project, tmp_path_factory):
    """The content of the corpus that one machine makes of these folders."""
    with Engines(make_recipe(project).compute) as engines:

        def build(*folders):
            corpus = recipe_named("", "", *folders, root=project)["corpus"]
            recipe = make_recipe(tmp_path_factory.mktemp("local"), corpus=corpus)
            return run_stage(CorpusStage, recipe, engines).artifact.manifest.content

        return {folders: build(*folders) for folders in [("text",), ("text", "notes")]}


def verified(cluster, workspace):
    assert cluster.danlu("verify", "--workspace", workspace).result()["status"] == "ok"
    return Workspace(workspace)


def test_doctor_passes_the_deployment_and_names_what_is_wrong_with_it(cluster):
    recipe = cluster.write_recipe(recipe_named("doctor", "s3://danlu/doctor", "text"))
    checks = cluster.danlu("doctor", recipe).result()["checks"]
    details = {each["subject"]: each["detail"] for each in checks}
    assert details["Dask"].startswith("2 hosts")
    assert details["Ray"].startswith("3 hosts")
    assert Store("s3://danlu/doctor").walk() == []

    words = "doctor", recipe, "--set", "compute.accelerator=V100", "--set", "compute.dask=local"
    checks = cluster.danlu(*words, **{START_TIMEOUT: "1"}).finish().json["checks"]
    failed = [each["detail"] for each in checks if each["status"] == "failed"]
    assert failed == ["the pool has no V100 GPU"]  # and not that it did not grow

    wrong = {"RAY_AUTH_TOKEN": "wrong", "PREFECT_API_AUTH_STRING": "danlu:wrong"}
    ran = cluster.danlu("doctor", recipe, "--set", "workspace=private", **wrong).finish()
    fixes = {each["subject"][:4]: each["fix"] for each in ran.json["checks"] if each["fix"]}
    assert ran.status == 1
    assert "PREFECT_API_AUTH_STRING" in fixes["Pref"]
    assert "s3://" in fixes["Dask"]
    assert "RAY_AUTH_TOKEN" in fixes["Ray"]

    ran = cluster.danlu("run", recipe, "--until", "corpus", "--set", "workspace=private").finish()
    assert ran.status == 2
    assert "cannot reach the workspace" in ran.stderr


def test_a_work_pool_runs_the_line_while_s3_is_away_and_prefect_restarts(cluster, local_corpus):
    recipe = cluster.write_recipe(recipe_named("pool", "s3://danlu/main", "text", "notes"))
    cluster.danlu("serve", recipe, "--work-pool", "danlu").result()
    worker = cluster.desk.start(
        "prefect", "worker", "start", "--pool", "danlu", PREFECT_WORKER_QUERY_SECONDS="2"
    )
    deployments = cluster.prefect.post("/deployments/filter").json()
    [line] = [each for each in deployments if each["entrypoint"].endswith(".line")]
    cluster.fault(hold=r"PUT \S+/checkpoints/40")
    run = cluster.prefect.post(f"/deployments/{line['id']}/create_flow_run", json={}).json()["id"]

    assert cluster.wait_until_held().name.startswith("ray-")
    cluster.kill_prefect()
    cluster.s3.plug(False)
    cluster.fault()
    cluster.start_prefect()
    time.sleep(OUTAGE_SECONDS)
    cluster.s3.plug(True)
    cluster.hosts["prefect"].wait_for_port(4200)

    def ending():
        state = cluster.prefect.get(f"/flow_runs/{run}").json()["state"]
        return state if state["type"] in ("COMPLETED", "FAILED", "CRASHED") else None

    assert wait_until(ending, "the run to end", 900)["type"] == "COMPLETED", (
        cluster.desk.log.read_text()[-5000:]
    )
    kill(worker)
    workspace = verified(cluster, "s3://danlu/main")
    corpus, model = workspace.get("corpus/pool"), workspace.get("model/pool")
    assert corpus.manifest.content == local_corpus["text", "notes"]
    assert corpus.metrics["sources"]["notes"]["records"] == NOTES
    assert "resumed_from_step" not in model.metrics
    assert model.manifest.flow_run == run
    assert workspace.get("evaluation/pool").metrics["tasks"]["topic"]["accuracy"] > 70
    assert all(
        list((cluster.hosts[name].disk / ".cache/danlu/files").iterdir())
        for name in ("ray-a", "ray-b")
    )


def test_training_outlives_its_flow_a_killed_node_and_one_cut_off(cluster):
    given = recipe_named("nodes", "s3://danlu/main", "text", "notes")
    given["pretrain"]["steps"] = STEPS + 20
    words = "run", cluster.write_recipe(given), "--until", "model"
    jobs_before = len(cluster.ray_jobs("train"))
    cluster.fault(hold=r"PUT \S+/checkpoints/40")
    run = cluster.danlu(*words)
    leader = cluster.wait_until_held(run)
    kill(run.process)
    run = cluster.danlu(*words)
    wait_until(lambda: run.has_said("still running, and following it"), "the job to be found")

    leader.crash()
    cluster.fault(hold=r"PUT \S+/checkpoints/60")
    survivor = cluster.wait_until_held(run)
    assert survivor is not leader
    cluster.replace(leader.name)
    survivor.plug(False)
    cluster.fault()

    metrics = run.result()["artifacts"]["model"]["metrics"]
    assert (metrics["steps"], metrics["resumed_from_step"]) == (STEPS + 20, 40)
    assert len(cluster.ray_jobs("train")) == jobs_before + 1
    assert verified(cluster, "s3://danlu/main").get("model/nodes").status == "accepted"
    cluster.replace(survivor.name)


def test_dedup_outlives_a_dask_worker_while_s3_answers_503(cluster, local_corpus):
    recipe = cluster.write_recipe(recipe_named("dask", "s3://danlu/dask", "text"))
    cluster.fault(hold=r"PUT \S+/dedup/pairs/", refuse_every=7)
    run = cluster.danlu("run", recipe, "--until", "corpus")
    worker = cluster.wait_until_held(run)
    assert (cluster.s3.disk / "refused").exists()
    worker.crash()
    cluster.fault(refuse_every=7)
    run.result()
    corpus = verified(cluster, "s3://danlu/dask").get("corpus/dask")
    assert corpus.manifest.content == local_corpus["text",]
    assert corpus.metrics["dropped"] == 2
    cluster.replace(worker.name)


def test_a_flow_killed_before_its_manifest_leaves_nothing_and_two_racers_make_one(
    cluster, local_corpus
):
    recipe = cluster.write_recipe(recipe_named("race", "s3://danlu/race", "text"))
    cluster.fault(hold=r"PUT \S+/manifests/corpus/")
    run = cluster.danlu("run", recipe, "--until", "tokenizer")
    cluster.wait_until_held(run)
    kill(run.process)
    cluster.fault()
    workspace = verified(cluster, "s3://danlu/race")
    assert (workspace.store / "data/corpus").walk()
    assert workspace.artifacts() == []

    racers = [cluster.danlu("run", recipe, "--until", "tokenizer") for _ in range(2)]
    results = [racer.result()["artifacts"] for racer in racers]
    for kind in ("corpus", "tokenizer"):
        assert sorted((each[kind]["ref"], each[kind]["reused"]) for each in results) == [
            (f"{kind}/race@1", False),
            (f"{kind}/race@1", True),
        ]
    assert (
        verified(cluster, "s3://danlu/race").get("corpus/race").manifest.content
        == local_corpus["text",]
    )


def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(cluster):
    workspace = f"{SCRATCH}/small"
    cluster.desk.run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=100k", "none", workspace)
    recipe = cluster.write_recipe(
        recipe_named("full", workspace, "text") | {"compute": {"dask_workers": 1}}
    )
    ran = cluster.danlu("run", recipe, "--until", "corpus").finish()
    assert (ran.status, ran.json["error"]["cause"]) == (1, "the disk is full on desk"), ran.stderr
    assert "Traceback" not in ran.stderr
    cluster.desk.run("mount", "-o", "remount,size=100m", workspace)
    corpus = cluster.danlu("run", recipe, "--until", "corpus").result()["artifacts"]["corpus"]
    assert (corpus["ref"], corpus["metrics"]["records"]) == ("corpus/full@1", 202)
    assert cluster.danlu("verify", "--workspace", workspace).result()["status"] == "ok"
