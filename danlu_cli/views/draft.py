"""What `init` found, guessed and could not read."""

import shlex
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from danlu_cli.views.text import counted, heading, printable, size, table, unbroken
from tasks.drafting.text import Draft, evidence_for, why_unread

Rows = Iterator[tuple[str, str]]


def draft_view(draft: Draft, recipe: str) -> RenderableType:
    found = [
        (each.name, counted(each.files, "file"), size(each.size), "\n".join(each.descriptions))
        for each in draft.sources
        if each.formats
    ]
    parts: list[RenderableType] = [Text(printable(f"Wrote {recipe}")), table(found, right=[1, 2])]
    for title, listed in (
        ("Tasks", _tasks(draft)),
        ("Guessed", _guesses(draft)),
        ("Not read", _unread(draft, has_writing=True)),
        ("Passed over, with no text to lose", _unread(draft, has_writing=False)),
    ):
        if rows := list(listed):
            parts += [heading(title), table(rows)]
    commands = (unbroken(f"danlu {verb} {shlex.quote(recipe)}") for verb in ("plan", "run"))
    return Group(*parts, heading("Next"), *commands)


def _tasks(draft: Draft) -> Rows:
    for task in draft.tasks:
        yield task.name, "\n".join([task.account.summary(), *task.account.notes()])


def _guesses(draft: Draft) -> Rows:
    for source in draft.sources:
        for guess in source.guesses:
            yield source.name, f"{guess.key}: {guess.values[0]} ({evidence_for(guess)})"
    for task in draft.tasks:
        for key, value, evidence in task.account.guesses:
            yield task.name, f"{key}: {value} ({evidence})"
    if draft.text.is_chinese:
        yield "tokenizer", "level: character (the text is in Chinese characters)"
    if draft.summarises:
        yield "pretrain", "method: bart (summaries need a decoder)"
    if cards := draft.cards:
        yield "compute", cards.problem or f"{cards.count} × {cards.accelerator} (this machine's)"


def _unread(draft: Draft, has_writing: bool) -> Rows:
    for source in draft.sources:
        listed = [each for each in source.unread if each.has_writing == has_writing]
        yield from ((source.name, why_unread(each)) for each in listed)
        if has_writing and source.opened < source.files:
            looked = f"{source.opened:,} of its {source.files:,} files were opened"
            yield source.name, f"perhaps more: {looked}, and the run's gate weighs the rest"
