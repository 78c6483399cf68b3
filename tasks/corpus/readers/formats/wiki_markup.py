"""Turns wiki markup into prose: no templates, tables, references, pictures or closing lists."""

import re
from collections.abc import Iterator, Mapping
from itertools import count, takewhile

import mwparserfromhell
from mwparserfromhell import nodes
from mwparserfromhell.wikicode import Wikicode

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
    """Returns the prose. `hidden_namespaces` are the wiki's File and Category, in lower case."""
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
    """Yields the text in pieces. A heading is given only once some text is found under it."""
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
    if not _is_inline(name):
        return ""
    given = {str(each.name).strip(): _text(each.value, hidden).strip() for each in node.params}
    return _words_of(name, {"1": argument.strip()} if colon else given)


# Templates that stand for words of a sentence. All others are notes, boxes and links.


_MONTH_NAMES = (
    "January February March April May June July August September October November December"
)
_MONTHS = {str(number): name for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_FIELD = re.compile(r"\{(\w+)\}")
# Each row is some templates' names, then how they read. The first reading whose parameters are all
# given is used. `{month}` is the second parameter as a month's name, and `{NAME}` the template's.
_TEMPLATES = (
    (
        "nowrap, nobr, nobreak, small, smaller, midsize, big, large, larger, em, strong, var, mvar,"
        " math, code, mono, kbd, sc, smallcaps, small caps, sup, sub, abbr, tooltip, vanchor, vr,"
        " sic, not a typo, proper name, keypress, nq, ruby, flag, flagu, flagcountry, railgauge,"
        " track gauge, format price, formatnum, nts, date, 专, 專, 僻字",
        ("{1}", "{text}"),
    ),
    ("lang, langx, rtl-lang, script, color, colour", ("{2}", "{text}")),
    ("transl, transliteration, tsl, translink", ("{4}", "{3}", "{2}")),
    ("ill, interlanguage link, interlanguage link multi", ("{lt}", "{1}")),
    ("le, lj, ld, lk, ilh, internal link helper", ("{d}", "{3}", "{1}")),
    ("zh, lang-zh, cjkv", ("{c}", "{s}", "{t}", "{1}", "{p}")),
    ("nihongo", ("{1}", "{3}", "{2}")),
    ("quote, blockquote, bquote, cquote, quotation", ("\n{text}\n", "\n{quote}\n", "\n{1}\n")),
    ("circa, c., ca", ("c. {1} – c. {2}", "c. {1}", "c.")),
    ("floruit, fl., fl", ("fl. {1}–{2}", "fl. {1}", "fl.")),
    ("reign, r.", ("r. {1}–{2}",)),
    ("bc, bce, ce, ad", ("{1} {NAME}",)),
    (
        "birth date, death date, start date, end date, birth date and age, death date and age, dts",
        ("{3} {month} {1}", "{month} {1}", "{1}"),
    ),
    ("as of", ("{alt}", "As of {3} {month} {1}", "As of {month} {1}", "As of {1}")),
    ("oldstyledate", ("{1} {2}",)),
    ("bd", ("{1}{2}－{3}{4}", "{1}{2}－{3}", "{1}－{3}{4}", "{1}－{3}", "{1}{2}－", "{1}－")),
    ("frac, sfrac, fraction", ("{1} {2}/{3}", "{1}/{2}", "1/{1}")),
    ("val", ("{1}×10^{e} {u}", "{1}×10^{e}", "{1} {u}", "{1} {ul}", "{1}")),
    ("e", ("×10^{1}",)),
    ("nuclide, nuclide2", ("{1}-{2}",)),
    ("height", ("{ft} ft {in} in", "{m} m", "{cm} cm")),
    ("us$, usd, a$, aud, cad, nz$, hk$, hkd", ("{NAME} {1}",)),
    ("gbp", ("£{1}",)),
    ("euro, eur, €", ("€{1}",)),
    ("cny, rmb, jpy, ¥", ("¥{1}",)),
    ("inr, inrconvert", ("₹{1}",)),
    ("uss, hms, hmas, hmcs, sms, rms, ss, mv", ("{NAME} {1}",)),
    ("ship", ("{1} {2}", "{2}")),
    ("sortname, bibleref, bibleverse", ("{1} {2}",)),
    ("harvtxt", ("{1} and {2} ({3})", "{1} ({2})")),
    ("ipalink, ipa link, ipaslink, ipablink", ("{1}",)),
    ("us patent", ("US patent {1}",)),
    ("oclc, isbn, issn, rfc", ("{NAME} {1}",)),
    ("angbr, angle bracket", ("⟨{1}⟩",)),
    ("ndash, en dash", ("–",)),
    ("mdash, mdashb, em dash", ("—",)),
    ("snd, snds, spnd, spaced ndash, spaced en dash", (" – ",)),
    ("nbsp, thinsp, spaces, sp", (" ",)),
    ("dot, ·", (" · ",)),
    ("eqm", ("⇌",)),
    ("', 's, =", ("{name}",)),
    ("!", ("|",)),
)
_READINGS = {name: readings for names, readings in _TEMPLATES for name in names.split(", ")}
_FAMILIES = {"lang": "nowrap", "link": "le"}  # lang-fr, link-en and so on
_CONVERSIONS = ("convert", "cvt")
_RUN_TOGETHER = ("chem", "chem2", "linktext")
_RANGE = re.compile(r"(to|and|by|or|x|×|-|–|\+/-)(\(-\))?")
_NUMBER = re.compile(r"[-+−]?[\d.,/+]+")


def _is_inline(name: str) -> bool:
    return _listed_as(name) in _READINGS or name in _CONVERSIONS + _RUN_TOGETHER


def _words_of(name: str, parameters: Mapping[str, str]) -> str:
    """Returns what a template adds to its sentence. Unnamed parameters go by number, from "1"."""
    if name in _CONVERSIONS:
        return _measurement(_unnamed(parameters))
    if name in _RUN_TOGETHER:
        return "".join(_unnamed(parameters))
    fields = {**parameters, "name": name, "NAME": name.upper()}
    fields["month"] = _MONTHS.get(fields.get("2", "").lstrip("0"), fields.get("2", ""))
    for reading in _READINGS.get(_listed_as(name), ()):
        if all(fields.get(field) for field in _FIELD.findall(reading)):
            words = _FIELD.sub(lambda field: fields[field[1]], reading)
            return words[0].lower() + words[1:] if name == "as of" and "lc" in fields else words
    return ""


def _listed_as(name: str) -> str:
    family, dash, _ = name.partition("-")
    return _FAMILIES.get(family, name) if dash and name not in _READINGS else name


def _unnamed(parameters: Mapping[str, str]) -> list[str]:
    return [parameters[key] for key in takewhile(parameters.__contains__, map(str, count(1)))]


def _measurement(values: list[str]) -> str:
    """`5|to|7|km|mi|0` is 5 to 7 km, and `6|ft|2|in|m` is 6 ft 2 in."""
    words: list[str] = []
    for number, unit in zip(values[::2], values[1::2], strict=False):
        if words and not _NUMBER.fullmatch(number):
            break
        between = _RANGE.fullmatch(unit)
        words += [number, between[1] if between else {"C": "°C", "F": "°F"}.get(unit, unit)]
    return " ".join(words)
