"""The Prefect server of a command: the user's own, or one that lasts as long as the run."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from importlib import import_module
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.processes import Child

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient

PASSWORD_FIX = (
    "set PREFECT_API_AUTH_STRING to the server's user:password. `danlu serve` prints its own, "
    "and keeps it in .danlu-serve/password"
)

_EMBEDDED = {
    "PREFECT_HOME": "{folder}",
    "PREFECT_SERVER_DATABASE_CONNECTION_URL": "sqlite+aiosqlite:///{folder}/prefect.db",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
}


def has_own_server() -> bool:
    return bool(os.environ.get("PREFECT_API_URL"))


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


@contextmanager
def prefect_server(meanwhile: Sequence[str] = ()) -> Iterator[None]:
    """Flows called in the block run on the server. Import them inside it, too.

    `meanwhile` are slow modules that are needed later, and are imported while a server starts.
    """
    # The terminal belongs to the command. Logs still go to the server.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with _own_server() if has_own_server() else _embedded_server(meanwhile):
        try:
            yield
        finally:
            _send_what_is_queued()


@contextmanager
def _own_server() -> Iterator[None]:
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if problem := client.api_healthcheck():
            fix = "start it, or unset PREFECT_API_URL to have Danlu start one"
            raise DanluError(f"cannot reach the Prefect server: {problem}", "PREFECT_API_URL", fix)
        if not is_admitted(client):
            which = "another" if os.environ.get("PREFECT_API_AUTH_STRING") else "a"
            cause = f"the Prefect server wants {which} password"
            raise InputError(cause, "PREFECT_API_URL", PASSWORD_FIX)
    yield


def is_admitted(client: "SyncPrefectClient") -> bool:
    from prefect.exceptions import PrefectHTTPStatusError

    try:
        client.read_flows(limit=1)
    except PrefectHTTPStatusError as error:
        if error.response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return False
        raise
    return True


@contextmanager
def _embedded_server(meanwhile: Sequence[str]) -> Iterator[None]:
    # Loopback is open to every user of the machine, hence a password.
    password = f"danlu:{secrets.token_urlsafe()}"
    environment = _EMBEDDED | {"PREFECT_SERVER_API_AUTH_STRING": password}
    with Child("Prefect", "flows.embedded_server", (), environment, grace_seconds=0) as server:
        with progress.track("Starting Prefect"):
            for module in ("prefect.flow_engine", *meanwhile):
                import_module(module)
            url = server.announcement()
        from prefect.settings import temporary_settings

        with temporary_settings({"api.url": url, "api.auth_string": password}):
            yield


def _send_what_is_queued() -> None:
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=10)
    EventsWorker.drain_all(timeout=10)
