"""Dumps, crawls and a web site for the tests of the Reddit source."""

import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from types import SimpleNamespace
from uuid import uuid4

from warcio import StatusAndHeaders, WARCWriter

from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from tasks.core.stage import Job
from tasks.corpus import reddit
from tasks.corpus.reddit.parts import build_parts
from tests.support import make_recipe, prose

JANUARY_2020 = 1_577_836_800
IN_PROCESS = SimpleNamespace(map=lambda _, function, items: [function(item) for item in items])


def post(id, url, score=5, day=0, **fields):
    created = JANUARY_2020 + day * 86_400
    return {
        "id": id,
        "url": url,
        "score": score,
        "created_utc": created,
        "subreddit": "news",
        **fields,
    }


def html(seed):
    article = f"<article><p>{prose(seed)}</p></article>"
    return f"<html><body><nav><a href='/'>Home</a></nav>{article}</body></html>".encode()


def page(seed, **headers):
    return 200, {"Content-Type": "text/html; charset=utf-8"} | headers, html(seed)


def redirect(target):
    return 301, {"Location": target}, b""


def write_warc(path, answers):
    """From `{url: (status, headers, body)}`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer = WARCWriter(file, gzip=True)
        for url, (status, headers, body) in answers.items():
            head = StatusAndHeaders(f"{status} X", list(headers.items()), protocol="HTTP/1.1")
            record = writer.create_warc_record(
                url, "response", BytesIO(body), len(body), http_headers=head
            )
            writer.write_record(record)


def reddit_source(folder, **keys):
    source = {"name": "web", "format": "reddit", "path": "dumps"} | keys
    return make_recipe(folder, corpus={"sources": [source]}).corpus.sources[0]


def parts_in(folder, engines=IN_PROCESS, workspace=None, **keys):
    source, workspace = reddit_source(folder, **keys), Workspace(workspace or f"{folder}/workspace")
    files = reddit.source_files(source, ChecksumMemo(workspace, "test"), "corpus.sources.0.path")
    output, work, cache = (workspace.store / name for name in ("out", uuid4().hex, "cache"))
    return build_parts(source, Job({}, files, {}, None, output, work, cache, engines))


def records_in(folder, engines=IN_PROCESS, **keys):
    return [record for part in parts_in(folder, engines, **keys) for record in part.read()]


def fates(records):
    return {record.id: record.reason or "kept" for record in records}


class Site(ThreadingHTTPServer):
    """Answers are `(status, headers, body)`, or a list of them to give in turn. A body may be a
    function that yields its pieces."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.requests = {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    @property
    def hits(self):
        return Counter(request.path for request in self.requests)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        seen = SimpleNamespace(path=self.path, headers=self.headers, time=time.monotonic())
        self.server.requests.append(seen)
        answer = self.server.answers.get(self.path, (404, {}, b""))
        status, headers, body = answer.pop(0) if isinstance(answer, list) else answer
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in body() if callable(body) else [body]:
                self.wfile.write(piece)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
