"""The wiki templates that stand for words of a sentence. All others are notes, boxes and links."""

import re
from collections.abc import Mapping
from itertools import count, takewhile

_MONTH_NAMES = (
    "January February March April May June July August September October November December"
)
_MONTHS = {str(number): name for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_FIELD = re.compile(r"\{(\w+)\}")
# Each row is some templates' names, then how they read. The first reading whose parameters are all
# given is used. `{month}` is the second parameter as a month's name, and `{NAME}` the template's.
_ROWS = (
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
_READINGS = {name: readings for names, readings in _ROWS for name in names.split(", ")}
_FAMILIES = {"lang": "nowrap", "link": "le"}  # lang-fr, link-en and so on
_CONVERSIONS = ("convert", "cvt")
_RUN_TOGETHER = ("chem", "chem2", "linktext")
_RANGE = re.compile(r"(to|and|by|or|x|×|-|–|\+/-)(\(-\))?")
_NUMBER = re.compile(r"[-+−]?[\d.,/+]+")


def is_inline(name: str) -> bool:
    return _listed_as(name) in _READINGS or name in _CONVERSIONS + _RUN_TOGETHER


def words_of(name: str, parameters: Mapping[str, str]) -> str:
    """What a template adds to its sentence. Unnamed parameters go by number, from "1"."""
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
