import pytest

from danlu import InputError
from danlu.recipe.studies import BUILT_IN
from danlu_cli.main import build_parser
from tasks.workflows.ablate import Experiment, estimate_study
from tasks.workflows.forecast import forecast
from tests.command import write_project


@pytest.fixture
def recipe(tmp_path):
    return write_project(tmp_path)


def experiment(recipe, study, *overrides, scale="recipe"):
    if study not in BUILT_IN and ":" in study:
        (recipe.parent / "own study.yaml").write_text(study)
        study = str(recipe.parent / "own study.yaml")
    return Experiment(str(recipe), study, overrides, scale, None)


def settings_of(study):
    expected = forecast(study.recipe, {}, 10**9)
    recipes = {name: study.trial_recipe(name, 1, expected) for name in study.variants({})}
    return {name: expected.training(each)[0] for name, each in recipes.items()}


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_study_has_distinct_variants_on_one_budget_and_a_laptop_size(recipe, name, capsys):
    recipe.write_text(
        recipe.read_text().replace("{size: tiny", "{method: mpnet, permutation: false, size: large")
    )
    study = experiment(recipe, name, scale="laptop")
    settings, variants = settings_of(study), study.study.variants
    assert {each.budget["tokens"] / variants[n].budget for n, each in settings.items()} == {2e6}
    identities = {
        (str(each), variants[n].data, str(variants[n].changes.get("tokenizer.level")))
        for n, each in settings.items()
    }
    assert len(identities) == len(settings) >= 2
    laptop = estimate_study(study)["hours"]
    assert 0.02 < laptop < 3
    assert estimate_study(experiment(recipe, name, scale="paper"))["hours"] > 1000 * laptop
    with pytest.raises(SystemExit):
        build_parser().parse_args(["ablate", "--help"])
    assert name in "".join(capsys.readouterr().out.split())


def test_a_larger_batch_takes_a_larger_rate_and_set_wins_over_the_scale(recipe):
    settings = settings_of(experiment(recipe, "batch-size", "pretrain.steps=10", scale="paper"))
    assert [each.batch_size for each in settings.values()] == [256, 2048, 8192]
    assert [each.learning_rate for each in settings.values()] == [1.77e-4, 5e-4, 1e-3]
    assert {each.budget["tokens"] for each in settings.values()} == {10 * 2048 * 512}


def test_variants_that_need_spans_are_left_out_with_a_note(recipe):
    estimate = estimate_study(experiment(recipe, "span-masking"))
    assert estimate["variants"] == ["subword", "whole-word", "geometric-span"]
    assert "entity, noun-phrase" in estimate["notes"][0]


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ("maskin", "did you mean `masking`"),
        ("variants: {only: {}}", "at least 2"),
        ("variant: {a: {}, b: {}}", "did you mean `variants`"),
        ("variants: {a: {}, b: {pretrain.steps: 9}}", "share one budget"),
        ("variants: {a: {}, b: {corpus.filters: web}}", "share one corpus"),
        ("variants: {a: {}, b: {pretrain: {dropuot: 0}}}", "(?s)the variant `b`.*`dropout`"),
        ("variants: {a: {}, b: {pretrain.feed: true}}", "not a switch of roberta"),
        ("variants: {on: {}, off: {}}", "quote such a name"),
    ],
)
def test_a_bad_study_is_refused_before_anything_is_written(recipe, study, message):
    with pytest.raises(InputError, match=message):
        experiment(recipe, study)
    assert not (recipe.parent / "workspace").exists()


def test_unlike_tokenizers_are_never_compared_by_loss(recipe):
    assert not experiment(recipe, "bpe").has_probe
    with pytest.raises(InputError, match="has no task"):
        experiment(recipe, "bpe", "evaluate.tasks=[]")
