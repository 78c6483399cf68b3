"""JSON Lines, JSON, Parquet, Arrow, workbooks and tables: records with named fields."""

import gzip
import json
from datetime import datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from danlu.errors import InputError
from danlu.recipe.sources import Source
from tasks.corpus.readers.detection import reader_for
from tasks.corpus.readers.entries import entries_of
from tests.support import prose
from tests.tables import as_arrow, as_csv, as_json, as_jsonl, as_parquet, as_xlsx

TEXT_WRITERS = {"jsonl": as_jsonl, "json": as_json, "csv": as_csv}
WRITERS = TEXT_WRITERS | {"parquet": as_parquet, "arrow": as_arrow}
STORY = prose(1)
any_text = st.text(st.characters(exclude_categories=["Cs", "Cc"], include_characters="\n\t"))


@given(st.lists(any_text, min_size=1, max_size=8), st.sampled_from(sorted(WRITERS)), st.booleans())
def test_ids_and_texts_come_back_unchanged(files, texts, suffix, named):
    rows = [{"id": n, "text": text} for n, text in enumerate(texts)]
    records = files.read(f"rows.{suffix}" if named else "rows", WRITERS[suffix](rows))
    assert [(record.id, record.text) for record in records] == [
        (str(n), text) for n, text in enumerate(texts)
    ]


@pytest.mark.parametrize("suffix", TEXT_WRITERS)
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("It’s a café.\nNo?", "cp1252"),
        ("他说：“今天天气很好。”", "gb18030"),
        ("許先生說：「功課做完了。」", "big5"),  # the second bytes of 許 and 功 are backslashes
        ("他说 hello", "utf-8-sig"),
        ("他说 hello", "utf-16"),
        ("他说 hello", "utf-16-be"),
    ],
)
def test_files_as_windows_saves_them(files, suffix, text, encoding):
    content = TEXT_WRITERS[suffix]([{"ID": 1, "Content": text}] * 2).replace("\n", "\r\n")
    assert files.texts(f"ROWS.{suffix.upper()}", content.encode(encoding)) == [text] * 2


@given(st.binary(max_size=30).filter(lambda junk: junk.decode("latin-1").strip()))
def test_a_bad_line_spoils_no_other(files, junk):
    good = as_jsonl([{"text": "你好，世界。" * 30}]).encode()
    junk = b"{" + junk.replace(b"\n", b" ").replace(b"\r", b" ")
    records = files.read("junk.jsonl", good * 2 + junk + b"\n" + good, encoding="utf-8")
    assert [(r.position, r.reason) for r in records if r.reason] == [("line 3", "bad_record")]
    assert [r.text for r in records if not r.reason] == ["你好，世界。" * 30] * 3


