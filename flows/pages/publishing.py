"""Puts pages on the server, as artifacts of the current run."""

import re
import threading
from dataclasses import dataclass, field
from functools import cache
from typing import cast
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.runtime import flow_run

from danlu.storage import digest_of
from danlu.workspace import Workspace
from flows.pages.markdown import text
from flows.pages.stages import artifact_page, headline, summary_page
from tasks.core.runner import Outcome

_lock = threading.Lock()  # the variants of a study end side by side


@dataclass
class _Summary:
    outcomes: dict[str, Outcome] = field(default_factory=dict)  # by ref
    artifact: UUID | None = None


def publish(key: str, description: str, markdown: str) -> UUID:
    return cast(UUID, create_markdown_artifact(markdown, key, description))


def publish_stage(outcome: Outcome, workspace: Workspace) -> None:
    """Its own page, and the run's summary brought up to date."""
    ref = outcome.artifact.ref
    try:
        with _lock:
            summary = _summary_of(flow_run.id)
            if summary.outcomes.setdefault(str(ref), outcome) is outcome:
                own = artifact_page(outcome.artifact, workspace)
                publish(key_for(ref.kind, ref.name), headline(outcome), own)
                _update(summary, workspace)
    except Exception:  # the work must outlast a server that is briefly away
        get_run_logger().warning("The page of %s could not be published", ref, exc_info=True)


def key_for(kind: str, name: str = "") -> str:
    """Prefect lists the versions of a page under its key, which takes only a-z, 0-9 and `-`."""
    key = re.sub(r"[^a-z0-9]+", "-", f"{kind} {name}".lower()).strip("-")
    return key if name.isascii() else f"{key}-{digest_of(name)[:6]}"


@cache
def _summary_of(run: str) -> _Summary:
    """A retry of the run starts its pages afresh."""
    if flow_run.run_count > 1:
        of_run = ArtifactFilter.model_validate({"flow_run_id": {"any_": [run]}})
        with get_client(sync_client=True) as client:
            for artifact in client.read_artifacts(artifact_filter=of_run):
                if artifact.type == "markdown":
                    client.delete_artifact(artifact.id)
    return _Summary()


def _update(summary: _Summary, workspace: Workspace) -> None:
    outcomes = list(summary.outcomes.values())
    told = text(f"The whole run, up to {outcomes[-1].artifact.ref}")
    markdown = summary_page(outcomes, workspace)
    if summary.artifact is None:
        summary.artifact = publish("summary", told, markdown)
    else:
        with get_client(sync_client=True) as client:
            client.update_artifact(
                summary.artifact, ArtifactUpdate(data=markdown, description=told)
            )
