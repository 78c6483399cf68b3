"""From bytes to text, whole or as a stream, with `\\n` for line ends and no byte-order mark."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

from danlu.errors import InputError

# Stands for bytes that could not be decoded. No valid text holds it, unlike U+FFFD.
UNDECODABLE = "\udcff"

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_BEYOND_ASCII = re.compile(rb"[^\x01-\x7f]")
_ASCII = bytes(range(128))
_SAMPLE_BYTES = 1 << 14
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_UNMARKED = ("ascii", "utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "gb18030")
_NAMES = {  # the other candidates, as people know them
    "big5hkscs": "Big5",
    "cp932": "Shift-JIS",
    "euc_jis_2004": "EUC-JP",
    "cp949": "EUC-KR",
    **{f"cp{page}": f"Windows-{page}" for page in (874, *range(1250, 1258))},
}
_LEAST_CONFIDENCE = 0.008  # chardet gives less to readings that are no language at all
_MARKING = "danlu.mark"
codecs.register_error(_MARKING, lambda error: (UNDECODABLE, error.end))


def decode(data: bytes, place: str, encoding: str | None = None) -> str:
    """Decodes a whole file. A stray byte becomes U+FFFD."""
    if encoding is None and is_binary(data):
        raise InputError("this is a binary file, not text", place, "save it as UTF-8 text")
    return repair("".join(decode_blocks([data], place, encoding)))[0]


def decode_blocks(blocks: Iterable[bytes], place: str, encoding: str | None) -> Iterator[str]:
    """Decodes a stream. What cannot be decoded is marked UNDECODABLE, for `repair`."""
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    for number, text in enumerate(_decoded(iter(blocks), place, encoding)):
        yield line_ends.decode(text.removeprefix("\ufeff") if number == 0 else text)
    yield line_ends.decode("", final=True)


def _decoded(blocks: Iterator[bytes], place: str, declared: str | None) -> Iterator[str]:
    block = next(blocks, b"")
    # ASCII reads the same in every candidate, so the choice can wait for the first other byte.
    while not declared and block and block.isascii() and b"\0" not in block:
        yield block.decode("ascii")
        block = next(blocks, b"")
    block += next(blocks, b"")
    decoder = codecs.getincrementaldecoder(encoding_of(block, place, declared))(_MARKING)
    yield from map(decoder.decode, chain([block], blocks))
    yield decoder.decode(b"", final=True)


def encoding_of(head: bytes, place: str, declared: str | None = None) -> str:
    """Detects the encoding of a file from its start. A byte-order mark wins over `declared`."""
    found, confidence = _detect(head)
    if declared and found not in _MARKED:
        return declared
    if confidence < _LEAST_CONFIDENCE and not head.isascii():
        fix = "save the file as UTF-8, or give its source an `encoding`, such as `utf-8`"
        raise InputError("cannot tell the encoding, or some bytes are not in it", place, fix)
    return "utf-8" if found in (None, "ascii") else str(found)


@lru_cache(maxsize=2)  # a file's head is asked about several times
def _detect(head: bytes) -> tuple[str | None, float]:
    import chardet

    evidence = _BEYOND_ASCII.search(head)
    start = max(0, evidence.start() - 512) if evidence else 0
    sample = head[start : start + _SAMPLE_BYTES]
    # For chardet one stray byte rules UTF-8 out, and the whole file would be read as a code page.
    valid = sample.decode("utf-8", "ignore").encode()
    are_strays = 6 * (len(sample) - len(valid)) <= len(valid.translate(None, _ASCII))
    found = chardet.detect(
        valid if are_strays else sample,
        include_encodings=[*_MARKED, *_UNMARKED, *_NAMES],
        no_match_encoding="utf-8",
        prefer_superset=False,  # they are all listed, and ASCII would become Windows-1252
        compat_names=False,
    )
    return found["encoding"], found["confidence"]


def is_binary(head: bytes) -> bool:
    head = head[:8192]
    has_controls = len(_CONTROL.findall(head)) > 2 + len(head) // 25
    return has_controls and not str(_detect(head)[0]).startswith(("utf-16", "utf-32"))


def display_name(encoding: str) -> str:
    name = codecs.lookup(encoding).name
    return _NAMES.get(name, name.removesuffix("-sig").upper())


def repair(text: str) -> tuple[str, int]:
    """Returns valid Unicode, and how many characters had to be replaced to make it so."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return _SURROGATE.subn("\ufffd", text)
    return text, 0


def is_longer(text: str, max_bytes: int) -> bool:
    return 4 * len(text) > max_bytes and len(text.encode("utf-8", "replace")) > max_bytes


def split_lines(blocks: Iterable[str], max_bytes: int) -> Iterator[str | None]:
    """Yields lines without their ends, and None for one past the limit, which is never held."""
    pieces: list[str] = []
    length = 0
    for block in blocks:
        *lines, rest = block.split("\n")
        if lines:
            lines[0] = "".join([*pieces, lines[0]])
            if 4 * (length + len(block)) > max_bytes:
                yield from (None if is_longer(line, max_bytes) else line for line in lines)
            else:
                yield from lines
            pieces, length = [], 0
        if length <= max_bytes:
            pieces.append(rest)
            length += len(rest)
    if length:
        line = "".join(pieces)
        yield None if is_longer(line, max_bytes) else line
