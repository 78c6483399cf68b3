import json
from dataclasses import replace

import pytest

from danlu.errors import InputError
from danlu.recipe.methods import METHOD_SWITCHES
from danlu.recipe.pretrain import Pretrain
from danlu.workspace import Workspace
from ray_train.methods import METHODS
from tasks.model.settings import ModelSettings, resolve_settings, suitable_shape
from tasks.model.stage import ModelStage, _training_row
from tests.ray_train.support import inputs_of, pretrained_of
from tests.support import make_recipe


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("inputs"))
    return inputs_of(workspace, 2, 1) | {"pretrained": pretrained_of(workspace, "roberta")}


@pytest.fixture
def settings(inputs, tmp_path):
    def resolve(train_tokens=10**6, compute=None, **pretrain):
        recipe = make_recipe(tmp_path, pretrain=pretrain, compute=compute)
        manifest = inputs["tokens"].manifest.model_copy(
            update={"metrics": {"train_tokens": train_tokens}}
        )
        given = inputs | {"tokens": replace(inputs["tokens"], manifest=manifest)}
        needs = ModelStage(recipe, Workspace(recipe.workspace)).needs
        return resolve_settings(recipe, {kind: given[kind] for kind in needs})

    return resolve


def flops(settings):
    tokens = settings.budget["steps"] * settings.batch_size * settings.sequence_length
    return tokens * settings.architecture.flops_per_token(settings.sequence_length)


@pytest.mark.parametrize("size", [None, "small", "base", "large"])
def test_no_budget_on_a_cpu_means_minutes_whatever_the_corpus(settings, size):
    assert 1e13 < flops(settings(10**11, size=size)) <= 2e13


def test_a_small_corpus_gets_a_short_run(settings):
    assert settings(50).budget == {"steps": 20}
    assert flops(settings(10_000)) < 2e12


def test_a_gpu_gets_a_model_that_its_corpus_can_feed(settings):
    small, large = (settings(tokens, {"accelerator": "V100"}) for tokens in (10**6, 10**10))
    assert (small.shape.layers, large.shape.layers, large.sequence_length) == (4, 12, 512)
    assert small.batch_size < large.batch_size


def test_robertas_batch_gets_robertas_rates(settings):
    assert settings(size="base", batch_size=8192).learning_rate == 6e-4
    assert settings(size="large", batch_size=8192).learning_rate == 4e-4


@pytest.mark.parametrize("method", METHOD_SWITCHES)
def test_every_method_has_settings_that_are_read_back_as_they_were_stored(
    settings, method, monkeypatch
):
    monkeypatch.setattr("tasks.model.settings._FEWEST_DOCUMENTS", 1)
    chosen = settings(method=method)
    read = ModelSettings.from_json(json.loads(json.dumps(chosen.as_json())))
    assert (read.as_json(), dict(read.switches)) == (chosen.as_json(), dict(chosen.switches))
    assert METHODS.keys() == METHOD_SWITCHES.keys()


def test_how_the_work_is_done_is_not_a_setting(settings):
    how = {"micro_batch_size": 2, "checkpoint_every": "5m", "activation_checkpointing": True}
    assert settings(compute={"workers": 7}, **how) == settings()
    assert settings(dropout=0) != settings()


def test_a_continued_model_keeps_its_shape_and_gets_a_lower_rate(settings):
    continued = settings(init_from="some/model", batch_size=32)
    assert (continued.shape.hidden_size, continued.sequence_length) == (32, 32)
    assert continued.learning_rate < settings(batch_size=32).learning_rate
    assert continued == settings(init_from="./elsewhere", size="large", batch_size=32)
    with pytest.raises(InputError, match="positions for 32 tokens, not 33"):
        settings(init_from="some/model", sequence_length=33)


def test_the_outlook_gives_the_size_and_the_time(inputs, tmp_path):
    pretrain = {"size": "base", "steps": "500K", "batch_size": 8192}
    recipe = make_recipe(tmp_path, pretrain=pretrain, compute={"accelerator": "V100", "workers": 8})
    stage = ModelStage(recipe, Workspace(recipe.workspace))
    outlook = stage.outlook({kind: inputs[kind] for kind in stage.needs})
    assert outlook == "12 layers × 768, 500,000 steps of 8,192 × 512 tokens, about 37 days"


