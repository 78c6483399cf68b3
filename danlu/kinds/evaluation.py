"""An evaluation: a model's scores on tasks, each with its interval and its baseline."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field

from danlu.display.blocks import Blocks, Facts, Section, Table, Text, joined
from danlu.kinds import Kind
from danlu.storage import Artifact, Registry
from danlu.storage.champions import moves
from danlu.storage.records import Record
from danlu.wording import counted, number

# Ends the name of one that was asked for, and so keeps it apart from those of a line's own runs.
APART = "-scores"

Scores = dict[str, float | None]  # by metric, the main one first

_MODES = {"fine-tune": "fine-tuned", "probe": "a probe", "as-is": "the model as it is"}


class Baseline(Record):
    name: str = ""
    scores: Scores = {}


class Reading(Record):
    summary: str


class Overlap(Record):
    examples: int  # of the scored, that are in the pretraining text


class TaskDetails(Record):
    """How a task's scores were come by."""

    read: Reading | None = None  # not in release 0.1
    mode: str = ""
    epochs: int | None = None
    train_examples: int | None = None
    examples: int = 0
    split: str = ""
    seeds: list[int] = []
    notes: list[str] = []
    interval: dict[str, tuple[float, float]] = {}
    baseline: Baseline = Baseline()
    overlap: Overlap | None = None

    def told(self) -> Iterator[str]:
        if mode := _MODES.get(self.mode):
            epochs = f" for {counted(self.epochs, 'epoch')}" if self.epochs else ""
            trained = self.train_examples
            yield mode + epochs + (f" on {counted(trained, 'example')}" if trained else "")
        if len(self.seeds) > 1:
            yield f"the median of {len(self.seeds)} seeds"
        yield f"{self.examples:,} scored" + (f" ({self.split})" if self.split else "")
        yield from self.notes
        yield f"the baseline is {self.baseline.name}"
        if self.overlap:
            yield f"{self.overlap.examples or 'none'} of the scored found in the pretraining text"


class Evaluation(Kind):
    tasks: dict[str, Scores] = {}
    task_details: dict[str, TaskDetails] = Field({}, alias="details")
    loss: float | None = None
    perplexity: float | None = None
    loss_split: str | None = None
    spoilt_documents: int = 0  # held out, but trained on by an earlier model

    made_of = "model", "pretrained", "finetuned"
    key_figure, column = ("perplexity", "perplexity {}"), "evaluation"

    @classmethod
    def headline(cls, metrics: Mapping[str, Any]) -> str:
        first = [f"{name} {score:.1f}" for name, score in main_scores(metrics).items()][:1]
        return ", ".join(filter(None, [super().headline(metrics), *first]))

    def summary(self, artifact: Artifact, workspace: Registry) -> Blocks:
        rival = _champions_evaluation(artifact, workspace)
        theirs = Evaluation.of(rival).tasks if rival else {}
        header = ["task", "metric", "score", "95% interval", "baseline"]
        header += ["champion"] * bool(theirs)
        rows = [row[: len(header)] for row in self._rows(theirs)]
        notes = [*self._notes(), ("champion", f"as in {rival.ref}" if rival and theirs else "")]
        yield Section("Scores", [Table(rows, header, right=range(2, 6)), Facts(notes)])

    def details(self, artifact: Artifact) -> Blocks:
        return ()

    def _rows(self, theirs: Mapping[str, Scores]) -> Iterator[list[str]]:
        for task, scores in self.tasks.items():
            about = self.task_details.get(task, TaskDetails())
            for metric, score in scores.items():
                interval = " to ".join(f"{end:.1f}" for end in about.interval.get(metric, ()))
                beside = (
                    each.get(metric) for each in (about.baseline.scores, theirs.get(task, {}))
                )
                yield [task, metric, _points(score), interval, *map(_points, beside)]

    def _notes(self) -> Iterator[tuple[str, Text]]:
        for task, about in self.task_details.items():
            read = f"read {about.read.summary}" if about.read else ""
            yield task, joined([read, "; ".join(about.told())])
        if self.loss_split:
            text = "held-out text" if self.loss_split == "holdout" else "training text"
            yield text, f"perplexity {number(self.perplexity)}, loss {number(self.loss)}"
        if self.spoilt_documents:
            documents = counted(self.spoilt_documents, "held-out document")
            yield "left out", f"{documents} that an earlier model trained on"


def main_scores(metrics: Mapping[str, Any]) -> dict[str, float]:
    """The first metric of each task, as `TASK.METRIC`."""
    firsts = ((task, *first) for task, own in metrics.get("tasks", {}).items()
              for first in list(own.items())[:1])  # fmt: skip
    return {f"{task}.{metric}": score for task, metric, score in firsts if score is not None}


def _points(score: float | None) -> str:
    return "" if score is None else f"{score:.2f}"


def _champions_evaluation(evaluation: Artifact, workspace: Registry) -> Artifact | None:
    """Its latest on the same examples, unless the champion is the model that was scored."""
    name = evaluation.ref.name.removesuffix(APART)
    made = moves(workspace, name)
    if not made or made[-1].model == _model_of(evaluation):
        return None
    wanted = made[-1].model, _examples(evaluation)
    history = workspace.history("evaluation", name)
    return next((each for each in history if (_model_of(each), _examples(each)) == wanted), None)


def _model_of(evaluation: Artifact) -> str | None:
    inputs = evaluation.manifest.inputs
    model = inputs.get("model") or inputs.get("pretrained")
    return model.ref if model else None


def _examples(evaluation: Artifact) -> set[str | None]:
    """A digest for each task. Release 0.1 kept none, and may have read the same files otherwise."""
    tasks = evaluation.manifest.settings.get("tasks", {})
    return {settings.get("examples_read") for settings in tasks.values()}
