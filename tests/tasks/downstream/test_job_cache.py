"""What release 0.1.0 left in the evaluations' cache is found under the same keys, and read alike.

`released_cache.json` has, for each case, the files that 0.1.0 stored and digests of the settings
and metrics that it gave. No Ray is at hand here, so a job whose key has changed fails the test.
"""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save

from danlu.formats.corpus import corpus_shards
from danlu.formats.model import CONFIG, WEIGHTS
from danlu.kinds.novelty import Age, ages_path
from danlu.storage import digest_of
from danlu.storage.champions import Move
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from tasks.core.stage import Job
from tasks.evaluation.corpus_measures import HeldOutProbe
from tasks.evaluation.stage import NamedModelEvaluation, VariantEvaluation
from tasks.retrain.verdict import VerdictStage
from tests.ray_train.support import inputs_of
from tests.small_encoders import scored_pairs
from tests.support import accepted_artifact, corpus_of, make_recipe, prose, write_jsonl

RELEASED = Path(__file__).with_name("released_cache.json")

ROWS = {
    "classify": lambda n, text: {"text": text, "label": ("sea", "farm")[n % 2]},
    "glue": lambda n, text: {"sentence": text, "label": n % 2},
    "tag": lambda n, text: {"text": text, "label": [[0, 3, "ART"]]},
    "squad": lambda n, text: {"context": text, "question": "Who?", "answer": text.split()[1]},
    "summarize": lambda n, text: {"article": text, "summary": text.split()[1]},
    "sts": lambda n, _: dict(zip(("s1", "s2", "score"), scored_pairs(1, n)[0], strict=True)),
}
DECODER = {"is_encoder_decoder": True}
HEAD = {"architectures": ["BertForSequenceClassification"], "id2label": {0: "FARM", 1: "SEA"}}
TASKS = {  # by case: the kind, the task's keys, and the model's configuration
    "classify": ("classify", {"seeds": 2}, {}),
    "classify, probed": ("classify", {"mode": "probe", "precision": "fp32"}, {}),
    "classify, as it is": ("classify", {"mode": "as-is"}, HEAD),
    "glue": ("glue", {"task": "sst2", "epochs": 2, "learning_rate": 1}, {}),
    "tag": ("tag", {"max_length": 16}, {}),
    "squad": ("squad", {"stride": 8}, {}),
    "summarize": ("summarize", {"epochs": 1, "beams": 2, "length_penalty": 1}, DECODER),
    "summarize, by default": ("summarize", {}, DECODER),
    "sts": ("sts", {"poolings": ["mean"], "seeds": 2, "whitening_dimensions": 2}, {}),
    "sts, uncalibrated": ("sts", {"calibrations": []}, {}),
}


def named(artifact, content, **fields):
    """With a content that no library's way of writing a file can change."""
    manifest = artifact.manifest.model_copy(update={"content": content, **fields})
    return replace(artifact, manifest=manifest)


def model_in(workspace, tokenizer, content, config, kind="model"):
    def write(store):
        for path in tokenizer.store.walk():
            store.write(path, tokenizer.store.read(path))
        shape = {"model_type": "bert", "hidden_size": 32, "max_position_embeddings": 32}
        store.write_json(CONFIG, shape | config | {"name": content})

    metrics = {"validation_loss": 1, "unigram_loss": 2}
    return named(accepted_artifact(workspace, kind, write, metrics), content)


def task_in(folder, kind, keys):
    for split, numbers in {"train": range(8), "dev": range(100, 106)}.items():
        rows = [ROWS[kind](n, prose(n, ("sea", "farm")[n % 2], 1)) for n in numbers]
        write_jsonl(folder / kind / f"{split}.jsonl", rows)
    return {"name": kind, "kind": kind, "path": kind, **keys}


def task_case(folder, workspace, name):
    kind, keys, config = TASKS[name]
    recipe = make_recipe(folder, evaluate={"tasks": [task_in(folder, kind, keys)]})
    role = "pretrained" if config is HEAD else "model"
    model = model_in(workspace, inputs_of(workspace, 1, 1)["tokenizer"], "model", config, role)
    corpus = named(corpus_of(workspace, {("sea", "train"): [prose(100, "sea", 1)]}), "corpus")
    return NamedModelEvaluation(recipe, workspace, "model"), {role: model, "corpus": corpus}


