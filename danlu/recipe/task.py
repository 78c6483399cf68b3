"""What the kinds of task share."""

from typing import Annotated, Literal

from pydantic import Field

from danlu.recipe.base import Amount, Location, Name, OneOrMore, Section


class Task(Section):
    """A downstream task that the model is scored by."""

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
