"""The report: one HTML file, with a part for each line of the workspace."""

import os
from collections import defaultdict
from collections.abc import Container, Iterator
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import TypedDict

from danlu.display import blocks, html
from danlu.display.blocks import (
    Blocks,
    Edge,
    Facts,
    Node,
    Paragraph,
    Section,
    Series,
    Span,
    Table,
    Text,
    badge,
    badges,
    joined,
)
from danlu.errors import InputError
from danlu.io.store import Store
from danlu.kinds import kind_of, metrics_of
from danlu.kinds.corpus import contents
from danlu.kinds.evaluation import APART, main_scores
from danlu.kinds.model import loss_curves
from danlu.kinds.verdict import Verdict
from danlu.lineage.graph import Graph
from danlu.lineage.marks import SAW_PURGED, marker, words
from danlu.storage import Artifact, Ref, Registry
from danlu.storage.catalogue import Entry
from danlu.storage.champions import moves
from danlu.storage.refs import KINDS
from danlu.views.artifact import checks, origin, refusal, tally, when
from danlu.views.lookups import moves_table
from danlu.wording import counted, number, size

_MOST_LINES = 20
_VERSIONS = 12  # of each kind, shown in full
_SCORED = 60
_WITH_OWN_PART = (
    "corpus",
    "model",
    "finetuned",
    "verdict",
    "ablation",
)  # the rest are told under their gates


class Written(TypedDict):
    path: str
    size: int
    names: list[str]


def write_report(
    registry: Registry, path: str | os.PathLike[str], name: str | None = None
) -> Written:
    target, graph = _target(os.fspath(path)), Graph(registry)
    graph.require_name(name, {entry.name for entry in graph.entries.values()}, "line")
    lines = _lines(graph)
    if name:
        lines = {name: lines.get(name) or [e for e in graph.entries.values() if e.name == name]}
    shown, others = list(lines)[:_MOST_LINES], list(lines)[_MOST_LINES:]
    body: list[blocks.Block] = [
        Section(each, _Line(graph, each, lines[each]).parts(), anchor=each) for each in shown
    ]
    if others:
        body.append(
            Paragraph(Span(f"Left out, and shown by --name: {', '.join(others)}.", "quiet"))
        )
    header: list[Text] = [
        Span("Danlu report", "strong"),
        Span(f"{registry.store.url} · {when(datetime.now(), zone=True)}", "quiet"),
        joined((Span(each, link=each) for each in shown if len(shown) > 1), " · "),
    ]
    page = html.page(
        ", ".join(shown)[:60] or "Workspace",
        joined(header),
        body or [Paragraph("This workspace has no artifacts yet.")],
    )
    try:
        written = Store(str(target.parent)).write(target.name, page.encode())
    except OSError as error:
        cause = f"cannot write here: {error}"
        raise InputError(cause, str(target), "choose another path") from error
    return {"path": str(target), "size": written.size, "names": shown}


def _target(given: str) -> Path:
    """An earlier report may be written over, and nothing else."""
    if "://" in given:
        raise InputError("a report goes to a local file", given)
    path = Path(given).expanduser().resolve()
    if path.exists() and not path.is_file():
        raise InputError("this is not a plain file", str(path), "name a file, such as report.html")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as stream:
            if html.SIGNATURE.encode() not in stream.read(1024):
                cause = "something other than a report is there already"
                raise InputError(cause, str(path), "choose another path")
    return path


def _lines(graph: Graph) -> dict[str, list[Entry]]:
    """The artifacts of each line, oldest first. The most recently active line comes first.

    A study of a line belongs to it, but its variants do not. So do scores that were asked for.
    An import is no line by itself.
    """
    grown = {entry.name for entry in graph.of_kind("corpus")}
    names, lines = {entry.name for entry in graph.entries.values()}, defaultdict(list)
    for entry in sorted(graph.entries.values(), key=lambda each: each.created):
        name = entry.name
        if entry.kind == "evaluation" and name.endswith(APART) and name not in grown:
            scored = graph.inputs(entry.ref)[:1]
            owners = [name.removesuffix(APART), *(graph.entries[ref].name for ref in scored)]
            name = next((each for each in owners if each in names), name)
        if entry.kind == "finetuned":  # a line's is named LINE-TASK
            name = max(
                (each for each in grown if name.startswith(f"{each}-")), key=len, default=name
            )
        line = _studied_line(name, grown)
        if line == name or entry.kind == "ablation":
            lines[line].append(entry)
    latest_first = sorted(lines.items(), key=lambda line: line[1][-1].created, reverse=True)
    return {name: own for name, own in latest_first if any(e.kind != "pretrained" for e in own)}


