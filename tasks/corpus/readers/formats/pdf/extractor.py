"""The program that runs PDFium, which is not thread-safe and unpacks whatever a file asks it to.

It is run by its path and imports nothing of Danlu's, so that it starts quickly. For each file it
takes a size on a line and then the bytes. It answers with a line of JSON for each page, and a last
one that is a string: empty, or why the file could not be read.
"""

import ctypes
import json
import math
import re
import resource
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import pairwise
from typing import IO, Any, NamedTuple

from pypdfium2 import PdfDocument, PdfiumError, raw

MAX_PAGES = 20_000
MAX_MEMORY_BYTES = 10**9
PAGE_SECONDS = 10  # of CPU time. A file has as much, and as much again for each 250 kB
_LINE_END_HYPHEN = 2
_TEX_LIGATURES = {27: "ff", 28: "fi", 29: "fl", 30: "ffi", 31: "ffl"}  # in its bitmap fonts
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_RIGHT_TO_LEFT = re.compile("[\u0591-\u065f\u066e-\u06ef]")  # their digits run the other way
_STAMP_CHARACTERS = 100  # a scanner's name, a page number or a filing mark on top of a scan

Box = tuple[float, float, float, float]  # left, top, right, bottom, with y running down the page
Piece = tuple[str, float, float, float, float, int]  # text, its box, and its angle in degrees


class Glyph(NamedTuple):
    text: str
    before: str  # what PDFium takes to stand between it and the last: a space, a line end, nothing
    box: Box
    number: int  # on its page


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # a lower limit is in force, or the system has none
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    print(flush=True)
    while header := sys.stdin.buffer.readline():
        size = int(header)
        with tempfile.TemporaryFile() as file:
            while block := sys.stdin.buffer.read(min(1 << 20, size - file.tell())):
                file.write(block)
            # Nothing handles the timers' signals, so they end the process even inside PDFium.
            signal.setitimer(signal.ITIMER_VIRTUAL, PAGE_SECONDS * (1 + size / 250_000))
            for answer in _answers(file, size):
                print(json.dumps(answer), flush=True)


def _answers(file: IO[bytes], size: int) -> Iterator[Any]:
    file.seek(max(0, size - 4096))
    has_its_end = b"%%EOF" in file.read()
    signal.setitimer(signal.ITIMER_PROF, PAGE_SECONDS)
    try:
        document = PdfDocument(file)
    except PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        yield "locked" if locked else "damaged"
        return
    with closing(document):
        if not has_its_end and not raw.FPDF_DocumentHasValidCrossReferenceTable(document):
            yield "damaged"
        elif len(document) > MAX_PAGES:
            yield "pages"
        else:
            for number in range(len(document)):
                signal.setitimer(signal.ITIMER_PROF, PAGE_SECONDS)
                try:
                    with closing(document[number]) as page:
                        yield _read(page)
                except PdfiumError:
                    yield [], "damaged"
            yield ""


def _read(page: Any) -> tuple[list[Piece], str]:
    """Returns a page's pieces of text, and why its writing is not in them, if it is not."""
    text_page = page.get_textpage()
    glyphs, unmapped = _glyphs(text_page.raw, text_page.count_chars())
    pieces = list(_pieces(text_page.raw, glyphs))
    characters = sum(len(piece[0]) for piece in pieces)
    if unmapped > characters / 8:
        return [], "unmapped"
    if characters < _STAMP_CHARACTERS and _is_pictured(page, characters):
        return pieces, "scan"
    return pieces, ""


def _is_pictured(page: Any, characters: int) -> bool:
    """Whether pictures fill it or, where it has no text, letters may have been drawn as shapes."""
    covered = shapes = 0.0
    for drawn in page.get_objects():
        if drawn.type == raw.FPDF_PAGEOBJ_IMAGE:
            while drawn.container is not None:  # its own bounds are in its container's units
                drawn = drawn.container
            left, bottom, right, top = drawn.get_bounds()
            covered += (right - left) * (top - bottom)
        elif drawn.type == raw.FPDF_PAGEOBJ_PATH:
            shapes += raw.FPDFPath_CountSegments(drawn)
    share = covered / max(1, math.prod(page.get_size()))
    return share > 0.6 if characters else share > 0.1 or shapes > 2000


def _glyphs(text_page: Any, count: int) -> tuple[list[Glyph], int]:
    """Returns a page's glyphs, and the number to which its fonts give no meaning."""
    glyphs: list[Glyph] = []
    drawn, before, unmapped = raw.FS_RECTF(), "\n", 0
    for number in range(count):
        code = raw.FPDFText_GetUnicode(text_page, number)
        if code in (9, 10, 13, 32):
            before = "\n" if code == 10 or before == "\n" else " "
            continue
        ends_line = code == _LINE_END_HYPHEN and raw.FPDFText_IsHyphen(text_page, number)
        if ends_line:
            text = "-"
        elif code < 32 or 0xE000 <= code <= 0xF8FF or code >= 0xF0000 or code in (0xFFFD, 0xFFFE):
            is_bullet = code > 32 and before == "\n"  # Word draws them from a symbol font
            text = "•" if is_bullet else _TEX_LIGATURES.get(code, "")
            unmapped += not text
        else:
            text = chr(code)
            unmapped += code > 126 and raw.FPDFText_HasUnicodeMapError(text_page, number)
        if text:
            raw.FPDFText_GetLooseCharBox(text_page, number, drawn)
            box = drawn.left, -drawn.top, drawn.right, -drawn.bottom
            glyphs.append(Glyph(text, before, box, number))
            before = "\n" if ends_line else ""
    turn_backward_words(glyphs)
    return glyphs, unmapped


