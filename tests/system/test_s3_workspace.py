import os
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import unquote

import pytest
from s3fs import S3FileSystem

from danlu.errors import DanluError, InputError, RetryableError
from danlu.io.s3 import RetryingS3
from danlu.io.store import Store, filesystem
from danlu.storage import Manifest, champions, node_cache
from danlu.storage.leases import leased
from danlu.storage.node_cache import local_file
from danlu.storage.records import Amendment
from danlu.storage.sources import ChecksumMemo, find_files
from danlu.workspace import Workspace
from tests.command import danlu
from tests.histories import made
from tests.system.meddler import Answer, meddling, refusal

LARGE = random.Random(0).randbytes(11 << 20)
PART = 5 << 20  # the least that S3 allows


@pytest.fixture
def direct(s3_server):
    """The server itself, as another machine reaches it."""
    return S3FileSystem(endpoint_url=os.environ["AWS_ENDPOINT_URL"], use_listings_cache=False)


@pytest.fixture
def proxy(s3_bucket, direct, monkeypatch):
    with meddling(direct.endpoint_url.removeprefix("http://")) as meddler:
        monkeypatch.setenv("AWS_ENDPOINT_URL", meddler.url)
        monkeypatch.setenv("DANLU_S3_OUTAGE_SECONDS", "30")
        RetryingS3.clear_instance_cache()
        yield meddler
    RetryingS3.clear_instance_cache()


def lose_the_answer(request):
    request.pass_on()


def break_off(after):
    return lambda request: replace(request.pass_on(), breaks_after=after)


def refuse(status, code):
    def answer(request):
        request.rfile.read(int(request.headers.get("Content-Length", 0)))
        return refusal(status, code)

    return answer


def test_one_of_many_racers_creates_a_record(s3_bucket):
    store = Store(s3_bucket)
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: store.create("race.json", str(n).encode()), range(8)))
    assert won.count(True) == 1
    assert store.read_json("race.json") == won.index(True)


def test_racing_commits_get_distinct_numbers(s3_bucket):
    workspace = Workspace(f"{s3_bucket}/丹炉 [1]")
    workspace.initialise()

    def commit(n):
        fields = {"fingerprint": f"f{n % 3}", "content": "", "folder": f"data/{n}"}
        return workspace.commit(Manifest(kind="corpus", stage_version=1, **fields), "新闻")

    with ThreadPoolExecutor(6) as pool:
        artifacts = list(pool.map(commit, range(6)))
    assert artifacts[:3] == artifacts[3:]
    assert [a.ref.number for a in workspace.artifacts()] == [1, 2, 3]


def test_removing_a_folder_spares_its_namesakes(s3_bucket):
    store = Store(s3_bucket)
    for path in ("work/a/1", "work/a/deep/2", "work/ab/3", "work/a.json"):
        store.write(path, b"x")
    store.remove("work/a")
    assert store.walk() == ["work/a.json", "work/ab/3"]
    store.remove("work/a.json")
    assert store.walk() == ["work/ab/3"]


def test_sources_are_found_and_an_edit_is_noticed(s3_bucket):
    store, memo = Store(s3_bucket), ChecksumMemo(Workspace(f"{s3_bucket}/workspace"), "test")
    for path in ("text/a.txt", "text/b.md", "text/deep/c.txt"):
        store.write(path, b"one")
    assert [f.name for f in find_files(f"{s3_bucket}/text", "")] == ["a.txt", "b.md", "deep/c.txt"]
    (before,) = memo.source_files(f"{s3_bucket}/text/*.txt", "")
    store.write("text/a.txt", b"two")
    (after,) = memo.source_files(f"{s3_bucket}/text/*.txt", "")
    assert before.sha256 != after.sha256
    with pytest.raises(InputError, match="no file matches"):
        find_files(f"{s3_bucket}/text/*.csv", "")


def test_wrong_credentials_are_explained(s3_bucket):
    result = danlu("ls", "--workspace", s3_bucket, AWS_SECRET_ACCESS_KEY="not-the-secret")
    assert result.status == 2
    assert "AWS credentials" in result.stderr
    assert "not-the-secret" not in result.stderr


