"""One test for models whose tokenizers may differ: the same text, blanks and choices.

A blank is a token that every tokenizer makes of the same characters, and the choices are the
tokens that all of them have. With one tokenizer, that is any token and the whole vocabulary.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from tokenizers import Encoding, Tokenizer

from danlu.formats import tokenizer as tokenizer_format
from danlu.formats.verdict import Role
from danlu.storage import Artifact
from danlu.text.passages import Passage, halve
from tasks.evaluation.model_facts import ModelFacts

_BLANK_SHARE = 0.15

# A token, where it ends in the text, and which of the equal ones there: a character can be several.
_Token = tuple[str, int, int]


@dataclass(frozen=True)
class Reader:
    """How a model takes text in."""

    tokenizer: Tokenizer
    mask_id: int
    length: int  # of the longest sequence that it has learnt from

    @classmethod
    def of(cls, model: Artifact) -> Self:
        tokenizer = tokenizer_format.read_tokenizer(model.store)
        mask = model.store.read_json(tokenizer_format.CONFIG)["mask_token"]
        length = model.manifest.settings.get("sequence_length") or ModelFacts.of(model).max_length
        return cls(tokenizer, tokenizer.get_vocab()[mask], length)

    def ordinary_tokens(self) -> set[str]:
        added = self.tokenizer.get_added_tokens_decoder().values()
        return set(self.tokenizer.get_vocab()) - {each.content for each in added if each.special}


@dataclass(frozen=True)
class Blanks:
    questions: dict[Role, dict[str, Any]]  # for each model, the facts of its job
    passages: list[int]  # that each sequence is from
    counts: list[int]  # of the blanks in each sequence
    coverage: float  # the share of the challenger's tokens that could be blanks
    same_tokenizer: bool


def make_blanks(
    passages: Sequence[Passage], readers: Mapping[Role, Reader], seeds: Sequence[int]
) -> Blanks:
    vocabularies = [reader.ordinary_tokens() for reader in readers.values()]
    shared, length = set.intersection(*vocabularies), min(each.length for each in readers.values())
    dice = [np.random.default_rng(seed) for seed in seeds]

    def fits(text: str) -> bool:
        return all(len(reader.tokenizer.encode(text)) <= length for reader in readers.values())

    sequences: dict[Role, list[tuple[list[int], list[int]]]] = {role: [] for role in readers}
    owners, counts, tokens, eligible = [], [], 0, 0
    for number, passage in enumerate(passages):
        for window in halve(passage.text, fits):
            encoded = {role: reader.tokenizer.encode(window) for role, reader in readers.items()}
            places = {role: _places(encoding) for role, encoding in encoded.items()}
            common = [
                token
                for token in places["challenger"]
                if token[0] in shared and all(token in each for each in places.values())
            ]
            tokens, eligible = tokens + len(places["challenger"]), eligible + len(common)
            for random in dice if common else ():
                count = max(1, round(_BLANK_SHARE * len(common)))
                chosen = [common[n] for n in random.permutation(len(common))[:count]]
                for role, encoding in encoded.items():
                    sequences[role].append((encoding.ids, sorted(places[role][t] for t in chosen)))
                owners.append(number)
                counts.append(count)
    questions = {
        role: {
            "sequences": sequences[role],
            "mask_id": reader.mask_id,
            "choices": sorted(map(reader.tokenizer.get_vocab().__getitem__, shared)),
        }
        for role, reader in readers.items()
    }
    is_same = all(vocabulary == shared for vocabulary in vocabularies)
    return Blanks(questions, owners, counts, eligible / max(tokens, 1), is_same)


def _places(encoding: Encoding) -> dict[_Token, int]:
    places, repeats = {}, Counter[tuple[str, int]]()
    described = zip(encoding.tokens, encoding.offsets, encoding.special_tokens_mask, strict=True)
    for place, (token, (_, end), is_frame) in enumerate(described):
        if not is_frame:
            places[token, end, repeats[token, end]] = place
            repeats[token, end] += 1
    return places
