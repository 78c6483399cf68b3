import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer

from danlu.errors import InputError
from danlu.exporting import export
from danlu.formats.model import CALIBRATION
from danlu.workspace import Workspace
from data_quality.suites.evaluation import EXPORT, FINITE, INVERTIBLE, ISOTROPIC
from ray_train.embeddings.encoder import Encoder
from ray_train.embeddings.jobs import inspect_folder
from tasks.embeddings import vectors as vectors_module
from tasks.embeddings.stage import EmbeddingsStage
from tasks.evaluation.stage import EvaluationStage
from tasks.workflows.embed import Embedding, Request
from tasks.workflows.line import Line
from tests.small_encoders import (
    CHINESE,
    WIDTH,
    encoder_artifact,
    save_embedder,
    scored_pairs,
    sentences,
    write_pairs,
)
from tests.support import (
    accepted_artifact,
    corpus_of,
    failed_checks,
    make_recipe,
    prose,
    run_stage,
    runner_for,
)
from tests.tasks.downstream.support import IN_PROCESS, scored

TEXTS = [*sentences(9, start=5000), "", *CHINESE, "ship [SEP] " * 100]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embeddings")
    write_pairs(folder / "sts/test.csv", scored_pairs(300))
    (folder / "sentences.txt").write_text("\n".join(TEXTS))
    return folder


@pytest.fixture(scope="module")
def build(folder):
    workspace = Workspace(folder / "workspace")
    model = encoder_artifact(workspace)
    corpus = corpus_of(workspace, {("sea", "train"): [prose(n) for n in range(40)]})

    def build(gates=None, engines=IN_PROCESS, **keys):
        recipe = make_recipe(folder, embeddings=keys, gates={"embeddings": gates})
        inputs = {"model": model} | ({} if "fit_on" in keys else {"corpus": corpus})
        return run_stage(EmbeddingsStage, recipe, engines, **inputs)

    return build


def embedding(folder, model, file="sentences.txt", **words):
    return Embedding(Request(str(model), file, "workspace", str(folder), **words))


def embed(folder, model, engines=IN_PROCESS, **words):
    return embedding(folder, model, **words).embed([], engines).vectors


@pytest.mark.parametrize(
    "keys",
    [
        {"fit_on": "sts"},
        {"pooling": "last-two", "calibration": "whitening"},
        {
            "pooling": "mean",
            "calibration": "whitening",
            "whitening_dimensions": 8,
            "max_length": 12,
        },
        {"pooling": "cls", "calibration": "none"},
    ],
    ids=["flow", "whitening", "reduced", "none"],
)
def test_the_export_gives_the_same_vectors_in_sentence_transformers(build, folder, tmp_path, keys):
    artifact = build(**keys).artifact
    assert artifact.status == "accepted"
    ours = np.load(embed(folder, artifact.ref).path)
    export(artifact, tmp_path)
    theirs = SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS)
    assert ours.dtype == np.float32 and ours.shape == (len(TEXTS), artifact.metrics["dimensions"])
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    np.testing.assert_array_equal(np.load(embed(folder, tmp_path).path), ours)
    suffixes = {path.suffix for path in tmp_path.rglob("*") if path.is_file()}
    assert suffixes <= {".json", ".safetensors", ".svg", ".md", ".txt"}