def _studied_line(name: str, lines: Container[str]) -> str:
    """A study's artifacts are named LINE.STUDY and LINE.STUDY.VARIANT, and have no corpus."""
    starts = reversed([*accumulate(name.split("."), "{}.{}".format)])
    return next((start for start in starts if start in lines), name)


class _Line:
    """What the report says of one name."""

    def __init__(self, graph: Graph, name: str, entries: list[Entry]) -> None:
        self._name, self._graph, self._registry = name, graph, graph.registry
        self._marks, self._moves = marker(graph), moves(self._registry, name)
        self._entries = {kind: [each for each in entries if each.kind == kind] for kind in KINDS}
        recent = [each.ref for own in self._entries.values() for each in own[-_VERSIONS:]]
        self._hidden = len(entries) - len(recent)
        self._refs = {*recent, *(move.model for move in self._moves[-1:])}
        loaded = self._registry.load_all(map(Ref.parse, sorted(self._refs)))
        self._artifacts = sorted(loaded, key=lambda each: each.manifest.created, reverse=True)
        # A verdict that is asked for again is judged again, and so has the last word once more.
        self._verdicts = sorted(self._of_kind("verdict"), key=self._spoken, reverse=True)

    def parts(self) -> Blocks:
        corpus, model = self._in_use()
        yield Facts([*self._tiles(corpus, model)], tiles=True)
        if (drawing := _drawing(self._graph, self._artifacts[::-1])).nodes:
            key = "A dashed line leads to a corpus from the one that it grew from, and to a model "
            key += "from the one that it continued."
            if self._hidden:
                key += f" Left out: {counted(self._hidden, 'earlier artifact')}."
            yield Section("Lineage", [drawing, Paragraph(Span(key, "quiet"))])
        yield Section("Scores across versions", self._scores())
        yield Section("Fine-tuned models", map(self._finetuned, self._of_kind("finetuned")))
        yield Section("Verdicts", map(self._verdict, self._verdicts))
        marks = {move.model: self._marks(move.model) for move in self._moves}
        yield Section("Champions", [moves_table(self._moves[::-1], marks, self._link)])
        corpora = self._of_kind("corpus")
        yield Section("Corpora", (self._corpus(each, str(each.ref) == corpus) for each in corpora))
        yield Section("Training", map(loss_curves, self._of_kind("model")))
        yield Section("Ablations", map(self._study, self._of_kind("ablation")))
        yield Section("Gates", map(self._gate, self._artifacts))

    def _in_use(self) -> tuple[str | None, str | None]:
        """The champion, or else the latest accepted model, and the corpus that it learnt."""
        model = self._moves[-1].model if self._moves else self._latest_accepted("model")
        return self._graph.corpus_of(model) if model else self._latest_accepted("corpus"), model

    def _tiles(self, corpus: str | None, model: str | None) -> Iterator[tuple[str, Text]]:
        entries = self._graph.entries
        for move in self._moves[-1:]:
            exposed = f", and it {SAW_PURGED}" * (SAW_PURGED in self._words(move.model))
            yield _tile("Champion", move.model, f"since {when(move.created)}{exposed}")
        for each in self._entries["finetuned"]:
            if each.ref in self._graph.champions:
                yield _tile("Ships", kind_of(each.kind).headline(each.metrics), f"of {each.ref}")
        if corpus:
            kept, length = (entries[corpus].metrics.get(key, 0) for key in ("kept", "bytes"))
            yield _tile("Training documents", number(kept), f"{size(length)} in {corpus}")
        if model and (loss := entries[model].metrics.get("validation_loss")):
            yield _tile("Validation loss", number(loss), f"of {model}")
        for verdict in map(Verdict.of, self._verdicts[:1]):
            yield _tile("Last verdict", verdict.answer, f"on {verdict.models['challenger']}")

    def _scores(self) -> Blocks:
        models = self._entries["model"][-_SCORED:]
        scores = {model.ref: self._scores_of(model) for model in models}
        verdicts = {
            each.models["challenger"]: each for each in map(Verdict.of, self._verdicts[::-1])
        }
        yield from self._score_charts(models, scores, verdicts)
        tasks = list(dict.fromkeys(task for own in scores.values() for task in own))
        rows = [
            (
                self._link(model.ref),
                badges(self._words(model.ref)),
                *(f"{own[task]:.2f}" if task in own else "" for task in tasks),
                *(number(model.metrics.get(key, "")) for key in ("validation_loss", "tokens")),
                badge(verdicts[model.ref].answer) if model.ref in verdicts else "",
                self._link(self._graph.corpus_of(model.ref) or ""),
                Span(when(model.created), "quiet"),
            )
            for model, own in zip(models, scores.values(), strict=True)
        ]
        header = ("model", "standing", *tasks, "validation loss", "tokens", "verdict", "corpus")
        yield Table(rows[::-1], (*header, "made"), right=range(2, 4 + len(tasks)))

    def _scores_of(self, model: Entry) -> dict[str, float]:
        """The latest of each task."""
        entries = (self._graph.entries[ref] for ref in self._graph.readers(model.ref, "evaluation"))
        in_order = sorted(entries, key=lambda each: each.created)
        return {task: v for each in in_order for task, v in main_scores(each.metrics).items()}

    def _score_charts(
        self, models: list[Entry], scores: dict[str, dict[str, float]], verdicts: dict[str, Verdict]
    ) -> Iterator[Series]:
        """Only where there are two points to join."""
        panels: dict[str, dict[str, list[tuple[float, float]]]]
        panels, ticks = defaultdict(lambda: defaultdict(list)), dict[float, str]()
        for model in models:
            x = Ref.parse(model.ref).number or 0
            ticks[x] = f"@{x}"
            for task, score in scores[model.ref].items():
                panels["Task scores"][task].append((x, score))
            if (loss := model.metrics.get("validation_loss")) is not None:
                panels["Validation loss, each on its own held-out text"]["loss"].append((x, loss))
            comparisons = verdicts[model.ref].comparisons if model.ref in verdicts else []
            for comparison in (each for each in comparisons if each.subject != "task"):
                title = f"Loss on {comparison.subject}, as each verdict measured it"
                for role, score in comparison.scores.items():
                    panels[title][role].append((x, score))
        for title, lines in panels.items():
            if any(len(points) > 1 for points in lines.values()):
                yield Series(title, lines, f"model/{self._name}", ticks)

    def _verdict(self, artifact: Artifact) -> Section:
        verdict = Verdict.of(artifact)
        note = f"{verdict.models['challenger']} against {verdict.models['champion']}"
        title = _title(artifact, [verdict.answer], note)
        return _card(title, self._summary(artifact), artifact is self._verdicts[0])

    def _finetuned(self, artifact: Artifact) -> Section:
        note = kind_of("finetuned").headline(artifact.metrics)
        title = _title(artifact, self._words(artifact.ref), note)
        return _card(title, self._summary(artifact), str(artifact.ref) in self._graph.champions)

    def _corpus(self, corpus: Artifact, is_open: bool) -> Section:
        documents = counted(corpus.metrics.get("kept", 0), "training document")
        title = _title(corpus, self._words(corpus.ref), f"{documents} · {corpus.manifest.reason}")
        parts = [*self._summary(corpus), *metrics_of(corpus).details(corpus), *contents(corpus)]
        return _card(title, parts, is_open)

    def _study(self, study: Artifact) -> Section:
        title = _title(study, [], study.metrics["title"])
        return _card(title, self._summary(study), study is self._of_kind("ablation")[0])

    def _gate(self, artifact: Artifact) -> Section:
        ref = str(artifact.ref)
        note = f"gate {blocks.plain(tally(artifact))} · {when(artifact.manifest.created)}"
        summary = () if artifact.ref.kind in _WITH_OWN_PART else self._summary(artifact)
        parts = [origin(artifact, self._marks(ref)), checks(artifact), *refusal(artifact), *summary]
        title = _title(artifact, self._words(ref), note)
        return _card(title, parts, artifact.status == "refused", _anchor(ref))

    def _of_kind(self, kind: str) -> list[Artifact]:
        """Newest first."""
        return [each for each in self._artifacts if each.ref.kind == kind]

    def _latest_accepted(self, kind: str) -> str | None:
        refs = (each.ref for each in reversed(self._entries[kind]))
        return next(filter(self._graph.is_accepted, refs), None)

    def _spoken(self, verdict: Artifact) -> str:
        entry = self._graph.entries[str(verdict.ref)]
        return entry.judged or entry.created

    def _summary(self, artifact: Artifact) -> Blocks:
        return metrics_of(artifact).summary(artifact, self._registry)

    def _words(self, ref: Ref | str) -> list[str]:
        altered = self._graph.entries[str(ref)].altered
        return [*words(self._marks(str(ref))), *([altered] if altered else [])]

    def _link(self, ref: str) -> Text:
        return Span(ref, link=_anchor(ref)) if ref in self._refs else ref


