"""A record of each retrain's start and end, by which one that was killed is told of, once.

The end says that there is nothing more to tell. So a killed retrain gets its end only when the
webhook has taken the news, and one that was down hears of it later.
"""

import os
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import psutil
from pydantic import Field

from danlu import progress
from danlu.io.store import Store
from danlu.recipe import Recipe
from danlu.storage.leases import leased
from danlu.storage.records import Record, now
from danlu.workspace import Workspace
from tasks.retrain import webhook

ID_VARIABLE = "DANLU_RETRAIN_ID"  # set by whoever watches the process

_CLOCK_SLACK_SECONDS = 2


class Start(Record):
    host: str = Field(default_factory=socket.gethostname)
    # Its id, and when it was created. None if it was gone before the start could be recorded.
    process: tuple[int, float] | None
    has_webhook: bool
    created: datetime = Field(default_factory=now)

    @property
    def is_running_here(self) -> bool:
        """A process that is suspended or swapped out loses its lease, and yet lives."""
        if self.process is None or self.host != socket.gethostname():
            return False
        pid, created = self.process
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            is_same = abs(process.create_time() - created) < _CLOCK_SLACK_SECONDS
            return is_same and process.status() != psutil.STATUS_ZOMBIE
        return False


class End(Record):
    how: Literal["by itself", "called off", "killed"]
    created: datetime = Field(default_factory=now)


@dataclass(frozen=True)
class Attempt:
    recipe: Recipe
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def start(self, pid: int | None) -> None:
        process = (pid, psutil.Process(pid).create_time()) if pid else None
        has_webhook = webhook.is_set(self.recipe.retrain)
        self._create("started", Start(process=process, has_webhook=has_webhook))

    def end(self, how: Literal["by itself", "called off"]) -> None:
        with suppress(Exception):  # a lost workspace must not hide how the retrain ended
            self._create("ended", End(how=how))

    def tell_killed(self) -> bool:
        """Unless it has an end. False if the webhook is still to hear of it."""
        recipe, records = self.recipe, _records(self.recipe)
        with leased(Workspace(recipe.workspace).store / f"leases/webhook/{recipe.name}"):
            if records.exists(f"ended/{self.id}.json"):
                return True
            start = Start.model_validate_json(records.read(f"started/{self.id}.json"))
            began = f"began on {start.host} at {start.created:%Y-%m-%d %H:%M:%S} UTC"
            progress.say(cause := f"The retrain that {began} was killed")
            is_due = start.has_webhook or webhook.is_set(recipe.retrain)
            if is_due and not webhook.tell_killed(recipe.retrain, recipe.name, cause):
                return False
            self._create("ended", End(how="killed"))
            return True

    def _create(self, folder: str, record: Record) -> None:
        Workspace(self.recipe.workspace).initialise()
        _records(self.recipe).create(f"{folder}/{self.id}.json", record.encode())


@contextmanager
def recorded(recipe: Recipe, is_called_off: Callable[[], bool]) -> Iterator[None]:
    attempt = Attempt(recipe, os.environ.get(ID_VARIABLE) or uuid.uuid4().hex)
    attempt.start(os.getpid())
    try:
        yield
    except Exception:
        attempt.end("by itself")
        raise
    except BaseException as stop:  # SIGTERM is a kill, unless it comes of a click on Cancel
        if isinstance(stop, KeyboardInterrupt) or is_called_off():
            attempt.end("called off")
        raise
    attempt.end("by itself")


def tell_of_killed(recipe: Recipe) -> None:
    """Only for the holder of the lock, which any other retrain without an end has lost."""
    records = _records(recipe)
    for file in sorted(set(records.names("started")) - set(records.names("ended"))):
        start = Start.model_validate_json(records.read(f"started/{file}"))
        if (
            not start.is_running_here
            and not Attempt(recipe, file.removesuffix(".json")).tell_killed()
        ):
            break


def _records(recipe: Recipe) -> Store:
    return Workspace(recipe.workspace).store / f"retrains/{recipe.name}"
