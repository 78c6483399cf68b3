"""What a run shows in Prefect: a page for each stage, and a summary of them all."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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

from danlu.display import markdown
from danlu.display.blocks import Blocks, Paragraph, Section, Span, plain
from danlu.storage import digest_of
from danlu.views.artifact import Outcome, artifact_page, run_summary, tally
from danlu.views.lineage import MOST_IN_A_CHART, lineage_graph
from danlu.workspace import Workspace

_SUMMARY_DEPTH = 2  # reaches this run's corpus, and spares a retrain all the months before
_BEFORE_VERDICT = " → "

_lock = threading.Lock()  # the variants of a study end side by side


@dataclass
class _Summary:
    outcomes: dict[str, Outcome] = field(default_factory=dict)  # by ref
    artifact: UUID | None = None


def publish(key: str, description: str, blocks: Blocks) -> UUID:
    page = create_markdown_artifact(markdown.render(blocks), key, markdown.text(description))
    return cast(UUID, page)  # a coroutine only in async code


def publish_stage(outcome: Outcome, workspace: Workspace) -> None:
    """Its own page, and the run's summary brought up to date."""
    artifact, ref = outcome.artifact, outcome.artifact.ref
    with _publishing(f"The page of {ref}"):
        summary = _summary_of(flow_run.id)
        if summary.outcomes.setdefault(str(ref), outcome) is outcome:
            description = f"{ref}: {plain(tally(artifact))}"
            publish(key_for(ref.kind, ref.name), description, artifact_page(artifact, workspace))
            _update(summary, workspace)


def publish_ending(workspace: Workspace, message: str = "", verdict: str = "") -> None:
    """Draws the summary again, since a champion moves only after the last stage.

    A verdict joins the run's name, which is all that the header of its page shows.
    """
    with _publishing("The end of the run"):
        if verdict:
            with get_client(sync_client=True) as client:
                name = client.read_flow_run(flow_run.id).name.partition(_BEFORE_VERDICT)[0]
                client.update_flow_run(flow_run.id, name=name + _BEFORE_VERDICT + verdict)
        if (summary := _summary_of(flow_run.id)).outcomes:
            _update(summary, workspace, message)


def summary_page(outcomes: list[Outcome], workspace: Workspace, message: str = "") -> Blocks:
    yield Paragraph(Span(message, "strong"))
    yield from run_summary(outcomes, workspace)
    if not any(each.artifact.ref.kind == "ablation" for each in outcomes):
        found = workspace.lineage(outcomes[-1].artifact.ref, depth=_SUMMARY_DEPTH)
        yield Section("Lineage", [lineage_graph(found, MOST_IN_A_CHART)])


def key_for(kind: str, name: str = "") -> str:
    """Prefect lists the versions of a page under its key, which takes only a-z, 0-9 and `-`."""
    key = re.sub(r"[^a-z0-9]+", "-", f"{kind} {name}".lower()).strip("-")
    return key if name.isascii() else f"{key}-{digest_of(name)[:6]}"


@contextmanager
def _publishing(what: str) -> Iterator[None]:
    try:
        with _lock:
            yield
    except Exception:  # the work must outlast a server that is briefly away
        get_run_logger().warning("%s could not be published", what, exc_info=True)


@cache
def _summary_of(run: str) -> _Summary:
    """A run that is retried or resumed starts its pages afresh."""
    of_run = ArtifactFilter.model_validate({"flow_run_id": {"any_": [run]}})
    with get_client(sync_client=True) as client:
        for artifact in client.read_artifacts(artifact_filter=of_run):
            if artifact.type == "markdown":
                client.delete_artifact(artifact.id)
    return _Summary()


def _update(summary: _Summary, workspace: Workspace, message: str = "") -> None:
    outcomes = list(summary.outcomes.values())
    told = f"The whole run, up to {outcomes[-1].artifact.ref}"
    page = summary_page(outcomes, workspace, message)
    if summary.artifact is None:
        summary.artifact = publish("summary", told, page)
    else:
        update = ArtifactUpdate(data=markdown.render(page), description=markdown.text(told))
        with get_client(sync_client=True) as client:
            client.update_artifact(summary.artifact, update)
