"""The process of Prefect's API, UI and scheduler, with the database in PREFECT_HOME.

Two middlewares add what Prefect's server lacks for use by a person on one machine.
"""

import asyncio
import os
import sys
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from prefect.server.api.server import create_app
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from danlu.io.store import Store
from danlu.processes import announce
from danlu.upkeep.servers import DATABASE
from flows.embedded_server import blank_database, run_app
from flows.server import PASSWORD_FIX
from flows.serving.hosting import listen

_SECONDS_BEFORE_ATTEMPTS = (0, 0.1, 0.2, 0.5, 1, 2)
_REFUSAL = {"exception_message": f"Unauthorized: {PASSWORD_FIX}"}


def _serve(host: str, port: int) -> None:
    os.umask(0o077)  # the database quotes documents
    home = Path(os.environ["PREFECT_HOME"])
    if not (home / DATABASE).exists():
        with suppress(OSError):
            Store(str(home)).create(DATABASE, blank_database().read_bytes())
    app = _explain_refusals(retry_when_busy(create_app()))
    listener = listen(host, port)
    asyncio.run(run_app(app, listener, lambda: announce(str(listener.getsockname()[1]))))


def retry_when_busy(app: ASGIApp) -> ASGIApp:
    """While a run writes to SQLite, Prefect may answer 503, and the UI would drop the click."""

    async def retrying(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            await app(scope, receive, send)
            return
        received: list[Message] = []
        for pause in _SECONDS_BEFORE_ATTEMPTS:
            await asyncio.sleep(pause)
            answer = await _attempt(app, scope, receive, received)
            if not answer or answer[0]["status"] != HTTPStatus.SERVICE_UNAVAILABLE:
                break
        for message in answer:
            await send(message)

    return retrying


async def _attempt(
    app: ASGIApp, scope: Scope, receive: Receive, received: list[Message]
) -> list[Message]:
    """The app's answer to a request, of which earlier attempts may have received a part."""
    unread, answer = list(received), list[Message]()

    async def replay() -> Message:
        if unread:
            return unread.pop(0)
        received.append(message := await receive())
        return message

    async def keep(message: Message) -> None:
        answer.append(message)

    try:
        await app(dict(scope), replay, keep)
    except Exception:  # Starlette raises what it has answered for
        if not answer or answer[0]["status"] != HTTPStatus.SERVICE_UNAVAILABLE:
            raise
    return answer


def _explain_refusals(app: ASGIApp) -> ASGIApp:
    """Prefect's clients print the body of a refusal, and Prefect's own says only "Unauthorized"."""

    async def explaining(scope: Scope, receive: Receive, send: Send) -> None:
        is_refused = False

        async def unless_refused(message: Message) -> None:
            nonlocal is_refused
            is_refused |= message.get("status") == HTTPStatus.UNAUTHORIZED
            if not is_refused:
                await send(message)

        await app(scope, receive, unless_refused if scope["type"] == "http" else send)
        if is_refused:
            await JSONResponse(_REFUSAL, HTTPStatus.UNAUTHORIZED)(scope, receive, send)

    return explaining


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
