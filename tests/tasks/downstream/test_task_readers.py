import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from danlu.datasets.entities import words_of
from danlu.datasets.examples import Example, hold_out
from danlu.datasets.files import data_files, split_of
from danlu.datasets.texts import evaluation_texts
from danlu.errors import InputError
from danlu.recipe.evaluate import ClassifyTask, GlueTask, SquadTask, SummarizeTask, TagTask
from tasks.downstream.kinds.classify import read_classification
from tasks.downstream.kinds.glue import read_glue
from tasks.downstream.kinds.squad import read_questions
from tasks.downstream.kinds.summarize import read_summaries
from tasks.downstream.kinds.tag import read_tagging

REVIEWS = [("A fine film, truly", "good"), ("一部很差的电影", "bad"), ('He said "no" to it', "bad")]
REVIEWS_CSV = (
    'text,label\n"A fine film, truly",good\n一部很差的电影,bad\n"He said ""no"" to it",bad\n'
)


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return {name: str(folder / name) for name in files}


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def classification(folder, files, **keys):
    task = ClassifyTask(name="task", kind="classify", path=str(folder), **keys)
    return read_classification(written(folder, files), task)


def glue(folder, files):
    return read_glue(written(folder, files), GlueTask(name="t", kind="glue", path=str(folder)))


def questions(folder, files):
    task = SquadTask(name="t", kind="squad", path=str(folder))
    return read_questions(written(folder, files), task)


def labelled(*labels):
    return {"x.tsv": "text\tlabel\n" + "".join(f"text {n}\t{x}\n" for n, x in enumerate(labels))}


def parquet(**columns):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("stsb-en-train.csv", "train"),
        ("validation-00000-of-00001.parquet", "dev"),
        ("eng.testa", "dev"),
        ("test/part-1.jsonl.gz", "test"),
        ("测试集.csv", "test"),
        ("latest_devices.csv", None),
    ],
)
def test_splits_by_name(name, split):
    assert split_of(name) == split


def test_paperwork_sources_and_second_copies_are_not_data():
    names = ["README.md", "dev.csv", "dev.jsonl", "labels.txt", "raw/train.csv", "train.csv"]
    assert data_files(names) == ["dev.csv", "train.csv"]


def test_glue_reads_neither_test_files_nor_the_corpus_that_mrpc_was_cut_from(tmp_path):
    names = ["dev.tsv", "dev_ids.tsv", "msr_paraphrase_train.txt", "test.tsv", "train.tsv"]
    dataset = glue(tmp_path, dict.fromkeys(names, "Quality\t#1 String\t#2 String\n1\ta\tb\n"))
    assert dataset.report.opened == {"dev.tsv", "train.tsv"}


@pytest.mark.parametrize(
    "files",
    [
        {"x.csv": REVIEWS_CSV},
        {"x.csv": REVIEWS_CSV.replace("\n", "\r\n").encode("utf-16")},
        {"x.csv.gz": gzip.compress(REVIEWS_CSV.encode("utf-8-sig"))},
        {
            "x.csv": "Reviews of May\n\n"
            + REVIEWS_CSV.replace("text,label", " Review ,Sentiment")
            + ",\n"
        },
        {"x.tsv": "".join(f"{label}\t{text}\n" for text, label in REVIEWS)},
        {"x.jsonl": lines(*({"id": 7, "评论": text, "类别": label} for text, label in REVIEWS))},
        {
            "x.json": json.dumps(
                [{"words": text, "verdict": label} for text, label in REVIEWS], indent=1
            )
        },
        {"x.parquet": parquet(text=[t for t, _ in REVIEWS], label=[x for _, x in REVIEWS])},
    ],
)
def test_classification_as_people_save_it(tmp_path, files):
    dataset = classification(tmp_path, files)
    assert [(each.text, each.target) for each in dataset.splits["test"]] == REVIEWS
    assert dataset.facts == {"problem": "single-label", "labels": ["bad", "good"]}


