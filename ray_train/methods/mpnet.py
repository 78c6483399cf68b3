"""MPNet: targets are predicted in a random order, each from the context and those before it.

Of n tokens, P are targets. Both streams are one run of slots, each at its original position:

    n  the sequence, with a placeholder (80/10/10) at each target   ┐ the content stream
    P  the true targets, in their order                             ┘
    P  the queries: the placeholders again, in that order. They predict, and no slot sees them

Each slot knows the first few targets: the sequence none, true target j the first j, and query j
the j − 1 before it. It sees those as they are, and the others by their placeholders.
"""

from typing import TYPE_CHECKING

import numpy as np

from danlu.recipe.methods import MPNetSwitches
from ray_train.architectures import bert
from ray_train.data.batch import Batch, Example, Passage, no_labels
from ray_train.data.masking import Masker, round_to_nearest
from ray_train.data.packing import Packer
from ray_train.methods.base import Method, Paper, Workload

if TYPE_CHECKING:
    from torch import Tensor

    from ray_train.architectures.layers.models import MaskedTokens


class MPNet(Method[MPNetSwitches, "MaskedTokens"]):
    paper = Paper("MPNet", 5e-4, 2048)  # it gives its batch for one GPU, and is taken at eight
    architecture = bert.MPNet
    card_note = "Transformers runs it as a plain encoder, without the two streams of pretraining."

    def __init__(self, packer: Packer, switches: MPNetSwitches) -> None:
        super().__init__(packer, switches)
        self._masker = Masker(
            self.vocabulary, switches.masking, switches.mask_share, round_to_nearest
        )

    @classmethod
    def workload(cls, switches: MPNetSwitches) -> Workload:
        share = switches.mask_share
        return Workload(1 + 2 * share if switches.output_dependency else 1, share)

    @classmethod
    def needs(cls, switches: MPNetSwitches) -> list[str]:
        return ["its own attention masks"]

    def example(self, passage: Passage, random: np.random.Generator) -> Example:
        targets = self._masker.choose(passage, random)
        seen = self._masker.hide_tokens(passage.ids, targets, random)
        if not self.switches.position_compensation:
            seen[targets] = self.vocabulary.mask_id
        example = passage.example(seen, targets)
        if not self.switches.output_dependency:
            return example
        order = random.permutation(targets) if self.switches.permutation else np.sort(targets)
        return example._replace(order=order)

    def losses(self, model: "MaskedTokens", batch: Batch) -> list["Tensor"]:
        return [model.token_loss(*self.predict(model, batch))]

    def predict(self, model: "MaskedTokens", batch: Batch) -> tuple["Tensor", "Tensor"]:
        if not self.switches.output_dependency:
            return model.predict(batch)
        slots = Batch.of([_two_streams(example) for example in batch.examples])
        return model.predict(slots, self.visibility(batch, model))

    def visibility(self, batch: Batch, model: "MaskedTokens") -> "Tensor":
        """[B, 1, slots, slots]: a slot sees a key if `first` ≤ the targets it knows < `last`."""
        from ray_train.architectures.layers.attention import as_tensor, grid_length

        orders = [each.order for each in batch.examples if each.order is not None]
        slots = (n + 2 * len(order) for n, order in zip(batch.lengths, orders, strict=True))
        width = grid_length(max(slots), model.device)
        known, first, last = bounds = np.zeros((3, len(orders), width), np.int32)
        for row, (n, order) in enumerate(zip(batch.lengths, orders, strict=True)):
            turns, queries = np.arange(1, len(order) + 1), n + len(order)
            known[row, n:queries] = first[row, n:queries] = turns
            known[row, queries : queries + len(order)] = turns - 1
            last[row, :queries] = width
            # Without compensation no slot sees a placeholder, which is as if there were none.
            last[row, order] = turns if self.switches.position_compensation else 0
        knows, since, until = as_tensor(bounds, model.device)[:, :, None, None]
        return (since <= knows.mT) & (knows.mT < until)


def _two_streams(example: Example) -> Example:
    order, length = example.order, len(example.ids)
    assert order is not None
    targets = example.labels[order]
    return Example(
        ids=np.concatenate([example.ids, targets, example.ids[order]]),
        labels=np.concatenate([no_labels(length + len(order)), targets]),
        positions=np.concatenate([np.arange(length), order, order]),
    )
