import json
import math
from unittest.mock import patch

import great_expectations as gx
import jinja2
import pytest

from danlu import InputError
from danlu.recipe.recipe import Gates
from danlu.storage.records import Example, Finding
from data_quality.checks import Suite, between, equal, total_at_least, zero
from data_quality.gate import examine
from data_quality.measurements import Measurements
from data_quality.suites import corpus, evaluation, model, retrain, tokenizer

ROWS = [
    {"id": "a", "text": "first", "split": "train", "size": 1, "copy": 1, "odd": math.nan},
    {"id": "b", "text": "<b>第二</b>", "split": "holdout", "size": 5, "copy": 6, "odd": 1.0},
]
MEASURED = Measurements.model_validate_json(
    Measurements(tables={"rows": ROWS, "empty": []}, examples={"noted": [Example(id="x")]}).encode()
)


def test_each_check_gets_its_own_finding_in_order():
    cases = [
        (between("fits", "rows", "size", 1, 5), True, "1 to 5"),
        (between("same again", "rows", "size", 1, 5), True, "1 to 5"),
        (between("noted", "rows", "size", high=3), False, "5 (b)"),
        (between("some rows", "rows", "size", high=3).only(split="train"), True, "1"),
        (equal("agree", "rows", "size", "copy"), False, "5 against 6 (b)"),
        (total_at_least("enough", "rows", "size", 7), False, "6"),
        (between("not a number", "rows", "odd", low=0), False, "not finite"),
        (zero("no column", "rows", "absent"), False, "could not run"),
        (between("wrong type", "rows", "text", low=0), False, "could not run"),
        (zero("no rows", "empty", "size"), False, "no measurements"),
        (zero("no table", "row", "size"), False, "did you mean `rows`"),
    ]
    findings = examine(MEASURED, Suite("corpus", [check for check, _, _ in cases], []))
    for finding, (check, passed, observed) in zip(findings, cases, strict=True):
        assert (finding.check, finding.passed) == (check.name, passed)
        assert observed in finding.observed
    assert findings[2].examples == [Example(id="x")]


def test_a_suite_saved_by_great_expectations_is_judged_too(tmp_path):
    expectations = [
        gx.expectations.ExpectColumnValuesToNotMatchRegex(column="text", regex="<b>"),
        gx.expectations.ExpectColumnMeanToBeBetween(column="size", min_value=2),
    ]
    saved = gx.ExpectationSuite("mine", expectations=expectations).to_json_dict()
    saved["expectations"].append({"type": "expect_the_unexpected", "kwargs": {}})
    (tmp_path / "suite.json").write_text(json.dumps(saved))
    suite = Suite.assemble("corpus", [], str(tmp_path / "suite.json"))
    markup, mean, unknown = examine(MEASURED, suite, tmp_path / "site")
    assert (markup.passed, mean.passed, unknown.passed) == (False, True, False)
    assert markup.examples == [Example(id="b", text="<b>第二</b>")]
    assert markup.setting == "gates.corpus.suite"
    assert "not valid" in unknown.observed
    pages = [page.read_text() for page in (tmp_path / "site").rglob("*.html")]
    assert any("&lt;b&gt;第二" in page for page in pages)
    assert not any("<b>第二" in page for page in pages)


@pytest.mark.parametrize("text", ["{}", "expectations: [{type: x}]", "expectations: [7]"])
def test_a_malformed_suite_is_refused_when_it_is_read(tmp_path, text):
    (tmp_path / "suite.yaml").write_text(text)
    with pytest.raises(InputError, match=r"suite\.yaml"):
        Suite.assemble("corpus", [], str(tmp_path / "suite.yaml"))


def test_the_key_follows_thresholds_and_not_wording():
    def key(name, high):
        return Suite("corpus", [between(name, "rows", "size", high=high)], []).key

    assert key("one", 3) == key("other", 3) != key("one", 4)


def test_a_failed_check_is_told_by_what_is_wrong():
    small = between("rows are small", "rows", "size", high=3)
    told = small.otherwise("rows are too large")
    broken = zero("no rows", "empty", "size").otherwise("nothing shows this")
    findings = examine(MEASURED, Suite("corpus", [told, small, broken], []))
    assert [finding.complaint for finding in findings] == [
        "rows are too large",
        "it fails the check “rows are small”",
        "it fails the check “no rows”",
    ]
    assert Suite("corpus", [told], []).key == Suite("corpus", [small], []).key


def test_a_finding_stored_without_its_problem_does_not_read_as_a_pass():
    stored = {
        "check": "ids are unique",
        "expectation": "",
        "passed": False,
        "expected": "",
        "observed": "",
    }
    assert Finding(**stored).complaint == "it fails the check “ids are unique”"


def test_every_built_in_check_can_say_what_is_wrong():
    gates = Gates(model={"max_validation_loss": 5}, evaluation={"max_perplexity": 9})
    floors = gates.evaluation.model_copy(update={"floors": {"sst2": {"accuracy": 80}}})
    checks = [
        *corpus.corpus_checks(gates.corpus),
        *tokenizer.tokenizer_checks(gates.tokenizer, "byte"),
        *tokenizer.tokenizer_checks(gates.tokenizer, "imported"),
        *tokenizer.tokens_checks(gates.tokens),
        *model.model_checks(gates.model),
        *model.pretrained_checks(None),
        *evaluation.held_out_checks(gates.evaluation),
        *evaluation.task_checks(floors),
        *evaluation.embeddings_checks(gates.embeddings, calibrated=True),
        *evaluation.ablation_checks(),
        *retrain.drift_checks(gates.drift, "new.jsonl"),
        *retrain.novelty_checks(),
        *retrain.mix_checks(),
        *retrain.verdict_checks(),
    ]
    assert not [check.name for check in checks if check.problem in ("", check.name)]


def test_a_second_site_compiles_no_template(tmp_path):
    suite = Suite.assemble("corpus", [zero("no size", "rows", "size")], None)
    examine(MEASURED, suite, tmp_path / "first")
    with patch.object(jinja2.Environment, "compile", side_effect=AssertionError):
        examine(MEASURED, suite, tmp_path / "second")
    first, second = (len([*(tmp_path / site).rglob("*.html")]) for site in ("first", "second"))
    assert first == second == 3
