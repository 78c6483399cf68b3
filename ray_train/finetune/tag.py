"""Entity tagging. A word is judged by its first token, and no sentence is too long."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional as F
from transformers import AutoModelForTokenClassification

from danlu.datasets.entities import Entity, entities_of, tags_of, words_of
from danlu.datasets.examples import Example
from ray_train.finetune.job import Predictions
from ray_train.finetune.loop import (
    IGNORED,
    Batch,
    Features,
    Loop,
    TuningRun,
    probe,
    tuning_job,
)


@dataclass(frozen=True)
class _Piece:
    """As many of a sentence's words as the model can read at once."""

    ids: list[int]
    firsts: list[int]  # the position of each word


@tuning_job
def tag(run: TuningRun, names: list[str]) -> Predictions:
    """`names` are the tags that the head's outputs stand for."""
    tokenizer = run.load.tokenizer()
    train, asked = (
        [piece for each in examples for piece in _pieces(each, tokenizer, run.max_length)]
        for examples in (run.train, run.asked)
    )
    targets = [
        names.index(name)
        for each in run.train
        for name in tags_of(each.target, len(words_of(each)))
    ]
    learn = _probe if run.tuning.mode == "probe" else _fine_tune
    epochs = learn(run, train, targets, asked, len(names))
    return {"epochs": [_entities(run.asked, (names[n] for n in each)) for each in epochs]}


def _pieces(example: Example, tokenizer: Any, max_length: int) -> Iterator[_Piece]:
    # Word by word, so that no token crosses the end of an entity in Chinese.
    encoded = tokenizer(words_of(example), add_special_tokens=False)["input_ids"]
    ids, firsts = [tokenizer.cls_token_id], list[int]()
    for word in encoded:
        word = (word or [tokenizer.unk_token_id])[: max_length - 2]
        if len(ids) + len(word) >= max_length:
            yield _Piece([*ids, tokenizer.sep_token_id], firsts)
            ids, firsts = [tokenizer.cls_token_id], []
        firsts.append(len(ids))
        ids += word
    yield _Piece([*ids, tokenizer.sep_token_id], firsts)


def _inputs(pieces: Sequence[_Piece]) -> list[Features]:
    return [{"input_ids": piece.ids} for piece in pieces]


def _fine_tune(
    run: TuningRun, train: list[_Piece], targets: list[int], asked: list[_Piece], outputs: int
) -> list[list[int]]:
    """For each epoch kept, the number of every word's tag."""
    if train:
        model = run.load.model_with_new_head(AutoModelForTokenClassification, outputs)
    else:
        model = run.load.model(AutoModelForTokenClassification)
    features, remaining = _inputs(train), iter(targets)
    for piece, each in zip(train, features, strict=True):
        each["labels"] = [IGNORED] * len(piece.ids)
        for position in piece.firsts:
            each["labels"][position] = next(remaining)

    def tag_words(batch: Batch, numbers: list[int]) -> Iterator[list[int]]:
        best = model(**batch).logits.argmax(2).cpu()
        return (row[asked[n].firsts].tolist() for n, row in zip(numbers, best, strict=True))

    epochs = Loop(model, run).run(features, _inputs(asked), tag_words)
    return [[number for piece in each for number in piece] for each in epochs]


def _probe(
    run: TuningRun, train: list[_Piece], targets: list[int], asked: list[_Piece], outputs: int
) -> list[list[int]]:
    encoder, pieces = run.load.encoder(), train + asked

    def word_states(batch: Batch, numbers: list[int]) -> Iterator[torch.Tensor]:
        states = encoder(**batch).last_hidden_state.float().cpu()
        return (row[pieces[n].firsts] for n, row in zip(numbers, states, strict=True))

    [states] = Loop(encoder, run).run([], _inputs(pieces), word_states)
    known, unknown = torch.cat(states[: len(train)]), torch.cat(states[len(train) :])
    return [
        probe(known, torch.tensor(targets), unknown, outputs, F.cross_entropy).argmax(1).tolist()
    ]


def _entities(examples: Sequence[Example], tags: Iterator[str]) -> list[list[Entity]]:
    return [entities_of([next(tags) for _ in words_of(each)]) for each in examples]