@pytest.mark.parametrize(
    ("line", "note"),
    [
        (b'{"text": "cut', "not JSON"),
        (b'{"title": "no text"}', "`text` is missing"),
        (b'{"text": 5}', "`text` is not text"),
        (b"[1, 2]", "not an object"),
        (b'"a bare string"', "not an object"),
        (b'{"text": "\xff\xfe"}', "encoding"),
        (b"[" * 10**5, "nested past the limit"),
        (b'{"text": "a", "b": %s}' % (b"[" * 1000 + b"]" * 1000), "limit of 250 levels"),
        (b'{"text": "%s"}' % (b"a" * 10**6), "limit of 500,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_says_what_is_wrong(files, line, note):
    content = b'{"text": "fine"}\n\n' + line
    _, bad = files.read("bad.jsonl", content, max_record_bytes=500_000, encoding="utf-8")
    assert (bad.position, bad.reason) == ("line 3", "bad_record")
    assert note in bad.note


def test_rubbish_among_ascii_lines_is_a_bad_record_once_the_encoding_is_named(files):
    content = b'{"text": "a"}\n' * 3 + bytes(range(128, 256)) + b"\n"
    with pytest.raises(InputError, match="cannot tell the encoding"):
        files.read("junk.jsonl", content)
    assert files.texts("junk.jsonl", content, encoding="utf-8") == ["a", "a", "a", "bad_record"]


def test_a_late_stray_byte_spoils_only_its_line(files):
    good = as_jsonl([{"text": "It’s a café."}]).encode() * 1000
    texts = files.texts("late.jsonl", good + b'{"text": "caf\xe9"}\n' + good)
    assert texts == [*["It’s a café."] * 1000, "bad_record", *["It’s a café."] * 1000]


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_cell_may_hold_a_book_up_to_the_limit(files, delimiter):
    book = 'A line, "of" it.\n\n' * 15_000
    content = as_csv([{"id": 1, "text": book}, {"id": 2, "text": "short"}], delimiter)
    assert files.texts("books.csv", content) == [book, "short"]
    assert files.texts("books.csv", content, max_record_bytes=1000) == ["bad_record", "short"]


def test_what_python_and_pandas_write_is_read(files):
    rows = [
        {"id": 7.0, "text": "half \ud83d", "score": float("nan")},
        {"id": 2**70, "text": "a\r\nb"},
    ]
    records = files.read("odd.jsonl", "\n".join(map(json.dumps, rows)))
    assert [(r.id, r.text) for r in records] == [("7", "half \ufffd"), (str(2**70), "a\nb")]


def test_later_records_may_spell_a_field_otherwise(files):
    rows = [{"text": "a"}, {"Text": "b"}, {"content": "c"}, {"text": ["d", "e"]}]
    assert files.texts("mixed.jsonl", as_jsonl(rows)) == ["a", "b", "c", "d\ne"]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet"])
def test_fields_may_be_nested(files, suffix):
    rows = [{"page": {"words": "inside"}, "meta": {"url": "http://a.org/"}}] * 2
    record = files.read(f"deep.{suffix}", WRITERS[suffix](rows), text_field="page.words")[0]
    assert (record.text, record.url) == ("inside", "http://a.org/")


@pytest.mark.parametrize("suffix", WRITERS)
def test_the_only_field_of_prose_is_the_text_and_two_are_ambiguous(files, suffix):
    name, write = f"rows.{suffix}", WRITERS[suffix]
    assert files.texts(name, write([{"n": 1, "words": prose(1)}] * 2)) == [prose(1)] * 2
    with pytest.raises(InputError, match="`text_field: left` or `text_field: right`"):
        files.read(name, write([{"left": prose(1), "right": prose(1)}] * 2))


@pytest.mark.parametrize(
    ("row", "field"),
    [
        ({"_id": "7", "_source": {"title": "A harbour", "text": STORY}}, "_source.text"),
        ({"title": "A harbour and its old lighthouse", "page": {"words": STORY}}, "page.words"),
        ({"text": STORY, "html": f"<html><p>{STORY * 9}</p></html>"}, "text"),
        ({"document": 7, "scanned": STORY}, "scanned"),
        ({"content": {"rendered": f"<style>p {{}}</style><p>{STORY}</p>\n"}}, "content.rendered"),
        ({"title": "A harbour and its old lighthouse", "posts": [{"said": STORY}]}, "posts.said"),
    ],
    ids=["search hit", "nested", "beside its page", "a number", "WordPress", "a thread"],
)
@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet"])
def test_the_text_is_found_where_the_writing_is(files, suffix, row, field):
    content = WRITERS[suffix]([row] * 3)
    assert files.texts(f"rows.{suffix}", content) == [STORY] * 3
    assert files.describe(f"rows.{suffix}", content).endswith(f"text in `{field}`")


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    "texts", [["The desk was closed when we came."] + [""] * 7, ["送货很快满意", "包装有点破损"]]
)
def test_seldom_given_or_short_chinese_comments_are_text(files, suffix, texts):
    rows = [{"respondent": n, "remarks": text} for n, text in enumerate(texts * 3)]
    assert files.texts(f"survey.{suffix}", WRITERS[suffix](rows)) == texts * 3


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (
            "<!DOCTYPE html><html><script>go()</script><p>Fish &amp; chips</p></html>",
            "Fish & chips",
        ),
        ("<p>One.</p>\n<pre><code>two</code></pre>\n", "One.\ntwo"),
        (
            "<p> opens a paragraph, and </p> closes it.",
            "<p> opens a paragraph, and </p> closes it.",
        ),
    ],
)
def test_a_value_that_is_all_html_loses_its_tags(files, cell, text):
    assert files.texts("posts.csv", as_csv([{"Id": 1, "Body": cell}])) == [text]


def test_offsets_in_such_a_value_count_its_tags(files):
    content = as_jsonl([{"text": "<p>Ann sails.</p>", "names": [[3, 6]]}])
    (record,) = files.read("a.jsonl", content, entities_field="names")
    assert (record.text, record.details) == ("Ann sails.", {"entities": ["Ann"]})


def test_writing_that_moves_to_another_column_is_counted_as_lost(files):
    rows = [{"text": STORY, "body": ""}] * 300 + [{"text": "", "body": STORY}] * 100
    last = files.read("joined.csv", content := as_csv(rows))[-1]
    assert (last.reason, last.note) == (
        "bad_record",
        "`text` is empty, and the writing is in `body`",
    )
    assert last.account.unread_bytes == pytest.approx(len(content) / 4, rel=0.01)
    assert files.texts("joined.csv", content, text_field="text")[-1] == ""


