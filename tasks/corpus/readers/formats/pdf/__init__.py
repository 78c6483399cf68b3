"""PDF with a text layer, a file a document.

The `extractor` finds each page's placed characters, in a process of its own. They are joined into
`lines`, and those into `paragraphs`.
"""

import atexit
import json
import queue
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import IO

from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.formats.pdf import extractor
from tasks.corpus.readers.formats.pdf.lines import Line, lines_of
from tasks.corpus.readers.formats.pdf.paragraphs import prose_of
from tasks.corpus.readers.reader import NotDataError, NoWritingError, Reader
from tasks.corpus.records import Reason, Record

_LINE_BYTES = 16  # the least that a line counts for, since each takes memory however short it is
_TITLE_POINTS = 14
_TOO_HEAVY = "take it out, or print it to a new PDF"
# The cause and the fix, for a file or a page
_PROBLEMS = {
    "locked": ("it is locked with a password", "save a copy without one"),
    "damaged": ("it is truncated or corrupt", "download or copy it again"),
    "scan": ("it is a scan or a picture, with no text layer", "add one with OCR"),
    "unmapped": ("its fonts do not say which characters they draw", "add a text layer with OCR"),
    "pages": (f"it has more than the limit of {extractor.MAX_PAGES:,} pages", "split it"),
    "time": ("it takes more than the limit of time for a PDF of its size", _TOO_HEAVY),
    "memory": ("it needs more than the limit of 1 GB of memory, or is corrupt", _TOO_HEAVY),
}
_idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()


class _UnreadablePdfError(Exception):
    def __init__(self, problem: str) -> None:
        self.cause, self.fix = _PROBLEMS[problem]


@dataclass(frozen=True)
class _Page:
    lines: list[Line]
    problem: _UnreadablePdfError | None  # why its writing could not be had


class PdfReader(Reader):
    formats = ("pdf",)
    title = "PDF"
    binary = True

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return entry.head.startswith(b"%PDF-") or entry.suffix == ".pdf"

    def wrapping(self) -> list[str]:
        return list(reversed(self.entry.layers))

    def records(self) -> Iterator[Record]:
        try:
            pages = self._pages()
        except _UnreadablePdfError as problem:
            raise NotDataError(
                problem.cause, self.entry.place, problem.fix, Reason.UNREAD
            ) from None
        if pages is None:
            yield self.oversized("")
            return
        yield Record("", prose_of([page.lines for page in pages]))
        for cause, run in groupby(enumerate(pages, 1), lambda each: _cause(each[1])):
            if cause:
                first, *others = (number for number, _ in run)
                position = f"pages {first}-{others[-1]}" if others else f"page {first}"
                size = self.entry.size() * (1 + len(others)) // len(pages)
                yield Record(position, reason=Reason.UNREAD, note=cause, size=size)

    def _pages(self) -> list[_Page] | None:
        """Returns the pages, or None if their text is past the limit on a record's size."""
        pages, length = [], 0
        for page in _pages_of(self.entry.seekable(), self.entry.size()):
            pages.append(page)
            length += sum(max(len(line.text), _LINE_BYTES) for line in page.lines)
            if length > self.source.max_record_bytes:
                return None
        pages = _without_stamps(pages)
        if not any(page.lines for page in pages):
            blank = NoWritingError("its pages are blank", self.entry.place)
            raise next((page.problem for page in pages if page.problem), blank)
        return pages


def _without_stamps(pages: list[_Page]) -> list[_Page]:
    """A few words on a picture are a scan's stamp, unless they are large and new, as on a slide."""
    words = [re.sub(r"[\W\d]", "", "".join(line.text for line in page.lines)) for page in pages]
    seen = Counter(words)

    def judged(page: _Page, own: str) -> _Page:
        is_new = bool(own) and seen[own] == 1 and len(pages) > 1
        if not page.problem or (is_new and any(n.height >= _TITLE_POINTS for n in page.lines)):
            return _Page(page.lines, None)
        return _Page([], page.problem)

    return list(map(judged, pages, words))


def _cause(page: _Page) -> str | None:
    return page.problem.cause if page.problem else None


# The extractor's process


def _pages_of(file: IO[bytes], size: int) -> Iterator[_Page]:
    process = _extractor()
    assert process.stdin and process.stdout
    answer = None
    try:
        process.stdin.write(b"%d\n" % size)
        file.seek(0)
        shutil.copyfileobj(file, process.stdin)
        process.stdin.flush()
        while (line := process.stdout.readline()).endswith(b"\n"):
            if isinstance(answer := json.loads(line), str):
                break
            pieces, problem = answer
            yield _Page(lines_of(pieces), _UnreadablePdfError(problem) if problem else None)
        else:
            raise _cause_of_death(process.wait())
    finally:
        if isinstance(answer, str):
            _idle.put(process)
        else:
            _end(process)
    if answer:
        raise _UnreadablePdfError(answer)


def _cause_of_death(status: int) -> Exception:
    if -status in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        return OSError("the process that reads PDF files was ended")  # no fault of the file's
    return _UnreadablePdfError(
        "time" if -status in (signal.SIGPROF, signal.SIGVTALRM) else "memory"
    )


def _extractor() -> subprocess.Popen[bytes]:
    """Reuses an idle process if there is one, since starting takes longer than most files do."""
    with suppress(queue.Empty):
        while (process := _idle.get_nowait()).poll() is not None:
            _end(process)
        return process
    command, pipe = [sys.executable, "-P", extractor.__file__], subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    if not (process.stdout and process.stdout.readline()):
        _end(process)
        raise OSError("pypdfium2, which reads PDF files, does not load; install Danlu again")
    return process


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:
        process.kill()


@atexit.register
def _end_idle() -> None:
    while not _idle.empty():
        _end(_idle.get())
