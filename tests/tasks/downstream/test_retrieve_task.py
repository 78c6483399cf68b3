import csv
import json
import random

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from danlu.datasets.metrics import ranking_scores
from danlu.datasets.ranking import best
from danlu.errors import InputError
from danlu.formats.model import Description
from ray_train.embeddings import jobs
from ray_train.embeddings.calibration import fit_whitening
from tasks.downstream.kind import LineEncoder, Setup
from tasks.downstream.model import ModelFacts
from tests.small_encoders import save_embedder, save_encoder, sentences
from tests.support import TOPICS, prose, write_jsonl
from tests.tasks.downstream.support import evaluate, imported, plan_for, read_task, scored

SEA, FARM = (words.split() for words in TOPICS.values())
DOCUMENTS = {f"d{n}": text for n, text in enumerate(sentences(130))}
QUERIES = {f"q{n}": prose(n, ("sea", "farm")[n % 2], 1) for n in range(20)}


def write_beir(folder, documents=DOCUMENTS, queries=QUERIES, **judgements):
    rows = ({"_id": id_, "title": "", "text": text} for id_, text in documents.items())
    write_jsonl(folder / "corpus.jsonl", rows)
    write_jsonl(folder / "queries.jsonl", ({"_id": i, "text": t} for i, t in queries.items()))
    (folder / "qrels").mkdir()
    for split, rows in (judgements or {"test": [(f"q{n}", f"d{n}", 1) for n in range(20)]}).items():
        lines = ("\t".join(map(str, row)) for row in [("query-id", "corpus-id", "score"), *rows])
        (folder / f"qrels/{split}.tsv").write_text("\n".join(lines))
    return folder


