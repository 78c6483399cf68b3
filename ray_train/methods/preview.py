"""What a model will see and must predict, as plain data, by the code that training uses."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from danlu.formats.tokenizer import Vocabulary
from danlu.formats.tokens import TokenArrays
from ray_train.data.batch import IGNORED, Batch, Example
from ray_train.data.packing import Packer
from ray_train.data.stream import Purpose, generator
from ray_train.launcher import Json
from ray_train.methods import OBJECTIVES
from ray_train.methods.heads import SpanBoundary
from ray_train.pretrain.job import Switches


def preview_examples(
    settings: Mapping[str, Any], vocabulary: Vocabulary, arrays: TokenArrays, count: int = 3
) -> list[Json]:
    """`settings` has a model's `method`, `packing`, `switches`, `sequence_length` and `seed`.

    Each example has:
    - `original` and `encoder`: the ids before and after the noise;
    - `decoder`: null, or its `ids` and their `positions`;
    - `segments` and `next_sentence` (whether the second part follows): null where not used;
    - `targets`: each with its `position` in the original, its `id`, its `order` (its turn, or null
      if all are predicted at once), its `kind` (masked, replaced or kept, as the encoder sees it;
      for BART, restored), and whether the `span_boundary` head predicts it too.
    """
    packer = Packer(settings["packing"], settings["sequence_length"], vocabulary)
    switches = Switches(**settings["switches"])
    objective = OBJECTIVES[settings["method"]](packer, switches)
    random, starts = generator(settings["seed"], Purpose.PREVIEW), packer.cut(arrays)
    described = []
    for chosen in random.permutation(len(starts) - 1)[:count]:
        passage = packer.read(arrays, starts.item(chosen), starts.item(chosen + 1), random)
        example = objective.example(passage, random)
        decoder = Batch.of([example]).decoder
        described.append(
            {
                "original": passage.ids.tolist(),
                "encoder": example.ids.tolist(),
                "decoder": decoder
                and {"ids": decoder.ids.tolist(), "positions": decoder.positions.tolist()},
                "segments": None if example.segments is None else example.segments.tolist(),
                "next_sentence": example.next_sentence == 0 if switches.next_sentence else None,
                "targets": _targets(example, settings["method"], switches, vocabulary),
            }
        )
    return described


def _targets(
    example: Example, method: str, switches: Switches, vocabulary: Vocabulary
) -> list[Json]:
    batch = Batch.of([example.decoder or example])
    slots = np.flatnonzero(batch.labels != IGNORED) if example.order is None else example.order
    positions = batch.positions[slots] + (method == "mass")  # it reads one behind its target
    in_turn = example.decoder is not None or example.order is not None
    bounded = []
    if switches.span_boundary:
        tokens = SpanBoundary.ask(batch, vocabulary)
        bounded = (tokens.rows[:, 0] + 1 + tokens.offsets).tolist()

    def kind(position: int, label: int) -> str:
        if method == "bart":
            return "restored"
        seen = example.ids[position]
        return "masked" if seen == vocabulary.mask_id else "kept" if seen == label else "replaced"

    return [
        {
            "position": position,
            "id": label,
            "order": turn if in_turn else None,
            "kind": kind(position, label),
            "span_boundary": position in bounded,
        }
        for turn, (position, label) in enumerate(
            zip(positions.tolist(), batch.labels[slots].tolist(), strict=True)
        )
    ]
