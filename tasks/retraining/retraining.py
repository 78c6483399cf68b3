"""The course of a retrain."""

from contextlib import suppress
from functools import cached_property

from danlu import progress
from danlu.formats.casing import is_miscased
from danlu.formats.drift import drift_passed
from danlu.formats.model import WEIGHTS
from danlu.formats.verdict import read_verdict
from danlu.lineage.exposure import saw_purged_text
from danlu.recipe import Recipe
from danlu.storage import Artifact, champions
from danlu.storage.champions import Move
from danlu.workspace import Workspace
from tasks.champion import corpora_behind, first_move, starting_from, starts_from_champion
from tasks.decision import Order
from tasks.drift.arrivals import find_baseline
from tasks.drift.stage import DriftStage
from tasks.evaluation.model_facts import ModelFacts
from tasks.line import Line
from tasks.outcomes import GateRefusedError
from tasks.retraining.challenge import Challenge
from tasks.retraining.passes import Pass, Run, WorkRemainsError, reuse_only
from tasks.retraining.report import Report, Result
from tasks.retraining.volume import too_few_bytes
from tasks.runner import Runner

_NOT_PROMOTED = {"refuse": "is refused", "cannot tell": "has not been shown to be better"}


class Retraining:
    """The champion is looked up once, here. A rehearsal writes nothing."""

    def __init__(self, recipe: Recipe, run: Run, rehearsal: bool = False) -> None:
        self.recipe, self.workspace = recipe, Workspace(recipe.workspace)
        self.moves = champions.moves(self.workspace, recipe.name)
        self.made, self._rehearsal = Pass(run), rehearsal

    @cached_property
    def first_line(self) -> Line:
        recipe = self.recipe
        return Line(starting_from(recipe, None) if starts_from_champion(recipe) else recipe)

    @cached_property
    def challenge(self) -> Challenge:
        return Challenge(self.recipe, self.workspace, self.moves[-1], self.moves[0])

    def conduct(self) -> Report:
        line = self.challenge.line if self.moves else self.first_line
        if not self._rehearsal:
            line.open()
        runners = {runner.stage.kind: runner for runner in line.runners}
        if self.moves:
            if "pretrained" in runners and not self._follow_import(runners["pretrained"]):
                return self._report("void", "The champion was moved meanwhile: retrain again.")
            return self._challenge(runners["corpus"])
        if "pretrained" in runners:
            if not self._move(first_move(self.made.make(runners["pretrained"]))):
                return self._report("void", "A champion was named meanwhile: retrain again.")
            if self.challenge.take_down:
                del self.made.artifacts["pretrained"]  # the challenger has another start
            return self._challenge(runners["corpus"])
        self.made.make_all(line.runners)
        model = self.made.artifacts["model"]
        if not self._move(first_move(model)):
            return self._report("void", f"{model.ref} is made, but a champion was named meanwhile.")
        return self._report("first champion", f"{model.ref} is the first champion.")

    def _follow_import(self, importing: Runner) -> bool:
        """A published champion is judged with its modules and casing, if its import lacked them."""
        champion = self.challenge.champion
        if champion.ref.kind != "pretrained":
            return True
        is_bare, miscased = not ModelFacts.of(champion).pipeline, is_miscased(champion)
        if not (is_bare or miscased):
            return True
        start = self.made.make(importing)
        weights = [each.manifest.files.get(WEIGHTS) for each in (champion, start)]
        if weights[0] != weights[1] or not (miscased or ModelFacts.of(start).pipeline):
            return True
        del self.challenge
        reason = (
            f"the same model, with its {'casing' if miscased else 'sentence-transformers modules'}"
        )
        return self._move(Move.after(self.moves[-1], str(start.ref), "start", reason))

    def _challenge(self, corpus_runner: Runner) -> Report:
        challenge = self.challenge
        seen = corpora_behind(self.workspace, challenge.champion)
        if challenge.take_down:  # which does not wait for new text
            progress.say(f"{challenge.champion.ref} saw purged text, so it is due to be replaced")
            self._weigh_arrivals(challenge, self.made.make(corpus_runner), seen)
            return self._act_on(challenge.judge(self.made))
        decision = corpus_runner.decide({})
        if settled := self._settled_before_upgrade(decision.order, seen):
            return self._nothing_new(settled)
        is_unbuilt = seen and decision.action == "build"
        if is_unbuilt and (few := too_few_bytes(self.recipe, decision.order, seen[0])):
            return self._too_little(few)
        corpus = self.made.make(corpus_runner)
        if corpus.manifest.content in [each.manifest.content for each in seen]:
            return self._nothing_new(f"{challenge.champion.ref} has had all of {corpus.ref}")
        challenge = self._earlier_challenge(corpus) or challenge
        if not (new_bytes := self._weigh_arrivals(challenge, corpus, seen)):
            return self._nothing_new(f"{challenge.champion.ref} has had all of {corpus.ref}")
        if new_bytes < self.recipe.retrain.min_new_bytes:
            return self._too_little(f"{corpus.ref} has {new_bytes:,} bytes of new training text")
        return self._act_on(challenge.judge(self.made))

    def _settled_before_upgrade(self, order: Order, seen: list[Artifact]) -> str | None:
        """The same files are no new text, though this release may split them otherwise."""
        if seen and order.only_upgrades(seen[0].manifest):
            return f"{self.moves[-1].model} has had all of {seen[0].ref}"
        undone = _rolled_back(self.moves)
        for verdict in self.workspace.history("verdict", self.recipe.name) if undone else ():
            corpus, model = (verdict.manifest.inputs[kind].ref for kind in ("corpus", "model"))
            if model in undone and order.only_upgrades(self.workspace.get(corpus).manifest):
                return f"this text has given {model}, which was rolled back"
        return None

    def _weigh_arrivals(self, challenge: Challenge, corpus: Artifact, seen: list[Artifact]) -> int:
        """The bytes of training text that are new to the champion, once past the drift gate."""
        self.made.artifacts["champion"] = challenge.champion
        self._check_drift(corpus, seen)
        return int(self.made.make(challenge.novelty).metrics["new_bytes"])

    def _earlier_challenge(self, corpus: Artifact) -> Challenge | None:
        """One that has already made a model of this corpus and these settings.

        So a promotion or a rollback starts no training, and no retrain undoes it.
        """
        novelties = {
            read_verdict(verdict).champion_move: verdict.manifest.inputs["novelty"].ref
            for verdict in self.workspace.history("verdict", self.recipe.name)
            if verdict.manifest.inputs["corpus"].content == corpus.manifest.content
        }
        for number, novelty in novelties.items():
            reign = self.moves[number - 1]
            challenge = self.challenge
            if reign.model != challenge.reign.model:
                challenge = Challenge(self.recipe, self.workspace, reign, self.moves[0])
            given = {"corpus": corpus, "novelty": self.workspace.get(novelty)}
            trial = Pass(reuse_only, given | {"champion": challenge.champion})
            with suppress(WorkRemainsError, GateRefusedError):
                challenge.judge(trial)
            if "model" in trial.artifacts:
                return challenge
        return None

    def _check_drift(self, corpus: Artifact, seen: list[Artifact]) -> None:
        # A pass stands, so that thresholds loosened for one run need not stay loose.
        # Not so one from a release that had fewer checks.
        passed = drift_passed(self.workspace, self.recipe.name, DriftStage.version)
        if passed.get(corpus.manifest.fingerprint):
            return
        if baseline := find_baseline(self.workspace, corpus, seen, passed):
            stage = DriftStage(self.recipe, self.workspace, corpus, baseline)
            self.made.make(self.challenge.runner(stage))

    def _act_on(self, artifact: Artifact) -> Report:
        verdict, reign = read_verdict(artifact), self.moves[-1]
        challenger, reasons = verdict.models["challenger"], "; ".join(verdict.reasons)
        # A new verdict, as after an upgrade, does not overrule whoever rolled this model back.
        is_rolled_back = challenger in _rolled_back(self.moves)
        is_current = verdict.champion_move == reign.number
        if verdict.answer == "promote" and is_current and not is_rolled_back:
            move = Move.after(reign, challenger, "verdict", reasons, str(artifact.ref))
            if self._move(move):
                told = f"{challenger} is now the champion, in place of {reign.model}: {reasons}."
                return self._report("promote", told, artifact)
        self.moves = champions.moves(self.workspace, self.recipe.name)
        reign = self.moves[-1]
        if self.made.outcomes[-1].reused:
            told = f"this text has given {challenger}, and {artifact.ref} said {verdict.answer}"
            return self._nothing_new(f"{told}. The champion is {reign.model}", artifact)
        if reign.number != verdict.champion_move:
            told = f"{artifact.ref} ({verdict.answer}) is void, since the champion has moved"
            return self._report("void", f"{told} to {reign.model}. {challenger} is kept.", artifact)
        if is_rolled_back:
            told = f"this text has given {challenger}, which was rolled back"
            return self._nothing_new(f"{told}. The champion is {reign.model}", artifact)
        told = f"{challenger} {_NOT_PROMOTED[verdict.answer]}: {reasons}."
        stays = f"{reign.model} stays the champion, and the text stays new."
        return self._report(verdict.answer, f"{told} {stays}", artifact)

    def _move(self, move: Move) -> bool:
        if self._rehearsal or champions.record(self.workspace, self.recipe.name, move):
            self.moves.append(move)
            return True
        self.moves = champions.moves(self.workspace, self.recipe.name)
        return False

    def _nothing_new(self, why: str, verdict: Artifact | None = None) -> Report:
        return self._report("nothing new", f"Nothing is new: {why}.", verdict)

    def _too_little(self, why: str) -> Report:
        wanted = f"retrain.min_new_bytes is {self.recipe.retrain.min_new_bytes:,}"
        return self._report("too little new", f"Too little is new: {why}, and {wanted}.")

    def _report(self, result: Result, message: str, verdict: Artifact | None = None) -> Report:
        champion = self.moves[-1].model
        if saw_purged_text(self.workspace, self.workspace.get(champion)):
            message += f" {champion} saw purged text: `danlu promote` can replace it."
        return Report(self.recipe.name, result, message, champion, verdict, self.made.outcomes)


def _rolled_back(moves: list[Move]) -> set[str | None]:
    undone = {move.previous for move in moves if move.how == "rollback"}
    return undone - set(champions.succession(moves))
