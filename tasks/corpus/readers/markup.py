"""Files that are made of characters, but are not prose and have no reader."""

import re

_KINDS = {
    "XML": r"<\?xml",
    # It opens with an element. Prose with a stray `<br />` or `<unk>` does not.
    "XML or a piece of HTML": r"<(?:!--|!doctype|[a-z][\w:.-]*(?:\s[^<>]*)?/?>).*?</[\w:.-]+>",
    "RTF": r"\{\\rtf",
    "PostScript": r"%!PS",
    "LaTeX": r"(?:%[^\n]*\s*)*+\\documentclass",
    "MIME mail": r"(?:From |[\w-]+: )[^\n]*\n(?:[^\n]+\n)*?"
    r"Content-(?:Type: multipart/|Transfer-Encoding: (?:base64|quoted-printable))",
    "a raw HTTP response": r"HTTP/\d(?:\.\d)? \d{3}[^\n]*\n[\w-]+:",
    "subtitles": r"WEBVTT\b|\d+\n\d\d:\d\d:\d\d,\d+ --> ",
}
_START = {kind: re.compile(rf"\s*+(?:{start})", re.I | re.S) for kind, start in _KINDS.items()}


def kind_of_markup(sample: str) -> str | None:
    """For people, from the start of a file."""
    return next((kind for kind, start in _START.items() if start.match(sample)), None)
