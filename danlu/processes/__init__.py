"""Child processes that never outlive the run that started them."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

from danlu.errors import RetryableError

T = TypeVar("T")

_ANNOUNCEMENT = "announcement"


def announce(text: str) -> None:
    """Called in a child, to tell its parent that it is ready."""
    draft = Path(f"{_ANNOUNCEMENT}.draft")
    draft.write_text(text)
    draft.replace(_ANNOUNCEMENT)


class Child:
    """`python -m module` in a session of its own, started in an empty private folder.

    The folder keeps a user's `tasks.py` off the import path, and the session keeps Ctrl-C for
    the parent. A guardian ends the child and all its descendants once the parent lets go of it,
    by `close` or by dying, even of SIGKILL.

    `{folder}` in an argument or an environment value stands for the private folder.
    """

    def __init__(
        self,
        title: str,
        module: str,
        arguments: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        grace_seconds: float = 3,
    ) -> None:
        self.title = title
        self.folder = Path(tempfile.mkdtemp(prefix="danlu-"))
        # Without a name, so that it is readable after the guardian has removed the folder.
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        guardian = ["-m", "danlu.processes.guardian", str(self.folder), str(grace_seconds)]
        self._guardian = subprocess.Popen(
            [
                sys.executable,
                *guardian,
                sys.executable,
                "-m",
                module,
                *map(self._placed, arguments),
            ],
            cwd=self.folder,
            env=os.environ | {k: self._placed(v) for k, v in (environment or {}).items()},
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def _placed(self, text: str) -> str:
        return text.replace("{folder}", str(self.folder))

    @property
    def pid(self) -> int:
        """The guardian's process id; everything else descends from it."""
        return self._guardian.pid

    def output(self, last_bytes: int = 4000) -> str:
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), last_bytes, max(0, size - last_bytes))
        return tail.decode(errors="replace").strip()

    @property
    def status(self) -> int | None:
        """The exit status, once it has ended."""
        return self._guardian.poll()

    def require_alive(self) -> None:
        if (status := self.status) is not None:
            raise RetryableError(f"{self.title} ended with status {status}:\n{self.output()}")

    def wait_for(self, probe: Callable[[], T | None], seconds: float = 300) -> T:
        """The probe's first answer other than None. Fails at once if the child ends."""
        deadline = time.monotonic() + seconds
        while (answer := probe()) is None:
            self.require_alive()
            if time.monotonic() > deadline:
                raise RetryableError(
                    f"{self.title} was not ready in {seconds:g} s:\n{self.output()}"
                )
            time.sleep(0.05)
        return answer

    def announcement(self) -> str:
        """Waits for what the child gives to `announce`, such as its address."""
        note = self.folder / _ANNOUNCEMENT
        return self.wait_for(lambda: note.read_text() if note.exists() else None)

    def close(self) -> None:
        assert self._guardian.stdin is not None
        self._guardian.stdin.close()
        self._guardian.wait()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


__all__ = ["Child", "announce"]
