import json
import tarfile
from pathlib import Path

import pytest

from danlu.formats.model import WEIGHTS
from danlu.io.store import Store
from danlu.storage import champions, layout
from danlu.storage.sharing import SHARED
from tasks.corpus import chunks
from tasks.retrain import drift_measures
from tests.tasks.retrain.support import Project, made_by, stories


def written_by(artifact, folder):
    own = artifact.places.items()
    return [p for p, place in own if p.startswith(folder) and artifact.manifest.folder in place]


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(chunks, "SEGMENT_RECORDS", 25)
    monkeypatch.setattr(chunks, "CHUNK_RECORDS", 25)


def test_a_challenger_has_the_champions_weights_and_tokenizer_not_copies(promoted):
    workspace, made = promoted[0].workspace, made_by(promoted[1])
    assert [str(each.ref) for each in workspace.artifacts("tokenizer")] == ["tokenizer/test@1"]
    assert made["model"].manifest.inputs["tokenizer"].ref == "tokenizer/test@1"
    assert made["pretrained"].places[WEIGHTS] == workspace.get("model/test@1").places[WEIGHTS]


def test_new_words_make_a_tokenizer_of_their_own(project):
    project.add("02", stories(100, 100))
    made = made_by(project.retrain(tokenizer={"add_words": ["tidewater"]}))
    assert made["tokenizer"].metrics["added_tokens"] > 0


def test_a_retrain_writes_only_the_new_shards(tmp_path, small_shards, monkeypatch):
    project = Project(tmp_path)
    project.add("01", stories(0, 200))
    project.run()
    project.add("02", stories(200, 50))
    unshared = project.copy(tmp_path / "again")
    monkeypatch.setattr(drift_measures, "_READ_CHUNKS", 2)
    made = made_by(project.retrain())
    assert len(written_by(made["tokens"], "shards/")) == 4
    assert not [path for path in written_by(made["mix"], "shards/") if "json" not in path]
    assert (
        made["novelty"].metrics["new_documents"] + made["novelty"].metrics["new_held_out_documents"]
        == 50
    )

    monkeypatch.setattr("tasks.overlap.exposure.MOST_RECORDS", -1)
    expected = made_by(unshared.retrain())
    for kind in ("novelty", "mix", "model"):
        assert made[kind].manifest.content == expected[kind].manifest.content
    [row], [whole] = (
        each["drift"].store.read_json("measurements.json")["tables"]["arrivals"]
        for each in (made, expected)
    )
    assert row == whole | {"tokenizer_fit": pytest.approx(whole["tokenizer_fit"], abs=0.02)}


def test_a_run_from_the_champion_shares_its_tokens(project):
    made = project.run(pretrain={"init_from": "champion"})
    assert not written_by(made["tokens"].artifact, "shards/")


def test_format_1_becomes_2_before_anything_is_shared_and_keeps_every_file(
    tmp_path, monkeypatch, small_shards
):
    with tarfile.open(Path(__file__).parents[2] / "fixtures/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    project = Project(tmp_path, tokenizer={})
    store, write = project.workspace.store, Store.write
    before = {
        path: store.checksum(path)
        for path in store.walk()
        if path.startswith(("data/", "manifests/"))
    }
    project.add("01", stories(0, 100))
    project.add("02", stories(100, 100))
    champions.roll_back(project.workspace, "test")  # to the one that saw no purged text
    project.add("03", stories(200, 100))

    def failing(folder, path, data):
        if path == layout.MARKER:
            raise KeyboardInterrupt
        return write(folder, path, data)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "write", failing)
        project.retrain()
    assert json.loads(store.read(layout.MARKER)) == {"format_version": 1}
    assert not any(SHARED in each.manifest.files for each in project.workspace.artifacts())
    assert project.workspace.verify()["problems"] == []

    assert SHARED in made_by(project.retrain())["mix"].manifest.files
    assert json.loads(store.read(layout.MARKER)) == {"format_version": 2}
    assert project.workspace.verify()["problems"] == []
    assert before == {path: store.checksum(path) for path in before}
