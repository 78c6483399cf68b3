import pytest

from danlu.errors import InputError
from danlu.recipe.shorthand import recipe_without_corpus, task_entries


def test_tasks_get_sensible_distinct_names():
    given = [
        "glue:data/SST-2/",
        "classify:评论/dev.csv",
        "squad:s3://b/dev-v1.1.json.gz",
        "tag:a/*.txt",
    ]
    entries = task_entries([*given, "tag:a", "mine=classify:x=y.csv"])
    assert [each["name"] for each in entries] == ["sst2", "评论", "dev-v1.1", "a", "a-2", "mine"]
    assert entries[-1] == {"name": "mine", "kind": "classify", "path": "x=y.csv"}


@pytest.mark.parametrize(
    ("given", "told"),
    [("data/SST-2", "KIND:PATH"), ("s3://bucket/x", "KIND:PATH"), ("sqaud:x", "mean `squad`")],
)
def test_a_bad_task_is_refused(given, told):
    with pytest.raises(InputError, match=told):
        task_entries([given])


def recipe(folder, *overrides):
    tasks = task_entries(["glue:SST-2", "squad:dev-v1.1.json"])
    return recipe_without_corpus({"name": "x", "evaluate": {"tasks": tasks}}, overrides, folder)


def test_an_override_reaches_every_task_that_has_its_key_or_the_one_named(tmp_path):
    keys = ["epochs=2", "stride=64", "dev-v1.1.epochs=3", "evaluate.tasks.sst2.seeds=4", "seed=7"]
    made = recipe(tmp_path, *keys)
    sst2, squad = made.evaluate.tasks
    assert (sst2.epochs, sst2.seeds, squad.epochs, squad.stride, made.seed) == (2, 4, 3, 64, 7)
    assert sst2.path == str(tmp_path / "SST-2")


@pytest.mark.parametrize(
    ("override", "told"),
    [
        ("epoch=2", "mean `epochs`"),
        ("pretrain.steps=2", "unknown key `pretrain`"),
        ("sst2.stride=2", "unknown key `stride`"),
        ("sst2.kind=glu", "mean `glue`"),
        ("epochs=0", "greater than or equal to 1"),
    ],
)
def test_a_bad_override_is_refused(tmp_path, override, told):
    with pytest.raises(InputError, match=told):
        recipe(tmp_path, override)
