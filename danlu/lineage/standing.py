"""What has become of each artifact, and so what a ref without a number means.

Nothing is stored: a standing follows from the gates, the verdicts and the champions' moves. Each
kind says what it is made of and what may stand against it, and this walks the graph.
"""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import TypedDict

from danlu.errors import InputError
from danlu.kinds import kind_of
from danlu.storage import Ref, Registry
from danlu.storage.catalogue import Catalogue, Entries, Entry, Standing, Word
from danlu.storage.champions import Move, every_move, moves
from danlu.storage.shipments import every_shipment, shipped_with

# A model may have been champion in several lines. The first of these that holds in any is its word.
_REIGNS: tuple[Word, ...] = ("champion", "rolled back", "former champion")
_MOST_NAMED = 5


class Marks(TypedDict):
    """What every look-up says beside a ref."""

    standing: Word
    standing_reason: str
    champion: bool
    saw_purged_text: bool


class Standings:
    """The standing of any artifact. Unless it is given all entries, it reads those it needs."""

    def __init__(self, registry: Registry, entries: Entries | None = None) -> None:
        self.catalogue = Catalogue(registry, entries)
        self._own = cache(self._on_its_own)
        self._by_subject = cache(self._judging)

    def of(self, ref: Ref | str) -> Standing:
        own = self._own(str(ref))
        for source in self._sources(str(ref)) if own.stands else ():
            if not (theirs := self._own(source)).stands:
                return Standing("set aside", f"it was made from {source}, which is {theirs.word}")
        return own

    def choose(self, ref: Ref) -> tuple[Ref, str]:
        """Picks the version that a name alone means, with a note if that is not the newest."""
        passed_over: list[str] = []
        for version in reversed(self.catalogue.versions(ref.kind, ref.name)):
            if kind_of(ref.kind).is_judgement or (standing := self.of(version)).stands:
                note = f"{ref} means {version}, since {_listed(passed_over)}"
                return Ref.parse(version), note if passed_over else ""
            passed_over.append(f"{version} is {standing.word} ({standing.reason})")
        fix = f"to have one all the same, give its number, or write {ref}@latest"
        raise InputError(f"no version of {ref} stands: {_listed(passed_over)}", fix=fix)

    def rolled_back(self, name: str) -> set[str]:
        """Lists the models that one line went back from, whatever they are in other lines."""
        reigns = _reigns_in(name, moves(self.catalogue.registry, name))
        return {model for model, reign in reigns.items() if reign.word == "rolled back"}

    @cached_property
    def champions(self) -> set[str]:
        return {own[-1].model for own in self._moves.values()} | self._shipped

    @cached_property
    def ever_shipped(self) -> set[str]:
        """The fine-tuned weights to which a rollback or a promotion of a champion may return."""
        return self._shipped_with(lambda made: made)

    @cached_property
    def _shipped(self) -> set[str]:
        return self._shipped_with(lambda made: made[-1:])

    def _shipped_with(self, chosen: Callable[[list[Move]], list[Move]]) -> set[str]:
        found = (
            shipped_with(own, model.content)
            for own in every_shipment(self.catalogue.registry).values()
            for move in chosen(self._moves.get(own[-1].line, []))
            if (model := self.catalogue.find(move.model))
        )
        return set(filter(None, found))

    def _on_its_own(self, ref: str) -> Standing:
        entry = self.catalogue.entry(ref)
        if entry.status == "unjudged":
            return Standing("unjudged", "its gate has not judged it")
        if entry.status == "refused":
            return Standing("refused", "its gate refused it")
        if entry.kind == "finetuned" and ref in self._shipped:
            return Standing("champion", f"it is finetuned/{entry.name}@champion")
        kind = kind_of(entry.kind)
        reign = self._reigns.get(ref) if kind.can_be_champion else None
        if reign and (ref in self._promoted or not reign.stands):
            return reign
        return kind.objection(entry, partial(self._latest, entry)) or reign or Standing("accepted")

    def _latest(self, subject: Entry, kind: str) -> Entry | None:
        """Finds the last artifact of a kind to have judged the subject."""
        judged = self._by_subject(kind, subject.name)
        return judged.get(subject.fingerprint) or judged.get(subject.content)

    def _judging(self, kind: str, name: str) -> dict[str, Entry]:
        """Indexes a kind's last judgement of each corpus by fingerprint, and model by content."""
        found, judges = {}, self.catalogue.versions(kind, name).values()
        for entry in sorted(judges, key=lambda each: each.judged):
            if kind == "drift" and (corpus := self.catalogue.find(entry.metrics.get("corpus"))):
                found[corpus.fingerprint] = entry
            elif model := self.catalogue.find(entry.model):
                found[model.content] = entry
        return found

    def _sources(self, ref: str) -> Iterator[str]:
        """Yields all that it is made of, nearest first. A promotion answers for its inputs."""
        queue = [ref]
        for each in queue:
            if kind_of(self.catalogue.entry(each).kind).can_be_champion and each in self._promoted:
                continue
            for source in self._made_of(self.catalogue.entry(each)):
                if source not in queue:
                    queue.append(source)
                    yield source

    def _made_of(self, entry: Entry) -> list[str]:
        inputs = self._inputs(entry, kind_of(entry.kind).made_of)
        if entry.kind == "embeddings" and (model := self.catalogue.find(entry.model)):
            # The model's own corpus counts through the model, which may have been promoted.
            for tokens in self._inputs(model, ("tokens", "mix")):
                learnt = {each.content for each in self._inputs(tokens, ("corpus",))}
                inputs = [each for each in inputs if each.content not in learnt]
        return [each.ref for each in inputs]

    def _inputs(self, entry: Entry, kinds: tuple[str, ...]) -> list[Entry]:
        """Finds inputs of some kinds, under its own name if it shares them with another line."""
        wanted = (ref for ref in entry.inputs if ref.partition("/")[0] in kinds)
        inputs = []
        for found in filter(None, map(self.catalogue.find, wanted)):
            is_shared = found.name != entry.name
            own = self.catalogue.versions(found.kind, entry.name) if is_shared else {}
            twins = (each for each in own.values() if each.fingerprint == found.fingerprint)
            inputs.append(next(twins, found))
        return inputs

    @cached_property
    def _moves(self) -> dict[str, list[Move]]:
        return every_move(self.catalogue.registry)

    @cached_property
    def _promoted(self) -> set[str]:
        """The models that were ever promoted. That a line started from one is no promotion."""
        made = (move for own in self._moves.values() for move in own)
        return {move.model for move in made if move.how not in ("start", "rollback")}

    @cached_property
    def _reigns(self) -> dict[str, Standing]:
        found = [each for line in self._moves.items() for each in _reigns_in(*line).items()]
        return dict(sorted(found, key=lambda each: -_REIGNS.index(each[1].word)))


def _reigns_in(name: str, made: list[Move]) -> dict[str, Standing]:
    """Gives the standing, within one line, of each model that has been its champion."""
    line: dict[str, Standing] = {}
    for move in made:
        back = Standing("rolled back", f"`{name}` went back from it to {move.model}")
        if move.previous and move.how == "rollback":
            line[move.previous] = back
        elif move.how == "verdict" and move.model in line:  # as after a take-down
            line |= dict.fromkeys(list(line)[list(line).index(move.model) :], back)
        elif move.previous:
            line[move.previous] = Standing("former champion", f"{move.model} succeeded it")
        line[move.model] = Standing("champion", f"it is model/{name}@champion")
    return line


def _listed(clauses: list[str]) -> str:
    more = f"; and {len(clauses) - _MOST_NAMED:,} more" if len(clauses) > _MOST_NAMED else ""
    return "; ".join(clauses[:_MOST_NAMED]) + more
