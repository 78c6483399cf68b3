from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from starlette.testclient import TestClient

from flows.serving.ui_server import retry_when_busy


def test_a_click_outlasts_a_busy_database():
    bodies = []

    async def create(request):
        bodies.append(await request.body())
        if len(bodies) < 3:
            raise RuntimeError("database is locked")
        return Response("made", 201)

    app = Starlette(
        routes=[Route("/create_flow_run", create, methods=["POST"])],
        exception_handlers={Exception: lambda *_: Response("busy", 503)},
    )
    answer = TestClient(retry_when_busy(app)).post("/create_flow_run", content=b"form")
    assert (answer.status_code, answer.text, bodies) == (201, "made", [b"form"] * 3)
