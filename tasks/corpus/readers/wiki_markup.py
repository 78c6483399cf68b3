"""From wiki markup to prose: no templates, tables, references, pictures or closing lists."""

import re
from collections.abc import Iterator

import mwparserfromhell
from mwparserfromhell import nodes
from mwparserfromhell.wikicode import Wikicode

from tasks.corpus.readers import wiki_templates

# Taken out before parsing, which is slow, and which one unbalanced reference can derail.
_NOT_PROSE = re.compile(
    r"<!--.*?(?:-->|$)|<ref\b[^<>]*/>|<"
    r"(ref|gallery|math|chem|timeline|imagemap|score|graph|mapframe|templatedata)\b[^<>]*>"
    r"(?:(?!<\1\b).)*?</\1\s*>|__[A-Z]+__",
    re.DOTALL | re.IGNORECASE,
)
_PLAIN_FORMULA = re.compile(r"<(?:math|chem)\b[^<>]*>([^<\\{}|\n]{1,40})</(?:math|chem)>")
_TABLE_TAGS = ("table", "tr", "td", "th", "caption")
_ROWS = re.compile(r"(?:^[ \t]*[|!].*\n?)+", re.MULTILINE)
_TABLE_EDGE = re.compile(r"^[ \t:]*(\{\||\|\}(?!\}))", re.MULTILINE)
_EMPHASIS = re.compile("'''''|'''|''")
# One text in several scripts or regional wordings: -{zh-cn:软件;zh-tw:軟體}-
_VARIANTS = re.compile(r"-\{(?:([A-Za-z; -]*)\|)?([^{}]*)\}-")
_VARIANT_NAME = re.compile(r"(?:^|;)\s*(?:[^;:=]*=>)?(?:zh|gan|sr|kk|ku|uz)(?:-[a-z]+)?\s*:", re.I)
_SILENT_FLAGS = frozenset("HTD-")  # rules for the rest of the page, or for its title
_HIDDEN_LINKS = frozenset({"file", "image", "media", "category", "文件", "分类", "分類", "檔案"})
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}(-[a-z-]+)?|simple")
_CLOSING_SECTION = re.compile(
    "(notes and )?references|(foot)?notes|citations|sources|bibliography|further reading|see also"
    "|external links|参考(文献|资料)|參考(文獻|資料)|参见|參見|注释|註釋|外部(链接|連結)"
    "|延伸(阅读|閱讀)|相关条目|相關條目"
)
_LEFTOVERS = (
    (re.compile(r"(?<=[(（])[\s,;，；]+|(?<![ ,;，；])[ ,;，；]+(?=[)）])"), ""),
    (re.compile(r" ?[(（][)）]"), ""),
    (re.compile(r"[ \t\xa0]+"), " "),
    (re.compile(r" (?=[,.;](?: |$))", re.MULTILINE), ""),
)


def plain_text(markup: str, hidden_namespaces: frozenset[str] = frozenset()) -> str:
    """`hidden_namespaces` are the wiki's own words for File and Category, in lower case."""
    markup = _without_tables(_NOT_PROSE.sub("", _PLAIN_FORMULA.sub(r"\1", markup)))
    markup = _VARIANTS.sub(_one_variant, _EMPHASIS.sub("", markup))
    code = mwparserfromhell.parse(markup, skip_style_tags=True)
    text = "".join(_sections(code, _HIDDEN_LINKS | hidden_namespaces))
    # What templates hid until now: variants that hold one, and tables that one opens or closes.
    text = _VARIANTS.sub(_one_variant, text)
    text = _ROWS.sub(lambda rows: "" if re.search(r"\||!!", rows[0]) else rows[0], text)
    for pattern, replacement in _LEFTOVERS:
        text = pattern.sub(replacement, text)
    return "\n".join(line.strip() for line in text.split("\n") if re.search(r"\w", line))


def _one_variant(match: re.Match[str]) -> str:
    if _SILENT_FLAGS.intersection((match[1] or "").replace(" ", "").split(";")):
        return ""
    wordings = (wording.strip() for wording in _VARIANT_NAME.split(match[2].removesuffix(";")))
    return next(filter(None, wordings), "")


def _without_tables(markup: str) -> str:
    kept, depth, position = [], 0, 0
    for edge in _TABLE_EDGE.finditer(markup):
        if depth == 0:
            kept.append(markup[position : edge.start()])
            position = edge.start()
        depth = depth + 1 if edge[1] == "{|" else max(0, depth - 1)
        if depth == 0:
            position = edge.end()
    # A table that a template closes must not take the rest of the article with it.
    return "".join(kept) + re.sub(r"(?m)^[ \t:]*\{\|", "|", markup[position:])


def _sections(code: Wikicode, hidden: frozenset[str]) -> Iterator[str]:
    """The text in pieces. A heading is given only once some text is found under it."""
    headings: dict[int, str] = {}
    skipped_level = 0
    for node in code.nodes:
        if isinstance(node, nodes.Heading):
            if skipped_level and node.level > skipped_level:
                continue
            title = _text(node.title, hidden).strip()
            skipped_level = node.level if _CLOSING_SECTION.fullmatch(title.lower()) else 0
            headings = {level: text for level, text in headings.items() if level < node.level}
            headings[node.level] = title
        elif not skipped_level:
            text = _shown(node, hidden)
            if headings and text.strip():
                yield "\n" + "\n".join(headings.values()) + "\n"
                headings = {}
            yield text


def _text(code: Wikicode, hidden: frozenset[str]) -> str:
    return "".join(_shown(node, hidden) for node in code.nodes)


def _shown(node: nodes.Node, hidden: frozenset[str]) -> str:
    match node:
        case nodes.Text():
            return node.value
        case nodes.HTMLEntity():
            return node.normalize()
        case nodes.Wikilink():
            prefix, colon, _ = str(node.title).strip().partition(":")
            to_translation = _LANGUAGE_CODE.fullmatch(prefix) and node.text is None
            if colon and (prefix.strip().lower() in hidden or to_translation):
                return ""
            return _text(node.text or node.title, hidden).lstrip(":")
        case nodes.ExternalLink():
            return _text(node.title, hidden) if node.title else ""
        case nodes.Template():
            return _template(node, hidden)
        case nodes.Tag() if str(node.tag).lower() == "br":
            return "\n"
        case nodes.Tag() if str(node.tag).lower() not in (*_TABLE_TAGS, "ref", "references"):
            return _text(node.contents, hidden) if node.contents else ""
    return ""


def _template(node: nodes.Template, hidden: frozenset[str]) -> str:
    name, colon, argument = _text(node.name, hidden).partition(":")  # as in {{formatnum:1200}}
    name = name.strip().lower().replace("_", " ")
    if not wiki_templates.is_inline(name):
        return ""
    given = {str(each.name).strip(): _text(each.value, hidden).strip() for each in node.params}
    return wiki_templates.words_of(name, {"1": argument.strip()} if colon else given)