@pytest.mark.parametrize("pooling", [None, "last-two"])
def test_an_embedders_encoder_is_exported_as_the_line_judged_it(folder, tmp_path, pooling):
    workspace, source = (
        Workspace(tmp_path / "workspace"),
        save_embedder(tmp_path / "a", truncate_dim=9),
    )
    inputs = {
        "model": accepted_artifact(workspace, "model", lambda to: to.upload_folder(source, "hf")),
        "corpus": corpus_of(workspace, {("sea", "train"): [prose(n) for n in range(20)]}),
    }
    task = {"name": "sts", "kind": "sts", "path": str(folder / "sts"), "max_length": 8}
    recipe = make_recipe(tmp_path, embeddings={"pooling": pooling}, evaluate={"tasks": [task]})
    artifact = run_stage(EmbeddingsStage, recipe, IN_PROCESS, **inputs).artifact
    assert (artifact.status, artifact.metrics["dimensions"]) == (
        "accepted",
        WIDTH if pooling else 9,
    )
    export(artifact, tmp_path / "export")
    theirs = SentenceTransformer(str(tmp_path / "export"), device="cpu")
    assert (theirs.max_seq_length, theirs.default_prompt_name) == (20, "passage")
    ours = np.load(embed(folder, tmp_path / "export").path)
    np.testing.assert_allclose(ours, theirs.encode([text.strip() for text in TEXTS]), atol=1e-3)

    stage = runner_for(EvaluationStage, recipe).stage
    setup = replace(stage.setup(inputs["model"], inputs["corpus"]), main_only=True)
    result = scored(inputs["model"], stage.kinds["sts"], setup)
    first, second, gold = map(list, zip(*scored_pairs(300), strict=True))
    found = theirs.similarity_pairwise(theirs.encode(first), theirs.encode(second))
    assert result.scores == {"spearman": pytest.approx(100 * spearmanr(found, gold)[0], abs=0.05)}


def test_an_encoder_is_built_and_embeds_on_ray(build, folder, engines):
    artifact = build(engines=engines, pooling="mean", calibration="whitening").artifact
    assert artifact.status == "accepted" and type(artifact.metrics["dimensions"]) is int
    on_ray = np.load(embed(folder, artifact.ref, engines).path)
    np.testing.assert_allclose(on_ray, np.load(embed(folder, artifact.ref).path), atol=1e-3)


def test_it_says_what_it_was_fitted_on_and_leaves_the_weights_alone(build, folder):
    artifact, model = build().artifact, Workspace(folder / "workspace").get("model/test")
    assert artifact.metrics["fitted_on"].startswith("corpus/test@1: a sample of 480 sentences")
    weights = "hf/model.safetensors"
    assert artifact.manifest.files[weights] == model.manifest.files[weights]
    assert build().reused


def test_a_command_that_names_the_corpus_finds_the_lines_encoder(build, folder):
    artifact = build().artifact
    [step] = embedding(folder, "model/test", fit_on="corpus/test").plan()
    assert step.artifact.ref == artifact.ref


def test_the_diagnostics_are_stored_with_their_plots(build):
    artifact = build(fit_on="sts").artifact
    metrics = artifact.metrics
    assert metrics["mean_cosine"]["pooled"] > 0.5 > 0.1 > metrics["mean_cosine"]["calibrated"]
    assert metrics["edit_distance_spearman"]["gold"] < -70
    assert artifact.store.read_json("hf/diagnostics.json")["word_frequency"][0]["norm"] > 0
    labels = {
        name: "".join(ElementTree.fromstring(artifact.store.read(f"hf/plots/{name}")).itertext())
        for name in artifact.store.names("hf/plots")
    }
    assert labels.keys() == {"anisotropy.svg", "edit_distance.svg", "word_frequency.svg"}
    assert f"{metrics['edit_distance_spearman']['calibrated']:.1f}" in labels["edit_distance.svg"]


def test_the_gate_refuses_too_small_a_gain_and_the_encoder_cannot_then_be_used(build, folder):
    refused = build(gates={"min_isotropy_gain": 1000}, pooling="cls").artifact
    assert failed_checks(refused) == [ISOTROPIC]
    with pytest.raises(InputError, match="has not passed its gate"):
        embedding(folder, refused.ref)
    lenient = build(pooling="cls")
    assert lenient.reused and lenient.artifact.status == "accepted"


def test_the_gate_refuses_a_flow_that_has_diverged(build):
    artifact = build(fit_on="sts", flow={"learning_rate": 100}).artifact
    assert set(failed_checks(artifact)) == {FINITE, INVERTIBLE, ISOTROPIC, EXPORT}


