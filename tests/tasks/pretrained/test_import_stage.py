import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec
from string import ascii_letters

import pytest
import safetensors.torch
import torch
import transformers
from huggingface_hub import constants

from danlu.errors import InputError
from danlu.exporting import export
from danlu.kinds import pretrained as casing
from danlu.workspace import Workspace
from tasks.downstream.model import ModelFacts, ModelFolder
from tasks.pretrained.stage import PretrainedStage
from tests.support import accepted_artifact, failed_checks, make_recipe, runner_for
from tests.tasks.downstream.support import imported, save_model
from tests.tasks.retrain.support import Project, stories

REVISION = "a" * 40


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "my model")


def continued(origin, folder):
    recipe = make_recipe(folder, pretrain={"init_from": str(origin)})
    runner = runner_for(PretrainedStage, recipe)
    return runner.materialise(runner.inputs_among({}), engines=None)


def logits(folder):
    loaded = transformers.AutoModelForMaskedLM.from_pretrained(folder)
    return loaded(
        **transformers.AutoTokenizer.from_pretrained(folder)("The ship", return_tensors="pt")
    ).logits


def as_bin(model, **more):
    weights = transformers.AutoModelForMaskedLM.from_pretrained(model).state_dict()
    torch.save(weights | more, model / "pytorch_model.bin")
    (model / "model.safetensors").unlink()


def edit_config(model, **changes):
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | changes))


def edit_weights(model, change):
    weights = safetensors.torch.load((model / "model.safetensors").read_bytes())
    name = "roberta.embeddings.word_embeddings.weight"
    safetensors.torch.save_file(
        weights | {name: change(weights[name])}, model / "model.safetensors"
    )


def test_a_folder_is_imported_once_without_its_pickles_or_code(model, tmp_path):
    expected = logits(model)
    parameters = transformers.AutoModelForMaskedLM.from_pretrained(model).num_parameters()
    as_bin(model)
    (model / "modeling.py").write_text("raise SystemExit")
    artifact = continued(model, tmp_path).artifact
    assert (str(artifact.ref), artifact.status) == ("pretrained/my-model@1", "accepted")
    assert {name.rpartition(".")[2] for name in artifact.manifest.files} == {"json", "safetensors"}
    assert torch.equal(logits(artifact.store.locate("hf")), expected)
    assert (artifact.metrics["parameters"], artifact.metrics["max_length"]) == (parameters, 64)
    assert continued(model.rename(tmp_path / "moved"), tmp_path).reused


def test_a_ref_must_be_a_pinned_model(model, tmp_path):
    workspace = Workspace(tmp_path / "workspace")
    accepted_artifact(workspace, "model", lambda store: store.upload_folder(model, "hf"))
    artifact = continued("model/test@1", tmp_path).artifact
    assert artifact.manifest.inputs["model"].ref == "model/test@1"
    assert ModelFacts.of(artifact).predicts_masks
    with ModelFolder.of(artifact).on_this_node() as folder:
        assert torch.equal(logits(folder), logits(model))
    export(artifact, tmp_path / "exported")
    assert torch.equal(logits(tmp_path / "exported"), logits(model))
    refusals = dict.fromkeys(["model/test", "model/test@latest"], "write model/test@1")
    for origin, told in (refusals | {"corpus/test@1": "not a model"}).items():
        with pytest.raises(InputError, match=told):
            continued(origin, tmp_path)


