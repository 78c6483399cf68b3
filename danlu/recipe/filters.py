import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from danlu.recipe.base import OneOrMore, Section, Share

# What fastText's lid.176 tells apart, less Wu and Cantonese, plus `und` for undetermined.
_LANGUAGES = """
af als am an ar arz as ast av az azb ba bar bcl be bg bh bn bo bpy br bs bxr ca cbk ce ceb ckb co
cs cv cy da de diq dsb dty dv el eml en eo es et eu fa fi fr frr fy ga gd gl gn gom gu gv he hi hif
hr hsb ht hu hy ia id ie ilo io is it ja jbo jv ka kk km kn ko krc ku kv kw ky la lb lez li lmo lo
lrc lt lv mai mg mhr min mk ml mn mr mrj ms mt mwl my myv mzn nah nap nds ne new nl nn no oc or os
pa pam pfl pl pms pnb ps pt qu rm ro ru rue sa sah sc scn sco sd sh si sk sl so sq sr su sv sw ta
te tg th tk tl tr tt tyv ug uk und ur uz vec vep vi vls vo wa war xal xmf yi yo zh
"""


def _language_code(given: Any) -> str:
    # YAML reads Norwegian's `no` as false.
    code = "no" if given is False else re.split("[-_]", str(given).strip().lower())[0]
    if code not in _LANGUAGES.split():
        raise ValueError(f"`{given}` is not a known language; use a code such as en, zh, ja or ar")
    return code


Language = Annotated[str, BeforeValidator(_language_code)]
PhraseLimits = dict[Annotated[int, Field(ge=1, le=100)], Share]
Preset = Literal["auto", "web", "none"]
Masked = Literal["email", "phone", "id"]
FilterName = Literal[
    "garbled",
    "symbols",
    "few_letters",
    "long_words",
    "lorem_ipsum",
    "boilerplate",
    "repeated_lines",
    "repeated_phrases",
    "too_short",
    "too_long",
    "few_sentences",
    "braces",
    "hashes_or_ellipses",
    "bullet_lines",
    "ellipsis_lines",
    "unpunctuated",
    "word_length",
    "few_stop_words",
    "many_repeated_lines",
    "top_phrase",
]


class Filters(Section):
    """A preset, and changes to it. A limit that is left out is the preset's."""

    preset: Preset = "auto"
    """`auto` drops plain junk, `web` applies the limits of Gopher and C4, and `none` runs only the
    filters whose limits are given here."""
    skip: Annotated[list[FilterName], OneOrMore] = []
    """Filters to switch off, named by the reason that they give in the ledger."""
    languages: Annotated[list[Language], OneOrMore] = []
    """Keep only these languages, such as `[zh, en]`. By default all are kept."""
    mask: Annotated[list[Masked], OneOrMore] = []
    """Replace e-mail addresses, phone numbers or ID numbers with a placeholder."""
    min_story_likeness: Share | None = None
    """Keep only English or Chinese that reads like a story; 0.5 is a good start. This is an
    approximation of the Stories corpus, not its method."""

    max_garbled: Share | None = None
    """The largest share of characters that are control codes or wrongly decoded."""
    max_symbols: Share | None = None
    """The largest share of characters, spaces aside, that are neither letters nor digits."""
    min_words_with_letters: Share | None = None
    """The least share of words that have a letter in them."""
    max_word_length: float | None = Field(None, gt=0)
    """The longest mean word length in any language, which catches encoded data."""
    max_lorem_ipsum: Share | None = None
    """The largest share of words that are printers' filler."""
    max_boilerplate: Share | None = None
    """The largest share of text in cookie, copyright, login and error notices."""
    max_repeated_lines: Share | None = None
    """The largest share of text in lines that repeat an earlier line."""
    max_repeated_phrases: PhraseLimits | None = None
    """By phrase length in words: the largest share of text in phrases that came before."""
    min_words: int | None = Field(None, ge=0)
    """The fewest words. Three Chinese or Japanese characters count as two words."""
    max_words: int | None = Field(None, ge=1)
    """The most words."""
    min_sentences: int | None = Field(None, ge=0)
    """The fewest sentences."""
    max_braces: int | None = Field(None, ge=0)
    """The most opening curly braces, which mark source code."""
    max_hashes_or_ellipses: float | None = Field(None, ge=0)
    """The most `#` signs, and the most ellipses, for each word."""
    max_bullet_lines: Share | None = None
    """The largest share of lines that start with a bullet."""
    max_ellipsis_lines: Share | None = None
    """The largest share of lines that end in an ellipsis."""
    min_punctuated_lines: Share | None = None
    """The least share of lines in which a sentence ends."""
    word_length: tuple[float, float] | None = None
    """The range of the mean word length in English. Other languages' profiles scale it."""
    min_stop_words: int | None = Field(None, ge=0)
    """The fewest uses of the language's commonest words."""
    max_repeated_line_count: Share | None = None
    """The largest share of lines, and of paragraphs, that repeat an earlier one."""
    max_top_phrase: PhraseLimits | None = None
    """By phrase length in words: the largest share of text in the commonest phrase."""


FilterChoice = Preset | Filters
