"""One choice of files, columns and labels for a whole task, and the account that is given of it."""

import json

import pytest

from danlu.datasets.entities import words_of
from danlu.datasets.texts import evaluation_texts
from danlu.errors import InputError
from tests.tables import as_arrow, as_xlsx
from tests.tasks.downstream.test_task_readers import (
    classification,
    glue,
    labelled,
    lines,
    questions,
    squad,
    tagging,
    written,
)


def table(numbers, labels="ab", header="text,label"):
    return f"{header}\n" + "".join(f"row {n},{labels[n % len(labels)]}\n" for n in numbers)


def sizes(dataset):
    return {split: len(examples) for split, examples in dataset.splits.items()}


def targets(dataset, split="test"):
    return [each.target for each in dataset.splits[split]]


TRAIN, TEST = table(range(10)), table(range(10, 14))
BOTH = {"train.csv": TRAIN, "test.csv": TEST}
HALVES = table(range(5)), table(range(5, 10))


@pytest.mark.parametrize(
    ("files", "passed_over"),
    [
        ({"train/may.csv": HALVES[0], "train/dev-team.csv": HALVES[1], "test.csv": TEST}, []),
        ({"eval/my_train.csv": TRAIN, "eval/my_test.csv": TEST}, []),
        ({"parts/train.csv": TRAIN, "test.csv": TEST}, []),
        (
            BOTH | {"train_0.csv": HALVES[0], "train_1.csv": HALVES[1]},
            ["train_0.csv", "train_1.csv"],
        ),
        (BOTH | {"everything.csv": table(range(14))}, ["everything.csv"]),
        (BOTH | {"test.tsv": TEST.replace(",", "\t")}, ["test.tsv"]),
        (BOTH | {"raw/train.csv": table(range(50, 60))}, ["raw/train.csv"]),
        (BOTH | {"00-readme.test.txt": "Notes."}, ["00-readme.test.txt"]),
        (BOTH | {"submission.csv": "id,label\n1,a\n"}, ["submission.csv"]),
        (BOTH | {"pool.csv": "text\nno label here\n"}, ["pool.csv"]),
        (BOTH | {"test_hidden.csv": "id,text\n1,no label here\n"}, ["test_hidden.csv"]),
    ],
)
def test_each_example_is_read_once_and_each_other_file_is_named(tmp_path, files, passed_over):
    dataset = classification(tmp_path, files)
    assert sizes(dataset) == {"train": 10, "test": 4}
    assert [n for names in dataset.report.passed_over.values() for n in names] == passed_over


def test_of_a_file_that_mostly_repeats_another_the_new_rows_are_kept(tmp_path):
    dataset = classification(tmp_path, BOTH | {"train_2.csv": table([7, 8, 9, 20])})
    assert sizes(dataset) == {"train": 11, "test": 4}
    note = "rows skipped for being in another file too: 3, such as train_2.csv:2"
    assert [*dataset.report.notes()] == [note]


TEAMS = {"dev-team.csv": TEST, "sales.csv": HALVES[0], "ops.csv": HALVES[1]}


@pytest.mark.parametrize(
    ("files", "told"),
    [
        (TEAMS, r"which split to put ops.csv, sales.csv in(.|\n)*`splits`"),
        (BOTH | {"clean/train.csv": table(range(50, 60))}, "put clean/train.csv in"),
        (BOTH | {"more.csv": TRAIN + "too,many,cells\n"}, "more.csv, line 12"),
        (BOTH | {"train_fixed.csv": table(range(10), "ba")}, "with other answers"),
        (BOTH | {"test.csv": table([20], header="text,topic")}, "no column `label`"),
        (BOTH | {"test.csv": "row 20,a\nrow 21,b\n"}, "no column `label`"),
        ({"x.csv": "review,category,sentiment\na b,toys,1\n"}, "one of: category, sentiment"),
        ({"x.csv": "content,comment,label\na b,c d,1\n"}, "`text_field` to one of: content, c"),
        (labelled(*range(100, 700, 20), *range(100, 700, 20)), "classes or amounts"),
        (labelled(*[0, 1] * 5, "n/a"), "numbers, but for a few such as `n/a`"),
        ({"x.csv": table(range(6), ["1.1", "1.10"], "text,category")}, "codes of classes or"),
        (labelled(-1, 0, 1, 2), r"`skip_labels` to \[\]"),
    ],
)
def test_where_there_are_two_readings_the_key_is_asked_for(tmp_path, files, told):
    with pytest.raises(InputError, match=told):
        classification(tmp_path, files)


