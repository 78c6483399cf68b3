import json
import os
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from jsonschema import Draft202012Validator

from danlu import progress
from danlu.lineage.openlineage import announce
from tests.histories import STORY


@pytest.fixture(scope="module")
def events(past, tmp_path_factory):
    path = tmp_path_factory.mktemp("events") / "new/events.jsonl"
    past.workspace.emit_openlineage(str(path))
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def endpoint():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.received.append((self.path, self.headers["Authorization"], event))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_events_are_valid_against_the_official_schema(events):
    if not (path := os.environ.get("DANLU_TEST_OPENLINEAGE_SCHEMA")):
        pytest.skip("set DANLU_TEST_OPENLINEAGE_SCHEMA to OpenLineage's spec/OpenLineage.json")
    formats = Draft202012Validator.FORMAT_CHECKER
    validator = Draft202012Validator(json.loads(Path(path).read_text()), format_checker=formats)
    assert not [error.message for event in events for error in validator.iter_errors(event)]
    assert not validator.is_valid(events[0] | {"run": {"runId": "1"}})


def test_each_run_starts_and_ends_and_a_refusal_fails_its_gate(events):
    runs = defaultdict(list)
    for event in events:
        runs[event["job"]["name"], event["run"]["runId"]].append(event["eventType"])
    odd = [(job, states) for (job, _), states in runs.items() if states != ["START", "COMPLETE"]]
    assert odd == [("news.model.gate", ["START", "FAIL"])]


def test_every_input_is_a_source_file_or_an_earlier_output(past, events):
    def versions(event, side):
        return {(d["name"], d["facets"]["version"]["datasetVersion"]) for d in event.get(side, [])}

    files = past.workspace.get("corpus/news").manifest.sources["text"]
    known = {(file.location, f"sha256:{file.sha256}") for file in files}
    for event in events:
        assert versions(event, "inputs") <= known
        known |= versions(event, "outputs")
    assert len(known) == len(files) + len(past.workspace.refs())
    assert STORY[:20] not in json.dumps(events)


def test_an_endpoint_gets_the_same_events_with_the_key(past, events, endpoint, ask, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_API_KEY", "key")
    status, _ = ask(past.workspace, "lineage", "corpus/news@1", "--openlineage", endpoint.url)
    assert status == 0
    assert endpoint.received == [("/api/v1/lineage", "Bearer key", each) for each in events[:4]]


def test_a_refusing_endpoint_fails_the_command_but_not_a_run(past, endpoint, ask):
    endpoint.status, said = 403, []
    assert ask(past.workspace, "lineage", "--openlineage", f"{endpoint.url}/own/path")[0] == 1
    assert endpoint.received[0][0] == "/own/path"
    with progress.listening(SimpleNamespace(said=said.append)):
        announce(past.workspace, past.workspace.get("model/news@3"), endpoint.url)
    assert "403" in said[0]
