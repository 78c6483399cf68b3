"""Sources at URLs, on real servers on loopback."""

import base64
import gzip
import hashlib
import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from danlu import DanluError, InputError, Workspace
from danlu.datasets.files import read_text
from danlu.errors import RetryableError
from danlu.recipe.sources import Source
from danlu.storage.sources import ChecksumMemo, find_files, require_unchanged
from tasks.corpus.readers.files import read_records
from tests.support import make_recipe, prose

SECRET = "p@ss/w0rd"
TEXTS = {
    "a.jsonl.gz": "from JSON Lines",
    "b.parquet": "from Parquet",
    "年 1/故乡.md": "深冬时节。",
}


class Site(SimpleHTTPRequestHandler):
    """Python's own, which serves no ranges; behind a password under /private."""

    def send_head(self):
        if self.command == "GET":
            self.server.fetched.append(self.path)
        login = base64.b64encode(f"me:{SECRET}".encode()).decode()
        is_known = login in self.headers.get("Authorization", "") or "token=good" in self.path
        if self.path.startswith("/private") and not is_known:
            return self.send_error(403)
        return super().send_head()

    def translate_path(self, path):
        self.directory = str(self.server.folder)
        return super().translate_path(path.removeprefix("/private"))

    def send_header(self, keyword, value):
        if keyword not in self.server.withheld:
            super().send_header(keyword, value)

    def log_message(self, *_):
        pass


class Hub(Site):
    """As much of the Hub's API as reading a data set takes."""

    def send_head(self):
        path = unquote(self.path.partition("?")[0])
        if "/resolve/main/" in path:
            self.server.fetched.append(path)
            content = (self.server.folder / path.partition("/resolve/main/")[2]).read_bytes()
            if "locked" in path:
                return self.answer(403, b"{}")
            if "Range" not in self.headers:
                return self.answer(200, content)
            start, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            return self.answer(206, content[start : last + 1])
        if not path.startswith("/api/datasets/us/news"):
            return self.answer(404, b"{}", "RepoNotFound")
        if "/tree/main" not in path:
            return self.answer(200, b'{"id": "us/news"}')
        folder = self.server.folder / path.partition("/tree/main")[2].lstrip("/")
        if not folder.is_dir():
            return self.answer(404, b"{}", "EntryNotFound")
        return self.answer(200, json.dumps([*map(self.entry, folder.iterdir())]).encode())

    def entry(self, path):
        content = path.read_bytes() if path.is_file() else b""
        digest, size = hashlib.sha256(content).hexdigest(), len(content)
        lfs = {"oid": digest, "size": size, "pointerSize": 1} if path.suffix == ".parquet" else None
        kind, name = "file" if path.is_file() else "directory", path.relative_to(self.server.folder)
        return {"type": kind, "path": str(name), "size": size, "oid": digest[:40], "lfs": lfs}

    def answer(self, status, body, error=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Error-Code", error)
        self.end_headers()
        return io.BytesIO(body)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "news" / "年 1").mkdir(parents=True)
    (folder / "故乡.md").write_text("深冬时节。")
    (folder.parent / "a.jsonl.gz").write_bytes(gzip.compress(b'{"text": "from JSON Lines"}\n'))
    pq.write_table(pa.table({"text": ["from Parquet"]}), folder.parent / "b.parquet")
    return folder.parent


