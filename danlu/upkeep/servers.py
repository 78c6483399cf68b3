"""Where `danlu serve` keeps pages about a workspace, so that a purge can find them."""

import os
import socket
from pathlib import Path

from danlu.storage import Registry, digest_of
from danlu.storage.records import Record

DEFAULT_STATE, DATABASE = ".danlu-serve", "prefect.db"

_FOLDER = "servers"


class StateFolder(Record):
    host: str
    path: str
    workspace: str  # a copy of the workspace has this record too, but not these pages

    @property
    def is_on_this_host(self) -> bool:
        return self.host == socket.gethostname()


def register(workspace: Registry, folder: Path) -> None:
    record = _here(workspace, folder).encode()
    if not workspace.store.exists(path := f"{_FOLDER}/{digest_of(record.decode())}.json"):
        workspace.store.create(path, record)


def state_folders(workspace: Registry) -> list[StateFolder]:
    """With the usual one beside the workspace, which may have been moved along with it."""
    records = workspace.store / _FOLDER
    found = [StateFolder.model_validate_json(records.read(name)) for name in records.names()]
    usual = Path(workspace.store.url).parent / DEFAULT_STATE
    if workspace.store.is_local and os.path.isdir(usual):  # noqa: PTH112 (Path's can raise)
        own = _here(workspace, usual)
        if all(each.is_on_this_host for each in found if each.path == own.path):
            found.append(own)
    found.sort(key=lambda each: each.workspace == workspace.store.url)
    return list({(each.host, each.path): each for each in found}.values())


def _here(workspace: Registry, folder: Path) -> StateFolder:
    path = os.fsencode(folder.resolve()).decode(errors="backslashreplace")
    return StateFolder(host=socket.gethostname(), path=path, workspace=workspace.store.url)
