"""Examples in colour: what the model sees, and what it must predict. Brackets say it too."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import TYPE_CHECKING

from danlu.display.blocks import Blocks, Facts, Paragraph, Section, Span, Text, Tone, joined

if TYPE_CHECKING:
    from tasks.workflows.preview import Preview, PreviewExample

_LEGEND: dict[str, tuple[str, Tone]] = {
    "masked": ("masked", "warning"),
    "replaced": ("replaced by a random token", "bad"),
    "kept": ("left as it is", "note"),
    "missing": ("missing from the input, or moved", "good"),
}
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def preview_view(shown: "Preview") -> Blocks:
    kinds = set[str]()
    yield Paragraph(f"{shown['method']}, {shown['packing']}, from {shown['origin']}")
    for number, example in enumerate(shown["examples"], 1):
        seen, wanted = _marks(example, shown["mask_id"])
        kinds |= {*seen.values(), *wanted.values()}
        yield Section(f"Example {number}", [Facts([*_rows(example, seen, wanted)])])
    legend = (Span(*_LEGEND[kind], "highlight") for kind in _LEGEND if kind in kinds)
    if kinds:
        yield Paragraph(joined(["In brackets:", *legend], "  "))


def _is_restored(example: "PreviewExample") -> bool:
    """Whether all the text is written out again, so that the targets do not show the noise."""
    return any(target["kind"] == "restored" for target in example["targets"])


def _marks(example: "PreviewExample", mask_id: int) -> tuple[dict[int, str], dict[int, str]]:
    """The kind of each marked token, in the encoder's input and in the original."""
    if not _is_restored(example):
        kinds: dict[int, str] = {
            target["position"]: target["kind"] for target in example["targets"]
        }
        return kinds, kinds
    original, seen = example["original"], example["encoder"]
    blocks = SequenceMatcher(None, original, seen, autojunk=False).get_matching_blocks()
    intact = {block.a + offset for block in blocks for offset in range(block.size)}
    masks = {place: "masked" for place, id_ in enumerate(seen) if id_ == mask_id}
    return masks, dict.fromkeys(set(range(len(original))) - intact, "missing")


def _rows(
    example: "PreviewExample", seen: dict[int, str], wanted: dict[int, str]
) -> Iterator[tuple[str, Text]]:
    text, targets, decoder = example["text"], example["targets"], example["decoder"]
    is_restored, turns = _is_restored(example), {}
    if decoder is None:  # a decoder goes from left to right
        turns = {
            each["position"]: each["order"] + 1 for each in targets if each["order"] is not None
        }
    yield "sees", _painted(text["encoder"], seen, {})
    if not targets:
        yield "", Span("each sentence apart, and each must find the others", "quiet")
        return
    if decoder and not is_restored:
        start = Span(f"  from position {decoder['positions'][0]}", "quiet")
        yield "decoder", [*_painted(text["decoder"], {}, {}), start]
    yield "restores" if is_restored else "predicts", _painted(text["original"], wanted, turns)
    if turns:
        yield "", Span("in the order of the raised numbers", "quiet")
    if bounded := sum(each["span_boundary"] for each in targets):
        yield "", Span(f"and {bounded} of these again, from the two ends of their span", "quiet")
    if example["next_sentence"] is not None:
        follows = "follows" if example["next_sentence"] else "does not follow"
        yield "", f"and that the second part {follows} the first"


def _painted(
    tokens: Sequence[str], kinds: Mapping[int, str], turns: Mapping[int, int]
) -> list[str | Span]:
    if any(character >= "\u2e80" for token in tokens for character in token):
        # Chinese may break anywhere, and would otherwise break only at its few spaces.
        tokens = [re.sub("[ \u3000]", "␣", token) for token in tokens]
    painted: list[str | Span] = []
    for kind, places in groupby(range(len(tokens)), kinds.get):
        run = "".join(
            tokens[place] + str(turns.get(place, "")).translate(_RAISED) for place in places
        )
        run = run.replace("\n", "↵")
        if kind:
            painted.append(" " if run.startswith(" ") else "")
            painted.append(Span(f"[{run.removeprefix(' ')}]", _LEGEND[kind][1], "highlight"))
        else:
            painted.append(run)
    return painted
