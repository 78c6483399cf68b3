"""`predict` on files as people save them."""

import gzip
import json
from contextlib import nullcontext
from types import SimpleNamespace

import pandas as pd
import pytest

from danlu import progress
from danlu.datasets import streaming
from danlu.errors import InputError
from danlu.formats.finetuned import Head
from danlu.recipe.recipe import Compute
from tasks.finetuned.inputs import InputFile
from tests.support import prose, write_jsonl
from tests.tasks.downstream.support import save_model, topic_row, write_splits
from tests.tasks.finetuned.support import finetune, predict
from tests.tasks.retrain.support import RayHere

ROWS = [topic_row(seed) for seed in range(3000, 3030)]
TEXTS = [each["text"] for each in ROWS]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    write_splits(folder / "task", topic_row)
    return finetune(save_model(folder / "model"), "classify:task", folder).store.locate("hf")


@pytest.fixture(autouse=True)
def small_runs(monkeypatch):
    monkeypatch.setattr(streaming, "_RECORDS_A_RUN", 7)


def labels(rows):
    return [each["label"] for each in rows]


FRAME = pd.DataFrame({"id": range(30), "内容": TEXTS, "note": "x"})
SAVERS = {
    "a.txt": lambda path: path.write_text("\r\n".join(TEXTS) + "\r\n\r\n", "utf-16"),
    "a.csv": lambda path: FRAME.to_csv(path, index=False, sep=";", encoding="utf-8-sig"),
    "bare.csv": lambda path: FRAME.to_csv(path, index=False, header=False),
    "a.tsv.gz": lambda path: FRAME.to_csv(path, index=False, sep="\t"),
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "a.json": lambda path: FRAME.to_json(path, orient="records", indent=1),
    "list.json.gz": lambda path: path.write_bytes(gzip.compress(json.dumps(TEXTS).encode())),
    "a.parquet": lambda path: FRAME.to_parquet(path),
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_a_row_for_each_text_in_order(model, tmp_path, name):
    SAVERS[name](tmp_path / name)
    rows = predict(model, name, tmp_path)
    assert labels(rows) == labels(ROWS)
    if name.startswith("a.") and name != "a.txt":
        assert [str(each["id"]) for each in rows] == [*map(str, range(30))]
    assert not (tmp_path / "workspace").exists()


@pytest.mark.parametrize("name", ["gaps.txt", "gaps.csv"])
def test_an_empty_text_keeps_its_row(model, tmp_path, name):
    texts = [TEXTS[0], "", TEXTS[2], TEXTS[0]]
    if name.endswith(".csv"):
        pd.DataFrame({"text": texts}).to_csv(tmp_path / name, index=False)
    else:
        (tmp_path / name).write_text("\n".join(texts))
    first, _, third, fourth = predict(model, name, tmp_path)
    assert labels([first, third]) == ["sea", "farm"] and first == fourth


def test_a_line_of_spaces_is_no_row_of_a_table_but_a_line_of_commas_is(model, tmp_path):
    (tmp_path / "x.csv").write_text(f"id,text\na,{TEXTS[0]}\nb,{TEXTS[2]}\n  \n,\nc,{TEXTS[0]}\n")
    assert [each["id"] for each in predict(model, "x.csv", tmp_path)] == ["a", "b", "", "c"]


def test_a_long_text_is_marked_and_told_of(model, tmp_path):
    said = []
    file = write_jsonl(tmp_path / "x.jsonl", [{"text": prose(1, "sea", 30)}, ROWS[0]])
    with progress.listening(SimpleNamespace(said=said.append, changed=lambda bar: None)):
        long, short = predict(model, file, tmp_path)
    assert long["truncated"] and "truncated" not in short
    assert "1 text had more than the model reads" in said[-1]


def test_workers_share_the_parts_and_the_order_holds(model, tmp_path):
    sent = []

    def in_reverse(requests, on_event):
        sent.extend(requests)
        return RayHere().map(requests[::-1], on_event)

    pool = SimpleNamespace(compute=Compute(workers=3), ray=SimpleNamespace(map=in_reverse))
    file = write_jsonl(tmp_path / "x.jsonl", ROWS)
    assert labels(predict(model, file, tmp_path, pool)) == labels(ROWS)
    assert len(sent) == 3 and {each.name for each in tmp_path.iterdir()} == {"x.jsonl", "out.jsonl"}


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("".join(json.dumps(each) + "\n" for each in ROWS) + '{"text": "cut', "line 31"),
        ('{"a": "The ship is in.", "b": "The barn is full."}\n' * 2, "--text-field"),
        ("", "no examples"),
    ],
)
def test_a_bad_file_is_refused_and_the_last_output_stays(model, tmp_path, content, told):
    (tmp_path / "x.jsonl").write_text(content)
    (tmp_path / "out.jsonl").write_text("kept")
    with pytest.raises(InputError, match=told):
        predict(model, "x.jsonl", tmp_path)
    assert (tmp_path / "out.jsonl").read_text() == "kept"


def test_the_input_is_never_the_output(model, tmp_path):
    with pytest.raises(InputError, match="other than the input"):
        predict(model, write_jsonl(tmp_path / "out.jsonl", ROWS), tmp_path)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("text\n{0}\n\n{2}\n\n", 3),
        ("id,text\n1,{0}\n,\n3,{2}\n,\n", 3),
        ("text\r\r\n{0}\r\r\n{2}\r\r\n", 2),
    ],
)
def test_a_spreadsheets_empty_rows_count_unless_they_end_it(model, tmp_path, content, rows):
    (tmp_path / "x.csv").write_bytes(content.format(*TEXTS).encode())
    found = labels(predict(model, "x.csv", tmp_path))
    assert len(found) == rows and (found[0], found[-1]) == ("sea", "farm")


@pytest.mark.parametrize("header", ["tweet_text", "留言"])
def test_a_lone_columns_unusual_header_is_never_predicted(model, tmp_path, header):
    (tmp_path / "x.csv").write_text(f"{header}\nthe ship is in\nthe barn is full\n", "utf-8")
    with pytest.raises(InputError, match="is a header"):
        predict(model, "x.csv", tmp_path)
    assert len(predict(model, "x.csv", tmp_path, text_field=header)) == 2
    assert len(predict(model, "x.csv", tmp_path, text_field="1")) == 3


@pytest.mark.parametrize(
    ("header", "given", "expected"),
    [
        ("id,text", None, None),
        ("left,right", "right", ["right", "left"]),
        ("id,left,right", None, ["left", "right"]),
        ("hypothesis,premise", None, ["premise", "hypothesis"]),
    ],
)
def test_a_pair_is_two_columns_of_text(tmp_path, header, given, expected):
    cells = (
        [str(n + 1) if name == "id" else prose(n, sentences=1) for name in header.split(",")]
        for n in range(5)
    )
    (tmp_path / "x.csv").write_text("\n".join([header, *map(",".join, cells)]))
    file = InputFile(str(tmp_path / "x.csv"), Head(kind="classify", pairs=True), (given, None))
    with nullcontext() if expected else pytest.raises(InputError, match="--pair-field"):
        next(file.parts())
    assert file.columns == (expected or [])