def on_the_hub(model, monkeypatch):
    repository = model.parent / "hub/models--someone--tiny"
    (repository / "snapshots").mkdir(parents=True)
    model.rename(repository / "snapshots" / REVISION)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(REVISION)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(model.parent / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return "someone/tiny"


def test_a_hub_name_is_fetched_through_the_hubs_cache(model, tmp_path, monkeypatch):
    name = on_the_hub(model, monkeypatch)
    assert continued(name, tmp_path).artifact.metrics["revision"] == REVISION
    with pytest.raises(InputError, match="neither a folder nor cached"):
        continued("someone/else", tmp_path)


def test_a_pinned_revision_is_imported_though_the_hub_has_moved_on(model, tmp_path, monkeypatch):
    name = on_the_hub(model, monkeypatch)
    (tmp_path / "hub/models--someone--tiny/refs/main").write_text("b" * 40)
    pinned = continued(f"{name}@{REVISION}", tmp_path).artifact
    assert (pinned.ref.name, pinned.metrics["revision"]) == ("tiny", REVISION)
    assert pinned.manifest.settings == {"hub": name, "revision": REVISION}


@pytest.mark.parametrize(
    ("status", "code", "told"),
    [
        (403, "GatedRepo", "`someone/tiny` is a gated model"),
        (404, "RevisionNotFound", "has no revision `v2`"),
        (404, "RepoNotFound", "the hub has no model"),
    ],
)
def test_the_hubs_refusals_are_told_apart(tmp_path, monkeypatch, status, code, told):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        with pytest.raises(InputError, match=told):
            continued("someone/tiny@v2", tmp_path)
        server.shutdown()


@pytest.mark.parametrize(
    ("model_type", "head", "facts"),
    [
        ("electra", "ForQuestionAnswering", {"head": "ForQuestionAnswering", "max_length": 66}),
        ("mpnet", "", {"head": None, "max_length": 64}),
        ("bart", "ForSeq2SeqLM", {"head": "ForConditionalGeneration", "has_decoder": True}),
    ],
)
def test_any_type_can_be_scored_and_continued(tmp_path, model_type, head, facts):
    folder = save_model(tmp_path / "model", model_type, head)
    artifact = imported(folder, tmp_path)
    assert artifact.status == "accepted"
    assert vars(ModelFacts.of(artifact)).items() >= (facts | {"width": 32, "layers": 1}).items()
    assert continued(folder, tmp_path).artifact.status == "accepted"


@pytest.mark.parametrize("model_type", ["bert", "roberta", "mpnet", "distilbert", "albert", "bart"])
def test_only_a_saved_head_predicts_masks(tmp_path, model_type):
    for head in ("ForMaskedLM", "ForSequenceClassification", ""):
        folder = save_model(tmp_path / f"model{head}", model_type, head)
        if not head:
            edit_config(folder, architectures=["BertForMaskedLM"])
        expected = head == "ForMaskedLM" or (model_type, head) == ("bart", "")  # its head is tied
        assert ModelFacts.of(imported(folder, tmp_path)).predicts_masks == expected


def test_search_settings_in_an_old_configuration_are_kept(tmp_path):
    folder = save_model(tmp_path / "model", "bart", "ForSeq2SeqLM")
    (folder / "generation_config.json").unlink()
    edit_config(folder, num_beams=7)
    kept = imported(folder, tmp_path).store.locate("hf")
    assert transformers.AutoModelForSeq2SeqLM.from_pretrained(kept).generation_config.num_beams == 7


def test_a_roberta_with_berts_vocabulary_keeps_it(model, tmp_path):
    with_vocabulary(model, "丹 炉")
    kept = continued(model, tmp_path).artifact.store.locate("hf")
    assert transformers.AutoTokenizer.from_pretrained(kept)("丹炉")["input_ids"] == [2, 5, 6, 3]


def with_vocabulary(model, words):
    for name in ("tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt"):
        (model / name).unlink(missing_ok=True)
    specials = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
    (model / "vocab.txt").write_text("\n".join([*specials, *words.split()]), "utf-8")


def pieces(artifact, text):
    return transformers.AutoTokenizer.from_pretrained(artifact.store.locate("hf")).tokenize(text)


@pytest.mark.parametrize(
    ("words", "config", "expected"),
    [
        ("Café café cafe", None, "Café"),
        ("Café café cafe", {"model_max_length": 64}, "Café"),
        ("Café café cafe", {"do_lower_case": True}, "cafe"),
        ("café cafe", None, "café"),
        ("cafe <S>", None, "cafe"),
    ],
)
def test_case_and_accents_follow_the_vocabulary_unless_stated(model, words, config, expected):
    with_vocabulary(model, words)
    if config:
        (model / "tokenizer_config.json").write_text(json.dumps(config))
    artifact = imported(model, model.parent)
    assert pieces(artifact, "Café") == [expected]
    assert ("own_casing" in artifact.manifest.settings) == (expected != "cafe")


def test_a_cased_tokenizer_json_stays_cased_without_its_config(model, tmp_path):
    with_vocabulary(model, "Oslo oslo")
    transformers.BertTokenizer.from_pretrained(model, do_lower_case=False).save_pretrained(model)
    (model / "tokenizer_config.json").unlink()
    assert pieces(imported(model, tmp_path), "Oslo") == ["Oslo"]


@contextmanager
def casing_as_released():
    with pytest.MonkeyPatch.context() as released:
        released.setattr(PretrainedStage, "_needs_own_casing", False)
        released.setattr(casing, "casing_of", lambda folder: {})
        released.setattr(casing, "METRIC", "unknown then")
        yield


def test_a_miscased_champion_gives_way_to_its_right_import(tmp_path):
    model = save_model(tmp_path / "start", "bert", pad_token_id=1)
    with_vocabulary(model, " ".join(f"{c} ##{c}" for c in ascii_letters) + " .")
    project, keys = Project(tmp_path, tokenizer={}), {"init_from": str(model), "steps": 1}
    project.add("01", stories(0, 100))
    with casing_as_released():
        project.run(pretrain=keys)
    project.retrain(pretrain=keys)
    assert project.history[:2] == [(f"pretrained/start@{n}", "start") for n in (1, 2)]


@pytest.mark.parametrize("on_hub", [False, True])
@pytest.mark.parametrize("word", ["Oslo", "oslo"])
def test_only_a_miscased_import_of_the_release_is_made_again(model, monkeypatch, word, on_hub):
    with_vocabulary(model, f"{word} lima")
    folder, origin = model.parent, on_the_hub(model, monkeypatch) if on_hub else model
    with casing_as_released():
        old = continued(origin, folder).artifact
    first, second = continued(origin, folder), continued(origin, folder)
    assert (first.reused, second.reused) == (word == "oslo", True)
    assert pieces(second.artifact, "Oslo") == [word]
    if word == "Oslo":
        with pytest.raises(InputError, match="drops its case"):
            continued(old.ref, folder)


def without_tokenizer(model):
    for file in (*model.glob("tokenizer*"), model / "vocab.json"):
        file.unlink()


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (lambda model: (model / "model.safetensors").write_bytes(b"cut"), "is damaged"),
        (lambda model: as_bin(model, extra=transformers.BertConfig()), "holds more than tensors"),
        (lambda model: (model / "model.safetensors").unlink(), "lacks config.json, or model"),
        (lambda model: (model / "config.json").write_text("{"), "config.json is not valid"),
        (lambda model: edit_config(model, model_type="gpt2"), "no text encoder"),
        (
            lambda model: (model / "tokenizer.json").write_text("{"),
            "cannot read the model's tokenizer",
        ),
        (without_tokenizer, "has no tokenizer"),
    ],
)
def test_a_damaged_folder_is_refused(model, tmp_path, damage, told):
    damage(model)
    with pytest.raises(InputError, match=told):
        imported(model, tmp_path)


@pytest.mark.skipif(find_spec("sentencepiece") is not None, reason="it would be converted")
def test_a_missing_converter_is_named(model, tmp_path):
    without_tokenizer(model)
    (model / "spiece.model").write_bytes(b"pieces")
    with pytest.raises(InputError, match="pip install sentencepiece"):
        imported(model, tmp_path)


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda rows: rows / 0, "weights are finite"),
        (lambda rows: rows[:100].clone(), "every token has an embedding"),
    ],
)
def test_the_gate_refuses_bad_weights(model, tmp_path, change, check):
    edit_weights(model, change)
    assert failed_checks(continued(model, tmp_path).artifact) == [check]