def turn_backward_words(glyphs: list[Glyph]) -> None:
    """PDFium gives some words of Arabic and Hebrew from left to right."""
    marks = "".join(
        " " if not _RIGHT_TO_LEFT.match(glyph.text) else "R" if glyph.before else "r"
        for glyph in glyphs
    )
    for word in re.finditer("[Rr]r+", marks):
        first, *_, last = letters = glyphs[word.start() : word.end()]
        if last.box[0] > first.box[0] + 0.5:
            letters[0], letters[-1] = first._replace(before=""), last._replace(before=first.before)
            glyphs[word.start() : word.end()] = reversed(letters)


def _pieces(text_page: Any, glyphs: list[Glyph]) -> Iterator[Piece]:
    """Yields lines, cut at gaps that are wider than a letter is high."""
    vertical = _runs_downward(glyphs)
    start = 0
    while start < len(glyphs):
        first = glyphs[start]
        angle = round(math.degrees(raw.FPDFText_GetCharAngle(text_page, first.number))) % 360
        if vertical and not (start + 1 < len(glyphs) and _is_beside(first, glyphs[start + 1])):
            angle = 90
        size, *_ = _type_of(text_page, first, angle)
        left, top, right, bottom = _upright(first.box, angle)
        text, end = [first.text], start + 1
        for glyph in map(glyphs.__getitem__, range(end, len(glyphs))):
            box = _upright(glyph.box, angle)
            elsewhere = box[0] - right > 1.2 * size or box[1] > bottom or box[3] < top
            # PDFium sees a new line at some raised letters, and at nearly every vertical one.
            touches = vertical or (abs(box[0] - right) < 0.1 * size and text[-1] != "-")
            if elsewhere or (glyph.before == "\n" and not touches):
                break
            raised = box[3] < bottom - 0.25 * size and box[3] - box[1] < 0.85 * (bottom - top)
            text += (
                glyph.before.strip("\n"),
                glyph.text.translate(_RAISED) if raised else glyph.text,
            )
            left, right, end = min(left, box[0]), max(right, box[2]), end + 1
        # Of several letters, so that a raised or a large one does not decide.
        some = (glyphs[start + (end - start) * sixth // 6] for sixth in (1, 3, 5))
        size, baseline = sorted(_type_of(text_page, glyph, angle) for glyph in some)[1]
        if vertical and angle == 90:  # upright and turned letters have no baseline in common
            baseline = (top + bottom) / 2
        yield "".join(text), left, baseline - 0.8 * size, right, baseline + 0.2 * size, angle
        start = end


def _runs_downward(glyphs: list[Glyph]) -> bool:
    """Whether text runs down the page with each character upright, as Chinese and Japanese may."""
    pairs = [(a, b) for a, b in pairwise(glyphs[:400]) if min(a.text, b.text) > "\u2e80"]
    downward = sum(b.box[3] - a.box[3] > abs(b.box[0] - a.box[0]) for a, b in pairs)
    return downward > max(5, len(pairs) / 2)


def _is_beside(one: Glyph, other: Glyph) -> bool:
    left, top, right, bottom = one.box
    return abs(other.box[0] - right) < (right - left) / 4 and other.box[1] < (top + bottom) / 2


def _type_of(text_page: Any, glyph: Glyph, angle: int) -> tuple[float, float]:
    """Returns a glyph's size and baseline. Its box would do, if all fonts had one proportion."""
    matrix, x, y = raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetMatrix(text_page, glyph.number, matrix)
    raw.FPDFText_GetCharOrigin(text_page, glyph.number, x, y)
    size = abs(raw.FPDFText_GetFontSize(text_page, glyph.number)) * math.hypot(matrix.c, matrix.d)
    _, top, _, bottom = _upright(glyph.box, angle)
    if not (bottom - top) / 3 < size < 200:  # bitmap fonts state a size in units of their own
        size = bottom - top
    return size, _upright((x.value, -y.value, x.value, -y.value), angle)[3]


def _upright(box: Box, angle: int) -> Box:
    """Turns a box with the page, so that text at this angle runs from left to right."""
    if angle < 45 or angle > 315:
        return box
    left, top, right, bottom = box
    if angle < 135:
        return top, -right, bottom, -left
    return (-right, -bottom, -left, -top) if angle < 225 else (-bottom, left, -top, right)


if __name__ == "__main__":
    serve()
