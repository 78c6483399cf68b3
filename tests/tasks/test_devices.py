import pytest

from danlu.errors import InputError
from ray_train.cards import Cards
from tasks.engines import Engines, devices
from tasks.engines.devices import choose_devices
from tasks.model.stage import ModelStage
from tasks.workflows.line import Line
from tests.support import make_recipe
from tests.tasks.retrain.support import HERE, Project, stories

V100S = Cards("V100", 4)


@pytest.fixture
def machine_with(monkeypatch):
    return lambda cards: monkeypatch.setattr(devices, "local_cards", lambda: cards)


@pytest.mark.parametrize(
    ("compute", "used"),
    [
        ({}, ("V100", 1)),
        ({"workers": 2}, ("V100", 2)),
        ({"workers": 16}, ("V100", 4)),
        ({"device": "cpu", "workers": 16}, (None, 16)),
        ({"device": "cpu", "accelerator": "V100"}, (None, 1)),
        ({"accelerator": "H100", "workers": 16}, ("H100", 16)),  # for the pool to refuse
        ({"ray": "http://head:8265"}, (None, 1)),
    ],
)
def test_the_local_cards_are_used_unless_the_recipe_says_otherwise(
    tmp_path, machine_with, compute, used
):
    machine_with(V100S)
    chosen = Engines.of(make_recipe(tmp_path, compute=compute)).compute
    assert (chosen.accelerator, chosen.workers) == used


@pytest.mark.parametrize(
    ("cards", "sections", "why"),
    [
        (Cards("V100", 4, problem="no kernels"), {}, "no kernels"),
        (V100S, {"pretrain": {"precision": "bf16"}}, "no bf16"),
    ],
)
def test_a_recipe_that_the_cards_cannot_run_stays_on_the_cpu_and_says_why(
    tmp_path, machine_with, cards, sections, why
):
    machine_with(cards)
    chosen = choose_devices(make_recipe(tmp_path, **sections))
    assert chosen.compute.accelerator is None
    assert why in chosen.remark


def test_finding_cards_changes_no_fingerprint(tmp_path, machine_with):
    project = Project(tmp_path, pretrain={})
    project.add("01", stories(0, 100))
    line = Line(project.recipe(), "tokens")
    line.open()
    built = {}
    for runner in line.runners:
        built[runner.stage.kind] = runner.materialise(runner.inputs_among(built), HERE).artifact

    def fingerprint(cards):
        machine_with(cards)
        line = Line(project.recipe())
        [model] = [each for each in line.runners if isinstance(each.stage, ModelStage)]
        assert line.needs_gpus() == bool(cards)
        return model.decide(model.inputs_among(built)).order.fingerprint

    assert fingerprint(V100S) == fingerprint(None)


def test_a_device_given_as_the_accelerator_is_pointed_to_its_key(tmp_path):
    with pytest.raises(InputError, match="device: cpu"):
        make_recipe(tmp_path, compute={"accelerator": "CPU"})