def test_the_splits_key_settles_the_files_for_decontamination_too(tmp_path):
    splits = {"train": ["*.csv"], "test": ["ops.csv"]}
    assert sizes(classification(tmp_path, TEAMS, splits=splits)) == {"train": 9, "test": 5}
    assert [*evaluation_texts(str(tmp_path), splits)] == [f"row {n}" for n in range(5, 10)]
    with pytest.raises(InputError, match=r"did you mean `ops.csv`"):
        classification(tmp_path, TEAMS, splits={"test": "opps.csv"})


def test_a_test_file_without_the_label_has_no_other_column_taken_for_it(tmp_path):
    rows = [{"target": {"at": n}, "text": f"第{n}句", "label": n % 2 == 0} for n in range(6)]
    hidden = {"target": {"at": 0}, "text": "没有标签"}
    files = {
        "train.json": lines(*rows[:4]),
        "dev.json": lines(*rows[4:]),
        "test.json": lines(hidden),
    }
    dataset = classification(tmp_path, files)
    assert targets(dataset, "dev") == ["True", "False"]
    assert dataset.report.summary() == (
        "train: 4 from train.json; dev: 2 from dev.json; text `text`, label `label`; "
        "single-label, 2 classes (False, True)"
    )
    assert [*dataset.report.notes()] == ["passed over test.json: there is no column `label`"]


def test_a_recipe_that_holds_the_guesses_reads_the_same_and_guesses_nothing(tmp_path):
    files = {"x.csv": table(range(40), [*"012" * 13, "-1"], "Remark,Queue")}
    guessed = classification(tmp_path, files)
    keys = {guess.key: guess.value for guess in guessed.report.guesses}
    columns = {"text_field": "Remark", "label_field": "Queue"}
    assert keys == columns | {"problem": "single-label", "skip_labels": ["-1"]}
    told = classification(tmp_path, files, **keys)
    assert (told.splits, told.report.guesses) == (guessed.splits, [])


@pytest.mark.parametrize(
    ("labels", "keys", "classes", "skipped"),
    [
        (["+1", "1", "-1", "\N{MINUS SIGN}1"], {}, ["-1", "1"], 0),
        ([-1, *[0, 1] * 20], {}, ["-1", "0", "1"], 0),
        ([-2, -1, 0, 1, 2], {}, ["-2", "-1", "0", "1", "2"], 0),
        (["+", "-"], {}, ["+", "-"], 0),
        ([-1, *[0, 1, 2] * 5], {}, ["0", "1", "2"], 1),
        (["yes", "no", "-"], {}, ["no", "yes"], 1),
        ([-1, 0, 1, 2], {"skip_labels": []}, ["-1", "0", "1", "2"], 0),
        (["a", "", "b", "?"], {"skip_labels": ["", "?"]}, ["a", "b"], 2),
        ([*range(1, 13), *range(14, 31)] * 2, {}, [*map(str, [*range(1, 13), *range(14, 31)])], 0),
    ],
)
def test_which_labels_are_classes(tmp_path, labels, keys, classes, skipped):
    dataset = classification(tmp_path, labelled(*labels), **keys)
    assert dataset.facts == {"problem": "single-label", "labels": classes}
    assert len(dataset.report.skipped["having no gold label"]) == skipped
    assert len(dataset.splits["test"]) == len(labels) - skipped


def test_a_spreadsheets_total_is_no_example(tmp_path):
    dataset = classification(tmp_path, {"x.csv": table(range(4), "01") + "合计,2\n"})
    assert (targets(dataset), dataset.report.skipped) == (
        [*"0101"],
        {"being a total": ["x.csv:6"]},
    )
    assert len(targets(classification(tmp_path, {"x.csv": table(range(4), "01") + "total,1"}))) == 5


