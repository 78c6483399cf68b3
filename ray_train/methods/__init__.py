"""The methods that `pretrain.method` chooses from. Their settings are in `danlu.recipe.methods`."""

from typing import Any

from ray_train.methods.bart import Bart
from ray_train.methods.base import Method
from ray_train.methods.contrastive import Contrastive
from ray_train.methods.masked_lm import Bert, Roberta, SpanBert
from ray_train.methods.mass import Mass
from ray_train.methods.modernbert import ModernBert
from ray_train.methods.mpnet import MPNet

AnyMethod = Method[Any, Any]

METHODS: dict[str, type[AnyMethod]] = {
    "bert": Bert,
    "roberta": Roberta,
    "spanbert": SpanBert,
    "mpnet": MPNet,
    "mass": Mass,
    "bart": Bart,
    "modernbert": ModernBert,
    "contrastive": Contrastive,
}
LANGUAGE_MODELS = [name for name, method in METHODS.items() if not method.makes_embedder]
