"""The quick part of benchmarks/verdicts.py: its months, against the drift gate's two measures."""

import pyarrow as pa
import pytest

from benchmarks import months
from benchmarks.verdicts import chinese_cases, english_cases
from danlu.recipe.retrain import DriftGate
from danlu.text.passages import Passage, draw_passages
from tasks.retrain.predictability import formulaic_rise, scrambled_rise
from tests.tasks.retrain.support import garbage, stories

FAULTS = {
    "Spun adverts": "formulaic",
    "Half adverts, half June": "formulaic",
    "Generated listings": "formulaic",
    "Ten stories, spun": "formulaic",
    "Scrambled words": "scrambled",
}


def sample_of(texts, size=100_000):
    table = pa.table({"id": [*map(str, range(len(texts)))], "text": texts})
    share = size / max(1, sum(len(text.encode()) for text in texts))
    return sorted(draw_passages(table, 1000, share), key=Passage.draw)


def fault_of(earlier, new):
    gate, samples = DriftGate(), (sample_of(earlier), sample_of(new))
    if formulaic_rise(*samples).share > gate.max_formulaic_rise:
        return "formulaic"
    return "scrambled" if scrambled_rise(*samples).share > gate.max_scrambled_rise else None


@pytest.mark.parametrize("cases", [english_cases, chinese_cases])
def test_junk_is_told_from_real_months_and_changes_of_topic(real_data, cases):
    tried = [case for case in cases(real_data) if not case.keys]
    found = {case.name: fault_of(case.line.first_month, case.month) for case in tried}
    assert found == {case.name: FAULTS.get(case.name) for case in tried}


@pytest.mark.parametrize("chinese", [False, True])
def test_templates_are_a_fault_only_where_they_are_new(chinese):
    adverts = months.adverts(200, chinese)
    varied = [text.translate(str.maketrans("0123456789", "ghijklmnop")) for text in garbage(400)]
    assert fault_of(varied, adverts) == "formulaic"
    assert fault_of([*varied[:250], *adverts[:2]], adverts[2:]) == "formulaic"
    assert fault_of(stories(0, 200), adverts[:100]) is None  # these are no less formulaic
    assert fault_of([*varied, *adverts[100:]], adverts[:100]) is None


@pytest.mark.parametrize("texts", [[], ["…"], ["one"]])
def test_next_to_no_text_is_not_formulaic(texts):
    assert formulaic_rise(sample_of(stories(0, 50)), sample_of(texts)).share <= 0
    assert scrambled_rise([], sample_of(texts)).share == 0
