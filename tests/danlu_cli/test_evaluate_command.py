import pytest

from tests.command import danlu
from tests.tasks.downstream.support import save_model, topic_row, write_splits


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    save_model(folder / "my-model")
    write_splits(folder / "topic", topic_row)
    return folder


@pytest.mark.engines
def test_a_folder_is_scored_and_then_reused(folder):
    words = (
        "evaluate",
        "my-model",
        "--task",
        "classify:topic",
        "--probe",
        "--set",
        "max_examples=30",
    )
    first = danlu(*words, "--json", cwd=folder)
    assert first.status == 0, first.stderr
    assert first.json["tasks"]["topic"]["accuracy"] > 90
    again = danlu(*words, cwd=folder)
    shown = " ".join(again.stdout.split())
    assert again.stderr == "" and "evaluation/my-model@1 reused" in shown
    assert "a probe on 160 examples" in shown and "a subsample of 30 of 40" in shown
    by_ref = danlu(
        "evaluate", "pretrained/my-model@1", "--task", "classify:topic", "--as-is", cwd=folder
    )
    assert by_ref.status == 2 and "no head for this task" in by_ref.stderr


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["my-model", "--task", "clasify:topic"], "did you mean `classify`"),
        (["my-model", "--task", "squad:topic"], "none is named `context`"),
        (["./my-modle", "--task", "classify:topic"], "did you mean `my-model`"),
        (["model/news@1", "--task", "classify:topic"], "there is no model/news@1"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(folder, words, told):
    ran = danlu("evaluate", *words, "--workspace", "untouched", cwd=folder)
    assert ran.status == 2 and told in ran.stderr and "Prefect" not in ran.stderr
    assert not (folder / "untouched").exists()
