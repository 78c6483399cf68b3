"""Wikipedia in three forms: MediaWiki dumps, WikiExtractor's output, and the WikiText data sets."""

import html
import re
from collections.abc import Iterator
from itertools import chain
from urllib.parse import quote
from xml.etree import ElementTree

from danlu.io.decoding import is_longer
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.reader import Reader, bad_record, elements_of
from tasks.corpus.records import Reason, Record, Selection

# MediaWiki's XML dumps


_MAX_UNCLOSED = 500  # the parser reads the rest of the page again for each
_BASE = re.compile(r"<base>([^<]*[/=])")
_FILES_AND_CATEGORIES = re.compile(r'<namespace key="(?:-2|6|14)"[^>]*>([^<]+)')


class MediaWikiReader(Reader):
    formats = ("mediawiki",)
    title = "MediaWiki dump"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return bool(re.match(r"\s*(<\?xml[^>]*>\s*)?<mediawiki\b", entry.sample))

    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        self._base = _BASE.search(entry.sample)
        self._hidden = frozenset(map(str.lower, _FILES_AND_CATEGORIES.findall(entry.sample)))
        self._selection = Selection.of(entry.source)

    def records(self) -> Iterator[Record]:
        for position, markup in elements_of(self.entry, "page", root="mediawiki"):
            try:
                yield self._article(position, markup) if markup else self.oversized(position)
            except ElementTree.ParseError as error:
                yield bad_record(position, f"the page is not well-formed XML: {error}")
            except RecursionError:
                yield bad_record(position, "its markup is nested too deeply")

    def _article(self, position: str, markup: str) -> Record:
        from tasks.corpus.readers.formats.wiki_markup import plain_text

        page = ElementTree.fromstring(markup.encode("utf-8", "replace"))
        title, wikitext = page.findtext("title", ""), page.findtext("revision[last()]/text", "")
        record = Record(position, id=page.findtext("id"), details={"title": title})
        record.date = page.findtext("revision[last()]/timestamp")
        if self._base:
            record.url = self._base[1] + quote(title.replace(" ", "_"), safe="/:(),'!")
        if page.findtext("ns", "0") != "0":
            record.reason, record.note = (
                Reason.NOT_AN_ARTICLE,
                f"{title} is outside the main namespace",
            )
        elif page.find("redirect") is not None or wikitext[:9].upper() == "#REDIRECT":
            record.reason, record.note = Reason.NOT_AN_ARTICLE, f"{title} is a redirect"
        else:
            self._selection.apply(record)
        if not record.reason and _unclosed(wikitext) > _MAX_UNCLOSED:
            record.reason = Reason.BAD_RECORD
            record.note = f"it leaves more than the limit of {_MAX_UNCLOSED} brackets unclosed"
        if not record.reason:
            record.text = plain_text(wikitext, self._hidden)
        return record


def _unclosed(markup: str) -> int:
    return sum(
        max(0, markup.count(opener) - markup.count(closer)) for opener, closer in ("{}", "[]")
    )


# WikiExtractor: articles as text, each in a `<doc>` element


_ATTRIBUTE = re.compile(r'(\w+)="(.*?)"(?= \w+="|>)')
# Those that it lets through, or writes when it is asked to keep links.
_TAG = re.compile(
    r"</?(?:a|b|br|i|onlyinclude|includeonly|noinclude|nowiki|poem|ref|section|templatestyles)"
    r"(?: \w+=[^<>]*| ?/)?>|__[A-Z]+__"
)


class WikiExtractorReader(Reader):
    formats = ("wikiextractor",)
    title = "WikiExtractor articles"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return bool(re.match(r'\s*<doc id="[^\n]* title="[^\n]*>\s*\n', entry.sample))

    def records(self) -> Iterator[Record]:
        for position, markup in elements_of(self.entry, "doc"):
            yield (
                self.oversized(position) if markup is None else _extracted_article(position, markup)
            )


def _extracted_article(position: str, markup: str) -> Record:
    opening, _, body = html.unescape(markup.removesuffix("</doc>")).partition("\n")
    given = dict(_ATTRIBUTE.findall(opening[:2000]))
    title = given.get("title", "")
    first, _, rest = body.partition("\n")
    text = _TAG.sub("", rest if first.strip() == title else body).strip()
    record = Record(position, text, given.get("id"), given.get("url"), details={"title": title})
    if not text:
        record.reason, record.note = (
            Reason.NOT_AN_ARTICLE,
            f"{title} has only a title, as redirects do",
        )
    return record


# WikiText: an article a document, with its tokenisation undone


_TITLE = re.compile(r" ?= ([^=].*) =")
_ENDS_IN_A_SYMBOL = re.compile(r" [^\W\d]\w?$")
_HEADING = re.compile(r"^(?:= ){2,}(.*?)(?: =){2,}$")
_TOKENISATION = (
    (re.compile(r" @([-.,])@ "), r"\1"),
    (re.compile(r" (?=[.,;:!?%)\]](?: |$)|'(?:s|t|d|m|ll|re|ve)\b)|(?<=[(\[$£]) "), ""),
    (re.compile(r'" ([^"]*?) "'), r'"\1"'),
)


class WikiTextReader(Reader):
    formats = ("wikitext",)
    title = "WikiText"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        first = entry.sample.lstrip().partition("\n")[0]
        return bool(_TITLE.fullmatch(first.rstrip())) and (
            " . " in entry.sample or " .\n" in entry.sample
        )

    def choices(self) -> list[str]:
        return ["a document an article"]

    def records(self) -> Iterator[Record]:
        limit, start, length, above = self.source.max_record_bytes, 0, 0, ""
        lines: list[str] = []
        for number, line in enumerate(chain(self.entry.lines(), ["", "= End ="]), 1):
            if start and line and _opens_article(line, above):
                text = "\n".join(lines)
                too_long = length > limit or is_longer(text, limit)
                position = f"line {start}"
                title = {"title": lines[0]} if lines else None
                yield (
                    self.oversized(position) if too_long else Record(position, text, details=title)
                )
                start, length, lines = 0, 0, []
            if line is None or line.strip():
                start = start or number
                length += limit + 1 if line is None else len(line)
                if line and length <= limit:
                    lines.append(_untokenised(line, is_first=not lines))
            above = line or ""


def _opens_article(line: str, above: str) -> bool:
    """A formula that is broken across lines can look like a title, but it continues a sentence."""
    if not (title := _TITLE.fullmatch(line.rstrip())):
        return False
    return not (_ENDS_IN_A_SYMBOL.search(above.rstrip()) and _ENDS_IN_A_SYMBOL.search(title[1]))


def _untokenised(line: str, is_first: bool) -> str:
    title = _TITLE.fullmatch(line.rstrip()) if is_first else None
    line = title[1] if title else _HEADING.sub(r"\1", line.strip())
    for pattern, replacement in _TOKENISATION:
        line = pattern.sub(replacement, line)
    return line