@pytest.mark.parametrize(
    ("labels", "problem", "targets"),
    [
        (["1", "0.0", " １"], "single-label", ["1", "0", "1"]),
        (["Sport", "ｓport. ", "Sport", "Art"], "single-label", ["Sport", "Sport", "Sport", "Art"]),
        (["Food, Drink", "Art"], "single-label", ["Food, Drink", "Art"]),
        (["0.5", "4", "2.25"], "regression", [0.5, 4, 2.25]),
        (["0,5", "4", "2,25"], "regression", [0.5, 4, 2.25]),
        (["a|b", "a", "b", ""], "multi-label", [["a", "b"], ["a"], ["b"], []]),
        (["['b', 'a']", "[]"], "multi-label", [["a", "b"], []]),
        (["1,2,3", "1", "2"], "multi-label", [["1", "2", "3"], ["1"], ["2"]]),
    ],
)
def test_what_a_column_of_labels_means(tmp_path, labels, problem, targets):
    dataset = classification(tmp_path, labelled(*labels))
    assert dataset.facts["problem"] == problem
    assert [each.target for each in dataset.splits["test"]] == targets


def test_columns_of_flags_are_several_labels(tmp_path):
    dataset = classification(
        tmp_path, {"x.csv": "id,text,rude,spam\n1,a b,1,1\n2,c d,0,0\n3,e f,0,1"}
    )
    assert [each.target for each in dataset.splits["test"]] == [["rude", "spam"], [], ["spam"]]


@pytest.mark.parametrize(
    "test", ["id,premise,hypothesis\n1,a,b\n", "premise,hypothesis,label\na,b,-1\n"]
)
def test_a_test_split_without_labels_is_left_out(tmp_path, test):
    pairs = "premise,hypothesis,label\nit rains,it is wet,yes\nit rains,it is dry,no\n"
    dataset = classification(tmp_path, {"train.csv": pairs, "dev.csv": pairs, "test.csv": test})
    assert list(dataset.splits) == ["train", "dev"]
    assert dataset.splits["dev"][1] == Example("dev.csv:3", "it rains", "it is dry", "no")


@pytest.mark.parametrize(
    ("files", "keys", "told"),
    [
        ({"x.csv": ""}, {}, "no examples"),
        ({"x.csv": "text,label\n"}, {}, "no examples"),
        ({"x.csv": "text\nonly words\n"}, {}, "which column holds the label"),
        ({"x.csv": REVIEWS_CSV}, {"label_field": "lable"}, "did you mean `label`"),
        ({"x.csv": REVIEWS_CSV + "too,many,cells\n"}, {}, "x.csv, line 5"),
        ({"x.jsonl": lines({"text": "a", "label": 1}) + "{broken\n"}, {}, "x.jsonl, line 2"),
        ({"x.jsonl": "[1]\n[2]\n"}, {}, "must be a JSON object"),
        ({"x.parquet": b"PAR1 and no more"}, {}, "truncated or corrupt"),
        (labelled("a", "", "b"), {}, "no label\n.*line 3"),
        (labelled("a", "a"), {}, "every example has the label `a`"),
        (labelled(*(f"id{n}" for n in range(30))), {}, "a label of its own"),
        (labelled("1,2", "1", "2"), {}, "one number or two labels"),
        (labelled("0.5", "1", "high"), {}, "`high` is not a number"),
        ({"train.csv": REVIEWS_CSV, "dev.csv": "text,label\na b,1\n"}, {}, "shares no label"),
    ],
)
def test_malformed_classification_is_refused(tmp_path, files, keys, told):
    with pytest.raises(InputError, match=told):
        classification(tmp_path, files, **keys)


def test_a_held_out_fifth_shares_no_text_and_ignores_order():
    examples = [Example(str(n), f"text {n % 50}", None, n) for n in range(100)]
    kept, held = hold_out(examples)
    assert len(held) == 20 and {each.text for each in kept}.isdisjoint(each.text for each in held)
    assert hold_out(examples[::-1])[1] == held[::-1]


