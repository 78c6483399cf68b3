"""A retrain as its callers see it: under the lock and with the webhook told, or only foreseen."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from pathlib import Path

from danlu.errors import InputError
from danlu.recipe import Recipe, load_recipe
from danlu.recipe.retrain import Retrain
from danlu.storage.leases import LeaseHeldError, leased
from danlu.workspace import Workspace
from tasks.line import Step
from tasks.outcomes import GateRefusedError
from tasks.retraining import attempts, webhook
from tasks.retraining.passes import Run, WorkRemainsError, reuse_only
from tasks.retraining.report import Report
from tasks.retraining.retraining import Retraining

_is_under_way = ContextVar("is_under_way", default=False)


def load_unattended(path: str, overrides: Sequence[str]) -> Recipe:
    """A recipe that an edit has broken cannot name its webhook, so the usual one is told."""
    try:
        return load_recipe(path, overrides)
    except InputError as error:
        if not _is_under_way.get():
            webhook.tell_failure(Retrain(), Path(path).name, error)
        raise


def retrain_once(
    recipe: Recipe, run: Run, is_called_off: Callable[[], bool] = lambda: False
) -> Report:
    return as_one_retrain(recipe, lambda: Retraining(recipe, run).conduct(), is_called_off)


def as_one_retrain(
    recipe: Recipe, conduct: Callable[[], Report], is_called_off: Callable[[], bool] = lambda: False
) -> Report:
    """Takes the lock, keeps the record and tells the webhook, unless a caller is doing so."""
    if _is_under_way.get():
        return conduct()
    with ExitStack() as held:
        held.callback(_is_under_way.reset, _is_under_way.set(True))
        try:
            workspace = Workspace(recipe.workspace)
            workspace.initialise()
            lock = leased(workspace.store / f"leases/retrain/{recipe.name}", queue=False)
            held.enter_context(lock)
            held.enter_context(attempts.recorded(recipe, is_called_off))
            attempts.tell_of_killed(recipe)
            report = conduct()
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


def retrain_without_work(recipe: Recipe) -> Report | None:
    """None if a stage must be built or judged."""
    with suppress(WorkRemainsError):
        return retrain_once(recipe, reuse_only)
    return None


def plan_retrain(recipe: Recipe) -> tuple[list[Step], str]:
    """What each stage would do, and how the retrain would end if that is known."""
    retraining, ahead = Retraining(recipe, reuse_only, rehearsal=True), list[Step]()
    try:
        report = retraining.conduct()
        ending = f"A retrain would end so: {report.message}" if report.is_news else report.message
    except GateRefusedError as refusal:
        ending = f"A retrain would stop, as {refusal.cause}"
    except WorkRemainsError as remaining:
        runner = remaining.runner
        inputs = runner.inputs_among({})
        decision = runner.decide(inputs)
        outlook = runner.stage.outlook(inputs) if decision.action == "build" else ""
        ahead = [
            Step(runner.stage.kind, decision.action, decision.reason, decision.artifact, outlook)
        ]
        ending = _intention(retraining)
    done = [
        Step(each.artifact.ref.kind, "reuse", each.reason, each.artifact)
        for each in retraining.made.outcomes
    ]
    return done + ahead, ending


def _intention(retraining: Retraining) -> str:
    if not retraining.moves:
        if start := retraining.first_line.recipe.pretrain.init_from:
            return f"Then the line is run, and its model is judged against {start}."
        return "Then the line is run, and its model becomes the first champion."
    challenge = retraining.challenge
    champion, start = challenge.champion.ref, challenge.line.recipe.pretrain.init_from
    how = f"continued from {start}" if start else "trained afresh"
    if challenge.take_down:
        return f"{champion} saw purged text, so a model is {how}, and replaces it unless worse."
    return (
        f"If enough is new and passes the drift gate, a model is {how}, "
        f"and a verdict decides between it and {champion}."
    )
