import gzip
import json
from pathlib import Path

import pytest

from danlu import load_recipe
from tasks.workflows.forecast import estimate_line, forecast
from tests.support import make_recipe, prose, write_jsonl

RECIPES = Path(__file__).parents[3] / "recipes"


def estimate(name, *overrides):
    recipe = load_recipe(RECIPES / f"{name}.yaml", overrides)
    return estimate_line(recipe, forecast(recipe, {}, 160 * 10**9))


@pytest.mark.parametrize(
    ("name", "parameters"), [("roberta-base", 125e6), ("roberta-large", 355e6)]
)
def test_robertas_recipes_have_its_size_and_budget_and_fit_a_v100(name, parameters):
    found = estimate(name)
    assert found["parameters"] == pytest.approx(parameters, rel=0.01)
    assert found["trained_tokens"] == 500_000 * 8192 * 512
    assert found["micro_batch_size"] == 8
    assert found["gpu_memory_bytes"] < found["card_memory_bytes"]
    assert found["gpu_hours"] == pytest.approx(1024 * found["hours"])


def test_more_gpus_shorten_the_arithmetic_but_not_the_all_reduce():
    few, many = estimate("roberta-base", "compute.workers=64"), estimate("roberta-base")
    assert few["compute_seconds_a_step"] == pytest.approx(16 * many["compute_seconds_a_step"])
    assert few["all_reduce_seconds_a_step"] < many["all_reduce_seconds_a_step"]
    slow = estimate("roberta-base", "compute.network_gbps=10")
    assert slow["all_reduce_seconds_a_step"] > 9 * many["all_reduce_seconds_a_step"]


def test_the_backward_pass_hides_the_blocks_and_a_v100_sends_half_the_bytes():
    hidden = estimate("roberta-large", "compute.workers=64")["all_reduce_seconds_a_step"]
    embeddings = 2 * (63 / 64) * 2 * 50_265 * 1024 / (0.7 * 100e9 / 8)
    assert hidden == pytest.approx(embeddings, rel=0.1)


def test_each_card_has_its_own_speed_and_an_unknown_one_is_said_to_be_guessed():
    cards = ("V100", "H100", "H800", "B200", "A100-80G", "X9")
    found = {card: estimate("roberta-base", f"compute.accelerator={card}") for card in cards}
    seconds = {card: each["compute_seconds_a_step"] for card, each in found.items()}
    assert seconds["B200"] < seconds["H800"] == seconds["H100"] < seconds["V100"] / 5
    assert found["A100-80G"]["card_memory_bytes"] == 80e9
    assert [card for card in cards if "V100's" in str(found[card]["assumptions"])] == ["X9"]


def test_mpnet_pays_for_its_extra_rows_and_its_bias():
    roberta, mpnet = (
        estimate("roberta-base", "compute.workers=8", f"pretrain.method={method}")
        for method in ("roberta", "mpnet")
    )
    assert mpnet["compute_seconds_a_step"] > 1.6 * roberta["compute_seconds_a_step"]
    assert mpnet["micro_batch_size"] < roberta["micro_batch_size"] / 1.4


def test_a_model_too_large_for_its_card_is_noticed_and_checkpointing_saves_it():
    huge = "pretrain.sequence_length=8192", "compute.accelerator=T4"
    assert estimate("roberta-large", *huge)["micro_batch_size"] == 0
    assert estimate("roberta-large", *huge, "pretrain.activation_checkpointing=true")[
        "micro_batch_size"
    ]


def test_a_large_packed_file_is_sized_from_its_head(tmp_path):
    texts = [f"{n * 7919**9} {prose(n % 3000)}" for n in range(40_000)]
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    (tmp_path / "text").mkdir()
    packed = gzip.compress(lines.encode(), 1)
    # Its end is damaged, so reading that far would show as a smaller count.
    (tmp_path / "text/a.jsonl.gz").write_bytes(packed[: len(packed) // 2].ljust(len(packed), b"\0"))
    found = forecast(make_recipe(tmp_path), {}).text
    assert found.bytes == pytest.approx(sum(map(len, texts)), rel=0.15)
    assert found.documents == pytest.approx(len(texts), rel=0.15)


def test_each_of_many_small_files_counts_as_a_document_and_pictures_do_not(tmp_path):
    texts = [prose(n, sentences=900 if n == 7 else 1 + n % 40) for n in range(500)]
    (tmp_path / "text").mkdir()
    for number, text in enumerate(texts):
        (tmp_path / f"text/{number}.txt").write_text(text)
    for number in range(30):
        (tmp_path / f"text/{number}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(900 * number))
    found = forecast(make_recipe(tmp_path), {}).text
    assert found.documents == 500
    assert found.bytes == pytest.approx(sum(map(len, texts)), rel=0.02)


def test_a_recipe_that_would_mask_parts_of_chinese_characters_is_told_so(tmp_path):
    write_jsonl(tmp_path / "text/a.jsonl", [{"text": "今天天气很好，我们去公园散步。" * 9}])

    def is_told(**sections):
        assumptions = forecast(make_recipe(tmp_path, **sections), {}).assumptions
        return any("tokenizer.level: character" in line for line in assumptions)

    assert is_told()
    assert not is_told(tokenizer={"level": "character"})
    assert not is_told(pretrain={"masking": "whole-word"})


def test_a_month_costs_its_own_text_and_a_search_of_the_rest():
    found = estimate("roberta-base")
    month, stored = found["month"], found["storage_bytes"]
    assert month["text_bytes"] == 1.6e9
    assert 0.01 < month["data_core_hours"] / found["data_core_hours"] < 0.05
    assert 100 * month["storage_bytes"] == pytest.approx(
        stored["corpus"] + stored["cache"] + stored["tokens"]
    )
