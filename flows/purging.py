"""Carries a purge to a Prefect server of the user's own, as far as its API goes."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.exceptions import ObjectNotFound

from danlu import progress
from danlu.errors import DanluError
from danlu.storage.purges import purges
from danlu.upkeep.purge.pages import Censor, Entry, Question
from danlu.upkeep.servers import state_folders
from danlu.workspace import Workspace
from flows.server import prefect_server, without_credentials

Json = dict[str, Any]

_UNDER_WAY = ("SCHEDULED", "PENDING", "RUNNING")


def with_own_server(workspace: Workspace, purged: Json) -> Json:
    """What `Workspace.purge` returned, once the server of PREFECT_API_URL has had its turn."""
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
    return purged | {"servers": servers, "out_of_reach": out_of_reach}


def _home(client: SyncPrefectClient) -> str | None:
    with suppress(httpx.HTTPStatusError):  # Prefect Cloud does not tell
        return str(Path(client.request("GET", "/admin/settings").json()["home"]).resolve())
    return None


def blank_server(client: SyncPrefectClient, censor: Censor, since: datetime | None = None) -> None:
    """Of Danlu's runs, or of those that ended `since`. Logs and states go only with their run."""
    ended = {"end_time": {"after_": since.isoformat()}} if since else {}
    ours = {"name": {"like_": "danlu-"}}
    runs = {
        run["id"]: run
        for run in _all(client, "flow_runs", flows=ours, flow_runs=ended, sort="ID_DESC")
        # A question that is asked after a purge is blanked once it has been answered.
        if _created(run) < censor.latest or run["state_type"] not in _UNDER_WAY
    }
    if since and not runs:
        return
    pages = defaultdict(list)
    of_runs = {"flow_run_id": {"any_": list(runs)}} if since else {}
    for page in _all(client, "artifacts", artifacts=of_runs, sort="ID_DESC"):
        pages[page["flow_run_id"]].append(page)
    asked = (run for run in runs.values() if run["parameters"].get("question") == "why")
    censor.learn(_question(run, pages[run["id"]]) for run in asked)
    for run_id, own in pages.items():
        for page in own:
            change = _blanked(censor, page, "data", "description")
            if change and run_id and (run_id in runs or not _exists(client, run_id)):
                with suppress(ObjectNotFound):
                    client.update_artifact(page["id"], ArtifactUpdate(**change))
    for run in runs.values():
        with suppress(ObjectNotFound):
            history = [Entry(_created(run), each) for each in _history(client, run["id"])]
            if censor.blanked(history) != [each.value for each in history]:
                client.delete_flow_run(run["id"])
                progress.say(f"The run {run['id']} is deleted, since its log quoted purged text")
            elif change := _blanked(censor, run, "name", "parameters"):
                client.update_flow_run(run["id"], **change)


def _question(run: Json, pages: list[Json]) -> Question:
    answers = [(page["description"] or "", str(page["data"])) for page in pages]
    return Question(_created(run), run["name"], str(run["parameters"].get("subject", "")), answers)


def _history(client: SyncPrefectClient, run_id: Any) -> Iterator[str | None]:
    of_run = {"flow_run_id": {"any_": [run_id]}}
    yield from (state.message for state in client.read_flow_run_states(run_id))
    for task in _all(client, "task_runs", task_runs=of_run, sort="ID_DESC"):
        yield (task["state"] or {}).get("message")
    yield from (log["message"] for log in _all(client, "logs", logs=of_run, sort="TIMESTAMP_ASC"))


def _blanked(censor: Censor, record: Json, *keys: str) -> Json | None:
    """These fields, if any of them changes."""
    fields = {key: record[key] for key in keys}
    blanked: Json = censor.blanked([Entry(_created(record), fields)])[0]
    return None if blanked == fields else blanked


def _exists(client: SyncPrefectClient, run_id: Any) -> bool:
    """The pages of a deleted run stay on the server."""
    with suppress(ObjectNotFound):
        return bool(client.read_flow_run(run_id))
    return False


def _all(client: SyncPrefectClient, things: str, **query: Any) -> Iterator[Json]:
    path: Any = f"/{things}/filter"
    offset = 0
    while found := client.request("POST", path, json=query | {"offset": offset}).json():
        offset += len(found)
        yield from found


def _created(record: Json) -> datetime:
    return datetime.fromisoformat(record["created"])
