import json
from itertools import islice

import pytest

from ray_train.methods import LANGUAGE_MODELS
from tasks.workflows.preview import preview_examples
from tests.ray_train.support import VOCABULARY, arrays_of, documents, objective_of


@pytest.mark.parametrize(
    "keys",
    [*({"method": name} for name in LANGUAGE_MODELS), {"method": "mass", "feed": True}],
    ids=str,
)
def test_a_preview_says_where_each_target_is_and_what_became_of_it(keys):
    method = keys["method"]
    made = preview_examples(objective_of(length=64, **keys), arrays_of(documents(5)), 1, list)
    examples = list(islice(made, 4))
    assert len(json.loads(json.dumps(examples))) == 4
    for example in examples:
        targets = example["targets"]
        assert [example["original"][each["position"]] for each in targets] == [
            e["id"] for e in targets
        ]
        assert (example["decoder"] is not None) == (method in ("mass", "bart"))
        assert (example["next_sentence"] is not None) == (method == "bert")
        assert (targets[0]["order"] == 0) == (method in ("mpnet", "mass", "bart"))
        if method != "bart":
            masks = {n for n, each in enumerate(example["encoder"]) if each == VOCABULARY.mask_id}
            assert masks == {each["position"] for each in targets if each["kind"] == "masked"}
    bounded = [each["span_boundary"] for example in examples for each in example["targets"]]
    assert any(bounded) == (method == "spanbert")
