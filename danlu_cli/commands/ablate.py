from argparse import Namespace
from pathlib import Path

from rich.text import Text

from danlu import progress
from danlu.formats.ablation import PLOT, TABLE
from danlu.recipe.studies import BUILT_IN
from danlu_cli.commands import Result
from danlu_cli.views.ablation import ablation_view
from flows.server import prefect_server
from tasks.experiment import Experiment
from tasks.planning.estimates import describe_study, estimate_study


def call(arguments: Namespace) -> Result:
    recipe, study = str(Path(arguments.recipe).expanduser().absolute()), arguments.study
    if study not in BUILT_IN and Path(study).expanduser().exists():
        study = str(Path(study).expanduser().absolute())
    request = recipe, study, arguments.overrides, arguments.scale, arguments.seeds
    experiment = Experiment(*request)  # refuses bad input before anything starts
    estimate = estimate_study(experiment)
    outlook = [describe_study(estimate), *estimate["notes"]]
    if arguments.plan:
        return Result({"status": "ok", "estimate": estimate}, lambda: Text("\n".join(outlook)))
    progress.say(outlook[0])
    with prefect_server():
        from flows.ablate import ablate

        name = f"{experiment.recipe.name}: {experiment.study.name}"
        ablation = ablate.with_options(flow_run_name=name)(*request)[-1].artifact
    files = {"table": ablation.store.locate(TABLE), "plot": ablation.store.locate(PLOT)}
    value = {"status": "ok", "ref": str(ablation.ref), "estimate": estimate} | files
    return Result(value | ablation.metrics, lambda: ablation_view(ablation))