def test_a_total_may_be_less_than_its_parts(tmp_path):
    dataset = classification(tmp_path, {"x.csv": table(range(2), [1.1, -3.3]) + "Total,-2.2\n"})
    assert targets(dataset) == [1.1, -3.3]


def test_one_odd_cell_does_not_undo_a_column_of_splits(tmp_path):
    cells = ["a,train", "b,train", "a,test", "b,holdout"]
    files = {"x.csv": table(range(4), cells, "text,label,split")}
    with pytest.raises(InputError, match=r"`holdout` names no split.*\n.*line 5"):
        classification(tmp_path, files)
    assert sizes(classification(tmp_path, files, splits={"train": "*"})) == {"test": 4}


def test_short_documents_share_one_encoding(tmp_path):
    texts = ["很好", "不错", "房间很干净，服务也周到，下次还会再来。", "太差了", "一般般", "噪音大"]
    files = {f"{'好差'[n // 3]}/{n}.txt": text.encode("gbk") for n, text in enumerate(texts)}
    dataset = classification(tmp_path, files | {"差/9.txt": "很糟".encode("utf-16")})
    assert [each.text for each in dataset.splits["test"]] == [*texts, "很糟"]


def test_a_score_out_of_a_hundred_is_a_number(tmp_path):
    dataset = classification(tmp_path, {"x.csv": table(range(300), range(101), "text,score")})
    assert dataset.facts == {"problem": "regression"}


def test_a_folder_for_each_class(tmp_path):
    files = {f"train/{'体育' if n % 2 else 'dev'}/{n}.txt": f"row {n}" for n in range(6)}
    files |= {"test/体育/train-delays.txt": "今天的比赛很精彩。\n明天还有一场。".encode("gb18030")}
    others = {"README": "About.", "train/urls.txt": "a b", "train/unsup/1.txt": "no label"}
    dataset = classification(tmp_path, files | others)
    assert targets(dataset, "train") == ["dev"] * 3 + ["体育"] * 3
    [example] = dataset.splits["test"]
    assert example == (
        "test/体育/train-delays.txt",
        "今天的比赛很精彩。\n明天还有一场。",
        None,
        "体育",
    )
    assert dataset.report.opened == files.keys()
    assert [*evaluation_texts(str(tmp_path))] == [example.text]


def test_of_two_levels_of_folders_one_must_be_chosen(tmp_path):
    files = {f"{year}/{topic}/1.txt": f"{topic} in {year}" for year in (1, 2) for topic in "ab"}
    with pytest.raises(InputError, match="one of: folder 1, folder 2"):
        classification(tmp_path, files)
    assert targets(classification(tmp_path, files, label_field="folder 2")) == [*"abab"]


def arrow(names, **columns):
    """As `save_to_disk` writes it, with the last column a `ClassLabel`."""
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return as_arrow(rows, {[*columns][-1]: {"names": names, "_type": "ClassLabel"}})


def test_a_saved_dataset_dict_keeps_the_names_of_its_classes(tmp_path):
    files = {"dataset_dict.json": "{}", "train/cache-0a1b.arrow": arrow([], label=[5])}
    for split, labels in {"train": [0, 1, -1], "validation": [1], "test": [-1]}.items():
        texts = [f"{split} {n}" for n in range(len(labels))]
        rows = arrow(["Sport", "Art, Film"], text=texts, label=labels)
        files |= {f"{split}/data-00000-of-00001.arrow": rows, f"{split}/state.json": "{}"}
    dataset = classification(tmp_path, files)
    assert (targets(dataset, "train"), sizes(dataset)) == (
        ["Sport", "Art, Film"],
        {"train": 2, "dev": 1},
    )
    assert dataset.facts["class_names"] == ["Sport", "Art, Film"]


def test_the_names_that_a_file_declares_are_not_respelt(tmp_path):
    names = ["C", "c", "+1", "nan"]
    rows = arrow(names, text=["a b", "c d", "e f", "g h"], label=[0, 1, 2, 3])
    assert targets(classification(tmp_path, {"x.arrow": rows})) == names


