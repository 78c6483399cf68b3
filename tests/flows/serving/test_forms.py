"""What a form shows, what it may change, and how it is refused."""

import inspect
import json
import re
from pathlib import Path

import pytest
from prefect.flows import load_flow_from_entrypoint
from prefect.utilities.schema_tools import validate

import danlu
from danlu import InputError, load_recipe
from flows.serving.deployments import Job
from flows.serving.entrypoints import FORMS
from flows.serving.fields import require_permitted
from flows.serving.served import VARIABLE, ServedRecipe
from tests.command import RECIPE


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    return tmp_path / "recipe.yaml"


def deployment_of(job, recipe, monkeypatch, *overrides):
    served = ServedRecipe.read(str(recipe), overrides)
    monkeypatch.setenv(VARIABLE, served.environment()[VARIABLE])
    return Job(FORMS[job], served).deployment()


def fields_of(deployment):
    return deployment["parameter_openapi_schema"]["properties"]["settings"]["properties"]


def recipe_of_run(job, deployment, **typed):
    """As the UI submits it: every field, whether it was touched or not."""
    filled = {key: f["default"] for key, f in fields_of(deployment).items() if "default" in f}
    settings = filled | {key.replace("__", "."): value for key, value in typed.items()}
    form = FORMS[job].submitted(deployment["parameters"] | {"settings": settings})
    return load_recipe(form.recipe, form.all_overrides())


@pytest.mark.parametrize("job", [job for job, form in FORMS.items() if form.keys])
def test_every_field_is_typed_described_and_may_be_set(job, recipe, monkeypatch):
    for key, field in fields_of(deployment_of(job, recipe, monkeypatch)).items():
        assert field["description"], key
        assert field["type"] in ("integer", "number", "boolean") or field["enum"], key
        require_permitted(f"{key}={field.get('enum', [1])[0]}")


def test_a_form_is_filled_from_the_recipe(recipe, monkeypatch):
    fields = fields_of(deployment_of("pretrain", recipe, monkeypatch))
    assert fields["pretrain.steps"]["default"] == 30
    assert fields["pretrain.size"]["default"] == "tiny"
    assert fields["pretrain.size"]["enum"] == ["tiny", "small", "base", "large"]
    assert "default" not in fields["pretrain.epochs"]


def test_a_value_that_was_only_shown_yields_to_a_later_edit(recipe, monkeypatch):
    deployment = deployment_of("pretrain", recipe, monkeypatch)
    recipe.write_text(RECIPE.replace("steps: 30, batch_size: 8", "steps: 70, batch_size: 4"))
    run = recipe_of_run(
        "pretrain", deployment, pretrain__batch_size=16, pretrain__learning_rate=1e-5
    )
    assert (run.pretrain.steps, run.pretrain.batch_size) == (70, 16)
    assert run.pretrain.learning_rate == 1e-5


def test_a_budget_typed_in_the_form_replaces_the_recipes(recipe, monkeypatch):
    deployment = deployment_of("pretrain", recipe, monkeypatch)
    assert recipe_of_run("pretrain", deployment, pretrain__epochs=2).pretrain.budget == {
        "epochs": 2
    }


def test_addresses_of_the_command_line_apply_but_are_no_parameters(recipe, monkeypatch):
    overrides = ("compute.dask=tcp://127.0.0.1:8786", "seed=7")
    deployment = deployment_of("line", recipe, monkeypatch, *overrides)
    assert deployment["parameters"]["overrides"] == ["seed=7"]
    assert "8786" not in str(deployment)
    run = recipe_of_run("line", deployment)
    assert (run.compute.dask, run.seed) == ("tcp://127.0.0.1:8786", 7)


def test_only_the_retraining_deployment_has_the_schedule(recipe, monkeypatch):
    recipe.write_text(RECIPE + "schedule: 0 3 1 * * Asia/Shanghai\n")
    schedules = {job: deployment_of(job, recipe, monkeypatch)["schedules"] for job in FORMS}
    [only] = schedules.pop("retrain")
    assert (only.schedule.cron, only.schedule.timezone) == ("0 3 1 * *", "Asia/Shanghai")
    assert not any(schedules.values())


@pytest.mark.parametrize(
    "override",
    [
        "pretrain.steps=8K",
        "pretrain.steps=null",
        "pretrain.method=bart",
        "pretrain.checkpoint_every=30m",
        "pretrain.init_from=model/tiny@champion",
        "corpus.filters=none",
        "corpus.sources.stories.weight=2",
        "evaluate.tasks.topic.epochs=1",
        "evaluate.tasks.0.poolings=[cls, mean]",
        "embeddings.fit_on=corpus",
        "gates.evaluation.floors.topic.accuracy=70",
    ],
)
def test_a_form_may_give_numbers_switches_and_choices(override):
    require_permitted(override)


@pytest.mark.parametrize(
    "override",
    [
        "name=other",
        "workspace=elsewhere",
        "openlineage=events.jsonl",
        "compute.dask=tcp://127.0.0.1:1",
        "compute.ray=local",
        "compute={dask: 'tcp://127.0.0.1:1'}",
        "pretrain={init_from: someone/model}",
        "pretrain.init_from=someone/model",
        "pretrain.init_from=123",
        "pretrain.init_from=None",
        "pretrain.init_from=model/../../elsewhere",
        "pretrain.init_from=./folder",
        "corpus.sources.0.path=other",
        "corpus.sources.0.fetch=true",
        "corpus.sources.0.fetch.allow_private=true",
        "corpus.block.ids=[]",
        "corpus.decontaminate=[other]",
        "evaluate.tasks=[]",
        "evaluate.tasks.0.path=other",
        "evaluate.tasks.0={name: a, kind: glue, path: other}",
        "evaluate.tasks.0.word_vectors=other",
        "embeddings.fit_on=other",
        "gates.corpus.suite=suite.json",
        "gates.corpus=null",
        "tokenizer.spans=some_package",
        "retrain.webhook_variable=AWS_SECRET_ACCESS_KEY",
    ],
)
def test_a_form_may_not_name_a_path_an_address_or_a_package(override):
    with pytest.raises(InputError, match="a form may not set"):
        require_permitted(override)