def write_table(path, *rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def hits(result, ranking="model"):
    rows = map(json.loads, result.predictions.splitlines())
    return {row["id"]: row["predictions"][0][ranking] for row in rows}


def nearest(scores):
    found = np.array([*DOCUMENTS])[np.argsort(-scores)[:, :5]]
    return dict(zip(QUERIES, found.tolist(), strict=True))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("retrieve")
    return imported(save_encoder(folder / "model"), folder)


@given(st.integers(0, 10**6), st.integers(2, 150), st.integers(1, 50))
def test_scores_and_ties_are_trec_evals(seed, count, distinct):
    chance, ids = random.Random(seed), sorted(map(str, range(count)), reverse=True)
    scores = np.array([chance.randrange(distinct) for _ in ids], np.float32)
    judged = chance.sample([*ids, "absent"], chance.randint(1, count))
    grades = {id_: chance.choice([0, 0, 1, 2, 3]) for id_ in judged}
    ranked = [ids[row] for row in best(scores)]
    judge = pytrec_eval.RelevanceEvaluator(
        {"q": grades}, {"ndcg_cut.10", "recall.100", "recip_rank"}
    )
    theirs = judge.evaluate({"q": dict(zip(ids, scores.tolist(), strict=True))})["q"]
    reciprocal = theirs["recip_rank"] * (theirs["recip_rank"] >= 0.1)
    expected = [theirs["ndcg_cut_10"], theirs["recall_100"], reciprocal]
    assert [*ranking_scores(grades, ranked).values()] == pytest.approx(expected)


@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean", "manhattan"])
def test_an_embedder_ranks_as_sentence_transformers_does(tmp_path, similarity):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling

    prompts = {"query": "ship: ", "document": "the barn, the well: "}
    keys = {"similarity_fn_name": similarity, "prompts": prompts, "default_prompt_name": None}
    folder = save_embedder(tmp_path / "model", Pooling(24, "mean", include_prompt=False), **keys)
    result = evaluate(imported(folder, tmp_path), "retrieve", write_beir(tmp_path / "task"))
    peer = SentenceTransformer(str(folder), device="cpu")
    vectors = peer.encode_query([*QUERIES.values()]), peer.encode_document([*DOCUMENTS.values()])
    expected = nearest(peer.similarity(*vectors).numpy())
    assert {id_: found[:5] for id_, found in hits(result).items()} == expected
    assert "a document is read up to 20 tokens" in result.details["notes"]
    assert 0 < result.details["runs"][0]["documents_cut"] < len(DOCUMENTS)


def test_the_lines_encoder_searches_with_its_calibration(model, tmp_path):
    fitting, task = sentences(200, start=500), read_task("retrieve", write_beir(tmp_path))
    line = LineEncoder(Description(pooling="first-last", calibration="whitening"), 1, fitting)
    result = scored(model, task, Setup(ModelFacts.of(model), 1, False, encoder=line))
    encoder = jobs.load_encoder(model.store.locate("hf"), None, gpu=False)
    texts = (fitting, [*QUERIES.values()], [*DOCUMENTS.values()])
    pooled = [encoder.encode(each, ["first-last"])["first-last"] for each in texts]
    queries, documents = (each.numpy() for each in map(fit_whitening(pooled[0], None), pooled[1:]))
    expected = nearest(queries @ documents.T / np.linalg.norm(documents, axis=1))
    assert {id_: found[:5] for id_, found in hits(result).items()} == expected


def test_training_judgements_teach_what_no_shared_word_tells(model, tmp_path):
    """Each word of the sea stands for one of the farm."""
    documents = {farm: f"the {farm} of the {farm}" for farm in FARM}
    queries = {f"{sea}-{n}": f"{'the ' * n}{sea}" for sea in SEA for n in range(5)}
    rows = [(f"{sea}-{n}", farm, 1) for n in range(5) for sea, farm in zip(SEA, FARM, strict=True)]
    train, test = rows[:24] + rows[36:], rows[24:36]
    task = write_beir(tmp_path, documents, queries, train=train + test[:1], test=test)
    before = evaluate(model, "retrieve", task, mode="as-is")
    after = evaluate(model, "retrieve", task, epochs=20, learning_rate=5e-3)
    assert before.scores["mrr@10"] < 50 and after.scores["mrr@10"] > 90
    assert (after.details["train_examples"], after.details["left_out_of_training"]) == (48, 1)
    assert "scored queries that share an answer with a training query: 12" in after.details["notes"]
    assert after.details["baseline"]["scores"]["recall@100"] == 0


def test_a_task_that_fine_tunes_does_not_vouch_for_the_vectors_that_ship(tmp_path):
    write_beir(tmp_path, train=[("q0", "d0", 1)], test=[("q1", "d1", 1)])
    modes = ("auto", "fine-tune", "as-is", "probe")
    vouches = [read_task("retrieve", tmp_path, mode=mode).scores_shipped_vectors for mode in modes]
    assert vouches == [False, False, True, True]


def test_bm25_knows_stems_and_chinese_words_and_lifts_the_fusion(model, tmp_path):
    rows = [
        ("Who was sailing?", "Nobody sails in the winter"),
        ("What of the harvests?", "It is a harvest"),
        ("上海的天气", "今天上海下雨"),
        ("和服价格", "这家店出售和服以及腰带、木屐和各种小饰品"),
        ("海上航行", "船在海上"),
        ("产品服务", "产品和服务"),
    ]
    table = write_table(tmp_path / "faq.csv", ("问题", "回答"), *rows)
    result = evaluate(model, "retrieve", table)
    assert result.details["baseline"]["scores"]["ndcg@10"] == 100
    assert result.scores["ndcg@10"] < result.scores["ndcg@10/fusion"] == 100


def test_a_query_does_not_find_itself_but_may_find_its_namesake(model, tmp_path):
    documents = {"1": QUERIES["q0"], "2": "The barn", "3": "A net"}
    queries = {"1": QUERIES["q0"], "2": "A storm"}
    task = write_beir(tmp_path, documents, queries, test=[(1, 3, 1), (2, 3, 1)])
    result = evaluate(model, "retrieve", task)
    for ranking in ("model", "fusion"):
        found = {id_: sorted(each) for id_, each in hits(result, ranking).items()}
        assert found == {"1": ["2", "3"], "2": ["1", "2", "3"]}


def test_beirs_documents_have_their_titles_and_hopeless_queries_are_told(tmp_path):
    write_beir(tmp_path, test=[("q0", "a", 2), ("q0", "gone", 1), ("q1", "b", 0), ("q0", "a", 2)])
    rows = [{"_id": "a", "title": "Tides", "text": "They turn."}, {"_id": "b", "text": "Barns."}]
    write_jsonl(tmp_path / "corpus.jsonl", rows)
    task = read_task("retrieve", tmp_path)
    assert task.dataset.facts == {"ids": ["b", "a"], "texts": ["Barns.", "Tides They turn."]}
    assert task.dataset.report.opened == {"corpus.jsonl", "queries.jsonl", "qrels/test.tsv"}
    plan = plan_for(task)
    assert [each.target for each in plan.scored] == [{"a": 2, "gone": 1}, {"b": 0}]
    assert plan.notes[1:] == [
        "queries that score 0, having no relevant document: 1",
        "relevant documents that are not in the corpus: 1, such as gone",
    ]


def answers(task):
    texts = dict(zip(*task.dataset.facts.values(), strict=True))
    queries = task.dataset.splits["test"]
    return {each.text: {texts[i]: grade for i, grade in each.target.items()} for each in queries}


def test_a_table_joins_equal_questions_and_answers_and_obeys_its_labels(tmp_path):
    rows = [("Who?", "Ada", 1), ("Who?", "Oslo", 0), ("Where?", "Oslo", 1), ("When?", "", 1)]
    table = write_table(tmp_path / "pairs.csv", ("Question", "Answer", "label"), *rows)
    task = read_task("retrieve", table)
    assert answers(task) == {"Who?": {"Ada": 1, "Oslo": 0}, "Where?": {"Oslo": 1}}
    assert [*task.dataset.report.skipped] == ["an empty answer"]
    assert answers(read_task("retrieve", table, score_field=""))["Who?"] == {"Ada": 1, "Oslo": 1}


def test_squads_passages_and_listed_answers_are_the_documents(tmp_path):
    paragraphs = [
        {"context": text, "qas": [{"id": asked, "question": asked, "answers": [{"text": "x"}]}]}
        for asked, text in [("Who?", "Ada left."), ("Where?", "In Oslo.")]
    ]
    (tmp_path / "squad.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    expected = {"Who?": {"Ada left.": 1}, "Where?": {"In Oslo.": 1}}
    assert answers(read_task("retrieve", tmp_path / "squad.json")) == expected
    listed = write_jsonl(tmp_path / "a.jsonl", [{"query": "Who?", "positive": ["Ada", "Boris"]}])
    assert answers(read_task("retrieve", listed)) == {"Who?": {"Ada": 1, "Boris": 1}}


@pytest.mark.parametrize(
    ("rows", "told"),
    [
        ([("q0", "d0", 1), ("q99", "d0", 1)], "the query `q99` is judged, but is not among"),
        ([("q0", "x", 1), ("q1", "y", 1)], "most of the judged documents are not in the corpus"),
        ([("q0", "d0", 1), ("q0", "d0", 2)], "two grades for the document `d0`"),
        ([("q0", "d0", 0.5)], "`0.5` is not a grade of relevance"),
    ],
)
def test_judgements_that_cannot_be_right_are_refused(tmp_path, rows, told):
    with pytest.raises(InputError, match=told):
        read_task("retrieve", write_beir(tmp_path, test=rows))


def test_collections_and_tables_in_doubt_are_refused(tmp_path):
    beir = write_beir(tmp_path / "beir")
    write_jsonl(beir / "corpus.jsonl", [{"_id": "d0", "text": text} for text in "ab"])
    with pytest.raises(InputError, match="two texts have the id `d0`"):
        read_task("retrieve", beir)
    (beir / "corpus.jsonl").unlink()
    with pytest.raises(InputError, match="no file named `corpus`"):
        read_task("retrieve", beir)
    header, rows = ("question", "answer", "score"), [("Who?", "Ada", 31), ("Where?", "Oslo", 0)]
    with pytest.raises(InputError, match="whether `score` says how well"):
        read_task("retrieve", write_table(tmp_path / "votes.csv", header, *rows))
    rows[0] = ("Who?", "Ada", "#N/A")
    with pytest.raises(InputError, match="`#N/A` is not a grade"):
        read_task("retrieve", write_table(tmp_path / "spoilt.csv", header, *rows))


@pytest.mark.parametrize(("name", "expected"), [("scifact", 67.9), ("cranfield", 37.6)])
def test_bm25_is_as_strong_as_it_is_known_to_be(real_data, name, expected):
    task = read_task("retrieve", real_data / "retrieval" / name)
    plan = plan_for(task)
    found = task.score(plan.scored, task.baseline(plan).predictions)["ndcg@10"]
    assert expected <= found < expected + 2