@pytest.fixture
def site(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.folder, server.fetched, server.withheld = folder, [], ()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def memo(tmp_path):
    return ChecksumMemo(Workspace(tmp_path / "workspace"), "news")


def texts(path, memo):
    source = Source(name="news", path=path)
    files = memo.source_files(source.path, "path")
    return {file.name: record.text for file in files for record in read_records(file, source)}


def test_a_web_servers_files_folders_and_globs(site, memo):
    assert texts(site.url, memo) == TEXTS
    assert texts(f"{site.url}/*.parquet", memo) == {"b.parquet": "from Parquet"}
    assert texts(f"{site.url}/年 1/", memo) == {"故乡.md": "深冬时节。"}
    assert texts(f"{site.url}/b.parquet?download=true", memo) == {"b.parquet": "from Parquet"}
    with pytest.raises(InputError, match="does not exist"):
        texts(f"{site.url}/c.txt", memo)


def test_a_file_of_many_blocks_needs_no_ranges_and_no_length(site, memo, folder):
    (folder / "long.txt").write_text(long := prose(1) * 20_000)
    assert read_text(f"{site.url}/long.txt") == long
    site.withheld = ["Content-Length"]
    assert memo.source_files(f"{site.url}/long.txt", "")[0].size == len(long)


def test_a_download_that_breaks_off_is_tried_again_and_not_called_damage(site, folder):
    class Breaking(Site):
        def copyfile(self, source, target):
            target.write(source.read(300_000))

    (folder / "long.txt.gz").write_bytes(gzip.compress(prose(1).encode() * 5000, 0))
    (file,) = find_files(f"{site.url}/long.txt.gz", "")
    site.RequestHandlerClass = Breaking
    with pytest.raises(RetryableError, match=r"cannot read http://.*long\.txt\.gz"):
        list(read_records(file, Source(name="news", path=file.location)))


def test_a_busy_server_is_no_fault_of_the_input(site):
    class Busy(Site):
        def send_head(self):
            self.send_error(429)

    site.RequestHandlerClass = Busy
    with pytest.raises(RetryableError, match="429"):
        find_files(f"{site.url}/b.parquet", "")


def test_other_protocols(folder, memo, monkeypatch):
    monkeypatch.chdir(folder.parent)
    with zipfile.ZipFile("all.zip", "w") as archive:
        for name in TEXTS:
            archive.write(folder / name, name)
            fsspec.filesystem("memory").pipe(f"/{folder.parent.name}/{name}", archive.read(name))
    for path in (folder.as_uri(), "zip://::all.zip", f"memory://{folder.parent.name}"):
        assert texts(path, memo) == TEXTS
    assert texts("zip://*/*.md::all.zip", memo) == {"年 1/故乡.md": "深冬时节。"}
    assert texts("zip://b.parquet::all.zip", memo) == {"b.parquet": "from Parquet"}


def read_from_the_hub(folder):
    from huggingface_hub import HfFileSystem, hf_hub_url

    for url in (HfFileSystem().endpoint, hf_hub_url("us/news", "a.txt")):
        assert url.startswith("http://127.0.0.1:")  # before any request could go elsewhere
    memo = ChecksumMemo(Workspace(folder.parent / "workspace"), "news")
    (large,) = memo.source_files("hf://datasets/us/news/*.parquet", "")
    assert large.sha256 == memo.source_files(f"{folder}/b.parquet", "")[0].sha256
    assert texts("hf://datasets/us/news", memo) == TEXTS
    (folder / "年 1/故乡.md").write_text("深秋时节。")
    assert texts("hf://datasets/us/news/年 1", memo) == {"故乡.md": "深秋时节。"}
    with pytest.raises(InputError, match="hf://datasets/us/gone does not exist"):
        texts("hf://datasets/us/gone", memo)
    (folder / "locked.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match=r"cannot read hf://datasets/us/news/locked.parquet: 403"):
        texts("hf://datasets/us/news/locked.parquet", memo)


def test_a_data_set_on_the_hub(site, folder):
    site.RequestHandlerClass = Hub
    hub = {"HF_ENDPOINT": site.url, "HF_HUB_OFFLINE": "0", "HF_HOME": str(folder.parent)}
    # The library reads these as it is imported, so this takes a process of its own.
    command = [sys.executable, "-m", "tests.tasks.corpus.readers.test_url_sources", folder]
    subprocess.run(command, cwd=Path(__file__).parents[4], env=os.environ | hub, check=True)
    assert not site.fetched[0].endswith(".parquet")  # its checksum came with the listing


@pytest.mark.parametrize(("withheld", "downloads"), [([], 1), (["Last-Modified"], 2)])
def test_a_change_is_seen_whatever_the_server_tells(site, folder, memo, withheld, downloads):
    site.withheld, path, url = withheld, folder / "a.txt", f"{site.url}/a.txt"
    path.write_text("one")
    os.utime(path, (1e9, 1e9))
    (first,) = memo.source_files(url, "")
    assert (memo.source_files(url, ""), len(site.fetched)) == ([first], downloads)
    seen = {first.sha256}
    for text in ("two", "six"):  # as long, and within one second
        path.write_text(text)
        seen.add(memo.source_files(url, "")[0].sha256)
    assert len(seen) == 3
    with pytest.raises(DanluError, match="changed during the run"):
        require_unchanged(first)


@pytest.mark.parametrize(
    "url",
    [
        "https://me:hunter2@example.org/a.jsonl",
        "https://hunter2@example.org/a.jsonl",
        "https://example.org/a.jsonl?v=1&X-Amz-Signature=hunter2",
        "https://example.org/a.jsonl?t=hunter2hunter2hunter2",
        "zip://a.txt::sftp://me:hunter2@example.org/a.zip",
    ],
)
def test_a_secret_in_a_url_is_refused_without_being_repeated(tmp_path, url):
    with pytest.raises(InputError, match=r"\$\{NAME\}") as refusal:
        make_recipe(tmp_path, corpus={"sources": [{"name": "news", "path": url}]})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("form", "right"),
    [
        ("http://me:${KEY}@HOST/private/b.parquet", SECRET),
        ("http://HOST/private/b.parquet?${KEY}", "token=good"),
    ],
)
def test_a_secret_from_the_environment_is_used_and_never_told(site, memo, monkeypatch, form, right):
    url = form.replace("HOST", site.url.removeprefix("http://"))
    with pytest.raises(InputError, match="KEY is not set"):
        texts(url, memo)
    monkeypatch.setenv("KEY", right)
    assert texts(url, memo) == {"b.parquet": "from Parquet"}
    assert memo.source_files(url, "")[0].location == url
    monkeypatch.setenv("KEY", "token=hunter2")
    with pytest.raises(InputError, match="403") as refusal:
        texts(url, memo)
    assert "hunter2" not in str(refusal.value)
    assert refusal.value.__cause__ is None


def test_a_protocol_that_cannot_be_used_says_why(monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(InputError, match="needs the package gcsfs"):
        find_files("gs://bucket/news", "path")
    with pytest.raises(InputError, match="did you mean `https`"):
        find_files("htps://127.0.0.1/news", "path")


if __name__ == "__main__":
    read_from_the_hub(Path(sys.argv[1]))