def _tile(label: str, figure: str, note: str) -> tuple[str, Text]:
    return label, joined([figure, Span(note, "quiet")])


def _title(artifact: Artifact, marks: list[str], note: str) -> Text:
    return joined([Span(str(artifact.ref), "strong"), *map(badge, marks), Span(note, "quiet")], " ")


def _card(title: Text, parts: Blocks, is_open: bool, anchor: str = "") -> Section:
    return Section(title, parts, "open" if is_open else "closed", anchor)


def _anchor(ref: str) -> str:
    return ref.replace("/", ":").replace("@", ":")


def _drawing(graph: Graph, artifacts: list[Artifact]) -> blocks.Graph:
    """Of artifacts in the order that they were made: a column for each stage."""
    columns = ["files", *(kind for kind in KINDS if kind_of(kind).column == kind)]
    made = {str(each.ref): each for each in artifacts}
    nodes: dict[str, Node] = {}
    edges = []
    for ref in _drawn_refs(graph, list(made)):
        kind = graph.entries[ref].kind
        if not (column := kind_of(kind).column):
            continue
        if kind == "corpus":
            files = _new_files(graph, made[ref])
            nodes[files.key] = files
            edges.append(Edge(files.key, ref))
        title = ref.partition("/")[2] if column == kind else ref
        word, note = _word_and_note(graph, ref)
        link = _anchor(ref) if ref in made else ""
        nodes[ref] = Node(ref, title, [word], note, column=column, link=link)
        places = {key: columns.index(node.column) for key, node in nodes.items()}
        earlier = _drawn_inputs(graph, ref, places)
        edges += [Edge(each, ref, grew=places[each] == places[ref]) for each in earlier]
    return blocks.Graph(list(nodes.values()), edges, columns)