@pytest.mark.parametrize(
    ("task", "content", "pair", "target"),
    [
        ("cola", 'gj04\t0\t*\t"One\n', None, "0"),
        ("sst2", 'sentence\tlabel\n"One \t1\n', None, "1"),
        (
            "mrpc",
            '\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n1\t5\t6\t"One\tTwo"\n',
            'Two"',
            "1",
        ),
        ("stsb", 'index\tsentence1\tsentence2\tscore\n0\t"One\tTwo\t3.800\n', "Two", 3.8),
        ("qqp", 'id\tquestion1\tquestion2\tis_duplicate\n1\t"One\tTwo\t0\nbroken\t0\n', "Two", "0"),
        (
            "mnli",
            'sentence1\tsentence2\tlabel1\tgold_label\n"One\tTwo\tx\tneutral\n',
            "Two",
            "neutral",
        ),
        (
            "qnli",
            'index\tquestion\tsentence\tlabel\n0\t"One\tTwo\tentailment\n',
            "Two",
            "entailment",
        ),
        (
            "rte",
            'index\tsentence1\tsentence2\tlabel\n0\t"One\tTwo\tentailment\n',
            "Two",
            "entailment",
        ),
        ("wnli", 'index\tsentence1\tsentence2\tlabel\n0\t"One\tTwo\t1\n', "Two", "1"),
    ],
)
def test_each_glue_task_is_known_by_its_native_file(tmp_path, task, content, pair, target):
    dataset = glue(tmp_path / "data", {"dev.tsv": content})
    assert dataset.facts["task"] == task
    assert dataset.report.skipped == ({"being broken": ["dev.tsv:3"]} if task == "qqp" else {})
    assert [each[1:] for each in dataset.splits["dev"]] == [('"One', pair, target)]


def test_glue_as_the_hub_has_it(tmp_path):
    (tmp_path / "rte").mkdir()
    files = {"validation.parquet": parquet(sentence1=["a"], sentence2=["b"], label=[1])}
    assert glue(tmp_path / "rte", files).splits["dev"][0].target == "not_entailment"


@pytest.mark.parametrize(
    ("files", "told"),
    [
        ({"dev.tsv": "sentence\tlabel\nfine\t1\nodd\t2\n"}, "`2` is not a label of sst2\n.*line 3"),
        ({"dev.tsv": "sentence\tlabel\nfine\t1\nno label\n"}, "line 3"),
        ({"dev.csv": REVIEWS_CSV}, "not those of a GLUE task"),
        ({"train.tsv": "sentence\tlabel\nfine\t1\n"}, "dev file"),
    ],
)
def test_malformed_glue_is_refused(tmp_path, files, told):
    with pytest.raises(InputError, match=told):
        glue(tmp_path, files)


def tagging(folder, files, **keys):
    return read_tagging(
        written(folder, files), TagTask(name="t", kind="tag", path=str(folder), **keys)
    )


WORDS = ["Ada", "saw", "北", "京"]


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ("-DOCSTART- -X- O\n\nAda NNP I-PER\nsaw VBD O\n北 NR I-LOC\n京 NR I-LOC", {}),
        ("# id = 1\r\nAda\tS-PER\r\nsaw\tO\r\n北\tB-LOC\r\n京\tE-LOC\r\n\r\n\r\n", {}),
        (lines({"tokens": WORDS, "ner_tags": ["B-PER", "O", "B-LOC", "I-LOC"]}), {}),
        (
            lines({"tokens": WORDS, "tags": [1, 0, 2, 3]}),
            {"tags": ["O", "B-PER", "B-LOC", "I-LOC"]},
        ),
        (lines({"text": "Ada saw北京", "label": [[0, 3, "PER"], [7, 9, "LOC"]]}), {}),
        (
            lines(
                {
                    "text": "Ada saw北京",
                    "label": {"PER": {"Ada": [[0, 2]]}, "LOC": {"北京": [[7, 8]]}},
                }
            ),
            {},
        ),
    ],
)
def test_tagging_in_its_usual_layouts(tmp_path, content, keys):
    [example] = tagging(tmp_path, {"x.txt": content}, **keys).splits["test"]
    assert (example.text, words_of(example)) == ("Ada saw北京", ["Ada", " saw", "北", "京"])
    assert example.target == [[0, 1, "PER"], [2, 4, "LOC"]]


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("Ada B-PER\nsaw\n", "`saw` is not a tag\n.*line 2"),
        ("Ada O\n", "no entities"),
        (lines({"tokens": WORDS, "tags": ["O"]}), "4 words and 1 tags"),
        (lines({"tokens": ["Ada"], "tags": [1]}), "list the names"),
        (lines({"text": "Ada left", "label": 1}), "must be a list"),
        (
            lines({"text": "Ada", "spans": [{"start": 0, "end": 9, "label": "PER"}]}),
            "within the text",
        ),
    ],
)
def test_malformed_tagging_is_refused(tmp_path, content, told):
    with pytest.raises(InputError, match=told):
        tagging(tmp_path, {"x.txt": content})


