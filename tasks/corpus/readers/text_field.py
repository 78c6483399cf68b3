"""Which field of a record holds its text, and the text in a field's value."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from danlu.io.tables import find_column
from tasks.corpus.readers.guesses import Guess
from tasks.corpus.readers.main_text import parse_html

Fields = Mapping[str, Any]

# In order of preference. Case, spaces and underscores make no difference.
TEXT_NAMES = (
    "text content body article document maintext article_body full_text raw_content contents "
    "passage context story sentence review 正文 内容 內容 文本 全文 content.rendered messages "
    "conversations"
)
_PROSE_BYTES = 25  # the least that a field of text holds on average, where it is not empty
_RIVAL_BYTES = 100  # and one that puts a usual name in doubt
_HTML = re.compile(r"\s*<(?:!doctype html|html|p|div)[\s>].*</\w+>\s*", re.IGNORECASE | re.DOTALL)


def leaves(fields: Fields, depth: int = 3) -> Iterator[tuple[str, Any]]:
    """Each value with its path, such as `page.body`."""
    for name, value in fields.items():
        if isinstance(value, dict) and depth:
            yield from ((f"{name}.{path}", leaf) for path, leaf in leaves(value, depth - 1))
        else:
            yield name, value


def candidates(fields: Fields) -> Iterator[tuple[str, Any]]:
    """What may be the text: also the strings in a list of objects, such as `comments.body`."""
    for name, value in leaves(fields):
        yield name, value
        if isinstance(value, list) and not is_chat(value):
            columns = defaultdict(list)
            for item in value:
                for path, leaf in leaves(item) if isinstance(item, dict) else ():
                    if isinstance(leaf, str):
                        columns[f"{name}.{path}"].append(leaf)
            yield from columns.items()


def text_of(value: Any) -> str | None:
    """A list gives its strings, or its speakers' turns, one a line. None if it is not text."""
    match value:
        case str():
            return value
        case bytes():  # older writers of Parquet do not mark their strings
            return value.decode("utf-8", "surrogateescape")
        case list() if is_chat(value):
            turns = (turn for turn in value if "system" not in (turn.get("role"), turn.get("from")))
            return "\n".join(filter(None, map(_said, turns)))
        case list() if all(isinstance(item, str) for item in value):
            return "\n".join(value)
    return None


def is_chat(items: list[Any]) -> bool:
    """As OpenAI's `messages` and ShareGPT's `conversations` are written."""
    if not items or not all(isinstance(item, dict) for item in items):
        return False
    return any({"role", "from"} & set(turn) and {"content", "value"} & set(turn) for turn in items)


def _said(turn: Fields) -> str | None:
    said = turn.get("content") or turn.get("value")
    if isinstance(said, list):  # parts, of which some may be pictures
        said = [part.get("text", "") if isinstance(part, dict) else part for part in said]
    return text_of(said)


def is_html(name: str, text: str) -> bool:
    return name.lower().endswith((".rendered", "html")) or bool(_HTML.fullmatch(text))


def other_writing(fields: Fields) -> str | None:
    """The field with a usual name that holds prose, in a record whose own text is empty."""
    return _usual(
        [name for name, value in fields.items() if len(text_of(value) or "") > _RIVAL_BYTES]
    )


def without_tags(markup: str) -> str:
    if (tree := parse_html(markup)) is None:
        return ""
    for element in list(tree.iter("head", "script", "style")):
        element.drop_tree()
    for element in tree.iter("p", "div", "br", "li", "tr", "td", *(f"h{n}" for n in range(1, 7))):
        element.text, element.tail = f"\n{element.text or ''}", f"\n{element.tail or ''}"
    return "\n".join(filter(None, map(str.strip, tree.text_content().split("\n"))))


def guess_text_field(sample: Sequence[Fields], named: bool) -> Guess | None:
    """A usual name, unless the writing is plainly elsewhere. None if no field holds any."""
    rows, used, sizes, prose, wide, markup = (Counter[str]() for _ in range(6))
    for name, value in (leaf for fields in sample for leaf in candidates(fields)):
        rows[name] += 1
        text = "" if _is_binary(value) else (text_of(value) or "").strip()
        sizes[name] += (size := len(text.encode("utf-8", "replace")))
        prose[name] += size if " " in text or not text.isascii() else 0
        used[name] += bool(text)
        wide[name] += size - len(text)  # a Chinese character says as much as five letters
        markup[name] += text.startswith(("<", '{"', "[{"))
    ranked = [
        name
        for name, size in prose.most_common()
        if size and size + wide[name] >= _PROSE_BYTES * max(used[name], rows[name] / 10)
    ]
    leading = [name for name in ranked if 3 * prose[name] > prose[ranked[0]]]
    filled = [name for name in rows if sizes[name]]
    if usual := _usual(filled) or (None if ranked else _usual(list(rows))):
        likely = [
            name
            for name in leading
            if prose[name] > 4 * sizes[usual] or used[name] > 2 * used[usual]
            if prose[name] > _RIVAL_BYTES * rows[name] and 2 * markup[name] < used[name]
        ] + [usual]
    else:  # the end of a path counts as a name, as in `_source.text`
        usual = _usual(ranked or filled, by_last_part=True)
        rivals = [] if ranked[:1] == [usual] else leading
        likely = list(dict.fromkeys([*rivals, usual] if usual else rivals))
    if not likely:
        return None
    shares = [f"`{name}` {sizes[name] / (sizes.total() or 1):.0%}" for name in likely]
    evidence = ", ".join([shares[0].replace("` ", "` holds ") + " of the writing", *shares[1:]])
    possible = tuple(name for name in leading if name not in likely)
    return Guess("text_field", tuple(likely), possible, evidence, named)


def _usual(names: list[str], by_last_part: bool = False) -> str | None:
    parts = [name.rpartition(".")[2] for name in names] if by_last_part else names
    place = find_column(parts, TEXT_NAMES.split())
    return None if place is None or parts.count(parts[place]) > 1 else names[place]


def _is_binary(value: Any) -> bool:
    return isinstance(value, bytes) and value[:256].decode(errors="replace").count("\ufffd") > 1
