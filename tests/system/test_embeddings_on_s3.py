import numpy as np

from danlu.io.store import Store
from danlu.recipe.recipe import Compute
from danlu.workspace import Workspace
from tasks.engines import Engines
from tasks.workflows.embed import Embedding, Request
from tests.small_encoders import WIDTH, encoder_artifact, sentences


def test_an_encoder_is_made_and_used_with_everything_on_s3(s3_bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("DANLU_CACHE", str(tmp_path / "cache"))
    workspace = Workspace(f"{s3_bucket}/workspace")
    encoder_artifact(workspace)
    Store(s3_bucket).write("text.txt", "\n".join(sentences(200)).encode())
    words = {
        "model": "model/test",
        "file": f"{s3_bucket}/text.txt",
        "calibration": "flow",
        "overrides": [],
        "workspace": workspace.store.url,
        "folder": str(tmp_path),
    }
    embedding = Embedding(Request(**dict.fromkeys(Request.__dataclass_fields__) | words))
    [runner] = embedding.runners
    with Engines(Compute()) as engines:
        outcome = runner.materialise(runner.inputs_among({}), engines)
        vectors = np.load(embedding.embed([outcome], engines).vectors.path)
    assert outcome.artifact.status == "accepted"
    assert vectors.shape == (200, WIDTH) and abs(vectors.mean()) < 0.1
    assert (workspace.store / "work").walk() == []
