"""Token shards to batches, in NumPy alone. A batch is a pure function of the seed and the step."""

from ray_train.data.batch import IGNORED, Batch, Example
from ray_train.data.validation import describe_validation, validation_examples

__all__ = ["IGNORED", "Batch", "Example", "describe_validation", "validation_examples"]
