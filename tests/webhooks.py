"""A webhook on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class Webhook(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.events, self.status = [], 200
        self.url = f"http://127.0.0.1:{self.server_port}/s3cret"

    def killed(self):
        """The name in each event that tells of a kill."""
        return [each["name"] for each in self.events if each["result"] == "killed"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if (status := self.server.status) == 200:
            self.server.events.append(event)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def running_webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
