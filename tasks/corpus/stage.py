"""The corpus stage's inputs, settings and gate. `build` and `measuring` do its work."""

from dataclasses import replace
from typing import ClassVar

from danlu.formats.corpus import DOCUMENTS, INDEX
from danlu.recipe import Recipe
from danlu.recipe.sources import Source
from danlu.storage import Artifact
from danlu.storage.purges import purges
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.corpus import corpus_checks
from tasks.core.decision import latest_accepted
from tasks.core.stage import Built, Inputs, Job, Settings, Sources, Stage
from tasks.corpus.filters import filter_settings
from tasks.corpus.readers.surveys import with_guesses
from tasks.corpus.sources import guess_keys, reading_settings, source_files


class CorpusStage(Stage):
    kind = "corpus"
    version = 2
    payload = (DOCUMENTS, INDEX)
    engines = ("dask",)
    grows = True
    added_settings: ClassVar[Settings] = {"sources.*.guessed": None, "evaluation_splits": None}

    def __init__(self, recipe: Recipe, workspace: Workspace) -> None:
        super().__init__(recipe, workspace)
        self._guessed: dict[str, dict[str, str]] = {}  # by source: the keys that it left open

    def prepare(self, memo: ChecksumMemo) -> Sources:
        corpus, sources = self.recipe.corpus, Sources()
        parent = latest_accepted(self)
        for number, source in enumerate(corpus.sources):
            place = f"corpus.sources.{number}"
            sources |= source_files(source, memo, f"{place}.path")
            files = sources[source.name]
            self._guessed[source.name] = guess_keys(source, files, parent, place)
        for number, path in enumerate(corpus.decontaminate):
            files = memo.source_files(path, f"corpus.decontaminate.{number}")
            sources[f"evaluation set {number + 1}"] = files
        return sources

    def settings(self, inputs: Inputs) -> Settings:
        corpus = self.recipe.corpus
        of_tasks = {task.path: task.splits for task in self.recipe.evaluate.tasks if task.splits}
        splits = [of_tasks.get(path) for path in corpus.decontaminate]
        return {
            "seed": self.recipe.seed,
            "order": [source.name for source in corpus.sources],
            "sources": {source.name: self._source_settings(source) for source in corpus.sources},
            "dedup": corpus.dedup.model_dump(),
            "holdout": corpus.holdout.model_dump(),
            "block": {key: sorted(set(listed)) for key, listed in corpus.block},
            "evaluation_splits": splits if any(splits) else None,
        }

    def _source_settings(self, source: Source) -> Settings:
        return {
            "reading": reading_settings(source),
            "guessed": self._guessed.get(source.name) or None,
            "filters": filter_settings(self.recipe.corpus.filters_of(source)),
            **source.model_dump(include={"dedup", "supersede", "max_documents", "max_bytes"}),
        }

    def how_read(self) -> list[str]:
        return [
            f"{source}: guessed `{key}: {value}`"
            for source, keys in self._guessed.items()
            for key, value in keys.items()
        ]

    def build(self, job: Job) -> Built:
        from tasks.corpus.build import build_corpus

        recipe, taken_down = self.recipe, purges(self.workspace)
        older = self._unlisted_before(job.parent)
        sources = [with_guesses(s, self._guessed[s.name]) for s in recipe.corpus.sources]
        corpus = recipe.corpus.model_copy(update={"sources": sources})
        executor = job.executor()
        if any("memory://" in source.path for source in sources):  # no worker can see those
            executor = replace(executor, mapper=lambda _, function, items: [*map(function, items)])
        return build_corpus(corpus, recipe.seed, job, executor, taken_down, older)

    def _unlisted_before(self, version: Artifact | None) -> list[Artifact]:
        """Returns a version's ancestors if release 0.1, which listed no departures, built it."""
        older = []
        while version and version.manifest.stage_version == 1 and version.manifest.parent:
            version = self.workspace.get(version.manifest.parent.ref)
            older.append(version)
        return older

    def measure(self, job: Job, built: Built) -> Measurements:
        from tasks.corpus.measuring import measure_corpus

        return measure_corpus(
            job.output, built.files, built.metrics, self.recipe.seed, job.executor()
        )

    def checks(self) -> list[Check]:
        return corpus_checks(self.recipe.gates.corpus)