def _drawn_refs(graph: Graph, refs: list[str]) -> list[str]:
    """First the published models that these started from. Copies of our own are bridged over,
    and so are tokens that went into a mix."""
    kinds = {each: graph.entries[each].kind for ref in refs for each in [ref, *graph.inputs(ref)]}
    mixed = {each for ref in refs if kinds[ref] == "mix" for each in graph.inputs(ref)}
    published = [ref for ref in kinds if kinds[ref] == "pretrained" and not graph.inputs(ref)]
    own = (ref for ref in refs if kinds[ref] != "pretrained")
    return published + [ref for ref in own if not (kinds[ref] == "tokens" and ref in mixed)]


def _drawn_inputs(graph: Graph, ref: str, places: dict[str, int]) -> list[str]:
    """What it grew from in its own column, and its inputs in the nearest column to its left."""
    bridged = [
        far for each in graph.inputs(ref) if each not in places for far in graph.inputs(each)
    ]
    earlier = [each for each in places if each in graph.made_from(ref) + bridged]
    nearest = max((places[each] for each in earlier if places[each] < places[ref]), default=None)
    drawn = [each for each in earlier if places[each] in (nearest, places[ref])]
    # Of a verdict's models, the last is the challenger.
    return drawn[-1:] if graph.entries[ref].kind == "verdict" else drawn


def _word_and_note(graph: Graph, ref: str) -> tuple[str, str]:
    entry = graph.entries[ref]
    if (word := graph.standings.of(ref).word) != "accepted":
        return word, "refused for drift" if word == "drifted" else word
    if entry.altered:
        return entry.altered, entry.altered
    note = kind_of(entry.kind).headline(entry.metrics).rpartition(", ")[2]
    return entry.metrics.get("answer", word), note.removeprefix("validation ")


def _new_files(graph: Graph, corpus: Artifact) -> Node:
    def files_of(artifact: Artifact) -> Iterator[tuple[str, str]]:
        return ((f.name, f.sha256) for own in artifact.manifest.sources.values() for f in own)

    parent = corpus.manifest.parent
    known = set(files_of(graph.registry.get(parent.ref))) if parent else set()
    first, *others = [file[0] for file in files_of(corpus) if file not in known] or [""]
    note = f"and {counted(len(others), 'other file')}" if others else first and "1 new file"
    return Node(f"files of {corpus.ref}", first or "no new file", note=note, column="files")
