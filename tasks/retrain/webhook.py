"""Tells a URL of verdicts and failures. The URL is a secret, so no message may quote it."""

import html
import json
import os
import time
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from danlu import progress
from danlu.errors import DanluError
from danlu.recipe.retrain import Retrain
from tasks.core.runner import GateRefusedError
from tasks.retrain.report import Report

_TIMEOUT_SECONDS, _PAUSE_SECONDS, _ATTEMPTS = 10, 1, 2


def tell_report(settings: Retrain, report: Report) -> None:
    _send(settings, report.message, {"event": "verdict"} | report.summary())


def tell_failure(settings: Retrain, name: str, error: Exception) -> None:
    if not isinstance(error, DanluError):
        error = DanluError(f"{type(error).__name__}: {error}")
    result = "gate refused" if isinstance(error, GateRefusedError) else "failed"
    _send(settings, f"The retrain stopped: {error}", _failure(name, result, error))


def tell_killed(settings: Retrain, name: str, cause: str) -> bool:
    """Whether the webhook took it."""
    fix = "see whether memory or time ran out. The next retrain goes on from what was finished"
    return _send(settings, f"{cause}.", _failure(name, "killed", DanluError(cause, fix=fix)))


def is_set(settings: Retrain) -> bool:
    return bool(_url(settings))


def _url(settings: Retrain) -> str:
    return os.environ.get(settings.webhook_variable, "").strip()


def _failure(name: str, result: str, error: DanluError) -> dict[str, Any]:
    told = {"cause": error.cause, "place": error.place, "fix": error.fix}
    return {"event": "failure", "name": name, "result": result, "error": told}


def _send(settings: Retrain, message: str, event: dict[str, Any]) -> bool:
    variable = settings.webhook_variable
    if not (url := _url(settings)):
        if "webhook_variable" in settings.model_fields_set:
            progress.say(f"No webhook was told, since {variable} is not set")
        return False
    # Chat services show `text`, and would obey a file named <!channel>.
    text = html.escape(f"{event['name']}: {message}", quote=False)
    if problem := _post(url, json.dumps({"text": text} | event).encode()):
        progress.say(f"The webhook in {variable} could not be told: {problem}")
    return not problem


def _post(url: str, body: bytes) -> str | None:
    if not url.lower().startswith(("http://", "https://")):
        return "it is not an http or https URL"
    for attempt in range(_ATTEMPTS):
        time.sleep(attempt * _PAUSE_SECONDS)
        try:
            request = Request(
                url, body, {"Content-Type": "application/json", "User-Agent": "danlu"}
            )
            urlopen(request, timeout=_TIMEOUT_SECONDS).close()
        except HTTPError as error:
            problem = f"it answered {error.code}"
            error.close()
        except Exception as error:  # whatever it is must not fail the retrain
            problem = type(getattr(error, "reason", error)).__name__
        else:
            return None
    return problem
