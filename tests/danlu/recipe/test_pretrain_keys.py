import pytest

from danlu.errors import InputError
from tests.support import make_recipe


@pytest.mark.parametrize(
    ("given", "steps", "seconds"),
    [(500, 500, None), ("500", 500, None), ("30m", None, 1800), ("1.5 h", None, 5400)],
)
def test_checkpoints_are_by_steps_or_by_time(tmp_path, given, steps, seconds):
    pretrain = make_recipe(tmp_path, pretrain={"checkpoint_every": given}).pretrain
    assert (pretrain.checkpoint_steps, pretrain.checkpoint_seconds) == (steps, seconds)


def test_init_from_is_a_location_only_when_it_looks_like_one_or_exists(tmp_path):
    def read(given):
        return make_recipe(tmp_path, pretrain={"init_from": given}).pretrain.init_from

    (tmp_path / "models/mine").mkdir(parents=True)
    assert read("models/mine") == str(tmp_path / "models/mine")
    assert read("./absent") == str(tmp_path / "absent")
    for given in ("FacebookAI/roberta-base", "model/news@3", "s3://bucket/model"):
        assert read(given) == given


@pytest.mark.parametrize(
    ("sections", "told"),
    [
        ({"pretrain": {"steps": 5, "epochs": 1}}, "steps and epochs each set"),
        ({"pretrain": {"steps": 5, "warmup_steps": 6}}, "more than `steps`"),
        ({"pretrain": {"warmup_steps": -1}}, "pretrain.warmup_steps"),
        ({"pretrain": {"checkpoint_every": "often"}}, "a time such as"),
        ({"pretrain": {"checkpoint_every": 0}}, "a time such as"),
        ({"pretrain": {"init_from": "https://example.org/model"}}, "https:// is not supported"),
    ],
)
def test_conflicts_are_refused(tmp_path, sections, told):
    with pytest.raises(InputError, match=told):
        make_recipe(tmp_path, **sections)


@pytest.mark.parametrize(
    ("keys", "follows"),
    [
        (
            {"method": "bert"},
            {"packing": "segment-pair", "next_sentence": True, "static_masks": True},
        ),
        ({"method": "bert", "packing": "full-sentences"}, {"next_sentence": False}),
        ({"packing": "sentence-pair"}, {"next_sentence": True, "static_masks": False}),
        (
            {"method": "spanbert", "next_sentence": True},
            {"packing": "segment-pair", "masking": "span"},
        ),
        ({"method": "mpnet", "output_dependency": False}, {"permutation": False}),
        ({"method": "mass", "fragment_tokens": 1}, {"mask_share": None}),
    ],
)
def test_switches_follow_from_the_method_and_from_each_other(tmp_path, keys, follows):
    switches = make_recipe(tmp_path, pretrain=keys).pretrain.switches
    stored = switches.as_json() | {"packing": switches.packing}
    assert {key: stored.get(key) for key in follows} == follows


def test_a_given_noise_replaces_barts_own(tmp_path):
    pretrain = make_recipe(
        tmp_path, pretrain={"method": "bart", "noise": {"deletion": 0.2}}
    ).pretrain
    noise = dict(pretrain.switches.noise)
    assert {name: share for name, share in noise.items() if share} == {"deletion": 0.2}


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"method": "mass", "mask_share": 2}, "pretrain.mask_share"),
        ({"adam_beta2": 1}, "pretrain.adam_beta2"),
        ({"feed": True}, "`feed` is not a switch of roberta, only of mass"),
        ({"method": "bart", "span_boundary": True}, "only of bert, roberta, spanbert"),
        ({"method": "mpnet", "packing": "segment-pair"}, "mpnet reads no pairs"),
        ({"next_sentence": True, "packing": "doc-sentences"}, "needs `packing` to be segment-pair"),
        ({"method": "mass", "mask_share": 0.3, "fragment_tokens": 2}, "keep one"),
        ({"method": "mpnet", "output_dependency": False, "permutation": True}, "have no order"),
        ({"method": "bart", "noise": {"rotation": 0}}, "would only copy"),
        ({"method": "bart", "noise": {"infiling": 0.3}}, "did you mean `infilling`"),
    ],
)
def test_switches_that_cannot_apply_are_refused(tmp_path, keys, told):
    with pytest.raises(InputError, match=told):
        make_recipe(tmp_path, pretrain=keys)
