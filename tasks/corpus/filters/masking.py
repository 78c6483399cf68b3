"""Replaces e-mail addresses, ID numbers and phone numbers with placeholders."""

import re
from collections.abc import Callable, Collection, Iterator

# `\b` is no use here: Chinese puts no space between a number and the words around it.
_START = r"(?<!\d)(?<!\d[.-])"
_END = r"(?![\dA-Za-z]|[.-]\d)"
_BIRTHDAY = r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"


def _any_of(*forms: str) -> re.Pattern[str]:
    # The look-ahead lets the search pass quickly over all that cannot start a number.
    return re.compile(rf"(?=[\d(+]|[A-Z][12]){_START}(?:{'|'.join(forms)}){_END}")


_EMAIL = re.compile(
    r"(?<![\w.%+-])[\w.%+-]{1,64}@(?:[a-z\d-]{1,63}\.){1,8}[a-z]{2,24}", re.ASCII | re.IGNORECASE
)
_ID = _any_of(
    rf"[1-8]\d{{5}} ?(?:19|20)\d\d{_BIRTHDAY} ?\d{{3}}[\dXx]",  # mainland China
    rf"[1-8]\d{{7}}{_BIRTHDAY}\d{{3}}",  # the same, before 1999
    r"(?<![A-Za-z])[A-Z][12]\d{8}",  # Taiwan
    r"[0-8]\d\d-\d\d-\d{4}",  # US social security
)
# Chinese keyboards type these wide, and word processors vary the dashes and spaces. Narrowing them
# moves no character.
_NARROW = str.maketrans(
    "０１２３４５６７８９＋－．（）＠Ｘ\u00a0\u2009\u202f\u3000\u2010\u2011\u2012–—−",
    "0123456789+-.()@X    ------",
)
_WIDE = re.compile(f"[{''.join(map(chr, _NARROW))}]")


def mask(text: str, kinds: Collection[str]) -> str:
    # IDs come before phone numbers, which a spaced ID can resemble in part.
    finders: dict[str, Callable[[str], Iterator[re.Match[str]]]]
    finders = {"email": _EMAIL.finditer, "id": _ID.finditer, "phone": _phone_numbers}
    for kind, find in finders.items():
        if kind in kinds:
            narrow = _WIDE.sub(lambda wide: wide[0].translate(_NARROW), text)
            text = _replace(text, find(narrow), f"[{kind.upper()}]")
    return text


def _replace(text: str, matches: Iterator[re.Match[str]], placeholder: str) -> str:
    pieces, copied_to = [], 0
    for found in matches:
        pieces += [text[copied_to : found.start()], placeholder]
        copied_to = found.end()
    return "".join([*pieces, text[copied_to:]])


# Phone numbers. One that is missed is a leak, so only plain figures are let off. libphonenumber is
# no help here: `13500000000` and `256 512 1024` are both valid numbers, and only what stands around
# them says otherwise.

