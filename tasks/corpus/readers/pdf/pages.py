"""A PDF's pages, as the extractor finds them in a process of its own."""

import atexit
import json
import queue
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from tasks.corpus.readers.pdf import extractor
from tasks.corpus.readers.pdf.lines import Line, lines_of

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


class UnreadablePdfError(Exception):
    def __init__(self, problem: str) -> None:
        self.cause, self.fix = _PROBLEMS[problem]


@dataclass(frozen=True)
class Page:
    lines: list[Line]
    problem: UnreadablePdfError | None  # why its writing could not be had


def pages_of(file: IO[bytes], size: int) -> Iterator[Page]:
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
            yield Page(lines_of(pieces), UnreadablePdfError(problem) if problem else None)
        else:
            raise _cause_of_death(process.wait())
    finally:
        if isinstance(answer, str):
            _idle.put(process)
        else:
            _end(process)
    if answer:
        raise UnreadablePdfError(answer)


def _cause_of_death(status: int) -> Exception:
    if -status in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        return OSError("the process that reads PDF files was ended")  # no fault of the file's
    return UnreadablePdfError("time" if -status in (signal.SIGPROF, signal.SIGVTALRM) else "memory")


def _extractor() -> subprocess.Popen[bytes]:
    """One is kept for the next file, since starting it takes longer than most files do."""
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
