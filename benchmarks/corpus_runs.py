"""Runs the corpus stage, gate included, as the line does."""

import tempfile
from pathlib import Path
from typing import Any

from benchmarks import text
from benchmarks.timing import Usage, measured
from danlu.recipe import parse_recipe
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from tasks.core.runner import Runner
from tasks.corpus.stage import CorpusStage
from tasks.engines import Engines

_WARM_UP_MB = 40  # enough tasks for every worker to do its imports


def build_corpus(files: Path, filters: str, engines: Engines) -> tuple[Usage, dict[str, Any]]:
    """In a new workspace, so that nothing is reused. Returns its cost and its metrics."""
    with tempfile.TemporaryDirectory() as folder, measured() as usage:
        corpus = {"sources": [{"name": "text", "path": str(files)}], "filters": filters}
        recipe = parse_recipe({"name": "benchmark", "corpus": corpus}, Path(folder))
        workspace = Workspace(recipe.workspace)
        runner = Runner(CorpusStage(recipe, workspace), ChecksumMemo(workspace, recipe.name))
        artifact = runner.materialise({}, engines).artifact
    return usage, artifact.metrics


def warm_up(documents: list[str], engines: Engines) -> float:
    """Builds a small corpus, and returns the CPU seconds. The first time, it starts everything."""
    with tempfile.TemporaryDirectory() as folder:
        text.write_files(text.recombined(documents, _WARM_UP_MB), Path(folder), 5)
        return build_corpus(Path(folder), "auto", engines)[0].cpu_seconds
