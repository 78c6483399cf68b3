"""What `pretrain.method` chooses: the noise, the heads and the loss."""

from typing import Any

from ray_train.methods.bart import Bart
from ray_train.methods.base import Objective
from ray_train.methods.masked_lm import Bert, Roberta, SpanBert
from ray_train.methods.mass import Mass
from ray_train.methods.mpnet import MPNet

OBJECTIVES: dict[str, type[Objective[Any]]] = {
    "bert": Bert,
    "roberta": Roberta,
    "spanbert": SpanBert,
    "mpnet": MPNet,
    "mass": Mass,
    "bart": Bart,
}

__all__ = ["OBJECTIVES", "Objective"]
