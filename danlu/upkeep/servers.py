"""Where `danlu serve` keeps pages about a workspace, so that a purge can find them."""

import os
import socket
from pathlib import Path

from danlu.storage import Registry, digest_of
from danlu.storage.records import Record

DEFAULT_STATE, DATABASE = ".danlu-serve", "prefect.db"

_FOLDER = "servers"


class StateFolder(Record):
    """The folder in which one `danlu serve` keeps its database."""

    host: str
    path: str
    workspace: str  # a copy of the workspace has this record too, but not these pages

    @property
    def is_on_this_host(self) -> bool:
        return self.host == socket.gethostname()


def register(registry: Registry, folder: Path) -> None:
    record = _here(registry, folder).encode()
    if not registry.store.exists(path := f"{_FOLDER}/{digest_of(record.decode())}.json"):
        registry.store.create(path, record)


def state_folders(registry: Registry) -> list[StateFolder]:
    """Lists the registered folders, and the usual one, which may have moved with the workspace."""
    records = registry.store / _FOLDER
    found = [StateFolder.model_validate_json(records.read(name)) for name in records.names()]
    usual = Path(registry.store.url).parent / DEFAULT_STATE
    if registry.store.is_local and os.path.isdir(usual):  # noqa: PTH112 (Path's can raise)
        own = _here(registry, usual)
        if all(each.is_on_this_host for each in found if each.path == own.path):
            found.append(own)
    found.sort(key=lambda each: each.workspace == registry.store.url)
    return list({(each.host, each.path): each for each in found}.values())


def _here(registry: Registry, folder: Path) -> StateFolder:
    path = os.fsencode(folder.resolve()).decode(errors="backslashreplace")
    return StateFolder(host=socket.gethostname(), path=path, workspace=registry.store.url)
