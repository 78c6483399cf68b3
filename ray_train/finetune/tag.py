"""Entity tagging. A word is judged by its first token, and no sentence is too long.

A tagger is taught on words and used on running text. So its tokenizer is made to give both the same
tokens, and a word's later tokens are taught too, since running text may be cut into other words.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tokenizers import Regex, models, normalizers, pre_tokenizers
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModelForTokenClassification, PreTrainedTokenizerFast

from danlu.datasets.entities import Entity, entities_of, tags_of, words_of
from danlu.datasets.examples import Example
from danlu.text.words import UNSPACED_CLASS
from ray_train.finetune.job import Predictions
from ray_train.finetune.loading import name_labels
from ray_train.finetune.loop import (
    IGNORED,
    Batch,
    Features,
    Loop,
    TuningRun,
    probe,
    tuning_job,
)

_LATER_TOKENS_WEIGHT = 0.25  # in the loss, beside a word's first
_UNSPACED = f"{UNSPACED_CLASS}\u3000-\u303f\uff00-\uff65"
_SPACED, _MARK = rf"[^\s{_UNSPACED}]", rf"[^\s\w{_UNSPACED}]"
_BESIDE_A_MARK = f"(?<={_SPACED})(?={_MARK})|(?<={_MARK})(?={_SPACED})"


@dataclass(frozen=True)
class Piece:
    """As many of a sentence's words as the model can read at once."""

    ids: list[int]
    firsts: list[int]  # the position of each word


@tuning_job
def tag(run: TuningRun, names: list[str]) -> Predictions:
    """`names` are the tags that the head's outputs stand for."""
    tokenizer = run.load.tokenizer()
    if run.train:
        words = (word.strip() for each in run.train for word in words_of(each))
        tokenizer = _for_running_text(tokenizer, all(len(word) < 2 for word in words))

    def pieces(examples: list[Example]) -> list[Piece]:
        encoded = (tokenizer(words_of(each), add_special_tokens=False) for each in examples)
        return [
            piece
            for words in encoded
            for piece in pieces_of(words["input_ids"], tokenizer, run.max_length)
        ]

    train, asked = pieces(run.train), pieces(run.asked)
    tags = [name for each in run.train for name in tags_of(each.target, len(words_of(each)))]
    if run.tuning.mode == "probe":
        best = _probe(run, train, [*map(names.index, tags)], asked, len(names))
        return {"epochs": [_entities(run.asked, (names[n] for n in best))]}
    if train:
        model = run.load.model_with_new_head(AutoModelForTokenClassification, len(names))
    else:
        model = run.load.model(AutoModelForTokenClassification)

    def tag_words(batch: Batch, numbers: list[int]) -> Iterator[list[int]]:
        best = model(**batch).logits.argmax(2).cpu()
        return (row[asked[n].firsts].tolist() for n, row in zip(numbers, best, strict=True))

    def save(folder: Path) -> None:
        name_labels(model, names)
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)

    taught = [*_taught(train, iter(tags), names)]
    epochs = (
        _entities(run.asked, (names[n] for piece in each for n in piece))
        for each in Loop(model, run, _loss).run(taught, inputs_of(asked), tag_words)
    )
    return {"epochs": run.collect(epochs, save)}


def _for_running_text(tokenizer: Any, by_character: bool) -> Any:
    """Sets marks apart from words, as a task's files have them, and reads Chinese by character."""
    backend = tokenizer.backend_tokenizer
    is_wordpiece = isinstance(backend.model, models.WordPiece)  # which does both already
    if is_wordpiece and not by_character:
        return tokenizer
    spacing = [normalizers.Replace(Regex(r"\s+"), "" if by_character else " ")]
    if not by_character:
        spacing.append(normalizers.Replace(Regex(_BESIDE_A_MARK), " "))
    alone = pre_tokenizers.Split(Regex("." if by_character else f"[{_UNSPACED}]"), "isolated")
    backend.normalizer = normalizers.Sequence([*filter(None, [*spacing, backend.normalizer])])
    backend.pre_tokenizer = pre_tokenizers.Sequence([*filter(None, [alone, backend.pre_tokenizer])])
    # The plain class loads these steps again, where a model's own would put its usual ones back.
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=tokenizer.model_max_length,
        split_special_tokens=True,
        **tokenizer.special_tokens_map,
    )


def pieces_of(words: Iterable[list[int]], tokenizer: Any, max_length: int) -> Iterator[Piece]:
    """From the tokens of each word."""
    start, end, unknown = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.unk_token_id
    ids, firsts = [start], list[int]()
    for word in words:
        word = (word or [unknown])[: max_length - 2]
        if len(ids) + len(word) >= max_length:
            yield Piece([*ids, end], firsts)
            ids, firsts = [start], []
        firsts.append(len(ids))
        ids += word
    yield Piece([*ids, end], firsts)


def inputs_of(pieces: Sequence[Piece]) -> list[Features]:
    return [{"input_ids": piece.ids} for piece in pieces]


def _taught(pieces: list[Piece], tags: Iterator[str], names: list[str]) -> Iterator[Features]:
    for piece in pieces:
        labels, inner = [IGNORED] * len(piece.ids), [IGNORED] * len(piece.ids)
        for first, stop in zip(piece.firsts, [*piece.firsts[1:], len(piece.ids) - 1], strict=True):
            labels[first] = names.index(name := next(tags))
            for position in range(first + 1, stop):
                inner[position] = names.index(name if name == "O" else f"I{name[1:]}")
        yield {"input_ids": piece.ids, "labels": labels, "inner": inner}


def _loss(model: Any, batch: Batch) -> Tensor:
    labels, inner = batch.pop("labels").flatten(), batch.pop("inner").flatten()
    logits = model(**batch).logits.float().flatten(0, 1)
    first, later = (F.cross_entropy(logits, each, reduction="sum") for each in (labels, inner))
    return (first + _LATER_TOKENS_WEIGHT * later) / (labels != IGNORED).sum()


def _probe(
    run: TuningRun, train: list[Piece], targets: list[int], asked: list[Piece], outputs: int
) -> list[int]:
    encoder, pieces = run.load.encoder(), train + asked

    def word_states(batch: Batch, numbers: list[int]) -> Iterator[Tensor]:
        states = encoder(**batch).last_hidden_state.float().cpu()
        return (row[pieces[n].firsts] for n, row in zip(numbers, states, strict=True))

    [states] = Loop(encoder, run).run([], inputs_of(pieces), word_states)
    known, unknown = torch.cat(states[: len(train)]), torch.cat(states[len(train) :])
    return probe(known, torch.tensor(targets), unknown, outputs, F.cross_entropy).argmax(1).tolist()


def _entities(examples: Sequence[Example], tags: Iterator[str]) -> list[list[Entity]]:
    return [entities_of([next(tags) for _ in words_of(each)]) for each in examples]
