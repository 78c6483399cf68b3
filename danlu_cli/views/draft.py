"""What `init` found, guessed and could not read."""

import shlex
from collections.abc import Iterator

from danlu.display.blocks import Blocks, Facts, Lines, Paragraph, Section, Table
from danlu.wording import counted, size
from tasks.drafting.draft import Draft, evidence_for, why_method, why_unread

_Rows = Iterator[tuple[str, str]]


def draft_view(draft: Draft, recipe: str) -> Blocks:
    found = [
        (each.name, counted(each.files, "file"), size(each.size), "\n".join(each.descriptions))
        for each in draft.sources
        if each.formats
    ]
    yield Section(f"Wrote {recipe}", [Table(found, right=[1, 2])])
    yield Section("Tasks", [Facts([*_tasks(draft)])])
    yield Section("Guessed", [Facts([*_guesses(draft)])])
    yield Section("Not read", [Facts([*_unread(draft, has_writing=True)])])
    yield Section(
        "Passed over, with no text to lose", [Facts([*_unread(draft, has_writing=False)])]
    )
    if draft.is_too_small:
        told = (
            f"{size(draft.text.bytes)} of text is too little to pretrain a useful model. "
            "To adapt a published one instead, remove the recipe and give `danlu init` this too:"
        )
        yield Section(
            "Too little text", [Paragraph(told), Lines([f"--from {draft.suggested_start}"])]
        )
    commands = [f"danlu {verb} {shlex.quote(recipe)}" for verb in ("plan", "run")]
    yield Section("Next", [Lines(commands)])


def _tasks(draft: Draft) -> _Rows:
    for task in draft.tasks:
        yield task.name, "\n".join([task.report.summary(), *task.report.notes()])


def _guesses(draft: Draft) -> _Rows:
    for source in draft.sources:
        for guess in source.guesses:
            yield source.name, f"{guess.key}: {guess.values[0]} ({evidence_for(guess)})"
    for task in draft.tasks:
        for key, value, evidence in task.report.guesses:
            yield task.name, f"{key}: {value} ({evidence})"
    if draft.text.is_chinese and not draft.start:
        yield "tokenizer", "level: character (the text is in Chinese characters)"
    if why := why_method(draft):
        yield "pretrain", f"method: {draft.method} ({why})"
    if cards := draft.cards:
        yield "compute", cards.problem or f"{cards.count} × {cards.accelerator} (this machine's)"


def _unread(draft: Draft, has_writing: bool) -> _Rows:
    for source in draft.sources:
        listed = [each for each in source.unread if each.has_writing == has_writing]
        yield from ((source.name, why_unread(each)) for each in listed)
        if has_writing and source.opened < source.files:
            looked = f"{source.opened:,} of its {source.files:,} files were opened"
            yield source.name, f"perhaps more: {looked}, and the run's gate weighs the rest"
