"""Tiny models with random weights, small tasks for them, and their jobs run in this process."""

import random
import tempfile
from functools import partial
from types import SimpleNamespace

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from danlu.io.store import Store
from danlu.recipe.evaluate import Evaluate
from danlu.recipe.recipe import Compute
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from ray_train.launcher.request import Call, declared_types, from_json, to_json
from tasks.core.runner import Runner
from tasks.downstream import kinds
from tasks.downstream.jobs import JobRunner
from tasks.downstream.kind import Setup
from tasks.downstream.model import ModelFacts
from tasks.downstream.results import task_result
from tasks.pretrained.stage import ImportStage
from tests import support
from tests.support import TOPICS, make_recipe, prose, write_jsonl

NAMES = ["Ada", "Boris", "Carla", "Dmitri", "Elif"]
PLACES = ["Oslo", "Lima", "New York", "San Remo", "Cairo"]
_TEXT = [prose(n, topic) for n in range(20) for topic in TOPICS]
_TEXT += [f"{name} lives in {place}. Who? Where? {name}" for name in NAMES for place in PLACES] * 2
_SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
_SHAPES = {
    "bart": {"decoder_layers": 1, "decoder_attention_heads": 2, "dropout": 0.0}
    | {"encoder_ffn_dim": 64, "decoder_ffn_dim": 64},
    "distilbert": {"hidden_dim": 64},
}


def _map_here(requests, on_event, work=None):
    """Requests and results pass through JSON, as they would on their way to Ray and back."""
    results = []
    for number, request in enumerate(requests):
        result_type, _ = declared_types(request)
        result = Call.of(request).request().run(partial(on_event, number))
        results.append(from_json(to_json(result, result_type), result_type))
    return results


IN_PROCESS = SimpleNamespace(compute=Compute(), ray=SimpleNamespace(map=_map_here))


def save_model(folder, model_type="roberta", head="ForMaskedLM", wordpiece=False, **changes):
    """Whatever its type, it has a byte-level tokenizer, unless `wordpiece`."""
    trained = ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trained.train_from_iterator(_TEXT, 500, special_tokens=specials, show_progress=False)
    folder.mkdir(parents=True)
    trained.save_model(str(folder))
    tokenizer = transformers.RobertaTokenizer.from_pretrained(folder)
    if wordpiece:
        (folder / "vocab.json").unlink()
        (folder / "merges.txt").unlink()
        tokenizer = transformers.BertTokenizer(support.wordpiece(_TEXT, 300).get_vocab())
    shape = _SMALL | _SHAPES.get(model_type, {"intermediate_size": 64})
    usual = {"vocab_size": len(tokenizer), "max_position_embeddings": 66, "pad_token_id": 1}
    config = transformers.AutoConfig.for_model(model_type, **shape | usual | changes)
    torch.manual_seed(0)
    getattr(transformers, f"AutoModel{head}").from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def imported(model, folder):
    recipe = make_recipe(folder)
    workspace = Workspace(recipe.workspace)
    runner = Runner(ImportStage(recipe, workspace, str(model)), ChecksumMemo(workspace, "test"))
    return runner.materialise({}, engines=None).artifact


def read_task(kind, path, **keys):
    [task] = Evaluate(tasks=[{"name": "task", "kind": kind, "path": str(path), **keys}]).tasks
    return kinds.read_task(task)


def plan_for(task, on_gpu=False, **facts):
    return task.plan(Setup(ModelFacts(**facts), seed=1, on_gpu=on_gpu))


def evaluate(model, kind, path, **keys):
    setup = Setup(ModelFacts.of(model), seed=1, on_gpu=False)
    return scored(model, read_task(kind, path, **keys), setup)


def scored(model, task, setup):
    plan = task.plan(setup)
    with tempfile.TemporaryDirectory() as scratch:
        build = SimpleNamespace(engines=IN_PROCESS, cache=Store(scratch), work=Store(scratch))
        return task_result(task, plan, task.run(plan, JobRunner(model, build)))


def write_splits(folder, row, train=160, dev=40):
    """`row(seed)` gives one example."""
    write_jsonl(folder / "train.jsonl", map(row, range(train)))
    write_jsonl(folder / "dev.jsonl", map(row, range(1000, 1000 + dev)))
    return folder


def topic_row(seed):
    topic = ("sea", "sea", "farm")[seed % 3]
    return {"text": prose(seed, topic, sentences=1), "label": topic}


def resident(seed, sentences=1):
    """A name, a place, and a passage that says somewhere that the one lives in the other."""
    chance = random.Random(seed)
    name, place = chance.choice(NAMES), chance.choice(PLACES)
    parts = [prose(seed + 5000 * n, "sea", 1) for n in range(sentences)]
    parts.insert(chance.randint(0, sentences), f"{name} lives in {place}.")
    return name, place, " ".join(parts)
