"""What Prefect's server lacks for use by a person on one machine."""

import asyncio
from http import HTTPStatus

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flows.server import PASSWORD_FIX

_SECONDS_BEFORE_ATTEMPTS = (0, 0.1, 0.2, 0.5, 1, 2)
_REFUSAL = {"exception_message": f"Unauthorized: {PASSWORD_FIX}"}


def patient(app: ASGIApp) -> ASGIApp:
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


def explaining_refusals(app: ASGIApp) -> ASGIApp:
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
