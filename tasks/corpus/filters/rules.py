"""The quality filters, most of them after Gopher and C4.

A filter is a function under `@_rule`, which says what it measured if that is past its limit. A
document is dropped by the first that objects, so the more telling reasons come first.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tasks.corpus.filters.text import Text

Objection = Callable[[Text, Any], str | None]  # given the text and the limit


@dataclass(frozen=True)
class Rule:
    """One filter. It runs when the recipe or the preset gives it a limit."""

    name: str  # the reason that it gives in the ledger
    key: str  # the field of `Filters` that holds its limit
    objection: Objection
    auto: object
    web: object


RULES: list[Rule] = []


def _rule(
    name: str, key: str, auto: object = None, web: object = None
) -> Callable[[Objection], Objection]:
    """Registers a filter, with the limits that the presets `auto` and `web` give it."""

    def register(objection: Objection) -> Objection:
        RULES.append(Rule(name, key, objection, auto, web))
        return objection

    return register


# UTF-8 that was read as Windows-1252, in lower case; and U+FFFD that was read as GBK.
_TRAILING = "\x80-\xbf€‚ƒ„…†‡ˆ‰š‹œž‘’“”•–—˜™›ÿ"
_MISREAD = re.compile(f"[âãðñ][{_TRAILING}]{{1,3}}|[à-ï][{_TRAILING}]{{2}}|锟斤拷")


@_rule("garbled", "max_garbled", auto=0.2, web=0.02)
def _garbled(text: Text, limit: float) -> str | None:
    """Drops binary data, and text that was decoded with the wrong encoding."""
    broken = text.broken
    if not text.sample.isascii():
        broken += sum(map(len, _MISREAD.findall(text.sample)))
    share = min(1.0, broken / max(1, text.visible))
    return f"{share:.0%} of its characters are garbled" if share > limit else None


@_rule("too_short", "min_words", web=50)
def _too_short(text: Text, limit: int) -> str | None:
    """Drops fragments."""
    words = round(text.words / text.sampled_share)
    return f"it has {words} words" if words < limit else None


@_rule("too_long", "max_words", web=100_000)
def _too_long(text: Text, limit: int) -> str | None:
    """Drops pages of a length that few people write."""
    words = round(text.words / text.sampled_share)
    return f"it has about {words} words" if words > limit else None


_FEW_SYMBOLS = 8  # as in a short line of dialogue: “不！”


@_rule("symbols", "max_symbols", auto=0.45, web=0.25)
def _symbols(text: Text, limit: float) -> str | None:
    """Drops symbol soup. A ruled line is no soup, since a row of one symbol counts once."""
    share = text.symbols / text.visible if text.letters_and_digits else 1.0
    if share <= limit or (text.letters_and_digits and text.symbols <= _FEW_SYMBOLS):
        return None
    return f"{share:.0%} of its characters are symbols"


@_rule("few_letters", "min_words_with_letters", auto=0.1, web=0.8)
def _few_letters(text: Text, limit: float) -> str | None:
    """Drops lists of numbers."""
    share = text.words_with_letters / text.words if text.words else 0.0
    return f"{share:.0%} of its words have letters" if share < limit else None


@_rule("long_words", "max_word_length", auto=22, web=22)
def _long_words(text: Text, limit: float) -> str | None:
    """Drops Base64, hashes and text that has lost its spaces."""
    length = text.mean_word_length
    return f"its mean word length is {length:.0f}" if length > limit else None


@_rule("language", "languages")
def _language(text: Text, wanted: list[str]) -> str | None:
    """Drops text in a language that the recipe does not ask for."""
    return None if text.language in wanted else f"its language is {text.language}"


_FILLER = """
lorem ipsum dolor sit amet consectetur consectetuer adipiscing elit sed eiusmod tempor incididunt ut
labore et dolore magna aliqua enim minim veniam quis nostrud exercitation ullamco laboris nisi
aliquip commodo consequat duis aute irure voluptate velit esse cillum fugiat nulla pariatur nec
vestibulum pellentesque donec mauris vitae eget nunc aenean
"""


@_rule("lorem_ipsum", "max_lorem_ipsum", auto=0.2, web=0)
def _lorem_ipsum(text: Text, limit: float) -> str | None:
    """Drops printers' filler. C4 drops any page that names it; `auto` spares a page about it."""
    if "lorem ipsum" not in text.sample:
        return None
    share = text.share_of(_FILLER)
    return f"{share:.0%} of its words are filler" if share > limit else None