def test_a_write_whose_answer_is_lost_is_recorded_once(s3_bucket, proxy):
    workspace = Workspace(f"{s3_bucket}/丹炉")
    for folder in ("champions/news/3", "champions/news/4", "amendments/.*/1", "names/model/news/2"):
        proxy.on(f"PUT .*/{folder}.json", lose_the_answer)
    proxy.on("PUT .*/leases/a/1.json", lose_the_answer)
    models = [made(workspace, "model", "news") for _ in range(3)]
    moves = [champions.promote(workspace, "news", model) for model in models]
    moves.append(champions.roll_back(workspace, "news"))
    assert champions.moves(workspace, "news") == moves
    assert [model.ref.number for model in models] == [1, 2, 3]
    workspace.amend(models[0], Amendment(how="redacted", files={}))
    assert len(workspace.get("model/news@1").amendments) == 1
    with leased(workspace.store / "leases/a", queue=False):
        assert workspace.store.numbers("leases/a") == [1]
    assert not proxy.pending


def test_a_rival_who_wrote_the_same_bytes_is_not_taken_for_oneself(s3_bucket, proxy):
    store, won = Store(s3_bucket), []
    proxy.on("PUT .*/race.json", lambda _: won.append(store.create("race.json", b"same")))
    won.append(store.create("race.json", b"same"))
    assert won == [True, False]


def test_a_rollback_that_may_have_been_recorded_says_so(s3_bucket, proxy, monkeypatch):
    workspace = Workspace(s3_bucket)
    for _ in range(2):
        champions.promote(workspace, "news", made(workspace, "model", "news"))
    monkeypatch.setenv("DANLU_S3_OUTAGE_SECONDS", "0")
    proxy.on("PUT .*/champions/", lose_the_answer, times=99)
    with pytest.raises(DanluError, match="may or may not be recorded") as raised:
        champions.roll_back(workspace, "news")
    assert "danlu champions news" in raised.value.fix


@pytest.mark.parametrize("way", ["ignores", "refuses"])
def test_a_server_without_create_only_writes_is_refused_first(s3_bucket, proxy, direct, way):
    def ignore(request):
        direct.rm_file(unquote(request.path[1:]))
        return request.pass_on()

    direct.pipe_file(f"{s3_bucket}/old/champions/news/1.json", b"first")
    direct.pipe_file(f"{s3_bucket}/old/danlu-workspace.json", b'{"format_version": 1}')
    before = direct.find(s3_bucket)
    proxy.on("PUT ", ignore if way == "ignores" else refuse(400, "NotImplemented"), times=99)
    old = Workspace(f"{s3_bucket}/old")
    for write in (
        Workspace(f"{s3_bucket}/new").initialise,
        old.initialise,
        lambda: old.store.create("champions/news/1.json", b"second"),
    ):
        with pytest.raises(InputError, match="does not honour If-None-Match"):
            write()
    assert direct.find(s3_bucket) == before
    assert old.store.read("champions/news/1.json") == b"first"


def test_a_listing_is_whole_or_stops_the_run(s3_bucket, proxy, direct):
    names = [f"{number:04}.txt" for number in range(1003)]
    direct.pipe({f"{s3_bucket}/text/{name}": b"x" for name in names}, batch_size=16)
    store, first_pages = Store(f"{s3_bucket}/text"), []

    def pass_for_whole(request):
        answer = request.pass_on()
        return replace(answer, body=answer.body.replace(b">true</IsTr", b">false</IsTr"))

    def remember(request):
        first_pages.append(request.pass_on())
        return first_pages[-1]

    def write_meanwhile(request):
        direct.pipe_file(store.locate("0999a.txt"), b"x")
        answer = request.pass_on()
        direct.rm_file(store.locate("0999a.txt"))
        return answer

    proxy.on("GET .*list-type", remember)
    proxy.on("start-after", write_meanwhile)
    assert store.names() == store.walk() == names
    empty = Answer(200, re.sub(rb"<Contents>.*</Contents>|true", b"", first_pages[0].body))
    for pattern, fault, told in [
        ("continuation-token", lambda _: empty, "leaves out text/1000.txt"),  # as SeaweedFS 4.09
        ("continuation-token", lambda _: first_pages[0], "the same files"),  # it does this too
        ("GET (?!.*start-after).*list-type", pass_for_whole, "leaves out text/1000.txt"),
    ]:
        proxy.pending.clear()
        proxy.on(pattern, fault, times=99)
        for look in (store.walk, lambda: find_files(store.url, "corpus.sources")):
            with pytest.raises(InputError, match=told):
                look()


def test_refusals_that_pass_are_waited_out_and_others_are_not(s3_bucket, proxy):
    store = Store(s3_bucket)
    for status, code in [
        (400, "RequestTimeout"),
        (400, "IncompleteBody"),
        (409, "OperationAborted"),
        (409, "ConditionalRequestConflict"),
    ]:
        proxy.on(f"PUT .*/{code}", refuse(status, code))
        proxy.on(f"GET .*/{code}", refuse(status, code))
        assert store.create(code, b"x")
        assert store.read(code) == b"x"
    assert not proxy.pending
    proxy.on("PUT .*/denied", refuse(403, "AccessDenied"))
    with pytest.raises(PermissionError):
        store.write("denied", b"x")


