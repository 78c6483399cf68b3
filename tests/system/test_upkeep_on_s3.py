from danlu import Workspace
from danlu.io.store import Checksum
from danlu.storage import node_cache
from danlu.storage.node_cache import local_file
from tests.histories import (
    STORY,
    add_month,
    files_holding,
    in_small_shards,
    three_months,
    two_months,
)


def fetch_shards(artifact):
    files = artifact.manifest.files.items()
    return [local_file(artifact.store, path, file) for path, file in files if "shards/" in path]


def held_in(cache):
    return {Checksum.of(path.read_bytes()) for path in cache.rglob("*") if path.is_file()}


def test_a_workspace_on_s3_is_searched_collected_and_purged(s3_bucket, tmp_path, monkeypatch):
    project = two_months(tmp_path, f"{s3_bucket}/丹炉 [1]")
    workspace, opening = project.workspace, " ".join(STORY.split()[:3])
    assert [each["ref"] for each in workspace.ls(status="champion")] == ["model/news@1"]
    found = workspace.why(f"{STORY} and more")["documents"]
    assert [each["id"] for each in found] == ["story", "copy", "anthology", "edited"]
    assert workspace.diff("corpus/news@1", "corpus/news@2")["documents"]["train"]["added"] > 0
    assert workspace.report(tmp_path / "report.html")["names"] == ["news"]

    assert len(files_holding(workspace, opening)) > 5
    here, there = tmp_path / "this node", tmp_path / "another node"
    for cache in (there, here):
        monkeypatch.setenv("DANLU_CACHE", str(cache))
        fetch_shards(before := workspace.get("tokens/news@1"))
    workspace.purge("story", delete=True)
    after = workspace.get("tokens/news@1").manifest.files
    (purged,) = (file for path, file in before.manifest.files.items() if after[path] != file)
    assert purged in held_in(there) - held_in(here)
    (there / "downloads/ab").mkdir()
    for left in ("downloads/ab/file", f"files/{purged.sha256}"):  # by a kill, and by release 0.1
        (there / left).write_bytes(next(there.glob(f"files/{purged.sha256}.*")).read_bytes())
    monkeypatch.setenv("DANLU_CACHE", str(there))
    copies = fetch_shards(workspace.get("tokens/news@2"))
    assert purged not in held_in(there)
    node_cache.drop_if_purged(workspace.store)
    assert all(copy.exists() for copy in copies)

    assert len(workspace.gc(keep=0, cache=True, delete=True)["items"]) > 4
    assert project.run().artifact.metrics["dropped_by_reason"]["purged"] == 4
    assert not files_holding(workspace, opening)
    assert workspace.verify()["status"] == "ok"

    corpus = workspace.get("corpus/news@1")
    corpus.store.write("shards.json", b"[]")
    assert [each["ref"] for each in workspace.verify()["problems"]] == ["corpus/news@1"]


def test_versions_share_files_on_s3_through_gc_a_purge_and_a_copy(s3_bucket, tmp_path, monkeypatch):
    in_small_shards(monkeypatch)
    monkeypatch.setenv("DANLU_CACHE", str(tmp_path / "node"))
    project = three_months(tmp_path / "project", f"{s3_bucket}/丹炉 [2]")
    workspace, opening = project.workspace, " ".join(STORY.split()[:3])
    shards = [path for path in workspace.store.walk() if path.endswith("000000-train.safetensors")]
    assert len(shards) == 1
    assert workspace.get("corpus/news").metrics["records_judged"] == 10

    workspace.gc(keep=1, delete=True)
    assert len(fetch_shards(workspace.get("tokens/news"))) == 6
    assert [each["id"] for each in workspace.why(opening)["documents"]] == ["story"]
    for path in workspace.store.walk():
        workspace.store.download(path, tmp_path / "copy" / path)
    for each in (workspace, Workspace(tmp_path / "copy")):
        each.purge("story", delete=True)
        assert not files_holding(each, opening)
        assert each.verify()["problems"] == []
    assert add_month(project, "04")[0].metrics["dropped_by_reason"] == {"purged": 1}
