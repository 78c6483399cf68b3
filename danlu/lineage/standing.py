"""What has become of each artifact, and so what a ref without a number means.

Nothing is stored: a standing follows from the gates, the verdicts and the champions' moves.
"""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial

from danlu.errors import InputError
from danlu.storage import Ref, Registry
from danlu.storage.catalogue import Catalogue, Entry, Standing, Word, versions_of
from danlu.storage.champions import Move, every_move, moves

# A model may have been champion in several lines. The first of these that holds in any is its word.
_REIGNS: tuple[Word, ...] = ("champion", "rolled back", "former champion")
# The kinds of input that take an artifact with them when they are turned down.
_MADE_OF = {
    "pretrained": ("model", "pretrained"),
    "tokenizer": ("corpus", "pretrained"),
    "tokens": ("corpus",),
    "mix": ("corpus",),
    "model": ("tokens", "mix", "pretrained"),
    "embeddings": ("model", "pretrained", "corpus"),
    "evaluation": ("model", "pretrained"),
}
_JUDGES = ("drift", "verdict")  # the newest is the one that is wanted, above all if it refuses
_MOST_NAMED = 5


class Standings:
    """`versions` gives the entries of a kind and name. By default they are read when needed."""

    def __init__(
        self, workspace: Registry, versions: Callable[[str, str], Catalogue] | None = None
    ) -> None:
        self._workspace = workspace
        self._versions = versions or cache(partial(versions_of, workspace))
        self._own = cache(self._on_its_own)
        self._by_subject = cache(self._judging)

    def of(self, ref: Ref | str) -> Standing:
        own = self._own(str(ref))
        for source in self._sources(str(ref)) if own.stands else ():
            if not (theirs := self._own(source)).stands:
                return Standing("set aside", f"it was made from {source}, which is {theirs.word}")
        return own

    def choose(self, ref: Ref) -> tuple[Ref, str]:
        """The version that a ref without a number means, and a note if it is not the newest."""
        passed_over: list[str] = []
        for version in reversed(self._versions(ref.kind, ref.name)):
            if ref.kind in _JUDGES or (standing := self.of(version)).stands:
                note = f"{ref} means {version}, since {_listed(passed_over)}"
                return Ref.parse(version), note if passed_over else ""
            passed_over.append(f"{version} is {standing.word} ({standing.reason})")
        fix = f"to have one all the same, give its number, or write {ref}@latest"
        raise InputError(f"no version of {ref} stands: {_listed(passed_over)}", fix=fix)

    def rolled_back(self, name: str) -> set[str]:
        """Lists the models that one line went back from, whatever they are in other lines."""
        reigns = _reigns_in(name, moves(self._workspace, name))
        return {model for model, reign in reigns.items() if reign.word == "rolled back"}

    @cached_property
    def champions(self) -> set[str]:
        return {own[-1].model for own in self._moves.values()}

    def _on_its_own(self, ref: str) -> Standing:
        entry = self._entry(ref)
        if entry.status == "unjudged":
            return Standing("unjudged", "its gate has not judged it")
        if entry.status == "refused":
            return Standing("refused", "its gate refused it")
        if entry.kind == "corpus":
            return self._drift(entry) or Standing("accepted")
        if entry.kind not in ("model", "pretrained"):
            return Standing("accepted")
        reign = self._reigns.get(ref)
        if reign and (ref in self._promoted or not reign.stands):
            return reign
        return self._objection(entry) or reign or Standing("accepted")

    def _drift(self, corpus: Entry) -> Standing | None:
        drift = self._by_subject("drift", corpus.name).get(corpus.fingerprint)
        if drift and drift.status == "refused":
            return Standing("drifted", f"the drift gate refused it, in {drift.ref}")
        if drift and drift.status == "unjudged":
            return Standing("undecided", f"the drift gate has not judged {drift.ref}")
        return None

    def _objection(self, model: Entry) -> Standing | None:
        """To a model that was never promoted."""
        evaluation = self._by_subject("evaluation", model.name).get(model.content)
        if evaluation and evaluation.status == "refused":
            return Standing("refused", f"a gate refused its scores, {evaluation.ref}")
        verdict = self._by_subject("verdict", model.name).get(model.content)
        if verdict and verdict.status == "accepted":
            match verdict.metrics.get("answer"):
                case "refuse":
                    return Standing("refused", f"{verdict.ref} refused it")
                case "promote":
                    cause = "the champion had moved or the retrain was cut short"
                    return Standing("undecided", f"{verdict.ref} said promote, but {cause}")
            return Standing("undecided", f"{verdict.ref} could not tell that it is better")
        if verdict or model.is_challenger:
            return Standing("undecided", "a retrain made it, and it has had no verdict")
        return None

    def _judging(self, kind: str, name: str) -> dict[str, Entry]:
        """The last of a kind to judge each corpus, by fingerprint, or each model, by content."""
        found = {}
        for entry in sorted(self._versions(kind, name).values(), key=lambda each: each.judged):
            if kind == "drift" and (corpus := self._find(entry.metrics.get("corpus"))):
                found[corpus.fingerprint] = entry
            elif model := self._find(entry.model):
                found[model.content] = entry
        return found

    def _sources(self, ref: str) -> Iterator[str]:
        """Nearest first. A promotion answers for all that went into its model."""
        queue = [ref]
        for each in queue:
            if self._entry(each).kind in ("model", "pretrained") and each in self._promoted:
                continue
            for source in self._made_of(self._entry(each)):
                if source not in queue:
                    queue.append(source)
                    yield source

    def _made_of(self, entry: Entry) -> list[str]:
        inputs = self._inputs(entry, _MADE_OF.get(entry.kind, ()))
        if entry.kind == "embeddings" and (model := self._find(entry.model)):
            # The model's own corpus counts through the model, which may have been promoted.
            for tokens in self._inputs(model, ("tokens", "mix")):
                learnt = {each.content for each in self._inputs(tokens, ("corpus",))}
                inputs = [each for each in inputs if each.content not in learnt]
        return [each.ref for each in inputs]

    def _inputs(self, entry: Entry, kinds: tuple[str, ...]) -> list[Entry]:
        """Under its own name, if it shares them with the line that built them."""
        wanted = (ref for ref in entry.inputs if ref.partition("/")[0] in kinds)
        inputs = []
        for found in filter(None, map(self._find, wanted)):
            own = self._versions(found.kind, entry.name) if found.name != entry.name else {}
            twins = (each for each in own.values() if each.fingerprint == found.fingerprint)
            inputs.append(next(twins, found))
        return inputs

    def _entry(self, ref: str) -> Entry:
        if found := self._find(ref):
            return found
        raise self._workspace.damaged(Ref.parse(ref))

    def _find(self, ref: str | None) -> Entry | None:
        if not ref:
            return None
        kind, name = ref.partition("@")[0].split("/")
        return self._versions(kind, name).get(ref)

    @cached_property
    def _moves(self) -> dict[str, list[Move]]:
        return every_move(self._workspace)

    @cached_property
    def _promoted(self) -> set[str]:
        """That a line started from a model is no judgement of it."""
        made = (move for own in self._moves.values() for move in own)
        return {move.model for move in made if move.how not in ("start", "rollback")}

    @cached_property
    def _reigns(self) -> dict[str, Standing]:
        found = [
            each for name, own in self._moves.items() for each in _reigns_in(name, own).items()
        ]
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
