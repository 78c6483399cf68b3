"""PDF with a text layer, a file a document."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.pdf.pages import Page, UnreadablePdfError, pages_of
from tasks.corpus.readers.pdf.paragraphs import prose_of
from tasks.corpus.readers.reader import UNREAD, NotDataError, NoWritingError, Reader
from tasks.corpus.records import Record

_LINE_BYTES = 16  # the least that a line counts for, since each takes memory however short it is
_TITLE_POINTS = 14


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
        except UnreadablePdfError as problem:
            raise NotDataError(problem.cause, self.entry.place, problem.fix, UNREAD) from None
        if pages is None:
            yield self.oversized("")
            return
        yield Record("", prose_of([page.lines for page in pages]))
        for cause, run in groupby(enumerate(pages, 1), lambda each: _cause(each[1])):
            if cause:
                first, *others = (number for number, _ in run)
                position = f"pages {first}-{others[-1]}" if others else f"page {first}"
                size = self.entry.size() * (1 + len(others)) // len(pages)
                yield Record(position, reason=UNREAD, note=cause, size=size)

    def _pages(self) -> list[Page] | None:
        """None if their text is past the limit on a record's size."""
        pages, length = [], 0
        for page in pages_of(self.entry.seekable(), self.entry.size()):
            pages.append(page)
            length += sum(max(len(line.text), _LINE_BYTES) for line in page.lines)
            if length > self.source.max_record_bytes:
                return None
        pages = _without_stamps(pages)
        if not any(page.lines for page in pages):
            blank = NoWritingError("its pages are blank", self.entry.place)
            raise next((page.problem for page in pages if page.problem), blank)
        return pages


def _without_stamps(pages: list[Page]) -> list[Page]:
    """A few words on a picture are a scan's stamp, unless they are large and new, as on a slide."""
    words = [re.sub(r"[\W\d]", "", "".join(line.text for line in page.lines)) for page in pages]
    seen = Counter(words)

    def judged(page: Page, own: str) -> Page:
        is_new = bool(own) and seen[own] == 1 and len(pages) > 1
        if not page.problem or (is_new and any(n.height >= _TITLE_POINTS for n in page.lines)):
            return Page(page.lines, None)
        return Page([], page.problem)

    return list(map(judged, pages, words))


def _cause(page: Page) -> str | None:
    return page.problem.cause if page.problem else None
