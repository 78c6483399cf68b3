"""The description of a training run. It travels to the workers as JSON."""

from typing import Literal

from danlu.formats.tokenizer import Vocabulary
from danlu.io.store import Checksum
from danlu.storage.records import Record
from ray_train.architectures.shape import Shape

Precision = Literal["auto", "fp32", "fp16", "bf16"]

MICRO_BATCH_TOKENS = {"cpu": 2048, "cuda": 65_536}  # at most: more gains no speed
# Each hop of a ring rounds its running sum. Up to so many workers, the total is off by about 1%.
_MOST_WORKERS = {"bf16": 64, "fp16": 1024}


def transfer_precision(precision: str, workers: int) -> str:
    """In which the gradients of a run in this precision cross the network."""
    return precision if workers <= _MOST_WORKERS.get(precision, 0) else "fp32"


class Folder(Record):
    """Files of an artifact, which any node can fetch."""

    url: str
    files: dict[str, Checksum]


class Shard(Record):
    path: str
    checksum: Checksum
    source: str
    tokens: int


class Text(Record):
    """Shards of tokens, and how they become sequences."""

    url: str
    shards: list[Shard]
    vocabulary: Vocabulary
    packing: str
    sequence_length: int
    seed: int


class Sample(Text):
    """A fixed draw from a text, with masks that never change."""

    max_tokens: int


class PackingIndex(Record):
    """The file that says where each sequence of a shard starts."""

    path: str
    checksum: Checksum
    sequences: int
    tokens: int  # of text, in them all


class TrainingText(Text):
    index_url: str
    indexes: list[PackingIndex]  # one a shard
    shares: dict[str, float] | None  # of the tokens, by source; None counts each by its size


class Optimisation(Record):
    steps: int
    warmup_steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    adam_beta2: float
    adam_epsilon: float
    max_gradient_norm: float  # 0 for none
    steps_without_dropout: int = 0  # at the end


class Switches(Record):
    """A method reads only its own. Their meanings are those of the recipe's keys."""

    static_masks: bool = False
    masking: str = "subword"
    mask_share: float = 0.15
    next_sentence: bool = False
    span_boundary: bool = False
    position_compensation: bool = True
    permutation: bool = True
    output_dependency: bool = True
    fragment_tokens: int | None = None
    discrete: bool = False
    feed: bool = False
    noise: dict[str, float] = {}


class Execution(Record):
    """How the work is done. Batches and masks depend on none of it."""

    gpu: bool = False
    precision: Precision = "auto"
    compile: bool = False
    micro_batch_size: int | None = None
    activation_checkpointing: bool = False
    checkpoint_steps: int | None = None
    checkpoint_seconds: float | None = None
    keep_checkpoints: int = 3
    max_bad_steps: int = 20


class TrainingJob(Record):
    method: str
    switches: Switches = Switches()
    shape: Shape
    dropout: float
    optimisation: Optimisation
    execution: Execution
    text: TrainingText
    validation: Sample
    # Scored at both ends as well, when too little text is held out to show an improvement.
    training_sample: Sample | None = None
    tokenizer: Folder
    pretrained: Folder | None = None
    work_url: str
    output_url: str
