"""Word's .docx, a file a document, as it reads with every tracked change accepted.

Its XML is read as a stream. python-docx holds it all in memory, and passes over text boxes,
footnotes and tracked insertions.
"""

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from danlu.io.compression import Unpacker, blocks_of
from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.reader import NotDataError, NoWritingError, Reader
from tasks.corpus.records import Reason, Record

# Headers, footers and comments are parts of their own, and so stay out.
_BODY = re.compile(r"word/document\d*\.xml")
_NOTES = ("word/footnotes.xml", "word/endnotes.xml")
_LOCKED = "EncryptedPackage".encode("utf-16-le")
# Deleted and moved text, the second copy of each text box, pronunciation guides, earlier formatting
_LEFT_OUT = frozenset({"del", "moveFrom", "Fallback", "rt", "rPrChange", "pPrChange", "tabs"})
_CHARACTERS = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError)
_MAX_DEPTH = 256
_FREE_ELEMENTS, _ELEMENTS_PER_BYTE = 500_000, 5  # each takes time, even with no text in it
_CAPTION_CHARACTERS = 100  # with no more text than this, its pictures are the document


class WordReader(Reader):
    formats = ("docx",)
    title = "Word"
    binary = True

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return entry.suffix in (".docx", ".docm")

    def wrapping(self) -> list[str]:
        return list(reversed(self.entry.layers))

    def records(self) -> Iterator[Record]:
        from lxml import etree

        file = self.entry.seekable()
        most_elements = _FREE_ELEMENTS + _ELEMENTS_PER_BYTE * self.entry.size()
        story = _Story(self.source.max_record_bytes, most_elements)
        try:
            with zipfile.ZipFile(file) as package:
                for part in self._parts(package):
                    parser = etree.XMLParser(target=story, resolve_entities=False)
                    with package.open(part) as xml:
                        for block in blocks_of(xml):
                            parser.feed(block)
                    parser.close()
                sizes = {part.filename: part.compress_size for part in package.infolist()}
        except _TooLongError:
            yield self.oversized("")
            return
        except RecursionError:
            cause = f"its markup is nested past the limit of {_MAX_DEPTH} levels"
            raise self._unread(cause, "save it again") from None
        except OverflowError:
            cause = f"its markup is past the limit of {most_elements:,} elements for its size"
            raise self._unread(cause, "save it again") from None
        except (*_DAMAGE, etree.XMLSyntaxError):
            raise self._unread(
                "it is truncated, corrupt or not a .docx file", "save it again"
            ) from None
        text = "\n\n".join(story.blocks)
        pictures = sum(size for name, size in sizes.items() if "media/" in name)
        if (
            len(text) < _CAPTION_CHARACTERS
            and story.has_pictures
            and pictures > self.entry.size() / 2
        ):
            raise self._unread("it holds pictures and next to no text", "read them with OCR")
        if story.has_inserts:
            inserts = sum(size for name, size in sizes.items() if "chunk" in name.lower())
            note = "it holds pasted files that Word has not merged yet; open it and save it again"
            yield Record("pasted files", reason=Reason.UNREAD, note=note, size=inserts or None)
        elif not text:
            raise NoWritingError("it is blank", self.entry.place)
        if text:
            yield Record("", text)

    def _parts(self, package: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
        names = package.namelist()
        body = next(filter(_BODY.fullmatch, names), "word/document.xml")
        parts = [package.getinfo(name) for name in (body, *(n for n in _NOTES if n in names))]
        unpacker = Unpacker(self.entry.stream, self.source.max_expansion)
        unpacker.admit(self.entry.size(), sum(part.file_size for part in parts), self.entry.place)
        return parts

    def _unread(self, cause: str, fix: str) -> NotDataError:
        if _LOCKED in self.entry.head:
            cause, fix = "it is locked with a password", "save a copy without one"
        return NotDataError(cause, self.entry.place, fix, Reason.UNREAD)


class _TooLongError(Exception):
    pass


@dataclass
class _Open:
    """A paragraph, cell or row that has not ended yet."""

    tag: str
    parts: list[str] = field(default_factory=list)
    boxes: list[str] = field(default_factory=list)  # they follow the paragraph that anchors them
    runs_on: bool = False  # its paragraph mark is deleted
    is_contents: bool = False


class _Story:
    """A target for lxml's parser: a paragraph, heading, item or table row a block."""

    def __init__(self, limit: int, most_elements: int) -> None:
        self.blocks: list[str] = []
        self.has_pictures = self.has_inserts = False
        self._room, self._elements_left = limit, most_elements
        self._path = [""] * 3
        self._open: list[_Open] = []
        self._left_out_at = 0  # the depth of the element that is being passed over
        self._carried: list[str] = []  # paragraphs whose marks are deleted

    def start(self, name: str, attributes: Mapping[str, str]) -> None:
        path, tag = self._path, name.rpartition("}")[2]
        path.append(tag)
        if len(path) > _MAX_DEPTH:
            raise RecursionError
        self._elements_left -= 1
        if self._elements_left < 0:
            raise OverflowError
        if self._left_out_at:
            return
        if tag in ("p", "tc", "tr"):
            self._open.append(_Open(tag))
        elif tag in _LEFT_OUT:
            self._left_out_at = len(path)
            if path[-3:-1] == ["pPr", "rPr"] and tag != "rPrChange" and self._open:
                self._open[-1].runs_on = True
        elif tag in _CHARACTERS:
            self._add(_CHARACTERS[tag])
        elif tag == "vanish" and path[-3] == "r":
            if not {"0", "false", "off"}.intersection(attributes.values()):
                self._left_out_at = len(path) - 2
        elif tag in ("blip", "imagedata"):
            self.has_pictures = True
        elif tag == "altChunk":
            self.has_inserts = True

    def data(self, text: str) -> None:
        if self._left_out_at or not self._open:
            return
        if self._path[-1] == "t":
            self._add(text)
        elif self._path[-1] == "instrText" and "PAGEREF _Toc" in text:
            self._open[-1].is_contents = True

    def end(self, name: str) -> None:
        if self._left_out_at:
            if self._left_out_at == len(self._path):
                self._left_out_at = 0
        elif self._path[-1] in ("p", "tc", "tr"):
            self._finish(self._open.pop())
        self._path.pop()

    def close(self) -> None:
        self.blocks += filter(None, ["".join(self._carried).strip()])
        self._carried = []

    def _add(self, text: str) -> None:
        self._room -= len(text)
        if self._room < 0:
            raise _TooLongError
        if self._open:
            self._open[-1].parts.append(text)

    def _finish(self, done: _Open) -> None:
        text = {"p": "", "tc": " ", "tr": " | "}[done.tag].join(done.parts)
        if done.runs_on:
            self._carried.append(text)
            text = ""
        elif not self._open or self._open[-1].tag != "p":
            text, self._carried = "".join([*self._carried, text]), []
        blocks = [block for block in (text.strip(), *done.boxes) if block and not done.is_contents]
        if not self._open:
            self.blocks += blocks
        elif self._open[-1].tag == "p":
            self._open[-1].boxes += blocks
        else:
            self._open[-1].parts += blocks
