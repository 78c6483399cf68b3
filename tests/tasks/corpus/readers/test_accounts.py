"""Whatever goes wrong in reading a file, its account says how much was lost."""

import base64
import gzip
import io
import json
import marshal
import pickle
import zipfile
from datetime import datetime
from itertools import islice

import pytest

from tasks.corpus.readers.formats.json_records import JsonLinesReader, JsonReader
from tests.support import prose
from tests.tables import as_arrow

BINARY = bytes(range(256)) * 40


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def unread_share(records):
    account = records[-1].account
    assert not any(record.account for record in records[:-1])
    return account.unread_bytes / max(account.unread_bytes + account.read_bytes, 1)


def test_an_account_counts_unpacked_bytes_and_the_text_that_they_gave(files):
    content = lines({"text": "灯塔", "summary": prose(n)} for n in range(3)).encode()
    account = files.read("a.jsonl.gz", gzip.compress(content), text_field="text")[-1].account
    assert (account.records, account.text_bytes) == (3, 18)
    assert (account.read_bytes, account.unread_bytes) == (len(content), 0)


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("logo.png", BINARY, {}),
        ("photo", b"\xff\xd8\xff" + BINARY, {}),
        ("stray.txt", f"{prose(1)}\0\3{prose(2)}", {}),
        ("wide", prose(1).encode("utf-16-le"), {}),
        ("cut.jsonl.gz", gzip.compress(BINARY)[:40], {"exclude": "./cut.*"}),
        ("README.md", prose(1), {}),
        ("app.js", "// " + prose(1) * 5, {}),
        ("readings.csv", "at,level\n" + "2020-01-01 12:00,3.5\n" * 500, {}),
        ("ids.arrow", as_arrow([{"ids": [1, 2], "at": datetime(2020, 1, 1)}] * 50), {}),
        ("page.html", f"<html><script>{prose(2) * 20}</script><p>{prose(1)}</p></html>", {}),
        ("old.jsonl", lines([{"text": prose(1), "date": "1999-01-01"}] * 9), {"since": "2020"}),
        ("Slides [1].PPTX", BINARY, {"exclude": "*.pptx"}),
        ("Slides [1].PPTX", BINARY, {"exclude": ["Slides [1].PPTX"]}),
    ],
    ids=lambda value: value if len(value) < 20 and isinstance(value, str) else "",
)
def test_what_is_no_loss(files, name, content, keys):
    assert unread_share(files.read(name, content, **keys)) == 0


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("slides.pptx", b"PK\x03\x04" + BINARY, {}),
        ("letter.doc", BINARY, {"exclude": ["*.pptx", "letter"]}),
        ("notes.sqlite", BINARY, {}),
        ("notes", pickle.dumps([prose(1), "港口的水手看着灯塔。" * 30]), {}),
        ("part-0001", marshal.dumps([prose(1), prose(2)]), {}),
        ("dump.b64", base64.encodebytes(BINARY), {}),
        ("tail.txt", prose(1).encode() * 20 + bytes(range(32)), {"layout": "file"}),
        ("feed.xml", f"<?xml version='1.0'?><feed><entry>{prose(1) * 3}</entry></feed>", {}),
        ("book.txt", prose(1) * 9, {"layout": "file", "max_record_bytes": 1000}),
    ],
    ids=lambda value: value if len(value) < 20 and isinstance(value, str) else "",
)
def test_what_is_lost_whole(files, name, content, keys):
    (record,) = files.read(name, content, **keys)
    assert unread_share([record]) == 1
    assert record.account.note == record.note


def test_a_record_over_the_limit_weighs_what_it_is(files):
    rows = [*({"text": prose(n)} for n in range(600)), {"text": "long " * 10**6}, {"text": "end"}]
    records = files.read("a.jsonl", lines(rows), max_record_bytes=10_000)
    assert unread_share(records) == pytest.approx(5e6 / len(lines(rows)), abs=0.1)
    assert records[-1].account.note.startswith("line 601: larger than the limit")


def test_short_chinese_cells_are_read_or_counted_as_lost(files):
    account = files.read("menu.csv", "菜名,价格\n" + "红烧肉,5\n" * 300)[-1].account
    assert account.text_bytes + account.unread_bytes >= 300 * len("红烧肉".encode())


def test_each_member_of_an_archive_has_its_own(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("a.doc", "scans/b.doc"):
            archive.writestr(name, BINARY)
    records = files.read("all.zip", packed.getvalue(), exclude=["scans/"])
    assert [(r.reason, r.account.member, r.account.unread_bytes) for r in records] == [
        ("unread", "a.doc", len(BINARY)),
        ("excluded", "scans/b.doc", 0),
    ]


def test_a_leading_dot_ties_a_pattern_to_the_top(files):
    (files.folder / "2024").mkdir()
    assert files.texts("2024/b.txt", "Words.", exclude="./b.txt", path=str(files.folder)) == [
        "Words."
    ]
    assert files.texts("2024/b.txt", "Words.", exclude="b.txt", path=str(files.folder)) == [
        "excluded"
    ]


def test_exclude_is_blind_to_the_folders_above_the_source(files):
    assert files.texts("a.txt", "Words.", exclude=[files.folder.name]) == ["Words."]


def test_a_reader_that_stops_early_is_found_out(files, monkeypatch):
    whole = JsonLinesReader.records
    monkeypatch.setattr(JsonLinesReader, "records", lambda reader: islice(whole(reader), 1000))
    records = files.read("a.jsonl", lines([{"text": prose(1)}] * 10_000))
    assert (records[-1].position, records[-1].reason) == ("the rest", "unread")
    assert unread_share(records) == pytest.approx(0.9, abs=0.1)


@pytest.mark.parametrize("text", [prose(1), "港口的水手看着灯塔。" * 9, "Это маяк у café. " * 9])
@pytest.mark.parametrize("style", [{}, {"indent": 4, "ensure_ascii": False}])
def test_so_is_one_that_reads_to_the_end_but_passes_records_over(files, monkeypatch, text, style):
    content = json.dumps({"data": [{"id": n, "text": text} for n in range(300)]}, **style)
    assert unread_share(files.read("a.json", content)) == 0
    whole = JsonReader._items
    monkeypatch.setattr(JsonReader, "_items", lambda *given: islice(whole(*given), 0, None, 3))
    assert unread_share(files.read("a.json", content)) == pytest.approx(2 / 3, abs=0.01)
