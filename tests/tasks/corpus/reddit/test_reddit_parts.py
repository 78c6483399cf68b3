import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from danlu.errors import InputError
from tasks.corpus import reddit
from tasks.corpus.reddit import join, parts
from tasks.corpus.reddit.selection import LinkReason
from tests.support import prose, write_jsonl
from tests.tasks.corpus.reddit.support import (
    fates,
    page,
    parts_in,
    post,
    records_in,
    reddit_source,
    redirect,
    write_warc,
)

A, B = "http://a.example/story", "http://b.example/story"


def arrange(folder, posts, answers=None, month="01"):
    write_jsonl(folder / "dumps" / f"RS_2020-{month}", posts)
    write_warc(folder / "crawl" / f"{month}.warc.gz", answers or {A: page(1), B: page(2)})


def test_every_submission_gets_a_fate(tmp_path, engines):
    expected = {
        "kept": post("kept", "https://www.a.example/story/?utm_source=x#top", 7),
        "duplicate_url": post("duplicate_url", A, 90, day=1),
        "low_karma": post("low_karma", B, 2),
        "self_post": post("self_post", "https://www.reddit.com/r/news/1", is_self=True),
        "adult": post("adult", B, over_18=True),
        "bad_url": post("bad_url", "ftp://a.example/file"),
        "excluded_domain": post("excluded_domain", "http://en.wikipedia.org/wiki/Tao"),
        "excluded_extension": post("excluded_extension", "http://a.example/P.PDF?dl=1"),
        "no_page": post("no_page", "http://c.example/"),
        "http_error": post("http_error", "http://a.example/gone"),
        "not_text": post("not_text", "http://a.example/picture"),
        "too_many_redirects": post("too_many_redirects", "http://a.example/ping"),
    }
    answers = {
        A: page(1),
        "http://a.example/gone": (404, {}, b"Gone"),
        "http://a.example/picture": (200, {"Content-Type": "image/png"}, b"\x89PNG"),
        "http://a.example/ping": redirect("/pong"),
        "http://a.example/pong": redirect("/ping"),
        "http://unlinked.example/": page(3),
    }
    arrange(tmp_path, expected.values(), answers)
    records = records_in(tmp_path, engines, pages="crawl")

    assert sorted((r.id, r.reason or "kept") for r in records) == [(k, k) for k in sorted(expected)]
    assert {r.reason for r in records if r.reason} <= set(LinkReason)
    by_id = {record.id: record for record in records}
    kept = by_id["kept"]
    assert (kept.text, kept.url, kept.date[:10]) == (
        prose(1),
        expected["kept"]["url"],
        "2020-01-01",
    )
    assert kept.details == {"karma": 7, "subreddit": "news"}
    assert (by_id["no_page"].file, by_id["no_page"].position) == ("RS_2020-01", "line 9")
    assert by_id["duplicate_url"].note == "first posted as kept (RS_2020-01, line 1)"


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ({}, "old new cn"),
        ({"min_karma": 6}, "new"),
        ({"subreddits": "r/Science"}, "new"),
        ({"exclude_subreddits": ["NEWS"]}, "new"),
        ({"since": "2020-02"}, "new"),
        ({"until": "2020-01"}, "old cn"),
        ({"domains": ["a.example", "github.com"]}, "old code"),
        ({"exclude_domains": ["example"]}, "cn"),
        ({"allow_adult": True}, "old new cn adult"),
        ({"standard_exclusions": False}, "old new cn code"),
        ({"exclude_extensions": [".html"]}, "old new text"),
    ],
)
def test_selection(tmp_path, keys, kept):
    posts = [
        post("old", A),
        post("new", B, 6, day=40, subreddit="science"),
        post("cn", "http://例子.测试/新闻.html"),
        post("adult", "http://c.example/", over_18=True),
        post("code", "https://github.com/a/b"),
        post("text", "http://d.example/notes.txt"),
    ]
    arrange(tmp_path, posts, {each["url"]: page(each["id"]) for each in posts})
    records = records_in(tmp_path, pages="crawl", **keys)
    assert len(records) == len(posts)
    assert {record.id for record in records if not record.reason} == set(kept.split())


def test_summed_karma_counts_negative_scores_and_each_post_once(tmp_path):
    arrange(tmp_path, [post("a1", A, 2), post("b1", B, 4)])
    later = [post("a1", A, 2), post("a2", A + "/", 1, day=31), post("b2", B, -2, day=31)]
    write_jsonl(tmp_path / "dumps" / "RS_2020-02", later)
    records = records_in(tmp_path, pages="crawl", karma="summed")
    assert [(r.id, r.details["karma"]) for r in records if not r.reason] == [("a1", 3)]
    assert Counter(r.reason for r in records) == {None: 1, "duplicate_url": 2, "low_karma": 2}


