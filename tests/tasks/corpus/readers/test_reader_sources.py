"""Whole sources: what is read, what is selected, and what a part's key depends on."""

import json
import pickle
import subprocess
import sys
from types import SimpleNamespace
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from danlu.errors import InputError
from danlu.recipe.sources import Format, Source
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from tasks.corpus.readers.formats import READERS
from tasks.corpus.readers.surveys import with_guesses
from tasks.corpus.sources import guess_keys, parts_of, source_files
from tests.support import write_jsonl

POST = {"id": "a", "score": 3, "url": "http://a.org/", "subreddit": "news", "title": "A post"}


def parts(path, **keys):
    source = Source(name="test", path=str(path), **keys)
    memo = ChecksumMemo(Workspace("/nonexistent"), "test")
    files = source_files(source, memo, "path")
    guessed = guess_keys(source, files["test"], None, "source")
    return parts_of(with_guesses(source, guessed), SimpleNamespace(sources=files))


def fates(path, **keys):
    return {part.name: [r.reason or r.text for r in part.read()] for part in parts(path, **keys)}


def test_every_format_of_the_recipe_has_a_reader():
    readable = {name for reader in READERS for name in reader.formats}
    assert readable == set(get_args(Format)) - {"auto", "reddit"}


def test_parsing_libraries_are_not_imported_with_the_package():
    code = "import sys, tasks.corpus.sources; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"trafilatura", "lxml", "warcio", "mwparserfromhell", "markdown_it"} & set(loaded)


def test_files_that_are_not_data_get_a_row_in_the_ledger(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [{"text": "one"}])
    (tmp_path / "README.md").write_text("About the data")
    (tmp_path / "empty.txt").touch()
    (tmp_path / "header.csv").write_text("id,text\n")
    (tmp_path / "pyproject.toml").write_text("name = 1\n")
    (tmp_path / "pairs.tsv").write_text("left\tright\n1\t2\n3\t4\n")
    (tmp_path / "paper.doc").write_bytes(bytes(range(32)))
    assert fates(tmp_path) == {
        "README.md": ["paperwork"],
        "a.jsonl": ["one"],
        "empty.txt": ["not_text"],
        "header.csv": ["not_text"],
        "pyproject.toml": ["not_text"],
        "pairs.tsv": ["not_text"],
        "paper.doc": ["unread"],
    }
    assert fates(tmp_path / "README.md") == {"README.md": ["About the data"]}
    with pytest.raises(InputError, match=r"no file to read: \.doc files are not read"):
        parts(tmp_path / "*.doc")


def test_a_git_lfs_pointer_is_not_taken_for_its_file(files):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 90210\n"
    with pytest.raises(InputError, match="git lfs pull"):
        files.read("train.csv", pointer)


def test_a_key_follows_content_and_reading_but_not_place_or_use(tmp_path):
    here, there = (write_jsonl(tmp_path / name / "a.jsonl", [{"text": "a"}]) for name in "xy")
    key = parts(here)[0].key
    assert parts(there.parent, weight=2, dedup="exact", max_documents=5)[0].key == key
    assert parts(here, layout="line")[0].key != key
    assert parts(write_jsonl(there, [{"text": "b"}]))[0].key != key


def test_a_part_can_be_sent_to_a_worker(tmp_path):
    (part,) = parts(write_jsonl(tmp_path / "a.jsonl", [{"text": "a"}]))
    assert [record.text for record in pickle.loads(pickle.dumps(part)).read()] == ["a"]


def test_selection_gives_reasons_and_skips_nothing(tmp_path):
    cases = [
        ("2016-09-01", "http://www.news.org/a", "kept"),
        ("2019/2/28 23:59", "https://uk.news.org/a", "kept"),
        ("2019-03-01", "http://news.org/a", "outside_dates"),
        (None, "http://news.org/a", "outside_dates"),
        ("01/02/2017", "http://news.org/a", "bad_record"),
        ("2017-01-01", "http://fakenews.org/a", "outside_domains"),
        ("2017-01-01", "http://ads.news.org/a", "outside_domains"),
    ]
    write_jsonl(tmp_path / "a", [{"text": "kept", "date": d, "url": u} for d, u, _ in cases])
    keys = {"since": "2016-09", "until": "2019-02", "domains": "news.org"}
    assert fates(tmp_path, exclude_domains="ads.news.org", **keys)["a"] == [c[2] for c in cases]
    assert fates(tmp_path)["a"] == ["kept"] * len(cases)


def test_selecting_by_a_field_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(InputError, match="date_field"):
        parts(write_jsonl(tmp_path / "a.jsonl", [{"text": "a"}]), since=2020)


@pytest.mark.parametrize(
    "content", [json.dumps(POST) + "\n", "created_utc,score,url\n1,3,http://a.org/\n"]
)
def test_a_reddit_dump_is_recognised_and_needs_its_format(tmp_path, content):
    path = tmp_path / ("RS_2005-06" if content.startswith("{") else "top.csv")
    path.write_text(content)
    with pytest.raises(InputError, match="format: reddit"):
        parts(path)


STARTS = [b"", b"{", b'[{"text":', b"text,id\n", b"WARC/1.0\r\n", b"<mediawiki><page>", b"PAR1\x15"]
PIECES = [*STARTS, b'"', b"\n", b"}", b"]", b"\xff", b"\x00", b"\\ud800", b"</page>", b" = a = \n"]


@given(
    st.sampled_from(STARTS),
    st.lists(st.sampled_from(PIECES) | st.binary(max_size=8), max_size=12),
    st.sampled_from([name for name in get_args(Format) if name != "reddit"] + ["auto"] * 8),
)
def test_any_bytes_give_valid_records_or_a_clear_error(files, start, pieces, format):
    try:
        records = files.read("anything", start + b"".join(pieces), format=format)
    except InputError as error:
        assert "anything" in error.place
    else:
        assert not any(b"\r" in record.text.encode() for record in records)
