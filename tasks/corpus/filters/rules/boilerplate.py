"""Pages that are mostly notices and menus. A sentence that only mentions one is neither."""

import re

from tasks.corpus.filters.rule import Rule
from tasks.corpus.filters.text import Text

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


def _objection(text: Text, limit: float) -> str | None:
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
    """Whether it is little but labels."""
    return 3 * sum(map(len, _MENU_ITEM.findall(piece))) > 2 * sum(map(str.isalnum, piece))


RULE = Rule("boilerplate", "max_boilerplate", _objection, auto=0.6, web=0.4)
