"""Entity tagging. A word is judged by its first token, and no sentence is too long."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional as F
from transformers import AutoModelForTokenClassification

from danlu.datasets.entities import entities_of, tags_of, words_of
from danlu.datasets.examples import Example
from ray_train.downstream.assignment import Assignment
from ray_train.downstream.batching import IGNORED, Batch, Features
from ray_train.downstream.loading import (
    load_encoder,
    load_model,
    load_tokenizer,
    load_with_new_head,
)
from ray_train.downstream.loop import Loop
from ray_train.downstream.probe import probe
from ray_train.launcher import Json


@dataclass(frozen=True)
class _Piece:
    """As many of a sentence's words as the model can read at once."""

    ids: list[int]
    firsts: list[int]  # the position of each word


def tag(assignment: Assignment) -> Json:
    tokenizer, settings = load_tokenizer(assignment), assignment.settings
    names = settings["tags"]
    train, asked = (
        [piece for each in examples for piece in _pieces(each, tokenizer, settings["max_length"])]
        for examples in (assignment.train, assignment.asked)
    )
    targets = [
        names.index(name)
        for each in assignment.train
        for name in tags_of(each.target, len(words_of(each)))
    ]
    learn = _probe if settings["mode"] == "probe" else _fine_tune
    epochs = learn(assignment, train, targets, asked)
    return {"epochs": [_entities(assignment.asked, (names[n] for n in each)) for each in epochs]}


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
    assignment: Assignment, train: list[_Piece], targets: list[int], asked: list[_Piece]
) -> list[list[int]]:
    """For each epoch kept, the number of every word's tag."""
    if train:
        outputs = len(assignment.settings["tags"])
        model = load_with_new_head(assignment, AutoModelForTokenClassification, outputs)
    else:
        model = load_model(assignment, AutoModelForTokenClassification)
    features, remaining = _inputs(train), iter(targets)
    for piece, each in zip(train, features, strict=True):
        each["labels"] = [IGNORED] * len(piece.ids)
        for position in piece.firsts:
            each["labels"][position] = next(remaining)

    def tag_words(batch: Batch, numbers: list[int]) -> Iterator[list[int]]:
        best = model(**batch).logits.argmax(2).cpu()
        return (row[asked[n].firsts].tolist() for n, row in zip(numbers, best, strict=True))

    epochs = Loop(model, assignment).run(features, _inputs(asked), tag_words)
    return [[number for piece in each for number in piece] for each in epochs]


def _probe(
    assignment: Assignment, train: list[_Piece], targets: list[int], asked: list[_Piece]
) -> list[list[int]]:
    encoder, pieces = load_encoder(assignment), train + asked

    def word_states(batch: Batch, numbers: list[int]) -> Iterator[torch.Tensor]:
        states = encoder(**batch).last_hidden_state.float().cpu()
        return (row[pieces[n].firsts] for n, row in zip(numbers, states, strict=True))

    [states] = Loop(encoder, assignment).run([], _inputs(pieces), word_states)
    known, unknown = torch.cat(states[: len(train)]), torch.cat(states[len(train) :])
    outputs = len(assignment.settings["tags"])
    return [
        probe(known, torch.tensor(targets), unknown, outputs, F.cross_entropy).argmax(1).tolist()
    ]


def _entities(examples: Sequence[Example], tags: Iterator[str]) -> list[list[Any]]:
    return [entities_of([next(tags) for _ in words_of(each)]) for each in examples]
