"""BART: the encoder reads a damaged text, and the decoder writes the whole original."""

from typing import TYPE_CHECKING

import numpy as np

from danlu.recipe.methods import AdamW, BartSwitches
from ray_train.architectures import bart
from ray_train.data.batch import Example, Flags, Ids, Passage
from ray_train.data.masking import round_up
from ray_train.methods.base import Method, Paper, TargetKind, Workload

if TYPE_CHECKING:
    from ray_train.architectures.layers.models import EncoderDecoder  # noqa: F401

_MEAN_SPAN = 3  # words


class Bart(Method[BartSwitches, "EncoderDecoder"]):
    paper = Paper("BART", 4e-4, 8192, adamw=AdamW(max_gradient_norm=0.1), share_without_dropout=0.1)
    architecture = bart.Bart

    @classmethod
    def workload(cls, switches: BartSwitches) -> Workload:
        return Workload(1, 1)

    def example(self, passage: Passage, random: np.random.Generator) -> Example:
        ids = passage.ids
        seen = np.concatenate([ids[:1], self._damage(passage, random), ids[-1:]])
        shifted = np.concatenate([[self.vocabulary.end_id], ids[:-1]])
        return Example.for_decoder(seen, Example(shifted, ids), passage.tokens)

    def _target_kind(self, example: Example, position: int, label: int) -> TargetKind:
        return "restored"

    def _damage(self, passage: Passage, random: np.random.Generator) -> Ids:
        """The text between the first and last special tokens, which stay where they are."""
        noise, mask_id = self.switches.noise, self.vocabulary.mask_id
        order = np.arange(1, len(passage.ids) - 1)
        if share := noise.permutation:
            order = _permute_sentences([*passage.sentence_starts(), len(order) + 1], share, random)
        text = passage.ids[order]
        if share := noise.infilling:
            room = self.packer.sequence_length - 2
            text = _infill(text, passage.word_starts()[order], share, mask_id, room, random)
        masked, deleted = (round_up(each * len(order)) for each in (noise.masking, noise.deletion))
        if masked or deleted:
            drawn = random.permutation((text != mask_id).nonzero()[0])
            text[drawn[:masked]] = mask_id
            text = np.delete(text, drawn[masked : masked + deleted])
        if noise.rotation and random.random() < noise.rotation:
            first = int(random.random() * len(text))
            text = np.concatenate([text[first:], text[:first]])
        return text


def _permute_sentences(cuts: list[int], share: float, random: np.random.Generator) -> Ids:
    """The tokens' positions, once a share of the sentences have been shuffled among themselves."""
    order = list(range(len(cuts) - 1))
    moved = random.permutation(len(order))[: round_up(share * len(order))].tolist()
    for place, sentence in zip(sorted(moved), moved, strict=True):
        order[place] = sentence
    return np.concatenate([np.arange(cuts[n], cuts[n + 1]) for n in order])


def span_lengths(budget: int, random: np.random.Generator) -> list[int]:
    """Poisson draws until they reach the budget. The last is trimmed to it."""
    lengths: list[int] = []
    while True:
        for length in random.poisson(_MEAN_SPAN, budget // 2 + 2).tolist():
            if length >= budget:
                return [*lengths, budget]
            lengths.append(length)
            budget -= length


def _infill(
    text: Ids, starts: Flags, share: float, mask_id: int, room: int, random: np.random.Generator
) -> Ids:
    """Each span of words becomes one mask, and each span of no words adds a mask."""
    cuts = [*starts.nonzero()[0].tolist(), len(text)]
    words = len(cuts) - 1
    lengths = span_lengths(max(1, round_up(share * words)), random)
    spans = [length for length in lengths if length]
    marked, kept = text.copy(), np.ones(len(text), bool)
    for first, length in zip(random.permutation(words)[: len(spans)].tolist(), spans, strict=True):
        marked[cuts[first]] = mask_id  # and goes, if it lies inside another span
        kept[cuts[first] + 1 : cuts[min(first + length, words)]] = False
    text = marked[kept]
    for _ in range(min(len(lengths) - len(spans), room - len(text))):
        place = int(random.random() * (len(text) + 1))
        text = np.concatenate([text[:place], [mask_id], text[place:]])
    return text