def test_a_body_that_keeps_breaking_off_is_read_whole(s3_bucket, proxy, tmp_path):
    store, fs = Store(s3_bucket), filesystem(s3_bucket)
    checksum = store.write("large", LARGE)

    def download(**options):
        fs.get_file(store.locate("large"), str(tmp_path / "large"), **options)
        return (tmp_path / "large").read_bytes()

    for is_read_whole in (
        lambda: store.read("large") == LARGE,
        lambda: store.checksum("large") == checksum,
        lambda: store.read_ranges([("large", 7, 10**7)]) == [LARGE[7 : 10**7]],
        lambda: download() == LARGE,
        lambda: download(chunksize=PART) == LARGE,  # in parts, as a file over 50 MB is
    ):
        proxy.on("GET .*/large", break_off(2 << 20), times=4)
        assert is_read_whole()
        assert not proxy.pending


def test_a_broken_read_never_joins_two_versions(s3_bucket, proxy, direct):
    store = Store(s3_bucket)

    def replace_it(request):
        answer = request.pass_on()
        direct.pipe_file(store.locate("file"), b"new" * (len(answer.body) // 3))
        return replace(answer, breaks_after=len(answer.body) // 2)

    store.write("file", b"old" * 9)
    proxy.on("GET .*/file", replace_it)
    assert store.read("file") == b"new" * 9
    store.write("file", LARGE)
    proxy.on("GET .*/file", replace_it)
    with pytest.raises(RetryableError, match="changed while it was being read"):
        store.read("file")


def test_an_upload_that_breaks_off_arrives_whole(s3_bucket, proxy):
    def hang_up_midway(request):
        request.rfile.read(1 << 20)

    store = Store(s3_bucket)
    proxy.on("PUT .*/one", hang_up_midway, times=3)
    store.write("one", LARGE)
    proxy.on("PUT .*partNumber=2", hang_up_midway, times=3)
    proxy.on("POST .*uploadId", lose_the_answer)
    proxy.on("POST .*uploadId", refuse(404, "NoSuchUpload"))
    filesystem(s3_bucket).pipe_file(store.locate("parts"), LARGE, chunksize=PART)
    assert not proxy.pending
    assert store.read("one") == store.read("parts") == LARGE


def test_the_workers_of_a_node_fetch_a_shard_once(s3_bucket, proxy, tmp_path, monkeypatch):
    def slowly(request):
        time.sleep(0.5)
        return request.pass_on()

    monkeypatch.setenv("DANLU_CACHE", str(tmp_path))
    store = Store(s3_bucket)
    checksum = store.write("shard", b"tokens")
    proxy.on("GET .*/shard", slowly)
    with ThreadPoolExecutor(8) as pool:
        copies = list(pool.map(lambda _: local_file(store, "shard", checksum), range(8)))
    assert {copy.read_bytes() for copy in copies} == {b"tokens"}
    assert proxy.count("GET .*/shard") == 1


def test_a_full_node_cache_is_scanned_only_now_and_then(s3_bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("DANLU_CACHE", str(tmp_path))
    monkeypatch.setenv("DANLU_CACHE_GB", "1e-6")
    monkeypatch.setattr(node_cache, "_PROTECTED_SECONDS", 0)
    store, evict, scans = Store(s3_bucket), node_cache._evict, []
    monkeypatch.setattr(node_cache, "_evict", lambda room: scans.append(room) or evict(room))
    for name in map("{:020}".format, range(80)):
        local_file(store, name, store.write(name, name.encode()))
        assert sum(copy.stat().st_size for copy in (tmp_path / "files").iterdir()) <= 1000
    assert len(scans) <= 6


def test_the_node_cache_is_bounded_and_checks_what_it_fetches(s3_bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("DANLU_CACHE", str(tmp_path))
    monkeypatch.setenv("DANLU_CACHE_GB", "2.5e-6")
    monkeypatch.setattr("danlu.storage.node_cache._PROTECTED_SECONDS", 0)
    store = Store(s3_bucket)
    for name in "abcd":
        checksum = store.write(name, name.encode() * 1000)
        assert local_file(store, name, checksum).read_bytes() == name.encode() * 1000
    assert len(list((tmp_path / "files").iterdir())) == 2
    with pytest.raises(DanluError, match="checksum"):
        local_file(store, "a", store.write("other", b"other"))
