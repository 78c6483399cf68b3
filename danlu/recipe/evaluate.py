from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from danlu.errors import suggest
from danlu.recipe.base import Gate, OneOrMore, Section, require_distinct
from danlu.recipe.embeddings import StsTask
from danlu.recipe.task import SupervisedTask


class GlueTask(SupervisedTask):
    """One of GLUE's nine tasks in its native files, scored on its dev set."""

    kind: Literal["glue"]
    task: Literal["cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte", "wnli"] | None = (
        None
    )
    """Which of them, when neither the files nor the folder's name tell."""


class ClassifyTask(SupervisedTask):
    """Your own texts or pairs, with a label, several labels or a number each."""

    kind: Literal["classify"]
    text_field: str | None = None
    """The column of the text, when it has no usual name. Without a header, its number."""
    pair_field: str | None = None
    """The column of a second text."""
    label_field: Annotated[list[str], OneOrMore] | None = None
    """The column of the label, or several columns of 0 and 1, one a label."""
    problem: Literal["single-label", "multi-label", "regression"] | None = None
    """By default lists are multi-label, and fractions or over 20 different scores regression."""
    skip_labels: Annotated[list[str], OneOrMore] | None = None
    """Labels that mark a row with no gold label, which is skipped. By default `-`, and a rare
    -1 beside other classes than 0 and 1."""


class TagTask(SupervisedTask):
    """Entity tagging, from CoNLL or from records."""

    kind: Literal["tag"]
    text_field: str | None = None
    """The column of the words, or of the text that spans point into. In CoNLL, its number."""
    label_field: str | None = None
    """The column of the tags or spans. In CoNLL, its number or `last`."""
    tags: list[str] | None = None
    """The tags in order, when the file has their numbers."""
    positions: bool | None = None
    """Whether each character in CoNLL is followed by its place in its word, as in `北0 京1`."""


class SquadTask(SupervisedTask):
    """Extractive question answering in the layout of SQuAD 1.1 or 2.0."""

    kind: Literal["squad"]
    text_field: str | None = None
    """The column of the passage, when it has no usual name."""
    question_field: str | None = None
    """The column of the question."""
    answer_field: str | None = None
    """The column of the answers."""
    stride: int = Field(128, ge=0)
    """Tokens that neighbouring windows of a passage share, at most half of a window."""
    max_answer_tokens: int | None = Field(None, ge=1)
    """The longest answer: by default 30, or 100 in Chinese."""


class SummarizeTask(SupervisedTask):
    """Summarisation by an encoder-decoder. Search defaults to the model's own, or else BART's."""

    kind: Literal["summarize"]
    text_field: str | None = None
    """The column of the document, when it has no usual name."""
    summary_field: str | None = None
    """The column of the reference summary."""
    beams: int | None = Field(None, ge=1)
    """The width of the beam search."""
    length_penalty: float | None = None
    """Above zero, favours longer summaries."""
    min_summary_tokens: int | None = Field(None, ge=0)
    """The shortest summary."""
    max_summary_tokens: int | None = Field(None, ge=2)
    """The longest summary."""


AnyTask = GlueTask | ClassifyTask | TagTask | SquadTask | SummarizeTask | StsTask

TASKS = {get_args(task.model_fields["kind"].annotation)[0]: task for task in get_args(AnyTask)}


def _require_known_kind(given: Any) -> Any:
    if isinstance(given, dict) and str(kind := given.get("kind") or "") not in TASKS:
        problem = f"`{kind}` is not a kind of task" if kind else "a task needs a `kind`"
        raise ValueError(f"{problem}: {suggest(str(kind), TASKS)}")
    return given


class Evaluate(Section):
    """Held-out loss and perplexity are always measured."""

    tasks: list[
        Annotated[AnyTask, Field(discriminator="kind"), BeforeValidator(_require_known_kind)]
    ] = []
    """Downstream tasks."""

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        require_distinct((task.name for task in self.tasks), "tasks")
        return self


class EvaluationGate(Gate):
    """Thresholds of the evaluation gate."""

    floors: dict[str, dict[str, float]] = {}
    """The lowest acceptable scores (0 to 100), by task and metric: `{sst2: {accuracy: 70}}`."""
    max_perplexity: float | None = Field(None, ge=1)
    """The highest acceptable held-out perplexity."""
