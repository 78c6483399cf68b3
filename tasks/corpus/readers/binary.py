"""Binary data that is nearly all text, as a pickle of strings is, or that begins as text."""

import re

TEXT_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".tab", ".txt", ".text", ".log",
                 ".md", ".markdown", ".xml", ".sgm", ".html", ".htm")  # fmt: skip
_SERIALISED_SUFFIXES = (".pkl", ".pickle", ".joblib", ".msgpack", ".cbor", ".bson", ".pb", ".avro")
_SERIALISED = re.compile(
    rb"\x80[\x02-\x05][\x95\]})(c]|\([ld]p0\n|SQLite format|P[4-6]\n[\d#]"
    rb"|(?:(?=.*[a-z])(?=.*\d)[A-Za-z\d+/]{64,76}\r?\n){20}"  # base64
)
_WIDE = re.compile(rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|([^\0]\0){8}|(\0[^\0]){8}")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_CONTROL_KINDS = 8


def is_serialised(suffix: str, head: bytes) -> bool:
    """A zero byte settles it, as for git, unless the file's name says that it is text."""
    if suffix in _SERIALISED_SUFFIXES or _SERIALISED.match(head):
        return True
    return suffix not in TEXT_SUFFIXES and b"\0" in head and not _WIDE.match(head)


def has_binary(text: str) -> bool:
    """Text may have a stray control code, or use a few as marks. Only binary data has many."""
    if "\0" not in text and "\1" not in text and "\2" not in text:  # much quicker than a search
        return False
    controls = _CONTROL.findall(text)
    return len(set(controls)) >= _CONTROL_KINDS and len(controls) > len(text) / 1000
