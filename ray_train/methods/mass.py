"""MASS: the encoder reads a text with a fragment hidden, and the decoder writes that fragment.

To predict the token at position p, the decoder reads the original token at p − 1, at position
p − 1. So its positions are those of the sentence, and do not start again from zero.
"""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import JsonValue

from danlu.recipe.methods import MassSwitches
from ray_train.architectures import bart
from ray_train.architectures.shape import Shape
from ray_train.data.batch import Example, Ids, Passage, no_labels
from ray_train.data.masking import Masker
from ray_train.data.packing import Packer
from ray_train.methods.base import Method, Paper, Workload

if TYPE_CHECKING:
    from ray_train.architectures.layers.models import EncoderDecoder  # noqa: F401

_AT_EACH_END = 0.2  # of the fragments of sentences
_WINDOW = 64
_NOMINAL_SHARE = 0.15  # of the tokens, for the cost of a fragment that is given as a count


class Mass(Method[MassSwitches, "EncoderDecoder"]):
    paper = Paper("MASS", 5e-4, 1024)  # it gives its batch for one GPU, and is taken at eight
    architecture = bart.Bart
    card_note = "Transformers numbers the decoder's positions from zero, as fine-tuning needs."
    target_offset = 1

    def __init__(self, packer: Packer, switches: MassSwitches) -> None:
        super().__init__(packer, switches)
        self._masker = Masker(self.vocabulary)

    @classmethod
    def new_shape(
        cls, switches: MassSwitches, size: str, vocab_size: int, max_length: int
    ) -> Shape:
        shape = super().new_shape(switches, size, vocab_size, max_length)
        return shape.model_copy(update={"scale_embedding": True})

    @classmethod
    def workload(cls, switches: MassSwitches) -> Workload:
        return Workload(1, _NOMINAL_SHARE if switches.fragment_tokens else switches.mask_share)

    def export_config(self) -> dict[str, JsonValue]:
        return {"decoder_start_token_id": self.vocabulary.start_id}

    def example(self, passage: Passage, random: np.random.Generator) -> Example:
        ids = passage.ids
        if self.packer.packing == "single-sentence":
            targets = self._of_sentence(len(ids), random)
        else:
            targets = self._of_windows(len(ids), random)
        if self.switches.feed:
            labels = no_labels(len(ids))
            labels[targets] = ids[targets]
            decoder = Example(ids[:-1], labels[1:])
        else:
            before = targets - 1
            decoder = Example(ids[before], ids[targets], positions=before)
        seen = self._masker.hide_tokens(ids, targets, random)
        return Example.for_decoder(seen, decoder, passage.tokens)

    def _of_sentence(self, length: int, random: np.random.Generator) -> Ids:
        """The length counts both special tokens, of which only the first is never hidden."""
        count = self.switches.fragment_tokens or round(self.switches.mask_share * length)
        # One draw, stretched past both ends, puts a fifth at each and spreads the rest evenly.
        place = (random.random() - _AT_EACH_END) / (1 - 2 * _AT_EACH_END)
        return self._fragment(range(1, length), count, place, random)

    def _of_windows(self, length: int, random: np.random.Generator) -> Ids:
        """A longer text has a fragment in each window, as in the authors' summarisation code."""
        fragments: list[Ids] = []
        for start in range(1, length, _WINDOW):
            window = range(start, min(start + _WINDOW, length))
            count = self.switches.fragment_tokens or int(self.switches.mask_share * len(window))
            if count or not fragments:
                fragments.append(self._fragment(window, count, random.random(), random))
        return np.concatenate(fragments)

    def _fragment(self, room: range, count: int, place: float, random: np.random.Generator) -> Ids:
        """`place` runs from 0, at the start of the room, to 1 at its end."""
        count = min(max(1, count), len(room))
        if self.switches.discrete:
            return room.start + np.sort(random.permutation(len(room))[:count])
        spare = len(room) - count
        start = room.start + min(max(0, int(place * (spare + 1))), spare)
        return np.arange(start, start + count)
