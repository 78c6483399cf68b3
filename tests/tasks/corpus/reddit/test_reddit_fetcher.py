import gzip
import socket
import threading
import time
from email.utils import formatdate
from itertools import pairwise, repeat

import pytest

from danlu.recipe.sources import Fetch
from tasks.corpus.reddit import pages
from tasks.corpus.reddit.fetcher import fetch_all, seconds_asked
from tests.support import prose, write_jsonl
from tests.tasks.corpus.reddit.support import (
    fates,
    html,
    page,
    post,
    records_in,
    redirect,
    write_warc,
)

QUICK = {"allow_private": True, "delay": 0, "retries": 0}


def visit(site, *paths, **settings):
    """The fate of each path."""
    visits = []
    links = [site.url + path for path in paths]
    fetch_all(links, Fetch(**QUICK | settings), lambda _: None, visits.append)
    return [each.refusal[0] if each.refusal else "kept" for each in visits]


def robots(text):
    return 200, {}, text.encode()


def gaps(site):
    return [later.time - earlier.time for earlier, later in pairwise(site.requests)]


def link_to(folder, site, *names):
    write_jsonl(folder / "dumps" / "RS", [post(name, f"{site.url}/{name}") for name in names])


def test_robots_txt_is_read_once_and_obeyed_after_redirects_too(site):
    rules = "\ufeffUser-agent: *\nDisallow: /\n\nUser-agent: mybot\nDisallow: /secret\n"
    site.answers = {"/robots.txt": robots(rules), "/open": page(1), "/hop": redirect("/secret/2")}
    found = visit(site, "/open", "/secret/1", "/hop", user_agent="MyBot/1.0 (me@a.example)")
    assert found == ["kept", "robots", "robots"]
    assert site.hits == {"/robots.txt": 1, "/open": 1, "/hop": 1}
    assert site.requests[0].headers["User-Agent"] == "MyBot/1.0 (me@a.example)"


@pytest.mark.parametrize(
    ("answer", "fate"),
    [((404, {}, b""), "kept"), ((500, {}, b""), "robots"), (redirect("/rules"), "robots")],
)
def test_robots_txt_that_is_missing_broken_or_moved(site, answer, fate):
    site.answers = {
        "/robots.txt": answer,
        "/rules": robots("User-agent: *\nDisallow: /"),
        "/a": page(1),
    }
    assert visit(site, "/a") == [fate]


@pytest.mark.parametrize(("delay", "crawl_delay"), [(0.2, 0), (0, 0.2)])
def test_requests_to_a_host_are_spaced(site, delay, crawl_delay):
    site.answers = {"/robots.txt": robots(f"User-agent: *\nCrawl-delay: {crawl_delay}")}
    visit(site, "/a", "/b", delay=delay)
    assert len(gaps(site)) == 2 and min(gaps(site)) >= 0.2


def test_hosts_are_visited_at_the_same_time(site):
    both = threading.Barrier(2, timeout=20)
    site.answers = {"/a": (200, {}, lambda: [b"%d" % both.wait()])}
    visits = []
    links = [f"{site.url}/a", f"http://localhost:{site.server_port}/a"]
    fetch_all(links, Fetch(**QUICK), lambda _: None, visits.append)
    assert sorted(each.responses[0].body for each in visits) == [b"0", b"1"]


def test_retry_after_is_sat_out(site):
    site.answers = {"/a": [(429, {"Retry-After": "2"}, b""), page(1)]}
    assert visit(site, "/a", retries=1) == ["kept"]
    assert gaps(site)[-1] >= 2


def test_a_host_that_asks_for_a_long_wait_is_left_alone(site):
    site.answers = {"/a": (503, {"Retry-After": "3600"}, b""), "/b": page(1)}
    assert visit(site, "/a", "/b", retries=2) == ["host_busy", "host_busy"]
    assert site.hits == {"/robots.txt": 1, "/a": 1}


def test_retry_after_may_be_a_date_or_nonsense():
    assert 500 < seconds_asked(formatdate(time.time() + 600, usegmt=True)) <= 600
    assert [seconds_asked(each) for each in ("", "soon", "-5", "nan", "7")] == [0, 0, 0, 0, 7]


def test_only_passing_errors_are_retried(site):
    site.answers = {"/flaky": [(500, {}, b""), page(1)], "/down": (502, {}, b"")}
    found = visit(site, "/flaky", "/down", "/gone", retries=2, max_wait=0.01)
    assert found == ["kept", "http_error", "http_error"]
    assert site.hits == {"/robots.txt": 1, "/flaky": 2, "/down": 3, "/gone": 1}


def test_size_type_and_redirects_are_capped(site):
    site.answers = {
        "/endless": (200, {}, lambda: repeat(b"x" * 10_000)),
        "/packed": (200, {"Content-Encoding": "gzip"}, gzip.compress(b" " * 5_000_000)),
        "/film": (200, {"Content-Type": "video/mp4"}, lambda: repeat(b"x" * 10_000)),
        "/loop": redirect("/loop"),
        "/mail": redirect("mailto:someone@a.example"),
        "/cut": (200, {"Content-Length": "900"}, b"short"),
    }
    found = visit(site, *site.answers, max_bytes=50_000, max_redirects=2)
    assert found == [
        "too_large",
        "too_large",
        "not_text",
        "too_many_redirects",
        "bad_url",
        "unreachable",
    ]
    assert site.hits["/loop"] == 3


def test_a_page_that_drips_times_out(site):
    def drip():
        while True:
            time.sleep(0.05)
            yield b"x"

    site.answers = {"/slow": (200, {}, drip)}
    assert visit(site, "/slow", timeout=1) == ["timeout"]


