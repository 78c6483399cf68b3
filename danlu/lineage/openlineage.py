"""OpenLineage events, sent by the official client to a file or an endpoint."""

import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.lineage.graph import Direction, Graph, reach
from danlu.storage import Artifact, Ref, Registry

if TYPE_CHECKING:
    from openlineage.client.transport import Transport

_ENDPOINT = re.compile(r"(https?://[^/@?\s]+)(/[^?\s]*)?")
_USUAL_PATH = "/api/v1/lineage"
_RETRIES = {"total": 2, "connect": 2, "read": 2}  # a run waits for these


class Emitted(TypedDict):
    destination: str
    events: int


def emit_lineage(
    registry: Registry, destination: str, root: Ref | None, direction: Direction, depth: int | None
) -> Emitted:
    graph = Graph(registry)
    refs = reach([str(root)], graph.steps(direction), depth) if root else graph.entries
    oldest_first = sorted(registry.load_all(refs), key=lambda each: each.manifest.created)
    return Emitted(destination=destination, events=_send(registry, oldest_first, destination))


def announce(registry: Registry, artifact: Artifact, destination: str) -> None:
    """Sends the events of a new artifact. A destination that is down must not cost the run."""
    try:
        _send(registry, [artifact], destination)
    except DanluError as error:
        again = f"`danlu lineage {artifact.ref} --openlineage {destination}` sends them later"
        fix = error.fix if isinstance(error, InputError) else again
        progress.say(f"No OpenLineage events for {artifact.ref}: {error.cause}; {fix}")


def _send(registry: Registry, artifacts: Sequence[Artifact], destination: str) -> int:
    if not find_spec("openlineage"):
        fix = "install Danlu's `openlineage` extra: pip install '.[openlineage]'"
        raise InputError("the OpenLineage client is not installed", fix=fix)
    from danlu.lineage.events import events_of

    events = [event for artifact in artifacts for event in events_of(registry, artifact)]
    transport = _transport(destination)
    try:
        for event in events:
            transport.emit(event)
    except (OSError, RuntimeError) as error:
        fix = "check the destination, and OPENLINEAGE_API_KEY if it wants a key"
        raise DanluError(f"cannot send the events: {error}", destination, fix) from error
    finally:
        transport.close()
    return len(events)


def _transport(destination: str) -> "Transport":
    """Does without `OpenLineageClient`, whose own settings could add destinations and facets."""
    from openlineage.client.transport.file import FileConfig, FileTransport
    from openlineage.client.transport.http import HttpConfig, HttpTransport

    if address := _ENDPOINT.fullmatch(destination):
        server, path = address[1], (address[2] or "").rstrip("/")
        key = os.environ.get("OPENLINEAGE_API_KEY")
        auth = {"type": "api_key", "apiKey": key} if key else {}
        settings = {"url": server, "endpoint": path or _USUAL_PATH, "auth": auth, "retry": _RETRIES}
        return HttpTransport(HttpConfig.from_dict(settings))
    if "://" in destination:
        fix = "give a local file, or an http(s) URL with no credentials or query"
        raise InputError("events cannot be sent there", "openlineage", fix)
    file = Path(destination).expanduser().absolute()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.open("a").close()
    except OSError as error:
        raise InputError(f"cannot write here: {error}", str(file), "choose another path") from error
    return FileTransport(FileConfig(str(file), append=True))