# What a site says to its visitors, from the start of a sentence, or to its end.
_NOTICE = re.compile(
    r"^\W*(?:(?:please|sorry|you (?:need to|must)|to continue),? )*(?:"
    r"(?:enable javascript|javascript is (?:disabled|required)|"
    r"(?:this|our) (?:web ?)?site uses cookies|we use cookies|"
    r"checking your browser|verify (?:that )?you are (?:a )?human|subscribe to our newsletter)"
    # It goes on as a notice does. A ticket that quotes one goes on otherwise.
    r"(?:\W*$|,| [(&]| (?:to|for|and|or|by|before|so|that|which|if|now|today|in order|"
    r"(?:in|on) (?:your|this|our))\b)|"
    r"by (?:continuing|clicking|using|browsing).*you (?:agree|accept|consent|are)|"
    r"©|copyright (?:©|\(c\)|\d{4})|本网?站使用 ?cookie|"
    r"[请請](?![问問教])[^我]{0,8}[启开啟][用启] ?javascript)|"
    r"all rights reserved\W*$|(?:^|\s)版[权權]所有(?![人者权權])|版[权權]所有(?:\s|$)|"
    r"(?:icp[备证]|公网安备)[ :：]*\d|"
    r"^(?:.{0,10}未经.{0,10})?(?:禁止|不得)转载\W*$|"
    r"^(?:\W|\d|error|oops|sorry|抱歉|对不起|[您你]访问的)*"
    r"(?:page not found|404 not found|403 forbidden|页面不存在|找不到页面)\W*$"
)
# These are also ordinary words, so they count only as labels, and one or two prove nothing.
_MENU_ITEM = re.compile(
    "privacy(?: policy)?|cookie (?:policy|settings)|accept (?:all )?cookies|sitemap|copyright|"
    "terms (?:of use|of service|(?:and|&) conditions)|(?:contact|about)(?: us)?|sign (?:in|up)|"
    "log ?in|follow us|click here|skip to(?: main)?(?: content)?|home|"
    "隐私政策|用户协议|联系我们|关于我们|免责声明|网站地图|友情链接|返回顶部|首页|登录|注册"
)
# Searching is slow, so it is done only where these words are frequent.
_CUES = """
reserved javascript cookies cookie privacy login sitemap browser verify newsletter found 404 403
权 權 页 icp 转 登 链 备
"""
_FEWEST_CUES = 1 / 150
_PIECE = re.compile(r"[^\n.!?。！？|·•]+")
_FEWEST_MENU_ITEMS, _LONGEST_PIECE = 3, 300


@_rule("boilerplate", "max_boilerplate", auto=0.6, web=0.4)
def _boilerplate(text: Text, limit: float) -> str | None:
    """Drops pages that are mostly notices and menus. A sentence that mentions one is neither."""
    if text.share_of(_CUES) < _FEWEST_CUES:
        return None
    pieces = [piece.strip() for piece in _PIECE.findall(text.sample)]
    short = {piece for piece in pieces if len(piece) <= _LONGEST_PIECE}
    notices, menus = set(filter(_NOTICE.search, short)), set(filter(_is_menu, short))
    if any("cookie" in notice for notice in notices):
        notices |= {piece for piece in short if "cookie" in piece}  # the rest of the banner
    if not notices and len(set(_MENU_ITEM.findall("|".join(menus)))) < _FEWEST_MENU_ITEMS:
        return None
    found = sum(len(piece) for piece in pieces if piece in notices or piece in menus)
    share = found / sum(map(len, pieces))
    return f"{share:.0%} of its text is notices and menus" if share > limit else None


def _is_menu(piece: str) -> bool:
    """Whether a piece of text is little but labels."""
    return 3 * sum(map(len, _MENU_ITEM.findall(piece))) > 2 * sum(map(str.isalnum, piece))


@_rule("repeated_lines", "max_repeated_lines", auto=0.6, web=0.2)
def _repeated_lines(text: Text, limit: float) -> str | None:
    """Drops text that has the same lines over and over."""
    distinct = set(text.lines)
    if len(distinct) == len(text.lines):
        return None
    share = 1 - sum(map(len, distinct)) / sum(map(len, text.lines))
    return f"{share:.0%} of its text repeats earlier lines" if share > limit else None


@_rule(
    "repeated_phrases",
    "max_repeated_phrases",
    auto={10: 0.7},
    web={5: 0.15, 6: 0.14, 7: 0.13, 8: 0.12, 9: 0.11, 10: 0.1},
)
def _repeated_phrases(text: Text, limits: dict[int, float]) -> str | None:
    """Drops text that has the same words over and over, wherever the lines break."""
    for words, limit in limits.items():
        share, _ = text.repetition(words)
        if share > limit:
            return f"{share:.0%} of its text repeats earlier phrases of {words} words"
    return None


_SENTENCE_END = re.compile(r"[.!?][\"'”’»)]?(?:\s|$)|[。！？।]+")


@_rule("few_sentences", "min_sentences", web=3)
def _few_sentences(text: Text, limit: int) -> str | None:
    """Drops pages with hardly any sentences."""
    if not text.profile.ends_sentences:
        return None
    sentences = len(list(islice(_SENTENCE_END.finditer(text.sample), limit)))
    return f"it has {sentences} sentences" if sentences < limit else None


@_rule("braces", "max_braces", web=0)
def _braces(text: Text, limit: int) -> str | None:
    """Drops source code and templates, which C4 knew by their curly braces."""
    braces = text.sample.count("{")
    return f"it has {braces} curly braces" if braces > limit else None


