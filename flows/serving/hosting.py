"""The Prefect server of `danlu serve`: the user's own, or one that it starts, with the UI.

One that it starts keeps its database, and the password that guards it, in the state folder.
Prefect reads its settings when it is imported, so this module imports it late.
"""

import errno
import fcntl
import ipaddress
import os
import secrets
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
from danlu.upkeep.servers import DATABASE
from flows.server import has_own_server, is_admitted, prefect_server, without_credentials

_PASSWORDS = ("PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING")
_DATABASES = ("PREFECT_SERVER_DATABASE_CONNECTION_URL", "PREFECT_API_DATABASE_CONNECTION_URL")
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_SETTINGS = {
    "PREFECT_SERVER_UI_API_URL": "/api",  # wherever the browser found the UI, tunnels included
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}
_OWNER_ONLY = 0o600


@dataclass(frozen=True)
class ServerOptions:
    """Where to start a server, unless PREFECT_API_URL names one."""

    host: str
    port: int
    state: Path

    @property
    def password_file(self) -> Path:
        return self.state / "password"

    @property
    def database_folder(self) -> Path | None:
        """None if the server is the user's own, or is told to use a database of theirs."""
        return None if has_own_server() or any(map(os.environ.get, _DATABASES)) else self.state


@dataclass(frozen=True)
class Server:
    api: str
    ui: str
    environment: dict[str, str]  # what another process needs to reach it, beyond ours
    process: Child | None = None  # unless it is the user's own
    password: str | None = field(default=None, repr=False)  # only one that Danlu generated


@contextmanager
def own_server() -> Iterator[Server]:
    """Connects to the server of PREFECT_API_URL, unless it lets strangers in."""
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
def started_server(options: ServerOptions, before_start: Callable[[], None]) -> Iterator[Server]:
    """Starts a server, which Prefect's clients reach within the block."""
    given = _given_password()
    listen(options.host, options.port).close()
    with ExitStack() as running:
        running.enter_context(locked_state(options))
        password = given or stored_password(options.password_file)
        shared = {"PREFECT_HOME": str(options.state)} | dict.fromkeys(_PASSWORDS, password)
        settings = _SETTINGS | shared | {"PREFECT_UI_STATIC_DIRECTORY": str(options.state / "ui")}
        address = [options.host, str(options.port)]
        before_start()
        process = Child("Prefect", "flows.serving.ui_server", address, settings, grace_seconds=5)
        running.enter_context(process)
        with progress.track("Starting Prefect"):
            os.environ.update(shared)
            import_module("flows.serving.dispatcher")  # slow too, so done while the server starts
            host = _LOOPBACK_OF.get(options.host, options.host)
            ui = f"http://{f'[{host}]' if ':' in host else host}:{process.announcement()}"
        from prefect.settings import temporary_settings

        api, generated = f"{ui}/api", None if given else password
        with temporary_settings({"api.url": api, "api.auth_string": password}):
            yield Server(api, ui, {"PREFECT_API_URL": api}, process, generated)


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
def locked_state(options: ServerOptions) -> Iterator[None]:
    """Makes the state folder if need be, and its secrets private even if the folder is shared."""
    folder = options.state
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(folder.iterdir()):  # it lies beside a recipe, often in a repository
            (folder / ".gitignore").write_text("*\n")
        for secret in (*folder.glob(f"{DATABASE}*"), *folder.glob(options.password_file.name)):
            secret.chmod(_OWNER_ONLY)
        lock = (folder / "lock").open("w")
    except OSError as error:
        cause = f"cannot keep a database here: {error.strerror}"
        raise InputError(cause, str(folder), "choose another folder with --state") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fix = "give all the recipes to one, or choose another folder with --state"
            raise InputError("another `danlu serve` uses this database", str(folder), fix) from None
        yield


def stored_password(file: Path) -> str:
    """Returns the password in the file, generating it on first use. The folder must be locked."""
    file.touch(_OWNER_ONLY)
    if not (password := file.read_text(errors="replace").strip()):
        password = f"danlu:{secrets.token_hex(16)}"
        file.write_text(f"{password}\n")
    return _well_formed(password, str(file), "delete the file, and another is generated")


def _given_password() -> str | None:
    for name in _PASSWORDS:
        if password := os.environ.get(name):
            return _well_formed(password, name, "unset it, and one is generated")
    return None


def _well_formed(password: str, place: str, fix: str) -> str:
    if not (password.isascii() and password.isprintable() and all(password.partition(":"))):
        raise InputError("the password is not user:password, in ASCII", place, fix)
    return password


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