@pytest.mark.parametrize(
    ("method", "outline", "expected"),
    [
        ("bert", "12 layers", (256, 1e-4, 0.999, 1e-6, 0.01, 1)),
        ("spanbert", "12 layers", (256, 1e-4, 0.999, 1e-8, 0.1, 1)),
        ("mpnet", "12 layers", (2048, 5e-4, 0.98, 1e-6, 0.01, 1)),
        ("mass", "6 + 6 layers", (1024, 5e-4, 0.98, 1e-6, 0.01, 1)),
        ("bart", "6 + 6 layers", (8192, 4e-4, 0.98, 1e-6, 0.01, 0.1)),
    ],
)
def test_a_papers_batch_gets_its_optimiser(settings, method, outline, expected):
    chosen = settings(method=method, size="base", batch_size=expected[0])
    keys = "batch_size learning_rate adam_beta2 adam_epsilon weight_decay max_gradient_norm"
    assert tuple(chosen.as_json()[key] for key in keys.split()) == expected
    assert chosen.shape.outline == f"{outline} × 768"
    assert settings(method=method, max_gradient_norm=0).adamw.max_gradient_norm == 0


@pytest.mark.parametrize(
    ("config", "sections", "told"),
    [
        ({"model_type": "roberta"}, {"pretrain": {"method": "bart"}}, "bart trains a decoder"),
        ({"model_type": "bart"}, {"pretrain": {}}, "set pretrain.method to bart or mass"),
        ({"model_type": "t5"}, {"pretrain": {"method": "mass"}}, "`t5` cannot be continued"),
        ({}, {"pretrain": {"sequence_length": 513}}, "positions for 512 tokens"),
        ({}, {"pretrain": {"masking": "entity"}}, "tokenizer.spans"),
        ({}, {"pretrain": {"method": "mass"}, "embeddings": {}}, "mass has a decoder"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_built(tmp_path, config, sections, told):
    (tmp_path / "start").mkdir()
    (tmp_path / "start/config.json").write_text(json.dumps(config))
    pretrain = sections["pretrain"] | {"init_from": "./start"}
    recipe = make_recipe(tmp_path, **sections | {"pretrain": pretrain})
    with pytest.raises(InputError, match=told):
        ModelStage(recipe, Workspace(recipe.workspace)).prepare(None)


def test_annotated_masking_is_refused_if_no_span_was_found(inputs, tmp_path):
    metrics = {"train_tokens": 999, "entities": 0, "noun_phrases": 5}
    manifest = inputs["tokens"].manifest.model_copy(update={"metrics": metrics})
    given = inputs | {"tokens": replace(inputs["tokens"], manifest=manifest)}
    resolve_settings(make_recipe(tmp_path, pretrain={"masking": "noun-phrase"}), given)
    with pytest.raises(InputError, match="the text has no entities to mask"):
        resolve_settings(make_recipe(tmp_path, pretrain={"masking": "entity"}), given)


def test_the_gate_counts_the_span_boundary_loss_and_not_the_next_sentence_one():
    pairs = {"loss": (3, 3.25), "span_boundary_loss": (10, 9), "next_sentence_loss": (1, 5)}
    metrics = {f"initial_validation_{name}": each[0] for name, each in pairs.items()}
    metrics |= {f"validation_{name}": each[1] for name, each in pairs.items()}
    assert _training_row(metrics)["loss_drop"] == 0.75
    assert _training_row(metrics | {"validation_span_boundary_loss": None})["loss_drop"] is None


def test_the_papers_methods_store_no_key_that_release_0_1_lacked(settings):
    stored = settings().as_json()
    assert not {"optimizer", "decay_share", "rotary", "stock"} & {*stored, *stored["shape"]}
    assert settings(optimizer="muon", decay_share=0.5).as_json() == stored | {
        "optimizer": "muon",
        "decay_share": 0.5,
    }


def test_modernbert_has_dropout_only_on_text_that_is_seen_often(settings):
    rates = [settings(method="modernbert", epochs=epochs).dropout for epochs in (1, 40, 50)]
    assert rates == [0, 0, 0.1]
    assert settings(method="modernbert", epochs=1, dropout=0.1).dropout == 0.1


@pytest.mark.parametrize(
    ("model_type", "keys", "told"),
    [
        ("modernbert", {"method": "mpnet"}, "mpnet needs its own attention masks"),
        ("albert", {"method": "spanbert"}, "spanbert needs further heads"),
        ("albert", {"optimizer": "muon"}, "muon is for Danlu's own layers"),
    ],
)
def test_what_a_start_has_no_place_for_is_refused(model_type, keys, told):
    with pytest.raises(InputError, match=told):
        suitable_shape(Pretrain(init_from="some/model", **keys), {"model_type": model_type})


def test_rotary_positions_can_be_taught_longer_sequences():
    config = {"model_type": "modernbert", "max_position_embeddings": 128}
    lengths = (suitable_shape(Pretrain(sequence_length=n), config).max_length for n in (64, 1024))
    assert [*lengths] == [128, 1024]


def test_muon_is_the_default_only_for_a_new_modernbert(settings):
    new, continued = settings(method="modernbert"), settings(method="modernbert", init_from="a/b")
    assert [each.optimizer for each in (new, continued, settings())] == ["muon", "adamw", "adamw"]
