"""Which artifacts were made from which."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Literal

from danlu.errors import InputError, suggest
from danlu.lineage.standing import Standings
from danlu.storage import Artifact, Ref, Registry
from danlu.storage.catalogue import Entry, read_catalogue

Direction = Literal["up", "down"]


class Graph:
    """The whole workspace as it was when this was made. Artifacts go by their refs."""

    def __init__(self, registry: Registry) -> None:
        self.registry, self.entries = registry, read_catalogue(registry)

    @cached_property
    def standings(self) -> Standings:
        return Standings(self.registry, self.entries)

    @property
    def champions(self) -> set[str]:
        return self.standings.champions

    def is_accepted(self, ref: Ref | str) -> bool:
        """Tells whether nothing has turned an artifact down or left it undecided."""
        return self.standings.of(ref).stands

    def of_kind(self, *kinds: str) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.kind in kinds]

    def corpora(self, name: str | None = None) -> list[Artifact]:
        """Loads the versions of one corpus, or of all, oldest first."""
        entries = self.of_kind("corpus")
        self.require_name(name, {entry.name for entry in entries}, "corpus")
        chosen = sorted((e for e in entries if name in (None, e.name)), key=lambda e: e.created)
        return self.registry.load_all(entry.ref for entry in chosen)

    def require_name(self, name: str | None, known: Collection[str], what: str) -> None:
        if name is not None and name not in known:
            cause = f"there is no {what} named `{name}`"
            raise InputError(cause, self.registry.store.url, suggest(name, known))

    def inputs(self, ref: str) -> list[str]:
        return [each for each in self.entries[ref].inputs if each in self.entries]

    def corpus_of(self, model: str) -> str | None:
        """Finds the corpus that a model was trained on."""
        tokens = [ref for ref in self.inputs(model) if self.entries[ref].kind in ("tokens", "mix")]
        behind = (ref for each in tokens for ref in self.inputs(each))
        return next((ref for ref in behind if self.entries[ref].kind == "corpus"), None)

    def made_from(self, ref: str) -> list[str]:
        parent = self.entries[ref].parent
        return self.inputs(ref) + ([parent] if parent and parent in self.entries else [])

    def made_into(self, ref: str) -> list[str]:
        return self._users.get(self.entries[ref].fingerprint, [])

    def readers(self, ref: str, *kinds: str) -> list[str]:
        """Lists the artifacts of some kinds that were made straight from one."""
        return [each for each in self.made_into(ref) if self.entries[each].kind in kinds]

    @cached_property
    def _users(self) -> dict[str, list[str]]:
        """What was made from each fingerprint: an artifact that two recipes share has two refs."""
        users = defaultdict(list)
        for ref in self.entries:
            for earlier in dict.fromkeys(self.made_from(ref)):
                users[self.entries[earlier].fingerprint].append(ref)
        return users

    def steps(self, direction: Direction) -> Callable[[str], list[str]]:
        if direction not in ("up", "down"):
            raise InputError(
                f"`{direction}` is no direction", fix=suggest(direction, ["up", "down"])
            )
        return self.made_from if direction == "up" else self.made_into


def reach(
    roots: Iterable[str], steps: Callable[[str], list[str]], depth: int | None = None
) -> dict[str, int]:
    """Finds the roots and all that lies beyond them, nearest first, each with its distance."""
    distances = dict.fromkeys(roots, 0)
    queue = list(distances)
    for ref in queue:
        if distances[ref] != depth:
            for following in steps(ref):
                if following not in distances:
                    distances[following] = distances[ref] + 1
                    queue.append(following)
    return distances