def test_a_date_out_of_range_spoils_only_its_row(files):
    table = pa.table({"text": ["a", "b"], "date": pa.array([2**55, 0], pa.timestamp("ms"))})
    assert files.texts("dates.arrow", as_arrow(table)) == ["bad_record", "b"]


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_usual_name_with_little_of_the_writing_is_not_trusted(files, suffix):
    name, content = f"scans.{suffix}", WRITERS[suffix]([{"document": "a 1.pdf", "ocr": STORY}] * 3)
    with pytest.raises(InputError, match="`text_field: ocr` or `text_field: document`"):
        files.read(name, content)
    assert files.texts(name, content, text_field="document") == ["a 1.pdf"] * 3


def test_nor_is_one_that_is_seldom_filled_even_if_a_rival_cell_looks_like_markup(files):
    rows = [{"context": STORY, "reply": f"<Acme> {STORY}"}, *[{"context": "", "reply": STORY}] * 2]
    with pytest.raises(InputError, match="`text_field: reply` or `text_field: context`"):
        files.read("a.jsonl", as_jsonl(rows))


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet"])
def test_the_writing_in_a_list_of_objects_counts_and_can_be_named(files, suffix):
    posts = [{"by": "Ann", "body": STORY}, {"by": "Bo", "body": None}, {"by": "Cy", "body": "Yes."}]
    content = WRITERS[suffix]([{"text": "A harbour", "posts": each} for each in (posts, [])])
    with pytest.raises(InputError, match=r"`text_field: posts\.body` or `text_field: text`"):
        files.read(f"a.{suffix}", content)
    assert files.texts(f"a.{suffix}", content, text_field="posts.body") == [f"{STORY}\nYes.", ""]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet"])
@pytest.mark.parametrize(
    ("field", "who", "said"), [("messages", "role", "content"), ("conversations", "from", "value")]
)
def test_a_conversation_is_one_document(files, suffix, field, who, said):
    turns = [("system", "Be brief."), ("user", "今天天气好吗？"), ("assistant", "很好。")]
    rows = [{field: [{who: role, said: words} for role, words in turns]}] * 2
    assert files.texts(f"chat.{suffix}", WRITERS[suffix](rows)) == ["今天天气好吗？\n很好。"] * 2


def test_each_sheet_is_a_table_and_one_without_the_text_is_in_the_ledger(files):
    sheets = {
        "May": [["Tickets in May"], [], ["ID", "Body", "Date"], [1, STORY, datetime(2020, 5, 2)]],
        "六月": [["Body", "ID"], ["灯塔", 2.0]],
        "Totals": [["month", "count"], [5, 1]],
        "Notes": [["who", "remark"], ["Ann", "Left to be done in the next week"]],
        "Empty": [],
    }
    records = files.read("tickets.xlsx", as_xlsx(sheets))
    assert [(r.position, r.id, r.reason or r.text) for r in records] == [
        ("sheet May, row 4", "1", STORY),
        ("sheet 六月, row 2", "2", "灯塔"),
        ("sheet Totals", None, "not_text"),
        ("sheet Notes", None, "unread"),
    ]
    assert records[0].date[:10] == "2020-05-02"


def test_a_misspelt_field_is_refused_with_the_nearest(files):
    with pytest.raises(InputError, match="did you mean `words`"):
        files.read("rows.jsonl", as_jsonl([{"words": "a"}]), text_field="wrods")


def test_a_column_without_a_header_goes_by_its_number(files):
    content = "A man sings.,A man is singing.,5\nA dog runs.,A cat naps.,0\n"
    assert files.texts("pairs.csv", content, text_field=2) == ["A man is singing.", "A cat naps."]


@pytest.mark.parametrize("count", [2, 3000], ids=["small", "streamed"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda texts: texts,
        lambda texts: {"version": 1, "data": [{"text": text} for text in texts], "more": False},
        lambda texts: {f"n{n}": {"body": text} for n, text in enumerate(texts)},
        lambda texts: {"data": [{"title": "t", "paragraphs": [{"context": t}]} for t in texts]},
        lambda texts: {
            "took": 1,
            "hits": {"n": 2, "hits": [{"_source": {"text": t}} for t in texts]},
        },
        lambda texts: {"a": [{"said": t} for t in texts[:-1]], "b": [{"said": texts[-1]}]},
        lambda texts: {f"n{n}": {"said": text} for n, text in enumerate(texts)},
        lambda texts: {"text": dict(enumerate(texts)), "n": dict.fromkeys(range(len(texts)), 1)},
        lambda texts: {"text": texts, "n": [1] * len(texts)},
        lambda texts: {"columns": ["n", "text"], "data": [[1, text] for text in texts]},
    ],
    ids="strings wrapped keyed squad hits grouped odd_keys pandas lists split".split(),  # noqa: SIM905
)
def test_shapes_of_json(files, wrap, count):
    texts = [f"{n} " + "word " * 80 for n in range(count)]
    assert files.texts("shape.json", json.dumps(wrap(texts))) == texts


