"""The end of a retrain whose process cannot tell of it, as `danlu serve` sees it."""

import threading
import time
from contextlib import suppress
from contextvars import copy_context

from danlu import progress
from danlu.errors import DanluError
from flows.serving.served import Served
from tasks.retrain.attempts import ID_VARIABLE, Attempt

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 15, 3600


class WatchedRetrain:
    def __init__(self, served: Served) -> None:
        with suppress(DanluError):  # the run itself tells of a recipe that an edit has broken
            served = Served.read(served.path, served.overrides)
        self._attempt = Attempt(served.recipe)

    def environment(self) -> dict[str, str]:
        return {ID_VARIABLE: self._attempt.id}

    def call_off(self) -> None:
        self._attempt.end("called off")

    def tell_killed(self) -> bool:
        try:
            self._attempt.start(pid=None)  # in case it was killed before it could
            return self._attempt.tell_killed()
        except Exception as error:  # serving outlasts a workspace that is away
            progress.say(f"A killed retrain could not be recorded: {error}")
            return False

    def keep_telling_killed(self) -> None:
        """In the background, until the webhook takes it or a later retrain has told it."""

        def tell() -> None:
            pause = _FIRST_PAUSE_SECONDS
            while not self.tell_killed():
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

        threading.Thread(target=copy_context().run, args=[tell], daemon=True).start()
