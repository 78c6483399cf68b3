"""Why an artifact is built again, told in the recipe's own keys and values.

A stage's settings are resolved values under names of its own. Each that has changed is traced to
its key in the recipe. One with no key follows from something else, and is told only if nothing is.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from pydantic import BaseModel, JsonValue

from danlu.recipe import Recipe
from danlu.storage import Artifact, digest_of
from tasks.core.stage import Inputs, Settings, Sources, Stage

Key = tuple[str, ...]  # a dotted key, in parts, since a source's name may have dots

_MAX_REASONS = 4
_MAX_OF_A_SECTION = 2  # more than this, as from another preset of filters, are told as one
_NEW_RELEASE = "this version of Danlu builds it differently"
_NOT_A_KEY = object()

# The section of the recipe that a kind's settings come from, where that is not the kind's name.
_SECTIONS = {
    "model": "pretrain",
    "tokens": "tokenizer",
    "evaluation": "evaluate",
    "finetuned": "evaluate",
    "verdict": "retrain.verdict",
}
_GROUPINGS = ("budget", "switches", "reading")  # of settings, which the recipe does not have
_WITH_NO_KEY = {
    "weights": "the shares of the sources have changed",
    "budget": "its budget has changed",
    "order": "the sources are in another order",
    "guessed": "a source is guessed to be read another way",
    "splits": "the splits of a task have changed",
    "tasks": "a task has other examples",
    "train": "retrain.old_share changed",
    "seen": "the champion has had other text",
    "evaluations": "its runs have changed",
    **dict.fromkeys(["any_architecture", "modules", "own_casing"], _NEW_RELEASE),
}


@dataclass(frozen=True)
class _Change:
    path: Key  # in the settings, or in the recipe
    before: JsonValue
    after: JsonValue

    def __str__(self) -> str:
        key = ".".join(self.path)
        if not isinstance(self.before, dict | list) and not isinstance(self.after, dict | list):
            return f"{key}: {_spelt(self.before)} → {_spelt(self.after)}"
        how = "added" if self.before is None else "removed" if self.after is None else "changed"
        return f"{key} {how}"


def why_build(
    stage: Stage, settings: Settings, inputs: Inputs, sources: Sources, previous: Artifact | None
) -> str:
    """What has changed since `previous`, the last artifact of the stage's name."""
    if previous is None:
        return "it is the first of its name"
    before = previous.manifest
    changes = list(_changes(stage, before.settings, settings))
    if ("pretrained" in inputs) != ("pretrained" in before.inputs):
        # Another start brings other settings with it, which are no change of the user's.
        changes = [each for each in changes if each.path[0] in before.settings.keys() & settings]
    is_upgrade = before.stage_version != stage.version or any(
        each.path[-1] == "version" for each in changes
    )
    reasons = [
        *([_NEW_RELEASE] if is_upgrade else []),
        *_input_changes(stage, inputs, previous),
        *_file_changes(before.sources, sources),
        *_key_changes(stage, inputs, changes),
    ]
    reasons = list(dict.fromkeys(reasons or map(_without_a_key, changes)))
    if len(reasons) > _MAX_REASONS + 1:
        reasons[_MAX_REASONS:] = [f"{len(reasons) - _MAX_REASONS} more changes"]
    return "; ".join(reasons) or f"it no longer builds on what {previous.ref} did"


def _input_changes(stage: Stage, inputs: Inputs, previous: Artifact) -> Iterator[str]:
    before = previous.manifest.inputs
    if stage.kind in ("tokenizer", "model") and "pretrained" in before.keys() - inputs.keys():
        yield "pretrain.init_from is no longer set"
    for role, artifact in inputs.items():
        if role not in before or before[role].content != artifact.manifest.content:
            yield f"its {role} {'are' if role == 'tokens' else 'is'} now {artifact.ref}"


def _file_changes(before: Sources, after: Sources) -> Iterator[str]:
    for source in before | after:
        old, new = ({f.name: f.sha256 for f in each.get(source, [])} for each in (before, after))
        changes = {
            "added": new.keys() - old.keys(),
            "removed": old.keys() - new.keys(),
            "changed": {name for name in old.keys() & new.keys() if old[name] != new[name]},
        }
        for change, names in changes.items():
            if names:
                others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
                yield f"{source}: {min(names)}{others} {change}"


def _changes(
    stage: Stage, before: JsonValue, after: JsonValue, path: Key = ()
) -> Iterator[_Change]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            inner = (*path, name)
            added = stage.added_settings.items()
            old = next((v for each, v in added if fnmatchcase(".".join(inner), each)), None)
            yield from _changes(stage, before.get(name, old), after.get(name, old), inner)
    elif before != after and digest_of(before) != digest_of(after):  # a tuple is stored as a list
        yield _Change(path, before, after)


def _key_changes(stage: Stage, inputs: Inputs, changes: list[_Change]) -> list[str]:
    """The keys that the recipe gives, and after them those whose defaults have moved."""
    # A continued model's budget and rate follow `retrain` and the month, and not `pretrain`.
    is_continued = any(each.ref.kind == "mix" for each in inputs.values())
    given, defaults = list[_Change](), list[str]()
    for change in changes:
        if is_continued and change.path[0] in ("budget", "learning_rate"):
            continue
        traced = _Change(_key_of(stage, change.path), change.before, change.after)
        value = _value_at(stage.recipe, traced.path)
        if value is _NOT_A_KEY:
            if change.path == ("shape", "hidden_size") and "pretrained" not in inputs:
                size = stage.recipe.pretrain.size
                defaults.insert(0, f"pretrain.size {f'is now {size}' if size else 'changed'}")
        elif value is None and change.after is not None:
            defaults += [] if is_continued else [f"{traced} (by default)"]
        elif not isinstance(value, int | float) or change.after in (value, None):
            given.append(traced)
    sections = Counter(key[:-1] for key in {each.path for each in given} if len(key) > 2)
    told = [
        f"{'.'.join(each.path[:-1])} changed"
        if sections[each.path[:-1]] > _MAX_OF_A_SECTION
        else str(each)
        for each in given
    ]
    return told + defaults


def _key_of(stage: Stage, path: Key) -> Key:
    """Where in the recipe a setting would be, if it is there."""
    match path:
        case ("seed",):
            return path
        case ("tasks", *_):
            return ("evaluate", *path)
        case ("sources", name, "filters", *rest):
            has_own = _value_at(stage.recipe, ("corpus", *path[:3])) is not None
            return ("corpus", *(("sources", name) if has_own else ()), "filters", *rest)
    section = _SECTIONS.get(stage.kind, stage.kind).split(".")
    return (*section, *(part for part in path if part not in _GROUPINGS))


def _value_at(recipe: Recipe, key: Key) -> object:
    node: object = recipe
    for depth, part in enumerate(key, 1):
        if isinstance(node, BaseModel) and part in type(node).model_fields:
            node = getattr(node, part)
        elif isinstance(node, list):  # an item that is gone was a key all the same
            found = (each for each in node if getattr(each, "name", None) == part)
            node = next(found, None)
        elif isinstance(node, str) and key[depth - 2] == "filters" and part != "version":
            return node  # a preset stands for every key of its section
        else:
            return _NOT_A_KEY
    return node


def _without_a_key(change: _Change) -> str:
    known = (_WITH_NO_KEY[part] for part in change.path if part in _WITH_NO_KEY)
    return next(known, f"its {change.path[-1].replace('_', ' ')} changed")


def _spelt(value: JsonValue) -> str:
    """A value as a recipe would have it."""
    if value is None:
        return "unset"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value)
