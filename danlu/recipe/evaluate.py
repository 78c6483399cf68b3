"""The `evaluate` section: the keys of each kind of downstream task, and the gate's thresholds."""

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from danlu.errors import suggest
from danlu.recipe.base import Amount, Gate, Location, Name, OneOrMore, Section, require_distinct
from danlu.recipe.embeddings import WORDS_FIRST, Fitting, Pooling


class Task(Section):
    """A downstream task that the model is scored by."""

    # What other parts of Danlu ask of a kind, without reading its files.
    scores_vectors: ClassVar[bool] = False  # it judges the sentence encoder made of the model
    needs_decoder: ClassVar[bool] = False
    labels_documents: ClassVar[bool] = False  # its texts are often those of the corpus itself
    searches_documents: ClassVar[bool] = False  # which the model is meant to learn, so are no leak

    name: Name
    """What the scores and the gate call this task."""
    kind: str
    path: Location
    """A folder or glob of files named for their splits (train, dev, test), or one file."""
    splits: dict[Literal["train", "dev", "test"], Annotated[list[str], OneOrMore]] | None = None
    """The files of each split, as names, folders or globs within `path`, when their names do not
    tell: `{train: '*.csv', test: june.csv}`. Test wins over dev, and dev over train."""
    seeds: int | None = Field(None, ge=1, le=100)
    """Runs, of which the median is reported. By default five on GPUs and one on a CPU."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """`auto` is mixed precision on a GPU, and fp32 on a CPU or for a model that overflows in fp16.
    Recent CPUs are faster in `bf16`."""


class SupervisedTask(Task):
    """A task with examples to learn from."""

    mode: Literal["auto", "fine-tune", "probe", "as-is"] = "auto"
    """`probe` fits a linear head on the frozen encoder; `as-is` scores the head that the model
    has. `auto` fine-tunes, unless the model has the head and the task has no training split."""
    ship: bool = False
    """Keeps the fine-tuned weights, as `finetuned/RECIPE-TASK`. Its `@champion` follows the
    model's, and a verdict compares those very weights."""
    epochs: int | None = Field(None, ge=1)
    """Passes over the training examples. By default the paper's on GPUs, and fewer on a CPU."""
    learning_rate: float | None = Field(None, gt=0)
    """The peak rate. By default the paper's from base size up, and more for narrower models."""
    batch_size: int | None = Field(None, ge=1)
    """Examples an update."""
    max_length: int | None = Field(None, ge=16)
    """Tokens an input, at most what the model can read."""
    max_train_examples: Amount | None = None
    """Learn from a fixed subsample of this size. The scores say so."""
    max_examples: Amount | None = None
    """Score a fixed subsample of this size. The scores say so."""

    @model_validator(mode="after")
    def _ships_what_is_fine_tuned(self) -> Self:
        if self.ship and self.mode in ("probe", "as-is"):
            raise ValueError(f"only fine-tuned weights can ship: leave out `mode: {self.mode}`")
        return self


class GlueTask(SupervisedTask):
    """One of GLUE's nine tasks in its native files, scored on its dev set."""

    kind: Literal["glue"]
    task: Literal["cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte", "wnli"] | None = (
        None
    )
    """Which of them, when neither the files nor the folder's name tell."""


class ClassifyTask(SupervisedTask):
    """Your own texts or pairs, with a label, several labels or a number each."""

    labels_documents = True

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

    labels_documents = True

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

    needs_decoder = True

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


class RetrieveTask(SupervisedTask):
    """Search: BEIR's corpus, queries and judgements, or a table of questions and answers."""

    scores_vectors = searches_documents = True

    kind: Literal["retrieve"]
    mode: Literal["auto", "fine-tune", "probe", "as-is"] = "auto"
    """`as-is` and `probe` search by the vectors that the model gives. `auto` fine-tunes it first,
    if there is a training split."""
    question_field: str | None = None
    """The column of the question, or of the query's id in BEIR's judgements."""
    answer_field: str | None = None
    """The column of the text to be found, or of its id in BEIR's judgements."""
    score_field: str | None = None
    """The column that grades an answer, where 0 is a wrong one. `''` if all are right."""
    query_prompt: str | None = None
    """What goes before a query, such as `'query: '` for E5. By default the model's own."""
    document_prompt: str | None = None
    """What goes before a document. By default the model's own."""


class StsSettings(Fitting):
    """What is scored beside the main score: each pooling bare and under each calibration."""

    poolings: list[Pooling] = Field(list(get_args(Pooling)), min_length=1)
    """They all come from one pass of the encoder."""
    calibrations: list[Literal["flow", "whitening"]] = ["flow", "whitening"]
    """With none, only the scored pairs are encoded, which is several times quicker."""
    max_length: int = Field(64, ge=8)
    """Tokens a sentence; longer ones are cut. The paper's is 64. The main score is always at the
    length that would ship."""


class StsTask(StsSettings, Task):
    """Sentence similarity by cosine, with no training: STS-B, SemEval STS, SICK or QNLI."""

    scores_vectors = True

    kind: Literal["sts"]
    text_field: str | None = None
    """The column of the first sentence, when it has no usual name. Without a header, its number."""
    pair_field: str | None = None
    """The column of the second sentence."""
    score_field: str | None = None
    """The column of the gold score."""
    seeds: int | None = Field(3, ge=1, le=100)
    """Flows fitted for each pooling, of which the median is reported."""
    fit_on: Annotated[Literal["target", "corpus"] | Location, WORDS_FIRST] = "target"
    """`target` is the task's own sentences, the scored ones included; `corpus` is a sample of
    the training text. Otherwise a file or folder of NLI pairs, or of text."""
    word_vectors: Location | None = None
    """A GloVe or word2vec text file, whose averaged vectors are scored as `word-vectors`."""
    max_examples: Amount | None = None
    """Score a fixed subsample of this size. The scores say so."""


# The one list of kinds. Each has its code in tasks/downstream/kinds, in a file of its name.
AnyTask = GlueTask | ClassifyTask | TagTask | SquadTask | SummarizeTask | StsTask | RetrieveTask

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

    @property
    def shipped(self) -> list[SupervisedTask]:
        return [task for task in self.tasks if isinstance(task, SupervisedTask) and task.ship]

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
