"""What the report says of one name."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, zip_longest
from typing import Any

from markupsafe import Markup

from danlu.formats.verdict import Verdict, read_verdict
from danlu.lineage.graph import Graph
from danlu.lineage.lookups import figures_of
from danlu.lineage.marks import marker, words
from danlu.report.charts import line_chart
from danlu.report.drawing import draw_graph
from danlu.storage import Artifact, Ref
from danlu.storage.catalogue import Entry
from danlu.storage.champions import moves
from danlu.storage.refs import KINDS

_VERSIONS = 12  # of each kind, shown in full
_SCORED = 60
_SAMPLES = 6
_MEASUREMENTS = "measurements.json"


@dataclass(frozen=True)
class Scored:
    model: Entry
    corpus: str | None
    scores: dict[str, float]  # the first metric of each task


def line_names(graph: Graph) -> list[str]:
    """The most recently active first. Neither an import nor a study of a line is one itself."""
    own = {entry.name for entry in graph.of_kind("corpus")}
    entries = (
        entry
        for entry in graph.entries.values()
        if entry.kind != "pretrained" and _line_of(entry.name, own) == entry.name
    )
    latest_first = sorted(entries, key=lambda entry: entry.created, reverse=True)
    return list(dict.fromkeys(entry.name for entry in latest_first))


def _line_of(name: str, lines: Container[str]) -> str:
    """A study's artifacts are named LINE.STUDY and LINE.STUDY.VARIANT, and have no corpus."""
    starts = reversed([*accumulate(name.split("."), "{}.{}".format)])
    return next((start for start in starts if start in lines), name)


class LineReport:
    def __init__(self, graph: Graph, name: str) -> None:
        self.name, self._graph, workspace = name, graph, graph.workspace
        self._marks = marker(graph)
        self._entries = {
            kind: [entry for entry in graph.of_kind(kind) if entry.name == name] for kind in KINDS
        }
        own = {entry.name for entry in graph.of_kind("corpus")}
        studies = (each for each in graph.of_kind("ablation") if _line_of(each.name, own) == name)
        self._entries["ablation"] = sorted(studies, key=lambda each: each.created)
        recent = [entry.ref for each in self._entries.values() for entry in each[-_VERSIONS:]]
        self.moves = moves(workspace, name)
        self.champion = self.moves[-1].model if self.moves else None
        refs = dict.fromkeys([*recent, *filter(None, [self.champion])])
        loaded = workspace.load_all(map(Ref.parse, refs))
        self.artifacts = sorted(loaded, key=lambda each: each.manifest.created, reverse=True)
        self.refs = set(refs)
        self.hidden = sum(map(len, self._entries.values())) - len(recent)
        self.scored = [self._scored(model) for model in self._entries["model"][-_SCORED:]]
        self.tasks = list(dict.fromkeys(name for each in self.scored for name in each.scores))

    def of_kind(self, kind: str) -> list[Artifact]:
        """Newest first."""
        return [each for each in self.artifacts if each.ref.kind == kind]

    def in_use(self, kind: str) -> Artifact | None:
        """The champion, or else the latest that is accepted."""
        accepted = [each for each in self.of_kind(kind) if self._graph.is_accepted(each.ref)]
        return max(accepted, key=lambda each: str(each.ref) == self.champion, default=None)

    def marks(self, ref: Ref | str) -> list[str]:
        return words(self._marks(str(ref)) | {"altered": self._graph.entries[str(ref)].altered})

    def graph(self) -> Markup:
        return Markup(draw_graph(self._graph, self.artifacts[::-1]))

    def verdicts(self) -> list[tuple[Artifact, Verdict]]:
        return [(each, read_verdict(each)) for each in self.of_kind("verdict")]

    def _scored(self, model: Entry) -> Scored:
        graph, scores = self._graph, dict[str, float]()
        for ref in graph.readers(model.ref, "evaluation"):
            for task, own in graph.entries[ref].metrics.get("tasks", {}).items():
                scores |= list(figures_of({"tasks": {task: own}}).items())[:1]
        return Scored(model, graph.corpus_of(model.ref), scores)

    def charts(self) -> Iterator[str]:
        """Only where there are two points to join."""
        numbers = [Ref.parse(each.model.ref).number or 0 for each in self.scored]
        ticks: dict[float, str] = {number: f"@{number}" for number in numbers}
        panels: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(dict)
        for number, each in zip(numbers, self.scored, strict=True):
            for task, score in each.scores.items():
                panels["Task scores"].setdefault(task, []).append((number, score))
            if (loss := each.model.metrics.get("validation_loss")) is not None:
                title = "Validation loss, each on its own held-out text"
                panels[title].setdefault("loss", []).append((number, loss))
        for _, verdict in reversed(self.verdicts()):
            number = Ref.parse(verdict.models["challenger"]).number or 0
            for comparison in (each for each in verdict.comparisons if each.subject != "task"):
                title = f"Loss on {comparison.subject}, as each verdict measured it"
                for role, score in comparison.scores.items():
                    panels[title].setdefault(role, []).append((number, score))
        for title, series in panels.items():
            if any(len(points) > 1 for points in series.values()):
                yield line_chart(series, title, f"model/{self.name}", ticks)

    def samples(self, corpus: Artifact) -> list[dict[str, Any]]:
        """Of those that its gate saw, taking the sources in turn."""
        if _MEASUREMENTS not in corpus.manifest.files:
            return []
        by_source = defaultdict(list)
        for row in corpus.store.read_json(_MEASUREMENTS)["tables"].get("documents", []):
            by_source[row["source"]].append(row)
        return [row for row in chain(*zip_longest(*by_source.values())) if row][:_SAMPLES]
