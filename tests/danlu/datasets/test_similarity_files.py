import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from danlu.datasets.metrics import auc, cosines, spearman, weighted_by_subset, word_overlap
from danlu.datasets.similarity import averaged_vectors, check_word_vectors, read_pairs, subset_of
from danlu.errors import InputError

PAIRS = [
    ('"Stop, he said.', "A man says stop.", 4.5),
    ("A cat sits.", 'The "dog" runs away.', 0.0),
    ("一个人在弹琴。", "有人在弹钢琴。", 3.8),
]


def lines(pattern, header=None, pairs=PAIRS):
    rows = [pattern.format(a=a, b=b, score=score, n=n) for n, (a, b, score) in enumerate(pairs)]
    return "\n".join([header, *rows] if header else rows) + "\n"


def quoted(pattern, header=None):
    pairs = [(*('"' + s.replace('"', '""') + '"' for s in (a, b)), score) for a, b, score in PAIRS]
    return lines(pattern, header, pairs)


def read(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_pairs({name: str(folder / name) for name in files})


def triples(examples):
    return [(each.text, each.pair, each.target) for each in examples]


SICK = "pair_ID\tsentence_A\tsentence_B\trelatedness_score\tentailment_judgment"
LAYOUTS = {
    "plain.csv": quoted("{a},{b},{score}"),
    "excel.csv": quoted("{a};{b};{score}", "Text 1;Text 2;Score").replace(".5", ",5").encode("gbk"),
    "numbered.tsv": lines("{n}\t{a}\t{b}\t{score}"),
    "semeval.tsv": lines("{score}\t{a}\t{b}"),
    "semeval-quoted.txt": quoted("{score}\t{a}\t{b}").replace("\n", "\r\n").encode("utf-16"),
    "original.csv": lines("main-news\tMSRpar\t2012test\t000{n}\t{score}\t{a}\t{b}").replace(
        "away.", "away.\tEurope Media Monitor\tEurope Media Monitor"
    ),
    "glue.tsv": lines("{n}\tnews\t{a}\t{b}\t{score}", "index\tgenre\tsentence1\tsentence2\tscore"),
    "SICK.txt": lines("{n}\t{a}\t{b}\t{score}\tNEUTRAL", SICK),
    "mteb.jsonl.gz": gzip.compress(
        "\n".join(
            json.dumps({"score": s, "sentence1": a, "sentence2": b}) for a, b, s in PAIRS
        ).encode()
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_pairs(tmp_path, name):
    assert triples(read(tmp_path, {name: LAYOUTS[name]}).splits["test"]) == PAIRS


def test_semeval_skips_unscored_lines_and_keeps_its_subsets_apart(tmp_path):
    scored = lines("{score}\t{a}\t{b}")
    turned = lines("{score}\t{b}\t{a}")
    files = {"news.test.tsv": "\tNot scored.\tAt all.\n" + scored, "forums.test.tsv": turned}
    pairs = read(tmp_path, files | {"00-readme.test.txt": "About the data."})
    assert [*map(subset_of, pairs.splits["test"])] == ["forums.test.tsv"] * 3 + [
        "news.test.tsv"
    ] * 3
    assert pairs.report.skipped == {"having no score": ["news.test.tsv:1"]}
    assert len(pairs.sentences) == 12
    assert pairs.splits["test"][3].id == "news.test.tsv:2"


def test_semevals_own_release_has_its_scores_in_another_file(tmp_path):
    files = {"STS.input.news.txt": lines("{a}\t{b}"), "00-readme.txt": "About the data."}
    pairs = read(tmp_path, files | {"STS.gs.news.txt": "4.5\n\n3.8\n", "STS.gs.ALL.txt": "1\n"})
    assert triples(pairs.splits["test"]) == PAIRS[::2]
    with pytest.raises(InputError, match="a score or a blank for each pair"):
        read(tmp_path, files | {"STS.gs.news.txt": "4.5\n0\n"})


def test_sick_has_its_splits_in_file_names_or_in_a_column(tmp_path):
    names = ("SICK_train.txt", "SICK_trial.txt", "SICK_test_annotated.txt")
    apart = read(
        tmp_path,
        {
            n: lines("1\t{a}\t{b}\t{score}\tNEUTRAL", SICK, [p])
            for n, p in zip(names, PAIRS, strict=True)
        },
    )
    rows = [
        f"1\t{a}\t{b}\t{s}\tNEUTRAL\t{split}"
        for (a, b, s), split in zip(PAIRS, ("TRAIN", "TRIAL", "TEST"), strict=True)
    ]
    together = read(tmp_path, {"SICK.txt": "\n".join([f"{SICK}\tSemEval_set", *rows])})
    for pairs in (apart, together):
        assert [triples(pairs.splits[split])[0] for split in ("train", "dev", "test")] == PAIRS


def test_a_test_split_without_scores_is_fitted_on_but_not_scored(tmp_path):
    hidden = lines("{n}\t{a}\t{b}", "index\tsentence1\tsentence2")
    pairs = read(tmp_path, {"dev.tsv": LAYOUTS["glue.tsv"], "test.tsv": hidden})
    assert (pairs.first_split("test", "dev"), len(pairs.sentences)) == ("dev", 12)


def test_qnli_counts_entailment_as_positive_in_glues_files_and_the_hubs(tmp_path):
    labelled = [("Who ran?", "He ran.", "entailment"), ("Why so?", "It is red.", "not_entailment")]
    native = lines("{n}\t{a}\t{b}\t{score}", "index\tquestion\tsentence\tlabel", labelled)
    rows = [
        {"question": q, "sentence": s, "label": n, "idx": n} for n, (q, s, _) in enumerate(labelled)
    ]
    pq.write_table(pa.Table.from_pylist(rows), sink := pa.BufferOutputStream())
    for files in ({"dev.tsv": native}, {"validation.parquet": sink.getvalue().to_pybytes()}):
        pairs = read(tmp_path, files)
        assert pairs.is_entailment and [each.target for each in pairs.splits["dev"]] == [1, 0]


@pytest.mark.parametrize(
    ("content", "cause", "place"),
    [
        ("A cat.,A dog.,1\nA b.,C d.,2\nA man.,A boy.,high\n", "`high` is not a score", "line 3"),
        ("A cat.,A dog.,1\nA man.,,2\nA b.,C d.,4\n", "a sentence is missing", "line 2"),
        ("sentence1,sentence2\nA cat.,A dog.\n", "which column holds the score", "pairs.csv"),
        ("text,label\nA cat sits.,1\n", "two columns of sentences", "pairs.csv"),
        ("", "no examples", "pairs.csv"),
    ],
)
def test_a_malformed_file_is_refused_with_its_place(tmp_path, content, cause, place):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, {"pairs.csv": content})
    assert refusal.value.place.endswith(place)


def test_two_languages_are_not_averaged_as_subsets(tmp_path):
    files = {f"stsb-{language}-test.csv": LAYOUTS["plain.csv"] for language in ("en", "zh")}
    with pytest.raises(InputError, match="two languages") as refusal:
        read(tmp_path, files)
    assert f"{tmp_path}/stsb-en*" in refusal.value.fix


def test_the_public_files_are_read_whole(real_data):
    def public(*names):
        return read_pairs({name: str(real_data / name) for name in names})

    stsb = public(*(f"stsb/stsb-en-{split}.csv" for split in ("train", "dev", "test")))
    assert [*map(len, stsb.splits.values())] == [5749, 1500, 1379]
    glue = public("glue/STS-B/dev.tsv").splits["dev"]
    assert [each.target for each in glue] == [each.target for each in stsb.splits["dev"]]
    assert len(public("stsb/stsb-zh-test.csv").splits["test"]) == 1379
    qnli = public("glue/QNLI/dev.tsv")
    assert qnli.is_entailment and len(qnli.splits["dev"]) == 5463


def test_subsets_are_scored_apart_and_weighted_by_size():
    random = np.random.default_rng(0)
    gold, subsets = random.integers(6, size=40), ["small"] * 10 + ["large"] * 30
    guesses = gold + random.normal(size=40) + 10 * (np.arange(40) < 10)
    small, large = spearmanr(gold[:10], guesses[:10])[0], spearmanr(gold[10:], guesses[10:])[0]
    scores = weighted_by_subset(spearman, gold, subsets, {"x": guesses})(np.arange(40))
    assert scores["x"] == pytest.approx(100 * (small + 3 * large) / 4)


def test_auc_is_scikit_learns_with_ties():
    random = np.random.default_rng(0)
    gold = random.integers(2, size=200).astype(float)
    guesses = (gold + random.normal(size=200)).round()
    assert auc(gold, guesses) == pytest.approx(100 * roc_auc_score(gold, guesses))


def test_word_overlap_knows_chinese():
    assert word_overlap("The cat sat, the end", "a CAT") == pytest.approx(1 / 8**0.5)
    assert (word_overlap("他来了吗", "她来了呢"), word_overlap("…", "cat")) == (0.5, 0)


@pytest.mark.parametrize("header", ["", "5 2\n"], ids=["glove", "word2vec"])
def test_word_vectors_are_averaged_over_the_known_words(tmp_path, header):
    path = tmp_path / "vectors.txt"
    path.write_text(f"{header}cat 1 0 \n. . . 5 5\nCAT 9 9\ndog 0 1\n猫 3 4\n")
    vectors = averaged_vectors(str(path), ["The Cat, the dog.", "cat", "黑猫", "unknown"])
    assert vectors.tolist() == [[0.5, 0.5], [1, 0], [3, 4], [0, 0]]
    assert cosines(vectors) == pytest.approx([0.5**0.5, 0])


@pytest.mark.parametrize("content", ["", "A cat sits here.\n", "cat 1 2 3\ndog 1 2\n"])
def test_a_file_that_is_not_word_vectors_is_refused(tmp_path, content):
    (path := tmp_path / "vectors.txt").write_text(content)
    with pytest.raises(InputError, match="not a word and its vector"):
        check_word_vectors(str(path))
