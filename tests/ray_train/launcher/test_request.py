import math
from pathlib import Path

import pytest
from pydantic import BaseModel

from ray_train.launcher import Request, TrainRequest
from ray_train.launcher.request import Call, declared_types


class Limits(BaseModel):
    by_layer: dict[int, float]


class Clip(Request[list[float]]):
    limits: Limits
    folder: Path
    shape: tuple[int, int]

    def run(self, emit):
        return list(self.limits.by_layer.values())


class ClipAgain(Clip):
    pass


class Count(TrainRequest[int | None, str]):
    def run(self, emit):
        return 1

    def step_of(self, event):
        return 0


class Vague(Request):
    def run(self, emit):
        return None


def test_a_request_arrives_as_it_was_sent():
    sent = ClipAgain(limits=Limits(by_layer={3: math.inf}), folder=Path("a"), shape=(1, 2))
    assert Call.model_validate_json(Call.of(sent).model_dump_json()).request() == sent
    assert declared_types(sent) == (list[float], None)
    assert declared_types(Count()) == (int | None, str)


def test_a_request_must_name_its_result():
    with pytest.raises(TypeError, match="Vague must name its result"):
        declared_types(Vague())
