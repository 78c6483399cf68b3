"""Each method trains as it did in the last release, or else the model stage needs a new version.

`python -m tests.released.test_loss_curves` prints the curves.
"""

import json
import tempfile
from pathlib import Path
from typing import get_args

import pytest

from danlu.formats.model import HISTORY
from danlu.recipe.methods import MethodName
from tests.support import make_recipe
from tests.tasks.model.support import build_model

RELEASED = Path(__file__).with_name("loss_curves.json")
# Without dropout, whose draws differ between PyTorch's builds. Then only rounding is left.
SHORT = {"steps": 10, "batch_size": 4, "sequence_length": 32, "dropout": 0}
TOLERANCE = 2e-4


def loss_curve(folder, method):
    recipe = make_recipe(folder, pretrain=SHORT | {"method": method})
    rows = map(json.loads, build_model(recipe).read(HISTORY).splitlines())
    return [round(row["loss"], 6) for row in rows if "loss" in row]


@pytest.mark.parametrize("method", json.loads(RELEASED.read_text()))
def test_a_method_keeps_its_loss_curve(tmp_path, method):
    released = json.loads(RELEASED.read_text())[method]
    assert len(released) == SHORT["steps"]
    assert loss_curve(tmp_path, method) == pytest.approx(released, abs=TOLERANCE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        curves = {
            method: loss_curve(Path(scratch, method), method) for method in get_args(MethodName)
        }
    print("{\n" + ",\n".join(f' "{name}": {curve}' for name, curve in curves.items()) + "\n}")
