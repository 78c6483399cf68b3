import danlu
from danlu.io.store import Store
from tests.tasks.downstream.support import save_model, topic_row, write_splits


def test_a_classifier_is_kept_used_and_exported_with_everything_on_s3(
    s3_bucket, tmp_path, monkeypatch
):
    monkeypatch.setenv("DANLU_CACHE", str(tmp_path / "cache"))
    workspace, task = f"{s3_bucket}/workspace", write_splits(tmp_path / "task", topic_row)
    keys = {"learning_rate": 5e-3, "epochs": 5}
    start = save_model(tmp_path / "model")
    ref = danlu.finetune(start, f"classify:{task}", overrides=keys, workspace=workspace)["ref"]
    rows = [*map(topic_row, range(5000, 5009))]
    Store(s3_bucket).write("new.txt", "\n".join(each["text"] for each in rows).encode())
    found = danlu.predict(ref, f"{s3_bucket}/new.txt", workspace=workspace)
    assert [each["label"] for each in found] == [each["label"] for each in rows]
    danlu.export(ref, tmp_path / "export", workspace=workspace)
    assert danlu.predict(tmp_path / "export", [each["text"] for each in rows]) == found
    assert danlu.Workspace(workspace).verify()["problems"] == []
