"""A deployment for each form of each recipe, kept in step with the recipe's file."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import (
    DeploymentScheduleCreate,
    DeploymentUpdate,
    WorkPoolCreate,
)
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterTags
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from pydantic import JsonValue, ValidationError
from pydantic.json_schema import JsonSchemaValue

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.version import __version__
from flows.serving import entrypoints
from flows.serving.fields import field_schemas, field_values, is_permitted
from flows.serving.forms import Form, RecipeForm
from flows.serving.served import ServedRecipe

_TAG = "danlu"
_HIDDEN = ("recipe", "shown")  # the UI passes on a parameter that has no field
_LAST = ("settings", "overrides")


class DeploymentArguments(TypedDict):
    """What Prefect's `create_deployment` is given, wherever the deployment is to run."""

    name: str
    description: str | None
    version: str
    tags: list[str]
    entrypoint: str
    pull_steps: list[dict[str, JsonValue]]
    parameters: dict[str, JsonValue]
    parameter_openapi_schema: JsonSchemaValue
    enforce_parameter_schema: bool
    schedules: list[DeploymentScheduleCreate]


@dataclass(frozen=True)
class Job:
    """What the runs of a deployment do, whatever the deployment is edited to say."""

    form: type[Form]
    served: ServedRecipe

    def deployment(self) -> DeploymentArguments:
        form, served = self.form, self.served
        shown = field_values(served.recipe, form.keys)
        parameters: dict[str, JsonValue] = {"recipe": served.path}
        if issubclass(form, RecipeForm):
            # The other overrides may be addresses, which stay with the worker.
            parameters |= {"overrides": [*filter(is_permitted, served.overrides)], "shown": shown}
        return DeploymentArguments(
            name=served.recipe.name,
            description=inspect.getdoc(form),
            version=__version__,
            tags=[_TAG],
            entrypoint=f"{entrypoints.__name__}.{form.job}",
            pull_steps=[],
            parameters=parameters,
            parameter_openapi_schema=_parameter_schema(form, shown),
            enforce_parameter_schema=True,
            schedules=_schedules(served) if form.job == "retrain" else [],
        )


class Deployments:
    """Making one registers them, for this process to run or else for the workers of a pool."""

    def __init__(
        self, client: SyncPrefectClient, recipes: list[ServedRecipe], work_pool: str | None = None
    ) -> None:
        self.jobs: dict[UUID, Job] = {}  # by deployment
        self._client, self._recipes, self._work_pool = client, recipes, work_pool
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._registered: dict[tuple[str, str], DeploymentArguments] = {}
        if work_pool is not None:
            _ensure_work_pool(client, work_pool)
        with progress.track("Registering deployments"):
            for served in recipes:
                self._register(served)

    def follow_edits(self) -> None:
        for served in self._recipes:
            stamp = _stamp(served.path)
            if stamp == self._stamps.get(served.path, ()):
                continue
            try:
                edited = served.read_again()
                if edited.recipe.name != served.recipe.name:
                    raise InputError("its name has changed", served.path, "restart `danlu serve`")
                if self._register(edited):
                    progress.say(f"{served.recipe.name}: the deployments follow the edited recipe")
            except DanluError as error:
                progress.say(f"{served.recipe.name}: the deployments stay as they were: {error}")
            self._stamps[served.path] = stamp

    def unschedule_the_rest(self) -> None:
        """Keeps a recipe that is no longer served from gathering late runs."""
        ours = DeploymentFilter(tags=DeploymentFilterTags(all_=[_TAG]))
        for deployment in self._client.read_deployments(deployment_filter=ours):
            for schedule in deployment.schedules if deployment.id not in self.jobs else ():
                self._client.delete_deployment_schedule(deployment.id, schedule.id)

    def _register(self, served: ServedRecipe) -> bool:
        """Returns whether any of the recipe's deployments has changed."""
        changed = False
        for form in entrypoints.FORMS.values():
            job, key = Job(form, served), (served.path, form.job)
            if (arguments := job.deployment()) != self._registered.get(key):
                self.jobs[self._create(job, arguments)] = job
                self._registered[key], changed = arguments, True
        return changed

    def _create(self, job: Job, arguments: DeploymentArguments) -> UUID:
        client, pool = self._client, self._work_pool
        flow_id = client.create_flow_from_name(entrypoints.flow_name(job.form))
        variables = {"env": job.served.environment()} if pool else {}
        created = client.create_deployment(
            flow_id, work_pool_name=pool, job_variables=variables, **arguments
        )
        if not pool and client.read_deployment(created).work_pool_name:
            off_the_pool = DeploymentUpdate(work_pool_name=None, work_queue_name=None)
            client.update_deployment(created, off_the_pool)
        return created


def _ensure_work_pool(client: SyncPrefectClient, name: str) -> None:
    """Creates a pool of processes, unless there is a pool of that name."""
    from prefect.workers.process import ProcessWorker

    template = ProcessWorker.get_default_base_job_template()
    try:
        pool = WorkPoolCreate(name=name, type="process", base_job_template=template)
    except ValidationError:
        fix = "leave out `/`, `%`, `&`, `<` and `>`"
        raise InputError(f"`{name}` will not do for a work pool", "--work-pool", fix) from None
    try:
        client.read_work_pool(name)
    except ObjectNotFound:
        client.create_work_pool(pool)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size


def _parameter_schema(form: type[Form], shown: Mapping[str, JsonValue]) -> JsonSchemaValue:
    fields = form.model_json_schema()["properties"]
    if form.keys:
        fields["settings"]["properties"] = field_schemas(form.keys, shown)
        fields["settings"]["additionalProperties"] = True  # in place of a reference to JsonValue
        del fields["settings"]["default"]
    names = [name for name in fields if name not in _HIDDEN and (form.keys or name != "settings")]
    names.sort(key=lambda name: name in _LAST)
    properties = {
        name: _without_null(fields[name]) | {"position": position}
        for position, name in enumerate(names)
    }
    return {"title": "Parameters", "type": "object", "properties": properties}


def _without_null(field: JsonSchemaValue) -> JsonSchemaValue:
    """An empty box says "none" better than the tab that the UI would make for it."""
    if "anyOf" not in field:
        return field
    return {k: v for k, v in field.items() if k not in ("anyOf", "default")} | field["anyOf"][0]


def _schedules(served: ServedRecipe) -> list[DeploymentScheduleCreate]:
    if (schedule := served.recipe.schedule) is None:
        return []
    cron = CronSchedule(cron=schedule.cron, timezone=schedule.timezone)
    return [DeploymentScheduleCreate(schedule=cron, slug="recipe")]
