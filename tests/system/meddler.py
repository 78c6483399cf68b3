"""A proxy before the S3 server that lets a test meddle with whole requests and answers."""

import http.client
import re
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    status: int
    body: bytes
    headers: dict = field(default_factory=dict)
    breaks_after: int | None = None  # bytes of the body


def refusal(status, code):
    return Answer(status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode())


class Request(BaseHTTPRequestHandler):
    def pass_on(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with closing(http.client.HTTPConnection(self.server.upstream)) as connection:
            connection.request(self.command, self.path, body, dict(self.headers))
            answer = connection.getresponse()
            return Answer(answer.status, answer.read(), dict(answer.getheaders()))

    def _serve(self):
        if not (answer := self.server.fault_for(f"{self.command} {self.path}")(self)):
            return
        self.send_response_only(answer.status)
        own = {"Connection": "close"}
        if self.command != "HEAD":
            own["Content-Length"] = len(answer.body)
        for name, value in (answer.headers | own).items():
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        with suppress(OSError):
            self.end_headers()
            self.wfile.write(answer.body[: answer.breaks_after])

    protocol_version = "HTTP/1.1"
    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve  # noqa: N815 (the library's names)

    def handle(self):
        self.handle_one_request()


class Meddler(ThreadingHTTPServer):
    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Request)
        self.upstream, self.url = upstream, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.pending = [], []
        self._lock = threading.Lock()

    def on(self, pattern, fault, times=1):
        """`fault` takes a request whose first line matches, and answers it, or hangs up by None."""
        self.pending += [(pattern, fault)] * times

    def count(self, pattern):
        return sum(bool(re.search(pattern, line)) for line in self.requests)

    def fault_for(self, line):
        with self._lock:
            self.requests.append(line)
            for place, (pattern, _) in enumerate(self.pending):
                if re.search(pattern, line):
                    return self.pending.pop(place)[1]
        return Request.pass_on


@contextmanager
def meddling(upstream):
    with Meddler(upstream) as meddler:
        threading.Thread(target=meddler.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield meddler
        finally:
            meddler.shutdown()
