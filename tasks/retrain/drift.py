"""The drift stage: text that has arrived since a baseline corpus, beside the text before it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import dropwhile, takewhile

from danlu.recipe import Recipe
from danlu.storage import Artifact, SourceFile
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.retrain import drift_checks
from tasks.core.stage import Built, Inputs, Job, Settings, Stage

File = tuple[str, str]  # a source, and a name within it


class DriftStage(Stage):
    """Its artifact is only measurements, for its gate to judge."""

    kind = "drift"
    version = 2
    engines = ("dask",)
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
        from danlu.formats.corpus import CorpusShard, chunk_of_path, corpus_shards, ledger_paths
        from tasks.overlap.exposure import Exposure
        from tasks.retrain.drift_measures import Profiler, measure_shifts

        corpus, baseline, versions = self.corpus, self.baseline, self._versions()
        files = _group_arrivals(baseline, versions)
        added = frozenset(files.keys() - files_since({}, baseline.manifest.sources).keys())
        recall = Exposure.of(corpus, [baseline], job)
        profiler = Profiler(recall, job.inputs["champion"].store, files, len(versions) - 1, added)
        chunks = {chunk_of_path(path): list[CorpusShard]() for path in ledger_paths(corpus.store)}
        for shard in corpus_shards(corpus.store):
            chunks[chunk_of_path(shard.path)].append(shard)
        profiles = profiler.profile(list(chunks.items()), job.executor())
        return measure_shifts(corpus, baseline, profiles, _name_arrivals(files))

    def _versions(self) -> list[Artifact]:
        """The corpus's versions since the baseline, refused ones included, oldest first."""
        history = self.workspace.history("corpus", self.name)
        earlier = dropwhile(lambda each: each.ref != self.corpus.ref, history)
        return list(takewhile(lambda each: each.ref != self.baseline.ref, earlier))[::-1]

    def checks(self) -> list[Check]:
        new = files_since(self.baseline.manifest.sources, self.corpus.manifest.sources)
        return drift_checks(self.recipe.gates.drift, name_files(new))


def find_baseline(
    workspace: Workspace, corpus: Artifact, seen: Iterable[Artifact], passed: dict[str, bool]
) -> Artifact | None:
    """The nearest forebear that has passed the drift gate or that the champion has had.

    One that no retrain has judged, as after a crash, serves only if there is no such forebear.
    """
    trusted = {each.manifest.fingerprint: True for each in seen} | passed
    forebears = list(_forebears(workspace, corpus))
    found = (each for each in forebears if trusted.get(each.manifest.fingerprint))
    return next(found, forebears[0] if forebears else None)


def _forebears(workspace: Workspace, corpus: Artifact) -> Iterator[Artifact]:
    while corpus.manifest.parent:
        corpus = workspace.get(corpus.manifest.parent.ref)
        yield corpus


def files_since(
    earlier: Mapping[str, list[SourceFile]], sources: Mapping[str, list[SourceFile]]
) -> dict[File, SourceFile]:
    """The files of `sources` that were added or have changed."""
    known = {(source, f.name, f.sha256) for source, files in earlier.items() for f in files}
    return {
        (source, file.name): file
        for source, files in sources.items()
        for file in files
        if (source, file.name, file.sha256) not in known
    }


def _group_arrivals(baseline: Artifact, versions: Sequence[Artifact]) -> dict[File, int]:
    """For each new file of the last of the versions, the index of the first that held it.

    Files that were refused once are thus judged apart, and cannot hide behind later, sound ones.
    """
    sources, arrivals = versions[-1].manifest.sources, dict[File, int]()
    awaited = files_since(baseline.manifest.sources, sources).keys()
    for number, version in enumerate(versions):
        held = awaited - files_since(version.manifest.sources, sources).keys()
        arrivals = dict.fromkeys(held, number) | arrivals
    return arrivals


def _name_arrivals(files: Mapping[File, int]) -> dict[tuple[str, int], str]:
    """The files of each source and arrival, in words."""
    arrivals = defaultdict(list)
    for file, number in files.items():
        arrivals[file[0], number].append(file)
    return {arrival: name_files(own) for arrival, own in arrivals.items()}


def name_files(files: Iterable[File], most: int = 3) -> str:
    names = [f"{source}: {name}" for source, name in sorted(files)]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
