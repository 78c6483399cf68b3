"""The entities or noun phrases that come with a record, in the forms that annotators write."""

import json
import re
from typing import Any

from danlu.io.decoding import repair


def phrases_of(value: Any, text: str) -> list[str]:
    """As words, since offsets would not outlast cleaning. A ValueError says what is wrong."""
    if isinstance(value, str):  # a cell of a table
        is_json = value.lstrip().startswith("[")
        value = json.loads(value) if is_json else re.split(r"[|;；、]", value)
    if not isinstance(value, list | None):
        raise ValueError("it is not a list")
    phrases = (repair(_phrase(item, text))[0].strip() for item in value or ())
    return list(dict.fromkeys(filter(None, phrases)))


def _phrase(item: Any, text: str) -> str:
    match item:
        case str(phrase) | {"text": str(phrase)}:
            return phrase
        case [int(start), int(end), *_] | {"start": int(start), "end": int(end)}:
            if not 0 <= start <= end <= len(text):
                raise ValueError(f"{start} to {end} is not within its {len(text)} characters")
            return text[start:end]
    raise ValueError("an item is neither a phrase nor a start and an end")