def test_a_dead_host_is_unreachable():
    visits = []
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        link = f"http://127.0.0.1:{deaf.getsockname()[1]}/a"
        fetch_all([link], Fetch(**QUICK), lambda _: None, visits.append)
    assert visits[0].refusal[0] == "unreachable"


def test_credentials_and_cookies_are_never_sent(site):
    site.answers = {"/a": (302, {"Location": "/b", "Set-Cookie": "k=v"}, b""), "/b": page(1)}
    site.url = f"http://name:secret@localhost:{site.server_port}"
    assert visit(site, "/a") == ["kept"]
    assert not any({"Authorization", "Cookie"} & set(each.headers) for each in site.requests)


def test_a_rerun_needs_no_network_and_the_warc_stands_alone(site, tmp_path, engines):
    chinese = "这是一个用国标编码保存的网页，正文应当原样读出来。" * 8
    site.answers = {
        "/a": (
            200,
            {"Content-Encoding": "gzip", "Content-Type": "text/html"},
            gzip.compress(html(1)),
        ),
        "/moved": redirect("/%E6%96%B0"),
        "/%E6%96%B0": (200, {"Content-Type": "text/plain; charset=gbk"}, chinese.encode("gbk")),
    }
    link_to(tmp_path, site, "a", "moved", "gone")
    first = records_in(tmp_path, engines, fetch=QUICK)
    texts = {"a": prose(1), "moved": chinese, "gone": ""}
    assert {record.id: record.text for record in first} == texts

    site.requests.clear()
    assert records_in(tmp_path, fetch=QUICK | {"delay": 5}) == first
    from_files = records_in(tmp_path, pages="workspace/cache/reddit/fetched/*.warc.gz")
    assert {record.id: record.text for record in from_files} == texts
    assert not site.requests


def test_only_missing_pages_are_fetched_and_only_when_asked(site, tmp_path):
    site.answers = {"/b": page(2)}
    link_to(tmp_path, site, "a", "b")
    write_warc(tmp_path / "crawl.warc.gz", {f"{site.url}/a": page(1)})
    assert fates(records_in(tmp_path, pages="crawl.warc.gz")) == {"a": "kept", "b": "no_page"}
    assert not site.requests
    assert fates(records_in(tmp_path, pages="crawl.warc.gz", fetch=QUICK)) == {
        "a": "kept",
        "b": "kept",
    }
    assert site.hits == {"/robots.txt": 1, "/b": 1}


def test_a_new_attempt_visits_only_the_links_that_failed(site, tmp_path):
    site.answers = {"/a": page(1), "/b": [(500, {}, b""), page(2)]}
    link_to(tmp_path, site, "a", "b")
    assert fates(records_in(tmp_path, fetch=QUICK)) == {"a": "kept", "b": "http_error"}
    assert fates(records_in(tmp_path, fetch=QUICK | {"attempt": 2})) == {"a": "kept", "b": "kept"}
    assert (site.hits["/a"], site.hits["/b"]) == (1, 2)


def test_a_redirect_to_an_excluded_domain_is_not_followed(site, tmp_path):
    site.answers = {"/a": redirect(f"http://localhost:{site.server_port}/b"), "/b": page(1)}
    link_to(tmp_path, site, "a")
    records = records_in(tmp_path, fetch=QUICK, exclude_domains=["localhost"])
    assert fates(records) == {"a": "excluded_domain"}
    assert "/b" not in site.hits


def test_an_interrupted_crawl_resumes(site, tmp_path, monkeypatch):
    site.answers = {f"/{name}": page(name) for name in "abcd"}
    link_to(tmp_path, site, *"abcd")
    add = pages._Recorder.add

    def fail_at_c(recorder, visit):
        if visit.link.endswith("/c"):
            raise MemoryError
        add(recorder, visit)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(pages._Recorder, "add", fail_at_c)
        records_in(tmp_path, fetch=QUICK)
    assert set(fates(records_in(tmp_path, fetch=QUICK)).values()) == {"kept"}
    assert [site.hits[f"/{name}"] for name in "abcd"] == [1, 1, 2, 1]


def test_pages_are_saved_while_a_later_request_hangs(site, tmp_path):
    index = tmp_path / "workspace/cache/reddit/fetched/index"

    def once_a_piece_is_saved():
        while not any(index.glob("*.parquet")):
            time.sleep(0.05)
        yield html(2)

    site.answers = {"/a": page(1), "/b": (200, {}, once_a_piece_is_saved)}
    link_to(tmp_path, site, "a", "b")
    assert fates(records_in(tmp_path, fetch=QUICK)) == {"a": "kept", "b": "kept"}


def test_odd_answers_get_fates(site, tmp_path):
    site.answers = {
        "/gbk": redirect("/" + "新".encode("gbk").decode("latin-1")),
        "/%D0%C2": (200, {"Content-Type": "text/html; charset=\xff"}, html(1)),
        "/bracket": redirect("http://["),
        "/port": redirect("http://localhost:99999/"),
        "/nowhere": (302, {}, b""),
        "/packed": (200, {"Content-Encoding": "gzip"}, b"not gzip"),
        "/big": (200, {}, html(2) * 9),
    }
    expected = {
        "gbk": "kept",
        "bracket": "bad_url",
        "port": "bad_url",
        "nowhere": "http_error",
        "packed": "unreachable",
        "big": "bad_record",
    }
    link_to(tmp_path, site, *expected)
    assert fates(records_in(tmp_path, fetch=QUICK, max_record_bytes=3000)) == expected
