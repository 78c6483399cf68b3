from itertools import dropwhile, takewhile

from danlu.recipe import Recipe
from danlu.storage import Artifact
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.retrain import drift_checks
from tasks.drift.arrivals import files_since, group_arrivals, name_files
from tasks.stage import Built, Inputs, Job, Settings, Stage


class DriftStage(Stage):
    """Its artifact is only measurements, for its gate to judge."""

    kind = "drift"
    version = 2
    payload = ("measurements.json",)

    def __init__(
        self, recipe: Recipe, workspace: Workspace, corpus: Artifact, baseline: Artifact
    ) -> None:
        super().__init__(recipe, workspace)
        self.corpus, self.baseline = corpus, baseline

    @property
    def needs(self) -> tuple[str, ...]:
        return ("champion",)

    def named_inputs(self) -> dict[str, Artifact]:
        return {"corpus": self.corpus, "baseline": self.baseline}

    def settings(self, inputs: Inputs) -> Settings:
        # A corpus's content leaves out its ledger, which is judged here too.
        return {"ledgers": [each.manifest.fingerprint for each in (self.corpus, self.baseline)]}

    def build(self, job: Job) -> Built:
        return Built({"corpus": str(self.corpus.ref), "baseline": str(self.baseline.ref)})

    def measure(self, job: Job, built: Built) -> Measurements:
        from danlu.formats.corpus import CorpusShard, corpus_shards, ledger_paths
        from tasks.drift.profiles import Profiler
        from tasks.drift.shifts import measure_shifts
        from tasks.overlap.exposure import Exposure, ledger_number

        corpus, baseline, versions = self.corpus, self.baseline, self._versions()
        files = group_arrivals(baseline, versions)
        added = frozenset(files.keys() - files_since({}, baseline.manifest.sources).keys())
        recall = Exposure.of(corpus, [baseline], job)
        profiler = Profiler(recall, job.inputs["champion"].store, files, len(versions) - 1, added)
        chunks = {ledger_number(path): list[CorpusShard]() for path in ledger_paths(corpus.store)}
        for shard in corpus_shards(corpus.store):
            chunks[ledger_number(shard.path)].append(shard)
        profiles = profiler.profile(list(chunks.items()), job.engines.map)
        return measure_shifts(corpus, baseline, profiles, files)

    def _versions(self) -> list[Artifact]:
        """Of the corpus since the baseline, refused ones included, oldest first."""
        history = self.workspace.history("corpus", self.name)
        earlier = dropwhile(lambda each: each.ref != self.corpus.ref, history)
        return list(takewhile(lambda each: each.ref != self.baseline.ref, earlier))[::-1]

    def checks(self) -> list[Check]:
        new = files_since(self.baseline.manifest.sources, self.corpus.manifest.sources)
        return drift_checks(self.recipe.gates.drift, name_files(new))
