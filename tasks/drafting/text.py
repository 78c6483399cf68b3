"""A draft as YAML, with the evidence for each guess beside it."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from danlu.datasets.examples import some_of
from danlu.io.locations import is_url
from ray_train.cards import Cards
from tasks.corpus.readers.surveys import Decision
from tasks.corpus.sampling import Volume
from tasks.drafting.arguments import DraftTask
from tasks.drafting.sources import DraftSource, Unread
from tasks.tokenizer.stage import default_vocab_size

# The fewest entries with room for the characters in use, and as many as recipes/chinese.yaml has.
_CHINESE_VOCABULARY = 8192, 32768


@dataclass(frozen=True)
class Draft:
    """All that a new recipe is written from."""

    name: str
    workspace: str
    folder: Path  # of the recipe
    sources: list[DraftSource]
    tasks: list[DraftTask]
    cards: Cards | None
    text: Volume = field(default_factory=Volume)

    @property
    def summarises(self) -> bool:
        return any(task.kind == "summarize" for task in self.tasks)

    def near(self, path: str) -> str:
        """Spells a path as the recipe has it: relative, unless it lies far away."""
        relative = path if is_url(path) else os.path.relpath(path, self.folder)
        return path if relative.startswith("../../") else relative


def recipe_text(draft: Draft) -> str:
    lines = [
        "# `danlu plan` this file to see what would be built, and `danlu run` it to build.",
        _key("name", draft.name),
        _key("workspace", draft.near(draft.workspace), "or s3://bucket/prefix"),
    ]
    for section in (_corpus, _tokenizer, _pretrain, _evaluate, _compute):
        first, *rest = section(draft)
        lines += ["", first, *(f"  {line}" for line in rest)]
    return "\n".join([*lines, ""])


def evidence_for(guess: Decision) -> str:
    rivals = " or ".join(f"`{value}`" for value in guess.values[1:])
    return f"in doubt, and may be {rivals}. {guess.evidence}" if rivals else guess.evidence


def why_unread(unread: Unread) -> str:
    fix = f"; {unread.fix}" if unread.fix and unread.has_writing else ""
    return f"{some_of(unread.names)}: {unread.cause}{fix}"


def _corpus(draft: Draft) -> Iterator[str]:
    yield "corpus:"
    yield "sources:"
    for source in draft.sources:
        yield from (f"  {line}" for line in _source(source, draft))
    yield "filters: auto  # `web` is stricter; `none` drops only empty documents"
    yield "dedup: {threshold: 0.8}  # Jaccard similarity of word 5-grams"
    if draft.tasks:
        yield "decontaminate:  # documents that hold these sets' dev or test texts go"
    for task in draft.tasks:
        item = f"- {_scalar(draft.near(task.path))}"
        why = "has no splits, so all of its texts would go"
        yield f"  # {item}  # {why}" if task.is_unsplit else f"  {item}"


def _source(source: DraftSource, draft: Draft) -> Iterator[str]:
    if not source.formats:
        yield _comment(f"Left out: {draft.near(source.path)}, since {source.unread[0].cause}")
        return
    yield from map(_comment, source.descriptions)
    keys = {"name": source.name, "path": source.path, **source.keys}
    excluded = keys.pop("exclude", [])
    yield from _entry(keys, draft)
    for guess in source.guesses:
        yield f"  {_key(guess.key, guess.values[0], evidence_for(guess))}"
    if source.guesses:
        listed = ", ".join(guess.key for guess in source.guesses)
        yield f"  guessed: [{listed}]  # a file that looks otherwise is refused; delete it if sure"
    lines = [f"- {_scalar(pattern)}" for pattern in excluded]
    for unread in (each for each in source.unread if each.has_writing):
        lines.append(_comment("; ".join(filter(None, (unread.cause, unread.fix)))))
        lines += [f"- {_scalar(pattern)}" for pattern in unread.patterns]
    if lines:
        yield from ("  exclude:", *(f"    {line}" for line in lines))


def _tokenizer(draft: Draft) -> Iterator[str]:
    yield "tokenizer:  # what is left out, here and below, suits the text and the hardware"
    if not draft.text.is_chinese:
        yield "# vocab_size: 16384"
        return
    share = f"{draft.text.han_bytes / draft.text.bytes:.0%} of the text is Chinese characters"
    yield _key("level", "character", f"{share}, and no mask should cover part of one")
    fewest, most = _CHINESE_VOCABULARY
    size = min(max(2 * default_vocab_size(round(draft.text.bytes)), fewest), most)
    yield _key("vocab_size", size, "room for every common character")


def _pretrain(draft: Draft) -> Iterator[str]:
    yield "pretrain:"
    is_chinese = draft.text.is_chinese
    yield "method: bart  # summaries need a decoder" if draft.summarises else "method: roberta"
    if is_chinese and not draft.summarises:
        yield "masking: whole-word  # one character of a word is too easily guessed"
    yield "# size: small  # tiny, small, base or large"
    if not draft.summarises:
        model = "google-bert/bert-base-chinese" if is_chinese else "FacebookAI/roberta-base"
        also = ", without `level`" if is_chinese else ""
        yield f"# init_from: {model}  # continue a published model instead{also}"
    yield "# steps: 10000"


def _evaluate(draft: Draft) -> Iterator[str]:
    yield "evaluate:  # held-out perplexity is always measured"
    if not draft.tasks:
        yield from ("# tasks:", "#   - {name: topics, kind: classify, path: topics.csv}")
        return
    yield "tasks:"
    for task in draft.tasks:
        account, keys = task.report, {"name": task.name, "kind": task.kind, "path": task.path}
        yield from (f"  {_comment(line)}" for line in (account.summary(), *account.notes()))
        yield from (f"  {line}" for line in _entry(keys | task.keys, draft))
        yield from (
            f"    {_key(*guess)}" for guess in account.guesses if guess.key not in task.keys
        )


def _compute(draft: Draft) -> Iterator[str]:
    yield "compute:"
    if (cards := draft.cards) and not cards.problem:
        why = "this machine's; naming it also chooses a larger model and a run of hours"
        yield _key("accelerator", cards.accelerator, why)
        yield _key("workers", cards.count, "one for each GPU")
    else:
        yield "workers: 1"
        why = (cards and cards.problem) or "one GPU for each worker"
        yield f"# {_key('accelerator', 'V100', why)}"


def _entry(keys: dict[str, Any], draft: Draft) -> Iterator[str]:
    """Writes some keys as an item of a list."""
    for place, (key, value) in enumerate(keys.items()):
        is_path = isinstance(value, str) and value.startswith("/")
        yield ("  " if place else "- ") + _key(key, draft.near(value) if is_path else value)


def _key(key: str, value: Any, why: str = "") -> str:
    return f"{key}: {_scalar(value)}" + (f"  {_comment(why)}" if why else "")


def _comment(text: str) -> str:
    """Writes a comment on one line, whatever it quotes from a user's file."""
    return "# " + " ".join("".join(c if c.isprintable() else " " for c in text).split())


def _scalar(value: Any) -> str:
    """Writes a value bare where YAML reads it back unchanged, and otherwise quoted."""
    try:
        is_bare = yaml.safe_load(f"key: {value}") == {"key": value}
    except (yaml.YAMLError, ValueError):
        is_bare = False
    if is_bare and isinstance(value, str) and value.isprintable():
        return value
    written = json.dumps(value, ensure_ascii=False, default=str)
    return written if written.isprintable() else json.dumps(value, default=str)
