"""A new recipe: all that goes into it, its text, and the check that `plan` will take it."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from danlu.datasets.examples import some_of
from danlu.errors import InputError
from danlu.io.locations import is_url
from danlu.recipe import Recipe, parse_recipe
from danlu.recipe.documents import parse_yaml
from danlu.recipe.evaluate import TASKS
from danlu.recipe.pretrain import Pretrain
from danlu.storage.sources import ChecksumMemo, find_files
from danlu.workspace import Workspace
from ray_train.cards import Cards, local_cards
from tasks.core.models import locate_model
from tasks.corpus.filters.text import Text
from tasks.corpus.readers.surveys import Decision, settle
from tasks.corpus.sampling import Volume, first_documents
from tasks.drafting.arguments import DraftTask, Overrides, absolute, draft_tasks, name_for
from tasks.drafting.sources import DraftSource, Unread, draft_sources
from tasks.evaluation.stage import EvaluationStage
from tasks.model.settings import suitable_shape
from tasks.model.start import find_starting_config, starts_from_embedder
from tasks.tokenizer.stage import default_vocab_size
from tasks.workflows.forecast import estimate_line, forecast

# The fewest entries with room for the characters in use, and as many as recipes/chinese.yaml has.
_CHINESE_VOCABULARY = 8192, 32768
_ENOUGH_TO_PRETRAIN = 10**9  # bytes. BERT had sixteen times as much
_LANGUAGE_SAMPLE = 100_000  # bytes
_STARTS = {  # by purpose, then by language, where "" is any other
    "labels": {
        "en": "distilbert/distilbert-base-uncased",
        "zh": "google-bert/bert-base-chinese",
        "": "FacebookAI/xlm-roberta-base",
    },
    "vectors": {
        "en": "sentence-transformers/all-MiniLM-L6-v2",
        "": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    },
    "summaries": {"zh": "fnlp/bart-base-chinese", "": "facebook/bart-base"},
}


@dataclass(frozen=True)
class Draft:
    """All that a new recipe is written from."""

    name: str
    workspace: str
    folder: Path  # of the recipe
    sources: list[DraftSource]
    tasks: list[DraftTask]
    cards: Cards | None
    start: str | None = None  # the model to adapt
    start_method: str = ""  # the one that follows from that model
    text: Volume = field(default_factory=Volume)
    language: str = ""  # of nearly all the text, if there is one

    @property
    def method(self) -> str:
        return "bart" if self.summarises else self.start_method or "roberta"

    @property
    def suggested_start(self) -> str:
        """A published model for the text's language and the tasks."""
        searches = any(TASKS[task.kind].scores_vectors for task in self.tasks)
        purpose = "summaries" if self.summarises else "vectors" if searches else "labels"
        return _STARTS[purpose].get(self.language) or _STARTS[purpose][""]

    @property
    def is_too_small(self) -> bool:
        """Whether a new model of so little text would be far behind a published one."""
        return not self.start and self.text.bytes < _ENOUGH_TO_PRETRAIN

    @property
    def summarises(self) -> bool:
        return any(TASKS[task.kind].needs_decoder for task in self.tasks)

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
    if guarded := [task for task in draft.tasks if not TASKS[task.kind].searches_documents]:
        yield "decontaminate:  # documents that hold these sets' dev or test texts go"
    for task in guarded:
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
    if draft.start:
        yield "# add_words: []  # the starting model's tokenizer is kept, and these are added to it"
        return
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
    if start := draft.start:
        near = draft.near(start) if start.startswith("/") else start
        yield _key("init_from", near if near == start or near.startswith("../") else f"./{near}")
    yield _key("method", draft.method, why_method(draft))
    if draft.text.is_chinese and draft.method in ("roberta", "modernbert"):
        yield "masking: whole-word  # one character of a word is too easily guessed"
    if not start:
        if draft.method == "roberta":
            yield "# Or `method: modernbert`, which learns much more in the same time"
        yield "# size: small  # tiny, small, base or large"
        also = ", without `level` and `vocab_size`" if draft.text.is_chinese else ""
        also += ", without `method`" * (draft.suggested_start in _STARTS["vectors"].values())
        why = "far better on so little text" if draft.is_too_small else "to continue that instead"
        yield f"# init_from: {draft.suggested_start}  # {why}{also}"
    yield "# steps: 10000"


def why_method(draft: Draft) -> str:
    reasons = {
        "bart": "summaries need a decoder" if draft.summarises else "the model has a decoder",
        "contrastive": "the model is an embedder, which masking would harm",
    }
    return reasons.get(draft.method, "")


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
        if task.can_ship and "ship" not in task.keys:
            yield f"    {_key('ship', True, f'kept as finetuned/{draft.name}-{task.name}')}"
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


def draft_recipe(
    paths: Sequence[str],
    tasks: Sequence[str],
    keys: Sequence[str],
    name: str | None,
    workspace: str,
    folder: Path,
    start: str | None = None,
) -> Draft:
    """Drafts a recipe that is to be saved in `folder`."""
    overrides = Overrides(keys)
    drafted = draft_tasks(tasks, overrides)
    sources = draft_sources(paths, overrides)
    overrides.require_all_used()
    name = name or (sources[0].name if len(paths) > 1 else name_for(absolute(paths[0])))
    draft = Draft(name, workspace, folder, sources, drafted, local_cards())
    if start:
        draft = _starting_from(locate_model(start, Path.cwd()), draft)
    draft = replace(
        draft, text=forecast(_parsed(draft), {}).text, language=_language(_parsed(draft))
    )
    _check_as_plan_does(_parsed(draft), draft)
    return draft


def _language(recipe: Recipe) -> str:
    sizes = Counter[str]()
    with suppress(InputError):  # the run says why no text is kept
        for text in first_documents(recipe.corpus, _LANGUAGE_SAMPLE)[0]:
            sizes[Text(text).language] += len(text.encode())
    return next((name for name, size in sizes.items() if size > 0.8 * sizes.total()), "")


def _starting_from(model: str, draft: Draft) -> Draft:
    draft = replace(draft, start=model)
    recipe, workspace = _parsed(draft), Workspace(draft.workspace)
    if not (config := find_starting_config(recipe, workspace)):
        fix = "give a hub name that can be reached (HF_ENDPOINT names a mirror), a folder or a ref"
        raise InputError(f"cannot read the config.json of `{model}`", "--from", fix)
    is_embedder = starts_from_embedder(recipe, workspace)
    draft = replace(
        draft, start_method=Pretrain().continuing(config["model_type"], is_embedder).method
    )
    try:
        suitable_shape(_parsed(draft).pretrain, config)
    except InputError as error:
        raise InputError(error.cause, "--from", error.fix) from None
    return draft


def _parsed(draft: Draft) -> Recipe:
    origin = "the new recipe"
    return parse_recipe(parse_yaml(recipe_text(draft), origin), draft.folder, origin)


def _check_as_plan_does(recipe: Recipe, draft: Draft) -> None:
    """Leaves out only the checksums of the sources, which would read all of them."""
    for source in recipe.corpus.sources:
        if source.format != "reddit":
            files = find_files(source.path, "PATH")
            settle(source, files, files, source.path)
    workspace = Workspace(recipe.workspace)
    EvaluationStage(recipe, workspace).prepare(ChecksumMemo(workspace, recipe.name))
    estimate_line(recipe, forecast(recipe, {}, max(1, round(draft.text.bytes))))
