"""Markdown, as the text that a reader of the page would see."""

import html
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from tasks.corpus.readers.entries import Entry
from tasks.corpus.readers.reader import Reader
from tasks.corpus.records import Record

_FRONT_MATTER = re.compile(r"---[ \t]*\n([\w-]+:.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
_KEY = re.compile(r"^(id|title|url|date): *[\"']?(.+?)[\"']? *$", re.MULTILINE)
_TAG = re.compile(r"<!--.*?(?:-->|$)|<(script|style)\b.*?(?:</\1>|$)|<[^<>]*>", re.DOTALL)
_INLINE_TAG = re.compile(
    r"<!|</?(a|abbr|b|big|br|center|code|del|div|em|font|i|img|ins|kbd|mark|p|s|small|span|strong"
    r"|sub|sup|u)\b"
)
# As in text pasted from a web page. CommonMark would leave the marker in the prose.
_MARKER_AND_NO_BREAK_SPACE = re.compile(r"^(#{1,6}|[-*+]|\d+\.)\xa0", re.MULTILINE)
_BREAKS = {"softbreak": "\n", "hardbreak": "\n"}


class MarkdownReader(Reader):
    formats = ("markdown",)
    title = "Markdown"

    @classmethod
    def recognises(cls, entry: Entry) -> bool:
        return entry.suffix in (".md", ".markdown", ".mdx") and not entry.is_binary

    def records(self) -> Iterator[Record]:
        if (text := self.entry.text()) is None:
            yield self.oversized("")
            return
        keys = {}
        if front := _FRONT_MATTER.match(text):
            keys, text = dict(_KEY.findall(front[1])), text[front.end() :]
        details = {"title": keys["title"]} if "title" in keys else None
        yield Record(
            "", plain_text(text), keys.get("id"), keys.get("url"), keys.get("date"), details
        )


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    # Past its limit on nesting, the parser drops text.
    return MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])


def plain_text(markdown: str) -> str:
    """Makes a block of each paragraph, heading, item or table row. Code is kept, unfenced."""
    blocks: list[str] = []
    row: list[str] | None = None
    for token in _parser().parse(_MARKER_AND_NO_BREAK_SPACE.sub(r"\1 ", markdown)):
        if token.type == "tr_open":
            row = []
        elif token.type == "tr_close":
            blocks.append(" | ".join(row or ()))
            row = None
        elif token.type == "inline":
            (blocks if row is None else row).append("".join(map(_shown, token.children)))
        elif token.type == "html_block":
            blocks.append(html.unescape(_TAG.sub("", token.content)).strip())
        elif token.type in ("fence", "code_block"):
            blocks.append(token.content.strip("\n"))
    return "\n\n".join(block for block in blocks if block.strip())


def _shown(token: Any) -> str:
    if token.type in ("text", "code_inline"):
        return token.content
    if token.type == "html_inline" and not _INLINE_TAG.match(token.content):
        return token.content  # a placeholder or a type, such as <name> or List<T>
    return "\n" if token.content.startswith("<br") else _BREAKS.get(token.type, "")
