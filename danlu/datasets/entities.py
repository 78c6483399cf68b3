"""Entities, as spans of words or as a tag for each word."""

from collections.abc import Sequence
from typing import Any

from danlu.datasets.examples import Example

Entity = list[Any]  # first word, one past the last, type


def words_of(example: Example) -> list[str]:
    """Each with the space before it, if it has one."""
    return (example.pair or "").split("\n")


def entities_of(tags: Sequence[str]) -> list[Entity]:
    """From IOB1, BIO, BIOES, BMES or BILOU. As in CoNLL's scorer, a stray I- opens an entity."""
    entities: list[Entity] = []
    is_open = False
    for place, tag in enumerate(tags):
        role, kind = tag[0], tag[2:]
        if is_open and role in "IMEL" and kind == entities[-1][2]:
            entities[-1][1] = place + 1
        elif tag != "O":
            entities.append([place, place + 1, kind])
        is_open = role in "BIM"
    return entities


def tags_of(entities: Sequence[Entity], length: int) -> list[str]:
    """In BIO. Of nested entities, the outer is kept."""
    tags = ["O"] * length
    for start, end, kind in sorted(entities, key=lambda each: (each[0], -each[1])):
        if set(tags[start:end]) == {"O"}:
            tags[start:end] = [f"B-{kind}"] + [f"I-{kind}"] * (end - start - 1)
    return tags
