"""A task's file gives the same columns in every format, within the same limits."""

from functools import partial

import pyarrow as pa
import pytest

from danlu.datasets.records import read_records
from danlu.errors import InputError
from tests.tables import as_arrow, as_csv, as_json, as_jsonl, as_ods, as_parquet, as_xlsx

ROWS = [{"text": "灯塔, “亮”了", "label": 1}, {"text": "The ship is in.", "label": 0}]
CELLS = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
LONG = "a" * 10**5
as_feather = partial(as_arrow, new=pa.ipc.new_file, compression="lz4")


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_records(str(tmp_path / name), ["text", "label"])

    return read


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", as_csv),
        ("a.json", as_json),
        ("a.jsonl", as_jsonl),
        ("a.parquet", as_parquet),
        ("lists.json", lambda rows: as_json(pa.Table.from_pylist(rows).to_pydict())),
        ("stream", as_arrow),
        ("feather", as_feather),
        ("a.xlsx", lambda _: as_xlsx({"One": [["A title"], [], *CELLS]})),
        ("a.ods", lambda _: as_ods(CELLS)),
    ],
)
def test_every_format_gives_the_same_columns(read, name, write):
    records = read(name, write(ROWS))
    assert {column: records.texts(column) for column in records.columns} == {
        "text": [row["text"] for row in ROWS],
        "label": ["1", "0"],
    }


@pytest.mark.parametrize("write", [as_parquet, as_arrow, as_feather])
def test_class_labels_come_out_as_their_names(read, write):
    mood, tag = ({"_type": "ClassLabel", "names": names} for names in (["差", "好"], ["O", "B-X"]))
    features = {"label": mood, "tags": {"_type": "List", "feature": tag}, "n": {"_type": "Value"}}
    rows = [{"label": 1, "tags": [1, 0], "n": 1}, {"label": -1, "tags": [], "n": 0}]
    records = read("rows", write(rows, features))
    assert records.columns == {"label": ["好", -1], "tags": [["B-X", "O"], []], "n": [1, 0]}
    assert records.class_names == {"label": ["差", "好"], "tags": ["O", "B-X"]}


def test_sheets_of_examples_are_joined_and_the_others_are_named(read):
    records = read("a.xlsx", as_xlsx({"About": [["Made in May"]], "A": CELLS, "B": CELLS[:2]}))
    assert (records.columns["sheet"], records.unread_sheets) == (["A", "A", "B"], ["About"])
    assert records.place(2).endswith("a.xlsx, sheet B, row 2")


def test_sheets_that_differ_are_not_chosen_between(read):
    with pytest.raises(InputError, match="`A`, `B` have different columns"):
        read("a.xlsx", as_xlsx({"A": CELLS, "B": [["text", "topic"], ["A ship.", "sea"]]}))


@pytest.mark.parametrize(
    ("name", "cut"),
    [
        ("between batches.arrow", lambda: as_arrow(ROWS * 3)[:-8]),
        ("within a batch.arrow", lambda: as_arrow(ROWS * 3)[:-30]),
        ("a.xlsx", lambda: as_xlsx({"A": CELLS})[:-300]),
    ],
)
def test_a_file_that_is_cut_short_is_refused(read, name, cut):
    with pytest.raises(InputError, match="truncated or corrupt"):
        read(name, cut())


def in_one_list(values):
    return pa.ListArray.from_arrays([0, len(values)], values)


def repeated_string():
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, "int8"), 999), [LONG])


def repeated_view():
    _, view, text = pa.array([LONG], pa.string_view()).buffers()
    views = pa.py_buffer(view.to_pybytes()[:16] * 999)
    return pa.Array.from_buffers(pa.string_view(), 999, [None, views, text])


def column(values):
    return pa.table({"text": values})


@pytest.mark.parametrize(
    ("name", "bomb"),
    [
        ("far.xlsx", lambda: as_xlsx({"A": CELLS}, CA1048576="x")),
        ("farthest.xlsx", lambda: as_xlsx({"A": CELLS}, XFD1048576="x")),
        ("zip.ods", lambda: as_ods([["a" * 70 * 10**6]])),
        ("repeated.ods", lambda: as_ods([["a" * 10**4]], repeats=10**6)),
        ("zstd.arrow", lambda: as_arrow([{"text": "a" * 70 * 10**6}], compression="zstd")),
        ("repeated.arrow", lambda: as_arrow(column(repeated_string()))),
        ("listed.arrow", lambda: as_arrow(column(in_one_list(repeated_string())))),
        ("runs.arrow", lambda: as_arrow(column(pa.RunEndEncodedArray.from_arrays([999], [LONG])))),
        ("views.arrow", lambda: as_arrow(column(repeated_view()))),
        ("repeated.parquet", lambda: as_parquet(column(repeated_string()), store_schema=False)),
        ("nulls.parquet", lambda: as_parquet(column(in_one_list(pa.nulls(7 * 10**7))))),
    ],
)
def test_a_small_file_cannot_fill_the_memory(read, name, bomb):
    with pytest.raises(InputError, match=r"(?s)the limit of.*max_expansion"):
        read(name, bomb())
