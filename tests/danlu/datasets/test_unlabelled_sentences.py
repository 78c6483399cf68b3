import json

import pytest

from danlu.datasets.texts import fitting_sentences, read_sentences, sample_corpus, sample_of
from danlu.errors import InputError
from danlu.workspace import Workspace
from tests.support import corpus_of, prose

SENTENCES = ["Well, it rains.", "今天下雨，明天也下。", "It is 42"]
QUOTED = [f'"{each}"' for each in SENTENCES]
FILES = {
    "windows.txt": ("\r\n".join(SENTENCES) + "\r\n\r\n").encode("utf-8-sig"),
    "notepad.txt": "\n".join(SENTENCES).encode("gb18030"),
    "column.csv": "\n".join(["Sentence", *QUOTED]).encode(),
    "titled.csv": "\n".join(["Report,", "id,text", *(f"1,{s}" for s in QUOTED)]).encode(),
    "bare.csv": "\n".join(QUOTED).encode(),
    "unusual.csv": "\n".join(["id;remark", *(f"n{n};{s}" for n, s in enumerate(QUOTED))]).encode(),
    "rows.jsonl": "\n".join(json.dumps({"id": "a b", "text": s}) for s in SENTENCES).encode(),
    "list.json": json.dumps(SENTENCES, indent=2).encode(),
}


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(folder / name)


@pytest.mark.parametrize("name", FILES)
def test_sentences_are_read_as_people_save_them(tmp_path, name):
    assert read_sentences(saved(tmp_path, name, FILES[name])) == SENTENCES


def test_an_empty_line_keeps_its_place_and_only_newlines_end_one(tmp_path):
    lines = ["one", "", "two\u2028three\tfour"]
    assert read_sentences(saved(tmp_path, "a.txt", "\n".join(lines))) == lines


def test_of_two_columns_of_text_one_must_be_chosen(tmp_path):
    path = saved(tmp_path, "pairs.csv", "A cat sits.,A dog runs.,1\nA man eats.,A boy naps.,2\n")
    with pytest.raises(InputError, match="--text-field, one of: 1, 2"):
        read_sentences(path)
    assert read_sentences(path, "2") == ["A dog runs.", "A boy naps."]


@pytest.mark.parametrize(
    ("content", "cause"), [(b" \n", "no sentences"), (bytes(range(256)), "binary")]
)
def test_a_file_without_text_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_sentences(saved(tmp_path, "a.txt", content))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "snli.txt",
            "gold_label\tsentence1_parse\tsentence1\tsentence2\n-\t( A cat )\tA cat.\tA dog.\n",
        ),
        ("mnli.jsonl", '{"premise": "A cat.", "hypothesis": "A dog.", "label": 2}'),
        ("corpus.jsonl", '{"id": "the first", "text": "A\\ncat. A dog."}'),
        ("notes.txt", "A cat.\n\nA dog.\n"),
    ],
)
def test_calibration_takes_both_sentences_of_pairs_and_splits_documents(tmp_path, name, content):
    assert fitting_sentences({name: saved(tmp_path, name, content)}) == ["A cat.", "A dog."]


def test_a_sample_says_that_it_is_one():
    assert sample_of(SENTENCES, 3, seed=1).described() == "3 sentences"
    assert sample_of(SENTENCES, 2, seed=1).described() == "a sample of 2 of 3 sentences"


def test_a_corpus_is_sampled_by_size_and_never_from_its_holdout(tmp_path):
    shards = {
        ("sea", "train"): [prose(n, "sea") for n in range(30)],
        ("zh", "train"): ["他说：“下雨了。”我们回家吧。"] * 150,
        ("sea", "holdout"): ["A secret."] * 500,
    }
    corpus = corpus_of(Workspace(tmp_path), shards).store
    sentences = sample_corpus(corpus, 100, seed=1).sentences
    chinese = [each for each in sentences if not each.isascii()]
    assert len(sentences) == 100 and "A secret." not in sentences
    assert set(chinese) == {"他说：“下雨了。”", "我们回家吧。"} and 25 <= len(chinese) <= 35
    assert sentences == sample_corpus(corpus, 100, 1).sentences != sample_corpus(corpus, 100, 2)[0]
