"""A workspace with a past. Corpora and tokens are the real stages'; models are made by hand."""

import gzip
import html
import json
import re
import shutil
from types import SimpleNamespace

import pyarrow.parquet as pq

from danlu import Workspace
from danlu.formats.tokenizer import read_tokenizer
from danlu.formats.tokens import TokenArrays
from danlu.storage import Judgement, Manifest, digest_of
from danlu.storage.champions import promote
from danlu.storage.records import Finding
from tasks.corpus import chunks
from tasks.corpus.stage import CorpusStage
from tasks.tokenizer.stage import TokenizerStage
from tasks.tokens.stage import TokensStage
from tests.support import make_recipe, run_stage, write_jsonl
from tests.tasks.corpus.growing import in_process, page

IN_PROCESS = SimpleNamespace(map=in_process)

STORY = page("story")
EDITED = STORY.replace(STORY.split()[50], "amended")
CHINESE = "".join(chr(0x4E00 + n * 37 % 9000) + "，" * (n % 9 == 8) for n in range(150))
HOSTILE = "<script>alert(1)</script> </q><img src=x onerror=alert(2)> {{ 7 * 7 }} \x1b[2J"
URL = "https://www.example.com/新闻/story?b=2&a=1"

JANUARY = [
    {"id": "story", "text": STORY, "url": URL, "title": " ".join(STORY.split()[:6])},
    {"id": "中文", "text": CHINESE},
    {"id": "<b>hostile</b>", "text": HOSTILE},
    {"id": "hostile again", "text": HOSTILE},
    {"id": "blank", "text": " "},
    *({"id": f"jan-{n}", "text": page(n, 30)} for n in range(30)),
]
FEBRUARY = [
    {"id": "copy", "text": STORY},
    {"id": "edited", "text": EDITED},
    {"id": "anthology", "text": f"{page('before', 200)} {STORY} {page('after', 200)}"},
    {"id": "jan-0", "text": page("another text under a used id", 30)},
    *({"id": f"feb-{n}", "text": page(100 + n, 30)} for n in range(20)),
]


class Project:
    def __init__(self, folder, workspace=None):
        self.folder = folder
        self.keys = {
            "name": "news",
            "workspace": workspace or "workspace",
            "corpus": {
                "sources": [{"name": "text", "path": "text"}],
                "filters": "none",
                "holdout": {"share": 0.1},
            },
            "tokenizer": {"vocab_size": 300},
            "gates": {"tokenizer": {"min_bytes_per_token": 0.5}},
        }
        self.workspace = Workspace(self.recipe().workspace)

    def recipe(self, **corpus):
        return make_recipe(self.folder, **self.keys | {"corpus": self.keys["corpus"] | corpus})

    def add(self, name, rows):
        write_jsonl(self.folder / f"text/{name}.jsonl", rows)

    def run(self, stage=CorpusStage, corpus_keys=None, **inputs):
        return run_stage(stage, self.recipe(**corpus_keys or {}), IN_PROCESS, **inputs)

    def copy_to(self, folder):
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        return Project(folder)


def two_months(folder, workspace=None):
    """model@1 has January, and is champion. model@2 continues it on both months. model@3 starts
    afresh on both, and is refused."""
    project = Project(folder, workspace)
    project.add("01", JANUARY)
    january = project.run().artifact
    tokenizer = project.run(TokenizerStage, corpus=january).artifact
    tokens = project.run(TokensStage, corpus=january, tokenizer=tokenizer).artifact
    first = _model(project.workspace, 1, tokens=tokens)
    promote(project.workspace, "news", first, "the <first>")
    project.add("02", FEBRUARY)
    both = project.run().artifact
    tokens = project.run(TokensStage, corpus=both, tokenizer=tokenizer).artifact
    start = made(project.workspace, "pretrained", "news-1", {"model": first})
    _model(project.workspace, 2, tokens=tokens, pretrained=start)
    _model(project.workspace, 3, passed=False, tokens=tokens)
    return project


def in_small_shards(patch):
    """Of ten records, so that each month of `three_months` fills its own."""
    patch.setattr(chunks, "SEGMENT_RECORDS", 10)
    patch.setattr(chunks, "CHUNK_RECORDS", 10)


def add_month(project, month):
    """Adds a file, and returns its corpus and their tokens."""
    rows = [{"id": f"{month}-{n}", "text": page(f"{month} {n}", 30)} for n in range(10)]
    project.add(month, [*rows[1:], JANUARY[0] if month == "01" else rows[0]])
    corpus = project.run(corpus_keys={"holdout": {"share": 0.3}}).artifact
    known = project.workspace.artifacts("tokenizer")
    tokenizer = known[0] if known else project.run(TokenizerStage, corpus=corpus).artifact
    return corpus, project.run(TokensStage, corpus=corpus, tokenizer=tokenizer).artifact


def three_months(folder, workspace=None):
    """Three versions of a corpus and its tokens, which share the shards that have the story."""
    project = Project(folder, workspace)
    for month in ("01", "02", "03"):
        add_month(project, month)
    return project


def _model(workspace, number, passed=True, **inputs):
    history = [{"step": step, "loss": 9 - step / 2} for step in range(1, 5)]
    files = {"history.jsonl": "".join(json.dumps(row) + "\n" for row in history)}
    metrics, settings = {"validation_loss": 8.0 - number}, {"budget": {"steps": 10 * number}}
    model = made(workspace, "model", "news", inputs, metrics, settings, files, passed)
    scores = {"tasks": {"topic": {"accuracy": 70.0 + number}}}
    made(workspace, "evaluation", "news", {"model": model}, scores)
    return model


def made(workspace, kind, name, inputs=(), metrics=(), settings=(), files=(), passed=True):
    fingerprint = digest_of(kind, len(workspace.refs()))
    folder = f"data/{kind}/{fingerprint}/attempt"
    files = {"hf/model.safetensors": fingerprint, "measurements.json": "{}"} | dict(files)
    manifest = Manifest(
        kind=kind,
        stage_version=1,
        fingerprint=fingerprint,
        content=fingerprint,
        inputs={role: each.as_input() for role, each in dict(inputs).items()},
        settings=dict(settings),
        folder=folder,
        files={
            p: workspace.store.write(f"{folder}/{p}", text.encode()) for p, text in files.items()
        },
        metrics=dict(metrics),
    )
    finding = Finding(check="it learns", expectation="e", passed=passed, expected="", observed="")
    artifact = workspace.commit(manifest, name)
    return workspace.record_judgement(artifact, Judgement(key="", findings=[finding]))


def files_holding(workspace, passage):
    """Searches every file of a workspace, decompressed and decoded."""
    tokenizers = [read_tokenizer(each.store) for each in workspace.artifacts("tokenizer")]
    wanted = "".join(passage.split())

    def readings(path):
        data = workspace.store.read(path)
        if data.startswith(b"PAR1"):
            with workspace.store.open(path) as stream:
                table = pq.ParquetFile(stream).read().to_pydict()
            return [each for column in table.values() for each in column if isinstance(each, str)]
        if "/shards/" in path and path.endswith(".safetensors"):
            return [each.decode(TokenArrays.decode(data).ids.tolist()) for each in tokenizers]
        if path.endswith(".json"):
            return [json.loads(each) for each in re.findall(r'"(?:[^"\\]|\\.)*"', data.decode())]
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        return [html.unescape(html.unescape(data.decode(errors="replace")))]

    paths = sorted(workspace.store.sizes())
    return [p for p in paths if any(wanted in "".join(text.split()) for text in readings(p))]
