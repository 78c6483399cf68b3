"""A sentence-transformers model must give that library's own vectors, wherever Danlu takes it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import constants, try_to_load_from_cache
from safetensors.torch import load_file
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules as stock

from danlu.errors import InputError
from danlu.exporting import export
from ray_train.embeddings.encoder import Encoder
from tasks.downstream.model import ModelFacts
from tasks.pretrained.stage import PretrainedStage
from tasks.workflows.embed import Embedding, Request
from tests.published_models import EMBEDDERS
from tests.ray_train.support import inputs_of
from tests.small_encoders import (
    CHINESE,
    WIDTH,
    save_embedder,
    save_encoder,
    scored_pairs,
    sentences,
    write_pairs,
)
from tests.support import accepted_artifact, make_recipe, runner_for
from tests.tasks.downstream.support import evaluate, imported, save_model
from tests.tasks.model.test_model_stage import run_here

TEXTS = [*sentences(6), "", *CHINESE, "The SHIP [SEP] " * 200]
MODES = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return save_embedder(tmp_path_factory.mktemp("embedder") / "embedder")


def theirs(folder, texts=TEXTS, **keys):
    return SentenceTransformer(str(folder), device="cpu", local_files_only=True).encode(
        texts, **keys
    )


def assert_kept(artifact, expected):
    """In Danlu's own encoder, and in theirs from the artifact's files."""
    folder = Path(artifact.store.locate("hf"))
    ours = Encoder(folder, None, torch.device("cpu")).encode(TEXTS, ["own"])["own"]
    np.testing.assert_allclose(ours, expected, atol=2e-5)
    np.testing.assert_allclose(theirs(folder), expected, atol=2e-5)
    assert {Path(name).suffix for name in artifact.manifest.files} == {".json", ".safetensors"}


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_index(folder, number, **changes):
    index = json.loads((folder / "modules.json").read_text())
    index[number] |= changes
    (folder / "modules.json").write_text(json.dumps(index))


@pytest.mark.parametrize("name", EMBEDDERS)
def test_published_embedders_give_their_own_vectors(name, tmp_path, monkeypatch):
    if not isinstance(index := try_to_load_from_cache(name, "modules.json"), str):
        pytest.skip(f"{name} is not in the Hugging Face cache")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    artifact = imported(name, tmp_path)
    assert artifact.metrics["modules"] == "mean pooling, Normalize"
    assert not ModelFacts.of(artifact).predicts_masks
    assert_kept(artifact, theirs(Path(index).parent))


@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_stock_mode_and_layer_is_run_as_they_run_it(tmp_path, include_prompt):
    modules = [
        stock.WeightedLayerPooling(WIDTH, 3, 1, torch.nn.Parameter(torch.tensor([1.0, 3, 2]))),
        stock.Pooling(WIDTH, MODES[::-1] if include_prompt else MODES, include_prompt),
        stock.Dense(6 * WIDTH, 20, bias=False, activation_function=torch.nn.GELU()),
        stock.Dropout(),
        stock.Dense(20, 16, use_residual=True),
        stock.LayerNorm(16),
    ]
    folder = save_embedder(tmp_path / "model", *modules, truncate_dim=12)
    edit_json(folder / "config.json", output_hidden_states=include_prompt)
    assert_kept(imported(folder, tmp_path), theirs(folder))


def test_a_folder_of_an_early_release_is_kept_without_its_pickles(tmp_path):
    folder = tmp_path / "model"
    save_model(folder / "0_Transformer", head="")  # its tokenizer tells cases apart
    weights = {"linear.weight": torch.randn(8, 64) / 8, "linear.bias": torch.randn(8)}
    kinds = {f"{n}_{kind}": kind for n, kind in enumerate(["Transformer", "Pooling", "Dense"])}
    files = {
        "config.json": {"__version__": "1.0.4"},
        "modules.json": [
            {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for n, (path, kind) in enumerate(kinds.items())
        ],
        "0_Transformer/sentence_roberta_config.json": {"max_seq_length": 12, "do_lower_case": True},
        "1_Pooling/config.json": {
            "word_embedding_dimension": 32,
            "pooling_mode_mean_tokens": True,
            "pooling_mode_cls_token": True,
            "pooling_mode_max_tokens": False,
        },
        "2_Dense/config.json": {"in_features": 64, "out_features": 8, "bias": True},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    torch.save(weights, folder / "2_Dense/pytorch_model.bin")
    assert_kept(imported(folder, tmp_path), theirs(folder))


def test_an_embedder_made_of_t5_needs_no_decoder(embedder, tmp_path):
    folder = shutil.copytree(embedder, tmp_path / "model")
    size = transformers.AutoConfig.from_pretrained(folder).vocab_size
    config = transformers.T5Config(vocab_size=size, d_model=WIDTH, d_ff=32, num_layers=1)
    transformers.T5EncoderModel(config).save_pretrained(folder)
    assert_kept(imported(folder, tmp_path), theirs(folder))


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (lambda f: edit_index(f, 2, type="sentence_transformers.models.LSTM"), "models.LSTM`"),
        (lambda f: edit_index(f, 2, type="their_code.Dense"), "`their_code.Dense`"),
        (lambda f: edit_index(f, 2, path="../elsewhere"), "../elsewhere"),
        (lambda f: edit_index(f, 1, type="sentence_transformers.Dense"), "Transformer Dense Dense"),
        (
            lambda f: edit_json(f / "2_Dense/config.json", activation_function="os.abort"),
            "os.abort",
        ),
        (lambda f: edit_json(f / "2_Dense/config.json", module_input_name="x"), "module_input"),
        (lambda f: edit_json(f / "1_Pooling/config.json", pooling_mode="median"), "median"),
        (lambda f: edit_json(f / "1_Pooling/config.json", pooling_mode="max"), "misshapen"),
        (lambda f: edit_json(f / "sentence_bert_config.json", query_length=8), "query_length"),
        (lambda f: (f / "2_Dense/model.safetensors").unlink(), "missing"),
        (lambda f: (f / "1_Pooling/config.json").unlink(), "missing"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(embedder, tmp_path, damage, told):
    damage(folder := shutil.copytree(embedder, tmp_path / "model"))
    with pytest.raises(InputError, match=told):
        imported(folder, tmp_path)


@pytest.mark.parametrize("has_modules", [True, False])
def test_a_hub_import_that_left_modules_behind_is_made_again(
    embedder, tmp_path, monkeypatch, has_modules
):
    repository, revision = tmp_path / "hub/models--someone--tiny", "a" * 40
    snapshot = repository / "snapshots" / revision
    shutil.copytree(embedder, snapshot) if has_modules else save_encoder(snapshot)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    recipe = make_recipe(tmp_path, pretrain={"init_from": "someone/tiny"})

    def run():
        return runner_for(PretrainedStage, recipe).materialise({}, engines=None)

    def build_as_released(stage, job, build=PretrainedStage.build):
        built = build(stage, job)
        return replace(built, metrics={k: v for k, v in built.metrics.items() if k != "modules"})

    with monkeypatch.context() as released:
        released.setattr(PretrainedStage, "build", build_as_released)
        run()
    assert [run().reused, run().reused] == [not has_modules, True]


def test_embed_takes_the_default_prompt_a_named_one_or_a_given_one(embedder, tmp_path, engines):
    ref = str(imported(embedder, tmp_path).ref)
    (tmp_path / "texts.json").write_text(json.dumps(texts := [text.strip() for text in TEXTS]))

    def embed(**words):
        given = dict.fromkeys(Request.__dataclass_fields__) | {
            "file": "texts.json",
            "overrides": [],
        }
        places = {"model": ref, "workspace": "workspace", "folder": str(tmp_path)}
        return np.load(Embedding(Request(**given | places | words)).embed([], engines).vectors.path)

    for words in ({}, {"prompt_name": "query"}, {"prompt": "海滩："}, {"prompt": ""}):
        np.testing.assert_allclose(embed(**words), theirs(embedder, texts, **words), atol=2e-5)
    assert embed(pooling="mean").shape == (len(TEXTS), WIDTH)
    with pytest.raises(InputError, match="did you mean `query`"):
        embed(prompt_name="querry")


@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean", "manhattan"])
def test_the_main_score_is_by_the_models_own_pipeline_and_similarity(tmp_path, similarity):
    modules = stock.Pooling(WIDTH, "max"), stock.Dense(WIDTH, 8)
    folder = save_embedder(tmp_path / "model", *modules, similarity_fn_name=similarity)
    first, second, gold = zip(*(pairs := scored_pairs(40)), strict=True)
    task = write_pairs(tmp_path / "test.csv", pairs)
    result = evaluate(imported(folder, tmp_path), "sts", task, calibrations=[], max_length=8)
    model = SentenceTransformer(str(folder), device="cpu")
    found = model.similarity_pairwise(model.encode([*first]), model.encode([*second]))
    metric, score = next(iter(result.scores.items()))
    assert metric == "spearman"
    assert score == pytest.approx(100 * spearmanr(found, gold).statistic, abs=0.3)
    assert abs(score - result.scores["spearman/mean"]) > 1


def test_an_embedder_stays_one_through_two_rounds_of_training(embedder, tmp_path, engines):
    start = str(embedder)
    for number in (1, 2):
        keys = {"init_from": start, "steps": 5, "batch_size": 8, "learning_rate": 1e-3}
        keys["method"] = "roberta"
        runner = runner_for(PretrainedStage, make_recipe(tmp_path, pretrain=keys))
        given = {"pretrained": runner.materialise(runner.inputs_among({}), None).artifact}
        model = run_here(tmp_path, engines, lambda to, g=given: inputs_of(to) | g, pretrain=keys)
        export(model, folder := tmp_path / f"export-{number}")
        # The next round starts from a ref, as a retrain does. These made-up tokens have no corpus.
        copy = accepted_artifact(runner.workspace, "model", model.store.copy_to)
        start = str(copy.ref)
        loaded = SentenceTransformer(str(folder), device="cpu")
        ours = Encoder(folder, None, torch.device("cpu")).encode(TEXTS, ["own"])["own"]
        np.testing.assert_allclose(ours, loaded.encode(TEXTS), atol=2e-5)
        assert (loaded.max_seq_length, loaded.default_prompt_name) == (20, "passage")
        assert ours.shape[1] == 16
        dense = [load_file(each / "2_Dense/model.safetensors") for each in (folder, embedder)]
        torch.testing.assert_close(*dense)
