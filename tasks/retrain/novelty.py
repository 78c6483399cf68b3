"""The novelty stage: which documents of a corpus the champion has not seen."""

from collections import Counter
from functools import partial

from danlu.storage import Artifact
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.retrain import novelty_checks
from tasks.core.models import accepted_model, corpora_behind, is_ref, starts_from_champion
from tasks.core.stage import Built, Inputs, Job, Settings, Stage


class NoveltyStage(Stage):
    """Text is new until the champion, or a model that it was continued from, has had it."""

    kind = "novelty"
    version = 2
    engines = ("dask",)
    payload = ("ages/",)

    @property
    def needs(self) -> tuple[str, ...]:
        return ("corpus", "champion")

    def settings(self, inputs: Inputs) -> Settings:
        seen = corpora_behind(self.workspace, inputs["champion"])
        contents = [corpus.manifest.content for corpus in seen]
        others = {corpus.manifest.content for corpus in self._behind_start()} - set(contents)
        return {"seen": contents, "seen_by_challenger": sorted(others)}

    def _behind_start(self) -> list[Artifact]:
        """The corpora behind the challenger, if it starts from a model other than the champion."""
        start = self.recipe.pretrain.init_from
        if not start or not is_ref(start) or starts_from_champion(self.recipe):
            return []
        model = accepted_model(self.workspace, start, "pretrain.init_from")
        return corpora_behind(self.workspace, model)

    def build(self, job: Job) -> Built:
        from danlu.formats.corpus import corpus_shards
        from tasks.overlap.exposure import Exposure
        from tasks.overlap.unseen import find_seen
        from tasks.retrain.new_and_old import mark_shard

        corpus = job.inputs["corpus"]
        seen = corpora_behind(self.workspace, job.inputs["champion"])
        exposure = Exposure.of(corpus, seen, job)
        others = self._behind_start() if job.settings["seen_by_challenger"] else []
        spoilt = find_seen(self.workspace, corpus, seen + others, job, None if others else exposure)
        mark = partial(mark_shard, exposure, spoilt, job.output)
        totals: Counter[str] = Counter()
        shards = corpus_shards(corpus.store)
        for counts in job.executor().map_light("Marking what is new", mark, shards):
            totals.update(counts)
        return Built(dict(totals))

    def measure(self, job: Job, built: Built) -> Measurements:
        from danlu.formats.corpus import corpus_shards
        from tasks.retrain.new_and_old import inspect_marks

        shards = corpus_shards(job.inputs["corpus"].store)
        rows = job.executor().map_light(
            "Checking the marks", partial(inspect_marks, job.output), shards
        )
        return Measurements(tables={"shards": rows})

    def checks(self) -> list[Check]:
        return novelty_checks()
