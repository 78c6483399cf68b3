"""The update of a sentence embedder, whose loss needs the vectors of the whole batch at once.

Every passage of every worker is a negative for every sentence. Memory stays flat by gradient
caching: a micro-batch keeps only its vectors, and is encoded again, with the same dropout, once
their gradients are known.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from danlu.formats import model as model_format
from danlu.storage.node_cache import local_folder
from ray_train.architectures import architecture_of
from ray_train.architectures.layers.attention import as_tensor
from ray_train.architectures.layers.models import Encoding
from ray_train.architectures.layers.operations import compiling
from ray_train.data.batch import Batch, Example, no_labels
from ray_train.embeddings.encoder import Modules
from ray_train.hardware import Hardware
from ray_train.methods.contrastive import sentence_lengths
from ray_train.pretrain.distributed import ProcessGroup
from ray_train.pretrain.job import TrainingJob
from ray_train.pretrain.learner import Learner

_GRAPH_BYTES = {"cpu": 3e9, "cuda": 0}  # kept beside one micro-batch's, to spare encoding again
_NO_PASSAGE = -1


class ContrastiveLearner(Learner):
    model: Encoding

    def __init__(self, model: Encoding, job: TrainingJob, hardware: Hardware) -> None:
        super().__init__(model, job.make_method(), job.optimisation, hardware, job.text.seed)
        self._pipeline, start = job.pipeline(), job.pretrained
        if start and any(each.has_weights for each in self._pipeline.modules.values()):
            with local_folder(start.store, start.files, model_format.FOLDER) as folder:
                self._pool = Modules(self._pipeline, folder, hardware.device)
        else:
            self._pool = Modules(self._pipeline, Path(), hardware.device)
        a_token = 2 * architecture_of(job.shape).activation_bytes(1, 0, checkpointed=False)
        self.tokens_with_graph = _GRAPH_BYTES[hardware.device.type] / a_token

    def accumulate(
        self,
        batches: Sequence[Batch],
        targets: Sequence[float],
        scale: float,
        together: bool = False,
    ) -> Tensor:
        self.optimizer.gradients.zero_()
        with compiling(self.compiles):
            group = self.group if together else ProcessGroup(self.hardware.device)
            loss = self._loss(batches, group) / max(1, targets[0])
            if together:
                self.reducer.overlap()
            (loss * scale).backward()
        return loss.detach()

    def _summed_losses(self, batches: Sequence[Batch]) -> list[float]:
        return [float(self._loss(batches, self.group))]

    def _loss(self, batches: Sequence[Batch], group: ProcessGroup) -> Tensor:
        """Summed over this worker's sentences. A worker may have none."""
        device, examples = self.hardware.device, [e for batch in batches for e in batch.examples]
        lengths = [np.asarray(each.sentences) - 2 for each in examples]
        slots = max(1, -group.all_reduce_min(-len(examples)))
        places = group.rank * slots + np.arange(len(examples))
        known = np.zeros(group.size * slots)
        known[places] = [each.document - _NO_PASSAGE for each in examples]
        documents = as_tensor(
            np.array(group.all_reduce(known.tolist()), np.int64) + _NO_PASSAGE, device
        )
        owners = as_tensor(np.repeat(places, [*map(len, lengths)]).astype(np.int64), device)
        weights = as_tensor(np.concatenate([[], *lengths]).astype(np.float32), device)
        sentences = self._vectors(batches)
        return passage_loss(
            sentences,
            weights,
            owners,
            documents,
            self.method.switches.temperature,
            group,
        )

    def _vectors(self, batches: Sequence[Batch]) -> Tensor:
        width, device = self._pipeline.dimensions, self.hardware.device
        vectors = [torch.zeros(0, width, device=device, requires_grad=True)]
        to_come = sum(len(batch.ids) for batch in batches)
        for batch in batches:
            if (
                batch is batches[-1]
                or to_come <= self.tokens_with_graph
                or not torch.is_grad_enabled()
            ):
                vectors.append(self._encode(batch))
            else:  # the tensor tells `checkpoint` which device's random state to keep
                vectors.append(
                    checkpoint(
                        lambda _, own=batch: self._encode(own),
                        self.model.words,
                        use_reentrant=False,
                    )
                )
            to_come -= len(batch.ids)
        return torch.cat(vectors)

    def _encode(self, passages: Batch) -> Tensor:
        each = np.split(passages.ids, sentence_lengths(passages).cumsum()[:-1])
        batch = Batch.of([Example(ids, no_labels(len(ids))) for ids in each])
        with self.hardware.autocast():
            states = self.model.encode(self.model.rows(batch), None)
        real = batch.attention_mask()
        rows = as_tensor(batch.as_grid(np.arange(len(batch.ids)), 0), states.device)
        grid = F.embedding(rows, states.float())
        return self._pool([grid], as_tensor(real.astype(np.int64), states.device), 0)


def passage_loss(
    sentences: Tensor,
    weights: Tensor,
    owners: Tensor,
    documents: Tensor,
    temperature: float,
    group: ProcessGroup,
) -> Tensor:
    """Each sentence must tell the rest of its own passage from those of other documents.

    `owners` are the sentences' places among `documents`, which has one for every worker's passages.
    """
    weighted = sentences * weights[:, None]
    own = weighted.new_zeros(len(documents), weighted.shape[1]).index_add(0, owners, weighted)
    passages = _AllReduce.apply(own) if group.size > 1 else own
    queries = F.normalize(sentences) / temperature
    right = (queries * F.normalize(own.index_select(0, owners) - weighted)).sum(1, keepdim=True)
    is_rival = (documents != documents[owners, None]) & (documents != _NO_PASSAGE)
    wrong = (queries @ F.normalize(passages).T).masked_fill(~is_rival, -torch.inf)
    return -torch.cat([right, wrong], 1).log_softmax(1)[:, 0].sum()


class _AllReduce(torch.autograd.Function):
    """Each worker's passages take part in every worker's loss, so their gradients add up too."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        dist.all_reduce(total := values.clone())
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        dist.all_reduce(total := gradient.clone())
        return total
