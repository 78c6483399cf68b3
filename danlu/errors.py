"""Failures that are explained to the user, each with the exit status it gives the command."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

# s3fs raises a 503 as EBUSY.
_RETRYABLE_ERRNOS = {errno.EBUSY, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ESTALE}
_RETRYABLE_CLASSES = {"ClientPayloadError", "ConnectionError", "HTTPClientError"}


class DanluError(Exception):
    """A failure while running, told as its cause, its place and the fix."""

    exit_status = 1

    def __init__(self, cause: str, place: str = "", fix: str = "") -> None:
        # All three go to Exception so that the error survives the trip back from a worker.
        super().__init__(cause, place, fix)
        self.cause, self.place, self.fix = cause, place, fix

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.cause.strip()!r})"  # as Prefect's logs show it

    def __str__(self) -> str:
        labelled = (("", self.cause), ("  in: ", self.place), ("  fix: ", self.fix))
        return "\n".join(label + text for label, text in labelled if text)


class InputError(DanluError):
    """Bad usage or input. Running again cannot help until the user changes something."""

    exit_status = 2


class RetryableError(DanluError):
    """A fault, such as a lost engine, that may be gone at the next attempt."""


class DivergedError(DanluError):
    """Training has diverged. The same settings would do so again."""


def is_retryable(error: BaseException | None) -> bool:
    """Tells whether trying again may help, as after a lost process, connection or S3 server."""
    if error is None or isinstance(error, DanluError):
        return isinstance(error, RetryableError)
    if isinstance(error, ConnectionError | TimeoutError):
        return True
    if isinstance(error, OSError) and error.errno in _RETRYABLE_ERRNOS:
        return True
    # By name, since importing botocore and aiohttp is slow.
    families = {family.__name__ for family in type(error).__mro__}
    return bool(families & _RETRYABLE_CLASSES) or is_retryable(error.__cause__)


def suggest(word: str, known: Iterable[str]) -> str:
    """Words the fix for an unknown word: the nearest known one, or else all of them."""
    choices = sorted(known)
    if nearest := get_close_matches(word, choices, n=1):
        return f"did you mean `{nearest[0]}`?"
    return f"choose from {', '.join(choices)}" if choices else ""