def test_glue_knows_the_hubs_classes_by_their_numbers(tmp_path):
    rows = arrow(["negative", "positive"], sentence=["a", "b"], label=[1, 0])
    assert targets(glue(tmp_path, {"validation.arrow": rows}), "dev") == ["1", "0"]


def test_the_sheets_of_a_workbook_may_be_its_splits(tmp_path):
    texts = {"About": "Labelled in May\nby the desk", "训练集": TRAIN, "Test": TEST}
    sheets = {name: [line.split(",") for line in text.splitlines()] for name, text in texts.items()}
    dataset = classification(tmp_path, {"x.xlsx": as_xlsx(sheets)})
    assert [*dataset.report.notes()] == ["passed over sheet About of x.xlsx: it has other columns"]
    assert sizes(dataset) == {"train": 10, "test": 4}
    assert dataset.splits["test"][0] == ("x.xlsx[Test]:2", "row 10", None, "a")
    assert "row 13" in evaluation_texts(str(tmp_path))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("test.txt", "1 去 VV O\n2 北 NR B-LOC\n3 京 NR I-LOC\n"),
        ("test.txt", "7 去 O\n1 北 B-LOC\n2 京 I-LOC\n"),
        ("test.txt", "doc7\t0\t去\tO\ndoc7\t1\t北\tB-LOC\ndoc7\t2\t京\tI-LOC\n"),
        ("test.txt", "去 B-VP O\n北 B-NP B-LOC\n京 I-NP I-LOC\n"),
        ("test.iob2", "# text = 去北京\n1\t去\tO\t-\n2\t北\tB-LOC\t-\n3\t京\tI-LOC\t-\n"),
        ("test.conll", "去0\tO\n北0\tB-LOC\n京1\tI-LOC\n"),
        ("test.tsv", "text_a\tlabel\n去 北 京\tO B-LOC I-LOC\n"),
        ("test.tsv", "去 北 京\tO B-LOC I-LOC\n"),
        ("test.csv", "sentence,tags\n去北京,O B-LOC I-LOC\n"),
        ("test.csv", "tokens,tags\n\"['去', '北', '京']\",\"['O', 'B-LOC', 'I-LOC']\"\n"),
    ],
)
def test_words_are_told_from_what_stands_beside_them(tmp_path, name, content):
    dataset = tagging(tmp_path, {name: content, "test.words": "去\n北\n京\n"})
    [example] = dataset.splits["test"]
    assert (words_of(example), example.target) == (["去", "北", "京"], [[1, 3, "LOC"]])
    found = {"".join(filter(str.isalpha, text)) for text in evaluation_texts(str(tmp_path / name))}
    assert "去北京" in found and not any("0" in t for t in evaluation_texts(str(tmp_path / name)))


def test_conll_that_a_spreadsheet_saved_keeps_its_sentences(tmp_path):
    saved = "Word,Tag\nAda,B-PER\nleft,O\n,\nBo,B-PER\nran,O\n"
    examples = tagging(tmp_path, {"x.csv": saved}).splits["test"]
    assert [each[:2] for each in examples] == [("x.csv:2", "Ada left"), ("x.csv:5", "Bo ran")]
    assert [*evaluation_texts(str(tmp_path))] == ["Ada left", "Bo ran"]
    with pytest.raises(InputError, match="where a sentence ends"):
        tagging(tmp_path, {"x.csv": saved.replace(",\n", "")})


def test_sheets_divide_words_in_rows_into_splits(tmp_path):
    def sheet(*names):
        return [["Word", "Tag"], *(r for n in names for r in ([n, "B-PER"], ["ran", "O"], []))]

    workbook = as_xlsx({"train": sheet("Ada", "Bo"), "test": sheet("Cy")})
    splits = tagging(tmp_path, {"x.xlsx": workbook}).splits
    texts = {name: [each[1] for each in examples] for name, examples in splits.items()}
    assert texts == {"train": ["Ada ran", "Bo ran"], "test": ["Cy ran"]}


