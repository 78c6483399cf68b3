"""Builds one version of a corpus after another in this process, and an oracle to check them by."""

import random
import uuid
from dataclasses import dataclass, replace
from functools import cached_property

from danlu.formats import corpus as corpus_format
from danlu.storage import Artifact, Manifest, Ref
from danlu.storage.sharing import share
from danlu.storage.sources import ChecksumMemo
from danlu.text.words import words
from danlu.workspace import Workspace
from tasks.core.stage import Built, Job
from tasks.corpus.build import build_corpus
from tasks.corpus.measuring import measure_corpus
from tasks.corpus.stage import CorpusStage
from tasks.engines.mapreduce import Executor
from tasks.engines.memo import Memo
from tests.support import make_recipe, write_jsonl


def in_process(title, function, items):
    return [function(item) for item in items]


def page(seed, length=100):
    """Words that no other seed's page has."""
    dice = random.Random(seed)
    return " ".join(f"w{dice.getrandbits(40):x}" for _ in range(length))


def window(seed, start, length=104):
    """Windows on one long page. Those up to 11 words apart are near-duplicates at 0.8."""
    return " ".join(page(seed, start + length).split()[start:])


def similarity(one, other):
    first, second = (
        {tuple(each[at : at + 5]) for at in range(len(each) - 4)}
        for each in (words(one), words(other))
    )
    return 1.0 if one == other else len(first & second) / max(len(first | second), 1)


@dataclass
class Version:
    artifact: Artifact
    executor: Executor

    @property
    def metrics(self):
        return self.artifact.metrics

    @cached_property
    def documents(self):
        return list(corpus_format.documents(self.artifact.store))

    @cached_property
    def dropped(self):
        return list(corpus_format.dropped(self.artifact.store))

    @property
    def splits(self):
        return {document["id"]: document["split"] for document in self.documents}

    @property
    def drops(self):
        return {row["id"]: (row["reason"], row["duplicate_of"]) for row in self.dropped}

    def first(self, split):
        return next(document for document in self.documents if document["split"] == split)

    def measure(self):
        store = self.artifact.store
        files = {path: store.checksum(path) for path in store.walk()}
        scratch = self.executor.scratch / uuid.uuid4().hex
        return measure_corpus(
            store, files, self.metrics, 1, replace(self.executor, scratch=scratch)
        )


class Grower:
    """Each folder that `add` writes to is a source."""

    def __init__(self, folder, partition_rows=Executor.partition_rows):
        self.folder, self.partition_rows, self.versions = folder, partition_rows, []

    def add(self, name, records):
        """`records` is a list of rows, or texts by id."""
        if isinstance(records, dict):
            records = [{"id": key, "text": text} for key, text in records.items()]
        return write_jsonl(self._path(name), records)

    def remove(self, name):
        self._path(name).unlink()

    def forget(self):
        """Clears what has been worked out from earlier versions' shards."""
        Workspace(self.folder / "workspace").store.remove("cache/derived")

    def _path(self, name):
        source, _, file = name.rpartition("/")
        return self.folder / "sources" / (source or "text") / f"{file}.jsonl"

    def recipe(self, sources=None, seed=1, gates=None, **corpus):
        folders = sorted({path.parent for path in self.folder.glob("sources/*/*")})
        listed = [
            {"name": path.name, "path": str(path), **(sources or {}).get(path.name, {})}
            for path in folders
        ]
        corpus = {"sources": listed, "filters": "none"} | corpus
        return make_recipe(self.folder, corpus=corpus, seed=seed, gates={"corpus": gates or {}})

    def build(self, older=(), purges=(), **keys):
        recipe, number = self.recipe(**keys), len(self.versions) + 1
        workspace = Workspace(recipe.workspace)
        stage, store = CorpusStage(recipe, workspace), workspace.store
        job = Job(
            inputs={},
            sources=stage.prepare(ChecksumMemo(workspace, recipe.name)),
            settings=stage.settings({}),
            parent=self.versions[-1].artifact if self.versions else None,
            output=store / f"data/{number}",
            work=store / f"work/{number}",
            cache=store / "cache",
            engines=None,
        )
        memo = Memo(store / "cache/derived", "test")
        executor = Executor(in_process, job.work, self.partition_rows, 3, memo)
        built = build_corpus(recipe.corpus, recipe.seed, job, executor, purges, older)
        self.versions.append(Version(_artifact(job, built, number), executor))
        return self.versions[-1]


def _artifact(job: Job, built: Built, number: int) -> Artifact:
    store = share(job.output, built.shared)
    manifest = Manifest(
        kind="corpus",
        stage_version=1,
        fingerprint="",
        content="",
        folder="",
        settings=job.settings,
        files={path: store.checksum(path) for path in store.walk()},
        metrics=built.metrics,
    )
    return Artifact(Ref("corpus", "test", number), manifest, store)