def held_out_case(folder, workspace, _):
    made = inputs_of(workspace, 1, 2)
    model = model_in(workspace, made["tokenizer"], "model", {})
    stage = VariantEvaluation(make_recipe(folder), workspace, HeldOutProbe(32, 1, 100))
    return stage, {"model": model, "tokens": named(made["tokens"], "tokens")}


def verdict_case(folder, workspace, _):
    """Of text, a task and the line's sentence encoder, against an imported champion."""
    tasks = [task_in(folder, "classify", {"epochs": 1}), task_in(folder, "sts", {})]
    recipe = make_recipe(
        folder, evaluate={"tasks": tasks}, embeddings={}, retrain={"verdict": {"seeds": 2}}
    )
    texts = {"train": map(prose, range(6)), "holdout": (prose(n, "sea", 2) for n in range(50, 54))}
    corpus = corpus_of(workspace, {("sea", split): [*each] for split, each in texts.items()})
    counts = {"new_held_out_bytes": 200, "old_held_out_bytes": 200, "old_documents": 2}
    counts |= {"old_held_out_documents": 2, "spoilt_held_out_documents": 0}
    ages = ages_path(corpus_shards(corpus.store)[1]), bytes([Age.NEW, Age.OLD] * 2)
    tokenizer = inputs_of(workspace, 1, 1)["tokenizer"]
    inputs = {
        "corpus": named(corpus, "corpus"),
        "novelty": accepted_artifact(workspace, "novelty", lambda to: to.write(*ages), counts),
        "model": model_in(workspace, tokenizer, "challenger", {}),
        "champion": model_in(workspace, tokenizer, "champion", {}),
        "published": model_in(workspace, tokenizer, "published", {}, "pretrained"),
    }
    inputs["published"].store.write(WEIGHTS, save({"vocab_transform.bias": np.ones(1)}))
    reign = Move(number=1, model=str(inputs["champion"].ref), previous=None, how="first")
    return VerdictStage(recipe, workspace, reign, inputs["published"], False), inputs


CASES = dict.fromkeys(TASKS, task_case) | {"held-out loss": held_out_case, "verdict": verdict_case}


def build(folder, name, cached, ray=None):
    """Returns all that the cache then holds, and digests of the settings and the metrics."""
    workspace = Workspace(folder / "workspace")
    stage, inputs = CASES[name](folder, workspace, name)
    cache, scratch = workspace.store / "cache/evaluation", workspace.store / "work/test"
    for path, content in cached.items():
        cache.write_json(path, content)
    engines = SimpleNamespace(
        compute=stage.recipe.compute, ray=ray, map=lambda _, work, items: [*map(work, items)]
    )
    sources, settings = stage.prepare(ChecksumMemo(workspace, "test")), stage.settings(inputs)
    job = Job(inputs, sources, settings, None, scratch / "out", scratch, cache, engines)
    metrics = json.loads(
        json.dumps(stage.build(job).metrics), parse_float=lambda x: f"{float(x):.4f}"
    )
    return {
        "settings": digest_of(settings),
        "metrics": digest_of(metrics),
        "cache": {path: cache.read_json(path) for path in sorted(cache.walk())},
    }


def test_a_tagger_is_trained_again_since_it_is_now_taught_otherwise(tmp_path):
    class AskedError(Exception):
        pass

    def refuse(*_, **__):
        raise AskedError

    with pytest.raises(AskedError):
        build(
            tmp_path,
            "tag",
            json.loads(RELEASED.read_text())["tag"]["cache"],
            SimpleNamespace(map=refuse),
        )


@pytest.mark.parametrize("name", [name for name in CASES if name != "tag"])
def test_no_job_of_the_last_release_is_run_again(tmp_path, name):
    released = json.loads(RELEASED.read_text())[name]
    assert build(tmp_path, name, released["cache"]) == released
