"""A retrain: from new files to a verdict, and perhaps a new champion.

`Retraining` holds the lock and tells the webhook. `_Course` decides how far a retrain goes, and
`challenge.py` has the stages that make and judge a challenger.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from danlu import progress
from danlu.errors import InputError
from danlu.formats.model import WEIGHTS
from danlu.formats.verdict import read_verdict
from danlu.kinds.drift import drift_passed
from danlu.kinds.pretrained import is_miscased
from danlu.lineage.exposure import saw_purged_text
from danlu.lineage.standing import Standings
from danlu.recipe import Recipe, load_recipe
from danlu.recipe.retrain import Retrain
from danlu.storage import Artifact, champions
from danlu.storage.champions import Move
from danlu.storage.leases import LeaseHeldError, leased
from tasks.core.decision import Order
from tasks.core.models import corpora_behind, first_move, starting_from, starts_from_champion
from tasks.core.runner import GateRefusedError, Runner
from tasks.core.workflow import Ending, Pass, Plan, Step, Workflow, WorkRemainsError, reuse_only
from tasks.downstream.model import ModelFacts
from tasks.engines import Engine, Engines
from tasks.retrain import attempts, webhook
from tasks.retrain.drift import DriftStage, files_since, find_baseline, name_files
from tasks.retrain.report import Report, Result
from tasks.workflows.challenge import Challenge
from tasks.workflows.line import Line

_NOT_PROMOTED = {"refuse": "is refused", "cannot tell": "has not been shown to be better"}
_PLAIN = (".txt", ".md", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".html", ".xml")
_PLAIN_GROWTH, _PACKED_GROWTH = 1.5, 10  # as when GBK becomes UTF-8, or text is unpacked


def load_unattended(path: str, overrides: Sequence[str]) -> Recipe:
    """Reads a recipe. One that an edit has broken cannot name its webhook, so the usual is told."""
    try:
        return load_recipe(path, overrides)
    except InputError as error:
        webhook.tell_failure(Retrain(), Path(path).name, error)
        raise


class Retraining(Workflow[Report]):
    """Trains on what the champion has not seen, and promotes the result if it proves better."""

    job = "retrain"
    slow_imports = (*Workflow.slow_imports, "tasks.pretrained.importing")

    def __init__(self, recipe: Recipe) -> None:
        # Its stages depend on the champion, so their input is checked later, under the lock.
        super().__init__(recipe)
        self._is_supervised = False
        self._challenges: dict[tuple[int, str], Challenge] = {}

    @property
    def title(self) -> str:
        return f"retrain {self.recipe.name}"

    @cached_property
    def first_line(self) -> Line:
        """The line that gives a name its first champion."""
        recipe = self.recipe
        return Line(starting_from(recipe, None) if starts_from_champion(recipe) else recipe)

    def challenge(self, reign: Move, first: Move) -> Challenge:
        if (key := (reign.number, reign.model)) not in self._challenges:
            self._challenges[key] = Challenge(self.recipe, self.workspace, reign, first)
        return self._challenges[key]

    def finish(self, made: Pass, engines: Engines) -> Report:
        return _Course(self, made).conduct()

    def ending(self, result: Report) -> Ending:
        return Ending(result.message, result.result)

    def plan(self) -> list[Step]:
        return self.rehearse()[0]

    def rehearse(self) -> tuple[list[Step], str]:
        """The steps up to the first that has work to do, and how the retrain would end or go on."""
        course, ahead = _Course(self, Pass(reuse_only), rehearsal=True), list[Step]()
        try:
            report = course.conduct()
            ending = ("A retrain would end so: " if report.is_news else "") + report.message
        except GateRefusedError as refusal:
            ending = f"A retrain would stop, as {refusal.cause}"
        except WorkRemainsError as remaining:
            ahead, ending = Plan.of([remaining.runner]), course.intention()
        done = [
            Step(each.role, "reuse", each.reason, each.artifact) for each in course.made.outcomes
        ]
        return done + ahead, ending

    def engines_needed(self) -> set[Engine]:
        """A plan ends at the first build, and the stages after that use both engines."""
        return {"dask", "ray"} if any(step.action == "build" for step in self.plan()) else set()

    def supervised(
        self, work: Callable[[], Report], is_called_off: Callable[[], bool] = lambda: False
    ) -> Report:
        """Takes the lock, keeps the record and tells the webhook, unless a caller is doing so."""
        if self._is_supervised:
            return work()
        recipe = self.recipe
        with ExitStack() as held:
            self._is_supervised = True
            held.callback(setattr, self, "_is_supervised", False)
            try:
                self.workspace.initialise()
                lock = self.workspace.store / f"leases/retrain/{recipe.name}"
                held.enter_context(leased(lock, queue=False))
                held.enter_context(attempts.recorded(recipe, is_called_off))
                attempts.tell_of_killed(recipe)
                report = work()
            except LeaseHeldError as holder:
                return Report(recipe.name, "busy", f"Another retrain is under way, in {holder}.")
            except WorkRemainsError:
                raise
            except Exception as error:
                webhook.tell_failure(recipe.retrain, recipe.name, error)
                raise
            if report.is_news:
                webhook.tell_report(recipe.retrain, report)
            return report


class _Course:
    """One pass through a retrain. It looks the champion up once. A rehearsal writes nothing."""

    def __init__(self, workflow: Retraining, made: Pass, rehearsal: bool = False) -> None:
        self._workflow, self.made, self._rehearsal = workflow, made, rehearsal
        self.recipe, self.workspace = workflow.recipe, workflow.workspace
        self.moves = champions.moves(self.workspace, self.recipe.name)
        self._shipping_news: list[str] = []

    @property
    def challenge(self) -> Challenge:
        return self._workflow.challenge(self.moves[-1], self.moves[0])

    def conduct(self) -> Report:
        line = self.challenge.line if self.moves else self._workflow.first_line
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
        self.made.make_all([*line.runners, *(line.shipping.runners if line.shipping else [])])
        self._record_shipments(line)
        model = self.made.artifacts["model"]
        if not self._move(first_move(model)):
            return self._report("void", f"{model.ref} is made, but a champion was named meanwhile.")
        return self._report("first champion", f"{model.ref} is the first champion.")

    def intention(self) -> str:
        """What would follow the stage at which a rehearsal stopped."""
        if not self.moves:
            if start := self._workflow.first_line.recipe.pretrain.init_from:
                return f"Then the line is run, and its model is judged against {start}."
            return "Then the line is run, and its model becomes the first champion."
        challenge = self.challenge
        champion, start = challenge.champion.ref, challenge.line.recipe.pretrain.init_from
        how = f"continued from {start}" if start else "trained afresh"
        if challenge.take_down:
            return f"{champion} saw purged text, so a model is {how}, and replaces it unless worse."
        return (
            f"If enough is new and passes the drift gate, a model is {how}, "
            f"and a verdict decides between it and {champion}."
        )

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
        reason = (
            f"the same model, with its {'casing' if miscased else 'sentence-transformers modules'}"
        )
        return self._move(Move.after(self.moves[-1], str(start.ref), "start", reason))

    def _challenge(self, corpus_runner: Runner) -> Report:
        challenge = self.challenge
        seen = corpora_behind(self.workspace, challenge.champion)
        if (shipping := challenge.line.shipping) and not challenge.take_down:
            shipping.tune_champion(self.made, challenge.champion)  # new labels need no new text
            self._record_shipments(challenge.line)
        if challenge.take_down:  # which does not wait for new text
            if not self._rehearsal:
                progress.say(f"{challenge.champion.ref} saw purged text, so it is to be replaced")
            self._weigh_arrivals(challenge, self.made.make(corpus_runner), seen)
            return self._act_on(challenge.judge(self.made))
        decision = corpus_runner.decide({})
        if settled := self._settled_before_upgrade(decision.order, seen):
            return self._nothing_new(settled)
        is_unbuilt = seen and decision.action == "build"
        if is_unbuilt and (few := _too_few_bytes(self.recipe, decision.order, seen[0])):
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
        undone = self._rolled_back()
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
        """A challenge that has already made a model of this corpus and these settings.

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
                challenge = self._workflow.challenge(reign, self.moves[0])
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
            self.made.make(self.challenge.line.runner(stage))

    def _act_on(self, artifact: Artifact) -> Report:
        verdict, reign = read_verdict(artifact), self.moves[-1]
        self._record_shipments(self.challenge.line)  # first, so that no champion is without them
        challenger, reasons = verdict.models["challenger"], "; ".join(verdict.reasons)
        # A new verdict, as after an upgrade, does not overrule whoever rolled this model back.
        is_rolled_back = challenger in self._rolled_back()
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

    def _record_shipments(self, line: Line) -> None:
        if line.shipping and not self._rehearsal:
            self._shipping_news += line.shipping.record(self.made)

    def _move(self, move: Move) -> bool:
        if self._rehearsal or champions.record(self.workspace, self.recipe.name, move):
            self.moves.append(move)
            return True
        self.moves = champions.moves(self.workspace, self.recipe.name)
        return False

    def _rolled_back(self) -> set[str]:
        return Standings(self.workspace).rolled_back(self.recipe.name)

    def _nothing_new(self, why: str, verdict: Artifact | None = None) -> Report:
        return self._report("nothing new", f"Nothing is new: {why}.", verdict)

    def _too_little(self, why: str) -> Report:
        wanted = f"retrain.min_new_bytes is {self.recipe.retrain.min_new_bytes:,}"
        return self._report("too little new", f"Too little is new: {why}, and {wanted}.")

    def _report(self, result: Result, message: str, verdict: Artifact | None = None) -> Report:
        champion = self.moves[-1].model
        if saw_purged_text(self.workspace, self.workspace.get(champion)):
            message += f" {champion} saw purged text: `danlu promote` can replace it."
        message, reshipped = " ".join([message, *self._shipping_news]), bool(self._shipping_news)
        return Report(
            self.recipe.name, result, message, champion, verdict, self.made.outcomes, reshipped
        )


def _too_few_bytes(recipe: Recipe, order: Order, seen: Artifact) -> str | None:
    """Why the corpus of `order` is not worth building, if it is `seen` and a few small files."""
    new = files_since(seen.manifest.sources, order.sources)
    kept = files_since({}, seen.manifest.sources).keys() <= files_since({}, order.sources).keys()
    fetches = any(source.format == "reddit" for source in recipe.corpus.sources)
    if not new or not kept or fetches or order.settings != seen.manifest.settings:
        return None
    most = sum(
        file.size * (_PLAIN_GROWTH if PurePosixPath(file.name).suffix in _PLAIN else _PACKED_GROWTH)
        for file in new.values()
    )
    if most >= recipe.retrain.min_new_bytes:
        return None
    return f"the new files ({name_files(new)}) are {sum(f.size for f in new.values()):,} bytes"