def squad(*asked, context="In Oslo, or in Oslo, in 1990."):
    return json.dumps({"data": [{"paragraphs": [{"context": context, "qas": list(asked)}]}]})


def test_answers_are_found_where_their_starts_are_off(tmp_path):
    answers = [{"text": t, "answer_start": s} for t, s in (("Oslo", 13), (1990, -1), ("Lima", 0))]
    content = squad(
        {"id": "q1", "question": "Where?", "answers": answers},
        {"id": "q2", "question": "Why?", "answers": [], "is_impossible": True},
    )
    dataset = questions(tmp_path, {"dev.json": content})
    targets = {each.id: each.target for each in dataset.splits["dev"]}
    assert targets == {"q1": [["Oslo", 15], ["1990", 24], ["Lima", None]], "q2": []}
    assert dataset.facts == {"chinese": False, "unanswerable": True}


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (squad({"question": "Where?", "answers": []})[:-5], "truncated or invalid"),
        (squad({"question": "Where?"}, {"answers": []}), "is missing\n.*paragraph 1, question 2"),
        (squad({"question": "Where?", "answers": [{"answer_start": 3}]}), "has no `text`"),
        (squad({"question": "Where?", "answers": []}), "no question has an answer"),
        ('{"data": [{"paragraphs": 3}]}', "must be a list"),
        (lines({"text": "a", "label": 1}), "set the task's `text_field`"),
    ],
)
def test_malformed_questions_are_refused(tmp_path, content, told):
    with pytest.raises(InputError, match=told):
        questions(tmp_path, {"dev.json": content})


def test_summaries(tmp_path):
    task = SummarizeTask(name="task", kind="summarize", path=str(tmp_path))
    good = {"article": "Long.", "highlights": ["One.", "Two."]}
    [example] = read_summaries(written(tmp_path, {"x.jsonl": lines(good)}), task).splits["test"]
    assert (example.text, example.target) == ("Long.", "One.\nTwo.")
    with pytest.raises(InputError, match=r"no summary\n.*line 2"):
        read_summaries(written(tmp_path, {"x.jsonl": lines(good, {"article": "Alone."})}), task)


def test_evaluation_texts_are_the_held_out_ones_of_any_kind(tmp_path):
    question = {"id": "q 1", "question": "Where was it?", "answers": [{"text": "in Oslo"}]}
    files = {
        "train.csv": "text,label\nnot this one,a\n",
        "dev.csv": REVIEWS_CSV,
        "dev-qa.json": squad(question, context="It was in Oslo."),
        "test.conll": "Ada B-PER\nsaw O\n",
        "test-tags.parquet": parquet(tokens=[["Boris", "left"]], ner_tags=[["B-PER", "O"]]),
        "README.txt": "nor this one",
    }
    written(tmp_path, files)
    others = {"It was in Oslo.", "Where was it?", "Ada saw", "Boris left"}
    assert set(evaluation_texts(str(tmp_path))) == {text for text, _ in REVIEWS} | others
    assert list(evaluation_texts(str(tmp_path / "train.csv"))) == ["not this one"]
