"""Bad data makes each check of the corpus gate refuse."""

import pyarrow as pa
import pytest

from danlu.formats.corpus import ledger_paths, read_table, write_table
from danlu.kinds.corpus import Corpus
from danlu.recipe.corpus import CorpusGate
from data_quality.checks import Suite
from data_quality.gate import examine
from data_quality.suites import corpus as suite
from tasks.corpus.measuring import looks_garbled
from tests.support import prose
from tests.tasks.corpus.growing import Grower, page

TRAIN = "documents/000000-train.parquet"


@pytest.fixture
def grower(tmp_path):
    return Grower(tmp_path)


def failures(version, **thresholds):
    checks = Suite.assemble("corpus", suite.corpus_checks(CorpusGate(**thresholds)), None)
    return {each.check: each for each in examine(version.measure(), checks) if not each.passed}


def sound(count=20):
    return [{"id": number, "text": prose(number)} for number in range(count)]


@pytest.mark.parametrize(
    ("texts", "check", "key", "lenient"),
    [
        ([f"{prose(n)} ItÃ©â€™s" for n in range(9)], suite.NO_MOJIBAKE, "max_mojibake_share", 1),
        ([prose(1)] * 200, suite.FEW_DUPLICATES, "max_duplicate_share", 1),
        ([prose(1), *[" "] * 9], suite.FEW_FILTERED, "max_filtered_share", 1),
        (["yes", "no"], suite.LONG_ENOUGH, "min_mean_bytes", 1),
    ],
)
def test_poor_text_is_refused_with_examples_and_the_key(grower, texts, check, key, lenient):
    grower.add("a", dict(enumerate(texts)))
    version = grower.build()
    (finding,) = failures(version).values()
    assert (finding.check, finding.setting) == (check, f"gates.corpus.{key}")
    assert finding.examples
    assert not failures(version, **{key: lenient})


def test_too_few_documents(grower):
    grower.add("a", sound())
    assert failures(grower.build(), min_documents=21).keys() == {suite.ENOUGH_DOCUMENTS}


def test_bad_records_are_shown_with_file_and_line(grower):
    path = grower.add("a", sound(3))
    path.write_text(path.read_text() + '{"text": \n')
    assert not failures(grower.build())
    path.write_text(path.read_text() + '{"text": \n' * 4)
    assert "a.jsonl, line 4" in failures(grower.build())[suite.FEW_BAD_RECORDS].examples[0].text


def test_a_source_that_is_largely_unread_is_refused_until_that_is_meant(grower):
    folder = grower.add("a", sound(200)).parent
    size = (folder / "a.jsonl").stat().st_size
    (folder / "photo.jpg").write_bytes(bytes(10 * size))
    (folder / "幻灯片.pptx").write_bytes(bytes(size * 3 // 2))
    version = grower.build()
    (finding,) = failures(version).values()
    assert (finding.observed, finding.setting) == ("0.6", "gates.corpus.max_unread_share")
    assert [each.id for each in finding.examples] == ["text/幻灯片.pptx"]
    assert "`exclude`" in finding.advice
    [source] = Corpus.model_validate(version.metrics).sources.values()
    assert source.loss.startswith("60.0% of its bytes were not read")
    assert not failures(version, max_unread_share=0.7)
    assert not failures(grower.build(sources={"text": {"exclude": ["*.pptx"]}}))


def test_a_huge_file_that_a_filter_drops_as_one_record_is_unread(grower):
    folder = grower.add("a", sound(50)).parent
    (folder / "all.txt").write_text(f"{prose(1)}\n" * 500)
    version = grower.build(sources={"text": {"layout": "file"}}, filters="auto")
    assert "all.txt" in failures(version)[suite.LITTLE_UNREAD].examples[0].id
    assert version.metrics["unread_bytes"] == (folder / "all.txt").stat().st_size


def test_a_corpus_from_before_bytes_were_weighed_is_judged_by_the_other_checks(grower):
    grower.add("a", sound())
    measured = grower.build().measure()
    checks = Suite.assemble("corpus", suite.corpus_checks(CorpusGate(min_documents=99)), None)
    del measured.tables["sources"][0]["unread_share"]
    findings = examine(measured, checks)
    assert len(findings) == len(checks.checks) - 1
    assert [each.check for each in findings if not each.passed] == [suite.ENOUGH_DOCUMENTS]


def test_selection_caps_and_one_boilerplate_page_trip_nothing(grower):
    old = [{"text": page(n), "date": "1999-01-01"} for n in range(300)]
    grower.add("dated/a", [*old, {"text": prose(-1), "date": "2020-01-01"}])
    grower.add("capped/a", sound(200))
    grower.add("web/a", [{"text": "Please accept our cookies to go on."}] * 3000)
    keys = {"dated": {"since": "2016"}, "capped": {"max_documents": 10}}
    assert not failures(grower.build(sources=keys))


def rewrite(store, path, change):
    table = read_table(store, path)
    write_table(store, path, pa.Table.from_pylist(change(table.to_pylist()), table.schema))


def first_with(**fields):
    return lambda rows: [rows[0] | fields, *rows[1:]]


def one_cluster(rows):
    return [row | {"cluster": 1} for row in rows]


@pytest.mark.parametrize(
    ("path", "damage", "checks"),
    [
        (TRAIN, lambda held: first_with(id=held["id"]), {suite.UNIQUE_IDS}),
        (TRAIN, lambda held: first_with(text=held["text"]), {suite.NO_SHARED_TEXT, suite.NO_LEAK}),
        (TRAIN, lambda held: first_with(text=f"{page(1, 900)} {held['text']}"), {suite.NO_LEAK}),
        (TRAIN, lambda _: first_with(text=" "), {suite.NOT_EMPTY}),
        (
            TRAIN,
            lambda _: lambda rows: rows[1:],
            {suite.SHARDS_MATCH_LEDGER, suite.SHARDS_MATCH_INDEX},
        ),
        (None, lambda _: lambda rows: rows[:-1], {suite.LEDGER_BALANCES}),
        (None, lambda _: one_cluster, {suite.NO_SHARED_CLUSTER}),
    ],
)
def test_damaged_files_are_refused(grower, path, damage, checks):
    grower.add("a", sound() + sound(1))
    version = grower.build()
    store = version.artifact.store
    rewrite(store, path or ledger_paths(store)[0], damage(version.first("holdout")))
    assert failures(version).keys() == checks


def test_the_first_table_is_a_small_sample_of_documents(grower):
    grower.add("a", sound(500))
    name, sample = next(iter(grower.build().measure().tables.items()))
    assert (name, len(sample)) == ("documents", 200)
    assert all(len(row["text"]) == 300 < row["characters"] for row in sample)


@pytest.mark.parametrize(
    "text", ["Déjà vu à São Paulo", "« Liberté\u00a0»", "鲁迅的小说", "Привет, мир"]
)
def test_mojibake_is_told_from_its_original(text):
    versions = [text, text.encode().decode("latin-1"), text.encode().decode("cp1252", "replace")]
    assert looks_garbled(pa.array(versions)).tolist() == [False, True, True]