@_rule("hashes_or_ellipses", "max_hashes_or_ellipses", web=0.1)
def _hashes_or_ellipses(text: Text, limit: float) -> str | None:
    """Drops heaps of hashtags, and of teasers that trail off."""
    sample = text.sample
    # Chinese writes one ellipsis with two characters.
    ellipses = sample.count("...") + sample.count("…") - sample.count("……")
    for name, count in (("# signs", sample.count("#")), ("ellipses", ellipses)):
        if (rate := count / max(1, text.words)) > limit:
            return f"it has {rate:.2f} {name} a word"
    return None


_BULLETS = "-*•·‣◦▪●○■□◆★・"


@_rule("bullet_lines", "max_bullet_lines", web=0.9)
def _bullet_lines(text: Text, limit: float) -> str | None:
    """Drops pages that are nothing but a list."""
    share = text.share_of_lines(lambda line: line[0] in _BULLETS)
    return f"{share:.0%} of its lines start with a bullet" if share > limit else None


@_rule("ellipsis_lines", "max_ellipsis_lines", web=0.3)
def _ellipsis_lines(text: Text, limit: float) -> str | None:
    """Drops index pages, whose entries are cut short."""
    share = text.share_of_lines(lambda line: line.endswith(("...", "…")))
    return f"{share:.0%} of its lines end in an ellipsis" if share > limit else None


_ENDINGS = ".!?\"'”’»。！？」』।"


@_rule("unpunctuated", "min_punctuated_lines", web=0.12)
def _unpunctuated(text: Text, limit: float) -> str | None:
    """Drops menus and tag clouds. C4 deletes such lines; here a document stays whole or goes."""
    if not text.profile.ends_sentences:
        return None
    share = text.share_of_lines(_ends_a_sentence)
    return f"{share:.0%} of its lines end a sentence" if share < limit else None


def _ends_a_sentence(line: str) -> bool:
    # Anywhere in the line, since hard-wrapped prose seldom does so at the margin.
    return line[-1] in _ENDINGS or ". " in line or "。" in line


@_rule("word_length", "word_length", web=(3, 10))
def _word_length(text: Text, limit: tuple[float, float]) -> str | None:
    """Drops text whose words are too short or too long, on average, for its language."""
    if not text.profile.word_length:
        return None
    shortest, longest = (bound * text.profile.word_length for bound in limit)
    length = text.mean_word_length
    return None if shortest <= length <= longest else f"its mean word length is {length:.1f}"


@_rule("few_stop_words", "min_stop_words", web=2)
def _few_stop_words(text: Text, limit: int) -> str | None:
    """Drops keyword lists, which lack the small words of their language."""
    if not text.profile.stop_words:
        return None
    uses = text.uses_of(text.profile.stop_words)
    return f"it has {uses} of the commonest words of {text.language}" if uses < limit else None


@_rule("many_repeated_lines", "max_repeated_line_count", web=0.3)
def _many_repeated_lines(text: Text, limit: float) -> str | None:
    """Drops text with many repeated lines or paragraphs, however short."""
    paragraphs = list(filter(None, map(str.strip, text.sample.split("\n\n"))))
    for name, pieces in (("lines", text.lines), ("paragraphs", paragraphs)):
        if pieces and (share := 1 - len(set(pieces)) / len(pieces)) > limit:
            return f"{share:.0%} of its {name} repeat an earlier one"
    return None


@_rule("top_phrase", "max_top_phrase", web={2: 0.2, 3: 0.18, 4: 0.16})
def _top_phrase(text: Text, limits: dict[int, float]) -> str | None:
    """Drops pages stuffed with one search term."""
    for words, limit in limits.items():
        _, share = text.repetition(words)
        if share > limit:
            return f"{share:.0%} of its text is one phrase of {words} words"
    return None


_ENGLISH = """
i me my you he him his she her herself himself had looked asked thought knew felt seemed went came
saw heard stood sat smiled cried replied turned eyes face voice door
"""
_CHINESE = "我 你 他 她 了 着 说 道 看 听 想 走 笑 哭 问 去 来 呢 吗 么 眼 脸 声"
# With each list, the share of a text's words that scores 1: about that of fiction.
_NARRATION = {"en": (_ENGLISH, 0.14), "zh": (_CHINESE, 0.11)}


@_rule("not_a_story", "min_story_likeness")
def _not_a_story(text: Text, limit: float) -> str | None:
    """Approximates the Stories corpus.

    Trinh and Le kept the Common Crawl pages that share most n-grams with commonsense questions, and
    these turned out to be mostly fiction. This instead counts the words that narration leans on.
    """
    if text.language not in _NARRATION:
        return f"story-likeness is not defined for {text.language}"
    words, usual_share = _NARRATION[text.language]
    likeness = min(1.0, text.share_of(words) / usual_share)
    return f"its story-likeness is {likeness:.2f}" if likeness < limit else None
