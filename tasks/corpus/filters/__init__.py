"""Decides which documents are fit to train on. docs/filters.md describes each filter."""

import json
import re
from typing import Any

from danlu.recipe.filters import FilterChoice, Filters
from tasks.corpus.filters.masking import mask
from tasks.corpus.filters.rules import RULES, Rule
from tasks.corpus.filters.text import Text
from tasks.corpus.records import Record

# Drops that the recipe asked for, which say nothing about the quality of a source.
SELECTION_REASONS = frozenset({"language", "not_a_story"})


_VERSION = 2  # raise it when the same limits would give another result
_VISIBLE = re.compile(r"[^\s\x00\u200b-\u200f\u2060\ufeff]")


def filter_settings(choice: FilterChoice) -> dict[str, Any]:
    """Returns all that decides what a Cleaner does, as JSON values."""
    filters = _spelt_out(choice)
    limits = {rule.key: limit for rule, limit in _limits(filters)}
    as_json = json.loads(json.dumps(limits))  # tuples become lists, and keys strings
    return {"version": _VERSION, "mask": sorted(set(filters.mask)), **as_json}


class Cleaner:
    """Applies a recipe's masks and filters to records."""

    def __init__(self, choice: FilterChoice) -> None:
        filters = _spelt_out(choice)
        self._masked, self._limits = filters.mask, _limits(filters)

    def clean(self, record: Record) -> str | None:
        """Masks the record, and gives it a reason and a note if a filter drops it.

        Returns its language, or None if it was dropped already, is empty, or no filter runs.
        """
        if record.reason:
            return None
        if not _VISIBLE.search(record.text):
            record.reason = "empty"
            return None
        if self._masked:  # first, since reports quote dropped text too
            record.text = mask(record.text, self._masked)
            self._forget_masked_phrases(record)
        if not self._limits:
            return None
        text = Text(record.text)
        for rule, limit in self._limits:
            if objection := rule.objection(text, limit):
                record.reason = rule.name
                record.note = f"{objection} ({rule.key}: {json.dumps(limit)})"
                break
        return text.language

    @staticmethod
    def _forget_masked_phrases(record: Record) -> None:
        for kind in ("entities", "noun_phrases"):
            if record.details and kind in record.details:
                record.details[kind] = [
                    each for each in record.details[kind] if each in record.text
                ]


def _spelt_out(choice: FilterChoice) -> Filters:
    return choice if isinstance(choice, Filters) else Filters(preset=choice)


def _limits(filters: Filters) -> list[tuple[Rule, Any]]:
    """Returns the rules that run, each with its limit."""
    limits = []
    for rule in RULES:
        limit = getattr(filters, rule.key)
        if limit in (None, []):
            limit = {"auto": rule.auto, "web": rule.web}.get(filters.preset)
        if limit is not None and rule.name not in filters.skip:
            limits.append((rule, limit))
    return limits
