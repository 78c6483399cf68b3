from tests.histories import STORY, files_holding, two_months


def test_a_workspace_on_s3_is_searched_collected_and_purged(s3_bucket, tmp_path):
    project = two_months(tmp_path, f"{s3_bucket}/丹炉 [1]")
    workspace, opening = project.workspace, " ".join(STORY.split()[:3])
    assert [each["ref"] for each in workspace.ls(status="champion")] == ["model/news@1"]
    found = workspace.why(f"{STORY} and more")["documents"]
    assert [each["id"] for each in found] == ["story", "copy", "anthology", "edited"]
    assert workspace.diff("corpus/news@1", "corpus/news@2")["documents"]["train"]["added"] > 0
    assert workspace.report(tmp_path / "report.html")["names"] == ["news"]

    assert len(files_holding(workspace, opening)) > 5
    workspace.purge("story", delete=True)
    assert len(workspace.gc(keep=0, cache=True, delete=True)["items"]) > 4
    assert project.run().artifact.metrics["dropped_by_reason"]["purged"] == 4
    assert not files_holding(workspace, opening)
    assert workspace.verify()["status"] == "ok"

    corpus = workspace.get("corpus/news@1")
    corpus.store.write("shards.json", b"[]")
    assert [each["ref"] for each in workspace.verify()["problems"]] == ["corpus/news@1"]
