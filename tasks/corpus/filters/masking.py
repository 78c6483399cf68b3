"""Replacing e-mail addresses, phone numbers and ID numbers with placeholders."""

import re
from collections.abc import Callable, Collection, Iterator

from tasks.corpus.filters.phones import phone_numbers

# `\b` is no use here: Chinese puts no space between a number and the words around it.
_START = r"(?<!\d)(?<!\d[.-])"
_END = r"(?![\dA-Za-z]|[.-]\d)"
_BIRTHDAY = r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"


def _any_of(*forms: str) -> re.Pattern[str]:
    # The look-ahead lets the search pass quickly over all that cannot start a number.
    return re.compile(rf"(?=[\d(+]|[A-Z][12]){_START}(?:{'|'.join(forms)}){_END}")


_EMAIL = re.compile(
    r"(?<![\w.%+-])[\w.%+-]{1,64}@(?:[a-z\d-]{1,63}\.){1,8}[a-z]{2,24}", re.ASCII | re.IGNORECASE
)
_ID = _any_of(
    rf"[1-8]\d{{5}} ?(?:19|20)\d\d{_BIRTHDAY} ?\d{{3}}[\dXx]",  # mainland China
    rf"[1-8]\d{{7}}{_BIRTHDAY}\d{{3}}",  # the same, before 1999
    r"(?<![A-Za-z])[A-Z][12]\d{8}",  # Taiwan
    r"[0-8]\d\d-\d\d-\d{4}",  # US social security
)
# IDs come before phone numbers, which a spaced ID can resemble in part.
_FINDERS: dict[str, Callable[[str], Iterator[re.Match[str]]]] = {
    "email": _EMAIL.finditer,
    "id": _ID.finditer,
    "phone": phone_numbers,
}
# Chinese keyboards type these wide, and word processors vary the dashes and spaces. Narrowing them
# moves no character.
_NARROW = str.maketrans(
    "０１２３４５６７８９＋－．（）＠Ｘ\u00a0\u2009\u202f\u3000\u2010\u2011\u2012–—−",
    "0123456789+-.()@X    ------",
)
_WIDE = re.compile(f"[{''.join(map(chr, _NARROW))}]")


def mask(text: str, kinds: Collection[str]) -> str:
    for kind, find in _FINDERS.items():
        if kind in kinds:
            narrow = _WIDE.sub(lambda wide: wide[0].translate(_NARROW), text)
            text = _replace(text, find(narrow), f"[{kind.upper()}]")
    return text


def _replace(text: str, matches: Iterator[re.Match[str]], placeholder: str) -> str:
    pieces, copied_to = [], 0
    for found in matches:
        pieces += [text[copied_to : found.start()], placeholder]
        copied_to = found.end()
    return "".join([*pieces, text[copied_to:]])