_PHONE_FORMS = (
    r"(?:\(?(?:\+|00)?86\)?[ -]?)?1[3-9]\d(?:[ .-]?\d{4}[ .-]?\d{4}|[ -]\d{3}[ -]\d{5})",  # China
    r"0(?:10|2\d|[3-9]\d\d)[2-8]\d{6,7}",  # its landlines, run together
    r"[48]00(?:-\d{3,4}-?| \d{3,4} )\d{3,4}|400[016-9]\d{6}",  # its service lines
    r"(?:\+?1[ .-]?)?(?:\([2-9]\d\d\)[ -]?|[2-9]\d\d[ ./-])\d{3}[ .-]?\d{4}",  # North America
    # With an area code's 0, as in most other countries, and 10 to 12 digits in all
    r"(?=(?:[ ()./-]{0,2}\d){10})(?:\(0\d{1,4}\) ?|0\d{1,5}[ /-])\d{3,5}[ -]?\d{3,5}",
    r"0\d{2,3} - \d{7,8}|[2-9]\d\d - \d{3} - \d{4}",  # with spaced dashes
    r"0\d(?P<gap>[ .-])\d\d(?:(?P=gap)\d\d){3}|0\d{1,3} \d{2,3} \d\d \d\d|0\d{5} \d{5}",
    # With a country code
    r"(?:\(?\+|00(?=86|\d{1,3}[ -]))[1-9]\d{0,2}\)?[ .-]?(?:\(\d{1,4}\)[ -]?)?\d(?:[ -]?\d){5,11}",
    r"\+[1-9]\d{0,2}[ .]\d{1,4}(?:\.\d{2,4}){2,4}",
)
_EXTENSION = r"(?:-\d{1,5}|[ ,，]{0,2}(?:x|ext\.?|extension|[转轉]|分[机機])[ :：]?\d{1,6})?"
_PHONE = re.compile(
    rf"(?=[\d(+])(?<!\d)(?:(?P<known>{'|'.join(_PHONE_FORMS)})|\(?\d(?:[ ().-]{{0,2}}\d){{6,11}})"
    rf"{_EXTENSION}(?!\d)",
    re.IGNORECASE,
)
_ANNOUNCED = re.compile(
    r"(?:\b(?:tel|(?:tele|cell)?phone|mobile|fax|whatsapp|hotline|dial|call)"
    r"(?: (?:me|us|number|no|is|at|on))*|[电電][话話]|手[机機]|座[机機]|[传傳]真|[热熱][线線]|"
    r"[致来來][电電]|[拨撥]打|[联聯][系繫絡]方式)(?:[号號][码碼]?)?[是为為]?[\s:：.#]{0,3}$",
    re.IGNORECASE | re.ASCII,
)
_DATE = re.compile(r"(?:19|20)\d\d[.-](?:[01]?\d[.-]|(?:19|20)\d\d$)|\d\d?[.-]\d\d?[.-]\d{4}")
# What makes it part of a longer number, an amount or a row of figures
_FIGURE_BEFORE = re.compile(
    r"(?:(?<!\d)\d{1,6}\.|\d\d-|[$¥￥€£]|(?:RMB|CNY|USD) ?|人民币|"
    r"(?:营收|收入|利润|亏损|市值|[总金余售]额|总?资产|股本)[为达约是了]{0,2} ?)\Z"
)
_FIGURE_AFTER = re.compile(r"[.-]\d{1,6}(?!\d)|[a-f]+\d[\da-f]{4}")
_UNIT = re.compile(
    r"%| ?(?:[万亿]?[美港日欧歐]?[元圆圓]|[万亿]?股|吨|字节|人次|[平立]方米|千瓦|公[里斤顷])"
    r"(?![旦宵月东份]|先生|女士|老师|经理)|"
    r" (?:dollars|yuan|yen|euros|pounds|shares|tonnes|tons|units|bytes|users|people)\b"
)
# These also begin names and places, as in 台北 and 万科, so they count only after a round number.
_MEASURE_WORD = re.compile(r" ?(?:[万亿条个件次]|台(?![北湾灣中南州])|人(?![事力]))")
_ITEM_NUMBER = re.compile(r"(?:^|[\n：；，、]|\d{4} )[1-9]\d?\.\Z")
_ROW = re.compile(r"(?:\d+ )?[1-9]\d\d [1-9]\d\d [1-9]\d{3}")


def _phone_numbers(text: str) -> Iterator[re.Match[str]]:
    position, last_end = 0, -2
    while found := _PHONE.search(text, position):
        start, end = found.span()
        before, after = text[max(0, start - 24) : start], text[end : end + 12]
        announced = bool(_ANNOUNCED.search(before)) and not _DATE.match(found[0])
        if announced and not found["known"]:  # as in 手机15000000台
            announced = not _has_unit(found[0], after)
        listed = start == last_end + 1
        if announced or (found["known"] and (listed or not _is_figure(found[0], before, after))):
            yield found
            position = last_end = end
        else:
            position = start + 1


def _is_figure(number: str, before: str, after: str) -> bool:
    if _ROW.fullmatch(number):
        in_a_row = re.search(r"\d \Z", before) and re.match(r" \d+\b", after)
        return bool(in_a_row) or _is_series(*map(int, number.split()[-3:]))
    led_in = _FIGURE_BEFORE.search(before) and not _ITEM_NUMBER.search(before)
    return bool(led_in or _FIGURE_AFTER.match(after)) or _has_unit(number, after)


def _has_unit(number: str, after: str) -> bool:
    is_round = number.isdecimal() and number.endswith("00000")
    if "-" in number or ")" in number:  # no amount is written so
        return False
    return bool(_UNIT.match(after) or (is_round and _MEASURE_WORD.match(after)))


def _is_series(first: int, second: int, third: int) -> bool:
    """Whether three numbers form a series, as 256 512 1024, 640 768 1024 and 250 300 1250 do."""
    round_ones = any(first % step == second % step == third % step == 0 for step in (32, 50))
    return round_ones or first * third == second**2 or first + third == 2 * second
