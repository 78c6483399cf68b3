import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from scipy import stats

from danlu.kinds.ablation import Ablation
from tasks.ablation.comparison import compare


def readings(*given, **options):
    return [row["reading"] for row in compare(*given, **options).values()]


def test_two_variants_get_students_interval():
    old, new = [80.1, 79.2, 80.6], [82.0, 83.1, 81.4, 82.2]
    row = compare({"old": old, "new": new}, True)["new"]
    assert row["difference_interval"] == pytest.approx(
        stats.ttest_ind(new, old).confidence_interval()
    )
    assert row["reading"] == "better"
    assert readings({"old": old, "new": new}, False) == ["the reference", "worse"]


def test_six_equal_variants_are_rarely_told_apart():
    random = np.random.default_rng(0)
    studies = (
        dict(zip("abcdef", random.normal(size=(6, 3)).tolist(), strict=True)) for _ in range(600)
    )
    alarms = [bool({"better", "worse"} & set(readings(each, True))) for each in studies]
    assert 0.01 < np.mean(alarms) < 0.065


def test_what_cannot_be_told_is_said():
    assert readings({"a": [1], "b": [9]}, True)[1] == "cannot tell from one seed"
    assert readings({"a": [], "b": [1, 2], "c": [1, 2]}, True) == [
        "no run finished",
        "the reference",
        "within noise",
    ]
    one_example_apart = {"a": [50.0, 50.0], "b": [51.0, 51.0]}
    assert readings(one_example_apart, True, resolution=1)[1] == "within noise"


def test_a_title_stays_text_in_the_table_and_the_plot():
    variants = compare({"a_b": [1, 2], "鲁迅": [3, 4], "lost": []}, True)
    measure = {"name": "task", "higher_is_better": True, "variants": variants}
    metrics = {"title": "<script>|\n# x", "measures": [measure], "notes": []}
    study = Ablation.model_validate(metrics)
    assert study.table().startswith(r"## \<script\>\| \# x")
    assert r"| a\_b | 1.50 |" in study.table()
    texts = [each.text for each in ElementTree.fromstring(study.plot()).iter() if each.text]
    assert {"<script>| # x", "鲁迅", "no run finished"} <= set(texts)
