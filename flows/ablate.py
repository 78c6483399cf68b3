from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from functools import partial

from prefect import flow, get_run_logger

from danlu.errors import DivergedError
from danlu.recipe.studies import Scale
from flows.stages import run_stages
from tasks.ablation.stage import Trial
from tasks.engines import Engines
from tasks.experiment import Experiment
from tasks.outcomes import GateRefusedError, Outcome
from tasks.planning.estimates import describe_study, estimate_study
from tasks.runner import Runner


@flow(name="danlu-ablate", persist_result=False)
def ablate(
    recipe: str,
    study: str,
    overrides: list[str] | None = None,
    scale: Scale = "recipe",
    seeds: int | None = None,
) -> list[Outcome]:
    """Trains a study's variants on equal budgets and compares them, repeating no finished run.

    Args:
        recipe: The path of the recipe, which is read afresh.
        study: A built-in study, or the path of your own.
        overrides: Changes to the recipe, each as a.b=value.
        scale: The recipe's own model and budget, a laptop's, or the paper's.
        seeds: Runs of each variant.
    """
    experiment = Experiment(recipe, study, overrides or (), scale, seeds)
    get_run_logger().info("%s", describe_study(estimate_study(experiment)))
    experiment.line.open()
    with Engines.of(experiment.recipe) as engines:
        common = run_stages(experiment.line.runners, engines)
        built = {each.artifact.ref.kind: each.artifact for each in common}
        inputs = {
            name: common + run_stages(experiment.token_runners(name, built), engines, common)
            for name in experiment.variants(built)
        }
        # Seed by seed, so that a study that is stopped early has something of every variant.
        runners = {
            (name, seed): experiment.trial_runners(name, seed, built)
            for seed in experiment.seeds
            for name in inputs
        }
        unfinished = sum(not _is_finished(runners[key], inputs[key[0]]) for key in runners)
        lanes = engines.ray.divide(unfinished) if unfinished else 1
        work = [partial(_trial, *key, runners[key], inputs[key[0]], engines) for key in runners]
        trials = _side_by_side(work, lanes)
        return common + run_stages([experiment.comparison(trials, built)], engines)


def _is_finished(runners: Sequence[Runner], earlier: Sequence[Outcome]) -> bool:
    artifacts = {each.artifact.ref.kind: each.artifact for each in earlier}
    for runner in runners:
        if (artifact := runner.decide(runner.inputs_among(artifacts)).artifact) is None:
            return False
        artifacts[runner.stage.kind] = artifact
    return True


def _trial(
    variant: str, seed: int, runners: Sequence[Runner], earlier: Sequence[Outcome], engines: Engines
) -> Trial:
    try:
        model, evaluation = run_stages(runners, engines, earlier)
    except (GateRefusedError, DivergedError) as error:  # a finding of the study, not its end
        return Trial(variant, seed, failure=error.cause)
    return Trial(variant, seed, model.artifact, evaluation.artifact)


def _side_by_side(work: Sequence[Callable[[], Trial]], lanes: int) -> list[Trial]:
    if lanes == 1:
        return [each() for each in work]
    threads = ThreadPoolExecutor(lanes)
    try:
        futures = [threads.submit(copy_context().run, each) for each in work]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:  # those under way end with the engines
        threads.shutdown(wait=False, cancel_futures=True)