def test_redirects_in_a_crawl_are_followed_and_their_targets_judged(tmp_path):
    answers = {
        "http://short.example/1": redirect(A),
        A: redirect("https://a.example/story"),
        "https://a.example/story": page(1),
        "http://short.example/2": redirect("https://youtube.com/watch"),
        "https://youtube.com/watch": page(2),
        "http://short.example/3": redirect(B),
    }
    arrange(tmp_path, [post(n, f"http://short.example/{n}") for n in "123"], answers)
    records = records_in(tmp_path, pages="crawl")
    assert fates(records) == {"1": "kept", "2": "excluded_domain", "3": "no_page"}
    assert [record.text for record in records if record.text] == [prose(1)]


def test_a_page_in_one_file_beats_an_error_in_another(tmp_path):
    arrange(tmp_path, [post("a", A)], {A: (503, {}, b"")})
    write_warc(tmp_path / "crawl" / "retried.warc.gz", {A: page(1)})
    assert fates(records_in(tmp_path, pages="crawl")) == {"a": "kept"}


def test_a_new_month_reads_only_its_own_files_and_keeps_the_earlier_parts(tmp_path, monkeypatch):
    arrange(tmp_path, [post("a", A), post("low", B, 0), post("lost", B + "s")], {A: page(1)})
    before = {part.key for part in parts_in(tmp_path, pages="crawl")}
    arrange(tmp_path, [post("again", A, 99, day=31), post("b", B, day=31)], {B: page(2)}, "02")
    read = []
    for name in ("scan_dump", "index_archive"):
        real = getattr(parts, name)
        monkeypatch.setattr(
            parts, name, lambda s, file, real=real: (read.append(file), real(s, file))
        )
    after = {part.key for part in parts_in(tmp_path, pages="crawl")}
    assert len(before) == 3 and before < after
    assert [read[0].file.name, *(archive.name for archive in read[1:])] == [
        "RS_2020-02",
        "02.warc.gz",
    ]


def test_a_part_changes_its_key_when_its_records_change(tmp_path):
    arrange(tmp_path, [post("a", A)])
    (before,) = parts_in(tmp_path, pages="crawl")
    arrange(tmp_path, [post("a", A, 6)])
    (after,) = parts_in(tmp_path, pages="crawl")
    assert before.key != after.key


_POST = st.tuples(st.integers(0, 9), st.integers(-2, 5), st.integers(0, 3))  # host, score, day


@settings(max_examples=15)
@given(st.lists(_POST, min_size=1, max_size=25), st.sampled_from(["post", "summed"]))
def test_the_result_is_whole_and_the_same_however_work_is_divided(tmp_path_factory, drawn, karma):
    posts = [
        post(f"p{n}", f"http://h{host}.example/", *rest) for n, (host, *rest) in enumerate(drawn)
    ]
    results = []
    for at_once in (4, 1000):
        folder = tmp_path_factory.mktemp("divided")
        arrange(folder, posts, {f"http://h{host}.example/": page(host) for host in range(3)})
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(parts, "_LINKS_PER_JOIN", at_once)
            patch.setattr(join, "_POSTS_PER_RUN", at_once)
            results.append(records_in(folder, pages="crawl", karma=karma))
    assert results[0] == results[1]
    assert sorted(record.id for record in results[0]) == sorted(each["id"] for each in posts)


def test_a_source_must_say_where_its_pages_are(tmp_path):
    arrange(tmp_path, [post("a", A)])
    with pytest.raises(InputError, match="fetch: true"):
        parts_in(tmp_path, fetch=False)


def test_settings_hold_no_location_and_no_pace(tmp_path):
    def settings_of(folder="one", **keys):
        return reddit.reading_settings(reddit_source(tmp_path / folder, pages="crawl", **keys))

    assert settings_of() == settings_of("two") != settings_of(min_karma=4)
    assert settings_of(fetch=True) == settings_of(fetch={"delay": 9}) != settings_of()
    assert settings_of(fetch=True) != settings_of(fetch={"attempt": 2})


def test_planning_loads_nothing_heavy():
    script = (
        "import sys, tasks.corpus.reddit, tasks.corpus.filters as f; f.filter_settings('web');"
        "print(*{'aiohttp', 'numba', 'fasttext', 'trafilatura', 'warcio'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", script]).strip()
