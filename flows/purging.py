"""Carries a purge to a Prefect server of the user's own, as far as its API goes."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.client.schemas.objects import Log, TaskRun
from prefect.exceptions import ObjectNotFound
from pydantic import BaseModel, JsonValue

from danlu import progress
from danlu.errors import DanluError
from danlu.storage.purges import purges
from danlu.upkeep.purge.erasing import Purged
from danlu.upkeep.purge.pages import Censor, StoredValue, WhyRun
from danlu.upkeep.servers import state_folders
from danlu.workspace import Workspace
from flows.server import prefect_server, without_credentials

_M = TypeVar("_M", bound=BaseModel)

_UNDER_WAY = ("SCHEDULED", "PENDING", "RUNNING")


class _Row(BaseModel):
    """The fields of one of the server's records that a purge needs."""

    id: UUID
    created: datetime

    def blanked(self, censor: Censor, *fields: str) -> Self:
        [values] = censor.blanked([StoredValue(self.created, self.model_dump(include={*fields}))])
        return self.model_copy(update=values)


class _Run(_Row):
    name: str
    state_type: str | None
    parameters: dict[str, JsonValue]


class _Page(_Row):
    flow_run_id: UUID | None
    description: str | None
    data: Any


def with_own_server(workspace: Workspace, purged: Purged) -> Purged:
    """Purges the server of PREFECT_API_URL, and adds that to the JSON of `Workspace.purge`."""
    url, reached = without_credentials(os.environ["PREFECT_API_URL"]), []
    served = [e.path for e in state_folders(workspace) if e.workspace == workspace.store.url]
    try:
        with prefect_server(), get_client(sync_client=True) as client:
            if _home(client) in served:
                return purged  # it is a `danlu serve`, whose database gives up more than its API
            if purged["deleted"]:
                with progress.track("Blanking quotations on the Prefect server"):
                    blank_server(client, Censor(purges(workspace)))
        reached = [url]
        left = (
            f"the events of {url}, which hold copies of pages and of runs' names until they "
            "expire, and the old bytes in its database until that is vacuumed"
        )
    except (DanluError, httpx.HTTPError) as error:
        cause = error.cause if isinstance(error, DanluError) else type(error).__name__
        left = f"the pages of {url} ({cause}); purge again when it can be used"
    servers, out_of_reach = purged["servers"] + reached, [left, *purged["out_of_reach"]]
    return {**purged, "servers": servers, "out_of_reach": out_of_reach}


def blank_server(client: SyncPrefectClient, censor: Censor, since: datetime | None = None) -> None:
    """Blanks Danlu's runs, or those that ended `since`. Logs and states go only with their run."""
    ended = {"end_time": {"after_": since.isoformat()}} if since else {}
    ours = {"name": {"like_": "danlu-"}}
    runs = {
        run.id: run
        for run in _read(client, "flow_runs", _Run, flows=ours, flow_runs=ended)
        # A question that is asked after a purge is blanked once it has been answered.
        if run.created < censor.latest or run.state_type not in _UNDER_WAY
    }
    if since and not runs:
        return
    pages = defaultdict(list)
    of_runs = {"flow_run_id": {"any_": [*map(str, runs)]}} if since else {}
    for page in _read(client, "artifacts", _Page, artifacts=of_runs):
        pages[page.flow_run_id].append(page)
    asked = (run for run in runs.values() if run.parameters.get("question") == "why")
    censor.learn(_question(run, pages[run.id]) for run in asked)
    for run_id, own in pages.items():
        for page in own:
            new = page.blanked(censor, "data", "description")
            if new != page and run_id and (run_id in runs or not _exists(client, run_id)):
                with suppress(ObjectNotFound):
                    update = ArtifactUpdate(data=new.data, description=new.description)
                    client.update_artifact(page.id, update)
    for run in runs.values():
        with suppress(ObjectNotFound):
            history = [StoredValue(run.created, each) for each in _history(client, run.id)]
            if censor.blanked(history) != [each.value for each in history]:
                client.delete_flow_run(run.id)
                progress.say(f"The run {run.id} is deleted, since its log quoted purged text")
            elif (blanked := run.blanked(censor, "name", "parameters")) != run:
                client.update_flow_run(run.id, name=blanked.name, parameters=blanked.parameters)


def _home(client: SyncPrefectClient) -> str | None:
    with suppress(httpx.HTTPStatusError):  # Prefect Cloud does not tell
        return str(Path(client.request("GET", "/admin/settings").json()["home"]).resolve())
    return None


def _question(run: _Run, pages: list[_Page]) -> WhyRun:
    answers = [(page.description or "", str(page.data)) for page in pages]
    return WhyRun(run.created, run.name, str(run.parameters.get("subject", "")), answers)


def _history(client: SyncPrefectClient, run_id: UUID) -> Iterator[str | None]:
    of_run = {"flow_run_id": {"any_": [str(run_id)]}}
    yield from (state.message for state in client.read_flow_run_states(run_id))
    for task in _read(client, "task_runs", TaskRun, task_runs=of_run):
        yield task.state.message if task.state else None
    yield from (log.message for log in _read(client, "logs", Log, "TIMESTAMP_ASC", logs=of_run))


def _exists(client: SyncPrefectClient, run_id: UUID) -> bool:
    """The pages of a deleted run stay on the server."""
    with suppress(ObjectNotFound):
        return bool(client.read_flow_run(run_id))
    return False


def _read(
    client: SyncPrefectClient,
    things: str,
    model: type[_M],
    sort: str = "ID_DESC",
    **filters: object,
) -> Iterator[_M]:
    """Pages through `/THINGS/filter`, which gives 200 at a time."""
    path: Any = f"/{things}/filter"
    query, offset = filters | {"sort": sort}, 0
    while found := client.request("POST", path, json=query | {"offset": offset}).json():
        offset += len(found)
        yield from map(model.model_validate, found)