@pytest.mark.parametrize(
    ("file", "tensor", "change", "figure"),
    [
        (CALIBRATION, "chain.0.norm.shift", 1e6, "inverse_error"),  # rounding loses the input
        ("3_Dense/model.safetensors", "linear.bias", 0.1, "export_error"),
    ],
)
def test_the_gate_measures_the_files_as_written(build, tmp_path, file, tensor, change, figure):
    copy = shutil.copytree(build(fit_on="sts").artifact.store.locate("hf"), tmp_path / "hf")
    encoder = Encoder(copy, None, torch.device("cpu"))
    pooled = encoder.encode(sentences(20), ["first-last"])["first-last"]
    assert inspect_folder(copy, pooled, 2)[figure] < 1e-4
    tensors = {name: each.clone() for name, each in load_file(copy / file).items()}
    save_file(tensors | {tensor: tensors[tensor] + change}, copy / file)
    assert inspect_folder(copy, pooled, 2)[figure] > 1e-3


def test_too_little_text_is_refused_before_any_work(build, folder):
    recipe = make_recipe(folder, embeddings={"fit_on": "sentences.txt"})
    with pytest.raises(InputError, match="of the 50 needed"):
        runner_for(EmbeddingsStage, recipe)


def test_a_model_with_a_decoder_or_too_wide_to_whiten_is_refused(folder, tmp_path):
    keys = {"fit_on": "sts", "calibration": "whitening"}
    recipe = make_recipe(folder, workspace=str(tmp_path), embeddings=keys)
    refusals = {"has a decoder": {"is_encoder_decoder": True}, "whiten 768": {"hidden_size": 768}}
    for cause, config in refusals.items():
        model = accepted_artifact(
            Workspace(tmp_path), "model", lambda to, c=config: to.write_json("hf/config.json", c)
        )
        with pytest.raises(InputError, match=cause):
            run_stage(EmbeddingsStage, recipe, IN_PROCESS, model=model)


def test_the_line_has_the_stage_only_when_the_recipe_has_its_section(tmp_path):
    (tmp_path / "text").mkdir()
    (tmp_path / "text/a.txt").write_text(prose(0))
    kinds = [step.kind for step in Line(make_recipe(tmp_path, embeddings={})).plan()]
    assert kinds[-3:] == ["model", "embeddings", "evaluation"]
    assert "embeddings" not in [step.kind for step in Line(make_recipe(tmp_path)).plan()]


def test_vectors_keep_their_order_across_parts_and_formats(build, folder, monkeypatch):
    whole = np.load(embed(folder, "model/test").path)
    monkeypatch.setattr(vectors_module, "PART_SIZE", 7)
    in_parts = embed(folder, "model/test")
    np.testing.assert_allclose(np.load(in_parts.path), whole, atol=1e-5)
    assert (in_parts.sentences, in_parts.cut) == (len(TEXTS), 1)
    embed(folder, "model/test", output="out/vectors.jsonl")
    rows = [*map(json.loads, (folder / "out/vectors.jsonl").read_text().splitlines())]
    assert [row["text"] for row in rows] == [text.strip() for text in TEXTS]
    assert np.array_equal(np.float32([row["vector"] for row in rows]), np.load(in_parts.path))
    assert not list((folder / "workspace/work").rglob("*.npy"))


@pytest.mark.parametrize(
    ("model", "words", "cause"),
    [
        ("model/test", {"output": "vectors.xlsx"}, "cannot be written"),
        ("model/test", {"file": "missing.txt"}, "does not exist"),
        ("model/test", {"file": "."}, "several files"),
        ("model/test", {"overrides": ["embeddings.whitening_dimensions=4"]}, "only whitening"),
        ("model/test", {"fit_on": "corpus"}, "not a ref"),
        ("corpus/test", {}, "not a model"),
        ("embeddings/test@1", {"pooling": "cls"}, "already"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(build, folder, model, words, cause):
    build(fit_on="sts")
    with pytest.raises(InputError, match=cause):
        embedding(folder, model, **words)
