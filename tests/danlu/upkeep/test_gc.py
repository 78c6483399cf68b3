import time

import pytest

from danlu import InputError
from danlu.exporting import export
from danlu.storage.champions import promote
from danlu.storage.leases import Lease, leased
from tasks.tokens.stage import TokensStage
from tests.histories import made

UNPROTECTED = {"pretrained/news-1@1", "tokens/news@2", "model/news@2", "model/news@3"}


def listed(workspace, **policy):
    return {item["name"] for item in workspace.gc(**policy)["items"]}


def test_it_only_lists_until_it_is_told_to_delete(project, ask):
    workspace = project.workspace
    before = workspace.store.sizes()
    printed = ask(workspace, "gc", "--keep", 0)[1]
    assert all(ref in printed for ref in UNPROTECTED)
    assert workspace.store.sizes() == before
    freed = ask(workspace, "gc", "--keep", 0, "--yes", "--json")[1]
    gone = before.keys() - workspace.store.sizes().keys()
    assert freed["size"] == sum(before[path] for path in gone) > 0
    assert not listed(workspace, keep=0)


def test_champions_their_ancestors_and_the_next_parent_stay(project):
    workspace = project.workspace
    assert listed(workspace, keep=0) == UNPROTECTED
    promote(workspace, "news", workspace.get("model/news@2"))
    promote(workspace, "news", made(workspace, "model", "news"))
    assert listed(workspace, keep=0) == {"model/news@3"}


def test_recent_versions_stay_with_their_inputs(project):
    workspace = project.workspace
    assert not listed(workspace, keep=1)
    made(workspace, "model", "news")
    assert listed(workspace) == {"model/news@3"}
    assert listed(workspace, keep=1) == UNPROTECTED - {"tokens/news@2"}


def test_a_running_stage_keeps_its_work_and_inputs(project):
    workspace = project.workspace
    workspace.store.write("work/evaluation/f/part", b"x")
    workspace.store.write("data/evaluation/f/attempt/part", b"x")
    inputs = [workspace.get("model/news@2").manifest.fingerprint]
    with leased(workspace.store / "leases/evaluation/f", inputs, seconds=600):
        assert listed(workspace, keep=0, idle_days=0, cache=True) == {"model/news@3"}
    assert listed(workspace, idle_days=0) == {"work/evaluation/f", "data/evaluation/f/attempt"}


def test_checkpoints_wait_a_week_for_their_run_to_go_on(project):
    store = project.workspace.store
    for work, days in (("model/fresh", 6), ("model/stale", 8)):
        store.write(f"work/{work}/checkpoint", b"x")
        lease = Lease(holder="gone", expires=time.time() - days * 86_400, inputs=[])
        store.write(f"leases/{work}/1.json", lease.encode())
    project.workspace.gc(delete=True)
    assert (store / "work").walk() == ["model/fresh/checkpoint"]


def test_the_cache_goes_only_when_asked_and_never_the_crawl(project):
    workspace, page = project.workspace, "cache/corpus/reddit/fetched/index/a.parquet"
    workspace.store.write(page, b"x")
    assert not listed(workspace)
    workspace.gc(cache=True, delete=True)
    assert workspace.store.exists(page)
    project.add("03", [{"text": "one more document"}])
    assert project.run().artifact.metrics["files_read"] == 3


def test_lineage_stays_whole_and_a_run_builds_again_under_a_new_number(project, tmp_path):
    workspace = project.workspace
    story, ancestors = workspace.why("story"), workspace.lineage("model/news@2")["artifacts"]
    workspace.gc(keep=0, delete=True)
    assert workspace.verify()["status"] == "ok"
    assert workspace.why("story") == story
    assert workspace.lineage("model/news@2")["artifacts"].keys() == ancestors.keys()
    with pytest.raises(InputError, match="has removed the files of model/news@2"):
        export(workspace.get("model/news@2"), tmp_path / "model")
    inputs = {kind: workspace.get(f"{kind}/news") for kind in ("corpus", "tokenizer")}
    again = project.run(TokensStage, **inputs).artifact
    assert str(again.ref) == "tokens/news@3"
    assert again.manifest.content == workspace.get("tokens/news@2").manifest.content
    assert project.run(TokensStage, **inputs).reused