def test_conll_that_has_two_readings_is_refused(tmp_path):
    nested = {"x.tsv": "1\tBank\tB-ORG\tO\n2\tBerlin\tI-ORG\tB-LOC\n"}
    with pytest.raises(InputError, match="`label_field` to one of: 3, last"):
        tagging(tmp_path, nested)
    assert targets(tagging(tmp_path, nested, label_field="3")) == [[[0, 2, "ORG"]]]
    with pytest.raises(InputError, match=r"not laid out as those of train\.txt"):
        tagging(tmp_path, {"train.txt": "Ada B-PER\nsaw O\n", "dev.txt": "1 Bo B-PER\n2 ran O\n"})


def test_cmrc_with_an_empty_question_and_withheld_answers(tmp_path):
    asked = [
        {"query_id": f"q{n}", "query_text": q, "answers": ["北京"]} for n, q in enumerate("哪 ")
    ]
    native = json.dumps([{"context_id": "c", "context_text": "他住在北京。", "qas": asked}])
    dataset = questions(tmp_path, {"dev.json": native})
    assert dataset.splits == {"dev": [("q0", "他住在北京。", "哪", [["北京", 3]])]}
    assert dataset.report.skipped == {"an empty question": ["q1"]}

    def answered(text, start):
        return squad({"question": "Where?", "answers": [{"text": text, "answer_start": start}]})

    files = {"dev.json": answered("Oslo", 3), "test.json": answered("FAKE", -1)}
    assert sizes(questions(tmp_path, files)) == {"dev": 1}


def test_titles_are_looked_for_where_they_are_the_text(tmp_path):
    written(tmp_path, {"x.csv": table(range(2), header="title,label")})
    assert [*evaluation_texts(str(tmp_path))] == ["row 0", "row 1"]


def test_a_nested_field_goes_by_its_path_and_an_object_is_no_text(tmp_path):
    files = {"x.jsonl": lines(*({"data": {"text": f"row {y}", "y": y}} for y in "ab"))}
    dataset = classification(tmp_path, files, text_field="data.text", label_field="data.y")
    assert [each[1:] for each in dataset.splits["test"]] == [
        ("row a", None, "a"),
        ("row b", None, "b"),
    ]
    with pytest.raises(InputError, match=r"data\.text, data\.y"):
        classification(tmp_path, files, text_field="data", label_field="data.y")


def test_a_word_in_full_width_letters_keeps_its_spaces(tmp_path):
    dataset = tagging(
        tmp_path, {"x.conll": "Ａｄａ B-PER\nleft O\n\nＡ B-ORG\nＢ I-ORG\n厂 I-ORG\n"}
    )
    assert [each.text for each in dataset.splits["test"]] == ["Ａｄａ left", "ＡＢ厂"]


def test_a_test_file_whose_tags_are_withheld_is_passed_over(tmp_path):
    files = {
        name: lines({"tokens": ["Ada", "left"], "ner_tags": tags})
        for name, tags in {"dev.jsonl": [1, 0], "test.jsonl": [-1, -1]}.items()
    }
    dataset = tagging(tmp_path, files, tags=["O", "B-PER"])
    assert dataset.report.passed_over == {"no word has a tag": ["test.jsonl"]}


def test_spans_keep_marks_in_their_words_and_have_one_spelling_of_a_type(tmp_path):
    rows = ({"text": "राम दिल्ली गया", "label": [[4, 10, kind]]} for kind in ["LOC", "LOC", " loc"])
    dataset = tagging(tmp_path, {"x.jsonl": lines(*rows)})
    assert words_of(dataset.splits["test"][0]) == ["राम", " दिल्ली", " गया"]
    assert (dataset.facts["types"], targets(dataset)) == (["LOC"], [[[1, 2, "LOC"]]] * 3)


def test_questions_in_a_workbook_keep_their_starts(tmp_path):
    rows = [["context", "question", "answer", "answer_start"], ["Oslo, or Oslo", "Or?", "Oslo", 9]]
    dataset = questions(tmp_path, {"x.xlsx": as_xlsx({"Asked": rows, "Notes": [["By hand"]]})})
    assert targets(dataset) == [[["Oslo", 9]]]
    assert [*dataset.report.notes()] == ["passed over sheet Notes of x.xlsx: it has other columns"]