@pytest.mark.parametrize("count", [6, 3000], ids=["small", "streamed"])
@pytest.mark.parametrize("keyed", [True, False])
def test_json_records_without_the_text_are_in_the_ledger(files, count, keyed):
    rows = [{"text" if n % 3 else "photo": "word " * 80} for n in range(count)]
    document = dict(enumerate(rows)) if keyed else {"a": rows[:3], "b": rows[3:]}
    reasons = [record.reason for record in files.read("gaps.json", json.dumps(document))]
    assert reasons == ["bad_record", None, None] * (count // 3)


def test_writing_beside_json_records_is_in_the_ledger(files):
    content = json.dumps({"version": "1", "preface": STORY * 9, "data": [{"text": "a"}]})
    assert files.texts("wrapped.json", content) == ["unread", "a"]


def test_what_python_and_people_write_in_json_is_read(files):
    rows = [{"id": 2**70, "text": '\udc00 "a": NaN, \\ud83d 😀 \ud83d', "n": float("nan")}] * 9000
    records = files.read("odd.json", json.dumps(rows)[:-1] + ",\n]")
    assert {(r.id, r.text) for r in records} == {(str(2**70), '\ufffd "a": NaN, \\ud83d 😀 \ufffd')}


@given(st.integers(1, 60))
def test_truncated_json_is_refused(files, length):
    with pytest.raises(InputError, match="truncated or invalid"):
        files.read("cut.json", as_json([{"text": "some words"}] * 3)[:length])


def test_limits_hold_in_json(files):
    with pytest.raises(InputError, match="nested past the limit"):
        files.read("deep.json", "[" * 10**5)
    with pytest.raises(InputError, match="max_record_bytes"):
        files.read("long.json", as_json([{"text": "a" * 10**6}]), max_record_bytes=1000)


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "xlsx"])
def test_rows_are_counted_without_being_read(files, suffix):
    write = WRITERS.get(suffix, lambda rows: as_xlsx({"A": [["text"], *[[STORY]] * len(rows)]}))
    path = str(files.write(f"rows.{suffix}", write([{"text": STORY * 9}] * 100)))
    entries = entries_of(path, Source(name="rows", path=path))
    assert [reader_for(entry).record_count() for entry in entries] == [pytest.approx(100, abs=5)]


def test_a_folder_from_save_to_disk_loses_nothing(files):
    state = {"_data_files": [{"filename": "data-00000-of-00001.arrow"}], "_split": "train"}
    (record,) = files.read("state.json", json.dumps(state, indent=2))
    assert (record.reason, record.account.unread_bytes) == ("not_text", 0)
    assert files.texts("data-00000-of-00001.arrow", as_arrow([{"text": STORY}])) == [STORY]
    mapped = as_arrow([{"text": STORY.upper()}])
    assert files.texts("cache-5a1f03be77c2d940.arrow", mapped) == ["paperwork"]


def test_parquet_types_and_gaps(files):
    rows = [{"text": "a", "date": datetime(2020, 1, 2, 3)}, {"text": None, "date": None}]
    first, second = files.read("rows.parquet.gz", gzip.compress(as_parquet(rows)))
    assert (first.text, first.date) == ("a", "2020-01-02T03:00:00")
    assert (second.position, second.reason) == ("row 2", "bad_record")


def test_truncated_parquet_is_refused(files):
    with pytest.raises(InputError, match="truncated"):
        files.read("cut.parquet", as_parquet([{"text": "a"}] * 9)[:-20])


def test_descriptions(files):
    rows = [{"id": 1, "content": "今天天气很好，我们去公园。"}] * 2
    packed, saved = gzip.compress(as_jsonl(rows).encode()), as_csv(rows, ";").encode("gbk")
    assert files.describe("a.gz", packed) == "JSON Lines, gzip, text in `content`"
    assert files.describe("a.csv", saved) == "CSV with semicolons, GB18030, text in `content`"