def test_a_misspelt_key_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean `steps`"):
        require_permitted("pretrain.stepz=3")


def test_settings_are_checked_as_overrides_are(recipe, monkeypatch):
    with pytest.raises(InputError, match="a form may not set `workspace`"):
        recipe_of_run("line", deployment_of("line", recipe, monkeypatch), workspace="elsewhere")


def test_a_recipe_that_is_not_served_is_refused(recipe, monkeypatch):
    deployment_of("line", recipe, monkeypatch)
    with pytest.raises(InputError, match="does not serve that recipe"):
        FORMS["line"].submitted({"recipe": str(recipe.with_name("other.yaml"))})


@pytest.fixture
def submit(recipe, monkeypatch):
    parameters = deployment_of("pretrain", recipe, monkeypatch)["parameters"]
    return lambda job="pretrain", **typed: FORMS[job].submitted(parameters | typed)


@pytest.mark.parametrize(
    "pasted",
    [
        "seed=7",
        "--set seed=7",
        " `--set seed=7` ",
        "--set=seed=7",
        "--set 'seed=7'",
        "--set seed=6 --set seed=7",
    ],
)
def test_an_override_may_be_pasted_from_advice_or_a_command(submit, recipe, pasted):
    form = submit(overrides=[pasted, ""])
    assert load_recipe(recipe, form.all_overrides()).seed == 7
    assert form.title().endswith(", seed=7")


def test_all_advice_to_set_a_key_works_in_the_form(submit):
    source = Path(danlu.__file__).parents[1]
    files = [file for each in ("data_quality", "tasks") for file in (source / each).rglob("*.py")]
    pattern = re.compile(r"--set [a-z_]+\.[a-z_.]+=\w+")
    advice = {each for file in files for each in pattern.findall(file.read_text())}
    assert "--set gates.drift.enabled=false" in advice
    for each in advice:
        assert submit("retrain", overrides=[each]).all_overrides() == [each.removeprefix("--set ")]


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({"settings": {"seed": 3, "pretrain.steps": 0}}, "pretrain.steps", "`0` will not do"),
        ({"settings": {"pretrain.epochs": -1}}, "pretrain.epochs", "`-1` will not do"),
        ({"settings": {"pretrain.steps": 5, "pretrain.epochs": 2}}, "pretrain.epochs", "steps"),
        ({"overrides": ["pretrain.dropout=7"], "settings": {"seed": 3}}, "overrides", "dropout"),
        ({"overrides": ["pretrain.stepz=3"]}, "overrides", "unknown key `stepz`"),
        ({"overrides": ["pretrain.steps"]}, "overrides", "is not an override"),
        ({"overrides": ["seed=["]}, "overrides", "not valid YAML"),
        ({"overrides": ["corpus.sources.other.weight=2"]}, "overrides", "no item `other`"),
        ({"job": "evaluate", "model": "../elsewhere"}, "model", "should match"),
    ],
)
def test_a_bad_value_is_blamed_on_its_field(submit, typed, field, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        submit(**typed)
    assert refusal.value.place == f"the form's field `{field}`"
    assert "recipe.yaml" not in str(refusal.value)


def test_a_broken_file_is_not_blamed_on_the_form(submit, recipe):
    recipe.write_text(RECIPE.replace("steps: 30", "steps: many"))
    form = submit(settings={"seed": 3})
    with pytest.raises(InputError, match=r"recipe\.yaml: pretrain\.steps"):
        form.run()


CHANGES = {"overrides": ["seed=7"], "shown": {"seed": 0}, "settings": {"seed": 1}}
RELEASED_PARAMETERS = {
    "line": CHANGES | {"until": "tokens"},
    "corpus": CHANGES,
    "tokenizer": CHANGES,
    "pretrain": CHANGES,
    "evaluate": CHANGES | {"model": "model/tiny@champion"},
    "embeddings": CHANGES,
    "ablate": CHANGES | {"study": "masking", "scale": "recipe", "seeds": 2},
    "retrain": CHANGES,
    "lookup": {
        "question": "diff",
        "subject": "model/tiny@2",
        "other": "model/tiny@1",
        "direction": "down",
        "kind": "model",
        "status": "refused",
    },
}


@pytest.mark.parametrize("job", RELEASED_PARAMETERS)
def test_a_deployment_of_release_0_1_0_still_runs(job, recipe, monkeypatch):
    """A worker loads its entry point, and calls that with the parameters that it stored."""
    monkeypatch.setenv("DANLU_SERVED", json.dumps({str(recipe): ["compute.workers=1"]}))
    parameters = RELEASED_PARAMETERS[job] | {"recipe": str(recipe)}
    flow = load_flow_from_entrypoint(f"flows.serving.entrypoints.{job}")
    assert flow.name == f"danlu-{job}"
    assert inspect.signature(flow.fn).bind(**parameters)
    assert FORMS[job].submitted(parameters).model_dump(include={*parameters}) == parameters

    today = deployment_of(job, recipe, monkeypatch)
    assert today["entrypoint"] == f"flows.serving.entrypoints.{job}"
    validate(parameters, today["parameter_openapi_schema"], raise_on_error=True)
