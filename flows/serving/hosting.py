"""The Prefect server of `danlu serve`: the user's own, or a lasting one with the UI."""

import errno
import ipaddress
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

from danlu import progress
from danlu.errors import InputError
from danlu.processes import Child
from flows.server import has_own_server, is_admitted, prefect_server, without_credentials
from flows.serving import state

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 4200

_PASSWORDS = ("PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING")
_DATABASES = ("PREFECT_SERVER_DATABASE_CONNECTION_URL", "PREFECT_API_DATABASE_CONNECTION_URL")
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_SETTINGS = {
    "PREFECT_SERVER_UI_API_URL": "/api",  # wherever the browser found the UI, tunnels included
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}


@dataclass(frozen=True)
class Hosting:
    """Where to start a server."""

    host: str
    port: int
    folder: Path  # of its database and password


@dataclass(frozen=True)
class Server:
    api: str
    ui: str
    environment: dict[str, str]  # what another process needs to reach it, beyond ours
    process: Child | None = None  # unless it is the user's own
    password: str | None = field(default=None, repr=False)  # only one that Danlu generated


def database_folder(hosting: Hosting) -> Path | None:
    """None if the server is the user's own, or is told to use a database of theirs."""
    return None if has_own_server() or any(map(os.environ.get, _DATABASES)) else hosting.folder


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OverflowError:
        raise InputError(f"{port} is not a port", "--port", "choose one up to 65535") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            fix = "stop what is using it, or choose another with --port"
            raise InputError(f"port {port} of {host} is in use", "--port", fix) from None
        fix = "give an address of this machine, and a port above 1023"
        raise InputError(f"cannot listen on {host}:{port}: {error}", "--host", fix) from None


@contextmanager
def own_server() -> Iterator[Server]:
    with prefect_server():
        from prefect.client.orchestration import SyncPrefectClient
        from prefect.settings import get_current_settings

        api = os.environ["PREFECT_API_URL"]
        if not _is_loopback(urlsplit(api).hostname or ""):
            with SyncPrefectClient(api) as stranger:
                if is_admitted(stranger):
                    raise InputError(
                        "the Prefect server is not on loopback, and lets anyone in",
                        "PREFECT_API_URL",
                        f"start it with {_PASSWORDS[0]}=user:password, and set {_PASSWORDS[1]}",
                    )
        ui = get_current_settings().ui_url or api
        yield Server(without_credentials(api), without_credentials(ui), {})


@contextmanager
def lasting_server(hosting: Hosting, before_start: Callable[[], None]) -> Iterator[Server]:
    """Prefect's clients reach it within the block."""
    given = _given_password()
    listen(hosting.host, hosting.port).close()
    with ExitStack() as running:
        running.enter_context(state.locked(hosting.folder))
        password = given or state.kept_password(hosting.folder)
        shared = {"PREFECT_HOME": str(hosting.folder)} | dict.fromkeys(_PASSWORDS, password)
        settings = _SETTINGS | shared | {"PREFECT_UI_STATIC_DIRECTORY": str(hosting.folder / "ui")}
        address = [hosting.host, str(hosting.port)]
        before_start()
        process = Child("Prefect", "flows.serving.ui_server", address, settings, grace_seconds=5)
        running.enter_context(process)
        with progress.track("Starting Prefect"):
            os.environ.update(shared)
            import_module("flows.serving.deployments")  # slow too, so done while the server starts
            host = _LOOPBACK_OF.get(hosting.host, hosting.host)
            ui = f"http://{f'[{host}]' if ':' in host else host}:{process.announcement()}"
        from prefect.settings import temporary_settings

        api, generated = f"{ui}/api", None if given else password
        with temporary_settings({"api.url": api, "api.auth_string": password}):
            yield Server(api, ui, {"PREFECT_API_URL": api}, process, generated)


def _given_password() -> str | None:
    for name in _PASSWORDS:
        if password := os.environ.get(name):
            return state.well_formed(password, name, "unset it, and one is generated")
    return None
