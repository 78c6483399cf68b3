import itertools
import tracemalloc
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from danlu.workspace import Workspace
from ray_train.data import stream as stream_module
from ray_train.data.stream import WINDOW_SHARDS, Stream, interleave
from ray_train.pretrain.distributed import ProcessGroup
from ray_train.pretrain.trainer import BatchLoader
from tests.ray_train.support import documents, objective_of, tokens_of, training_text

SHARDS, EACH = 40, 10


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """Each document is one token, its own number plus 100."""
    shards = [
        ("text", "train", [[[100 + shard * EACH + n]] for n in range(EACH)])
        for shard in range(SHARDS)
    ]
    tokens = tokens_of(Workspace(tmp_path_factory.mktemp("workspace")), shards)
    return training_text(tokens, packing="doc-sentences")


def read(stream, positions):
    return [int(stream[position][0].ids[1]) - 100 for position in positions]


def test_each_epoch_is_a_new_shuffle_of_everything(numbered):
    total, stream = SHARDS * EACH, Stream(numbered)
    first, second = read(stream, range(total)), read(stream, range(total, 2 * total))
    assert sorted(first) == sorted(second) == list(range(total))
    assert first != second
    assert len({number // EACH for number in first[:20]}) > 5
    assert read(Stream(numbered.model_copy(update={"seed": 2})), range(total)) != first


def test_any_position_is_reached_by_a_jump_that_opens_one_shard(numbered, monkeypatch):
    in_order, opened = read(Stream(numbered), range(1000)), []
    open_shard = stream_module.open_shard
    monkeypatch.setattr(
        stream_module, "open_shard", lambda *given: opened.append(given) or open_shard(*given)
    )
    assert read(Stream(numbered), [987]) == in_order[987:988]
    assert len(opened) == 1
    assert read(Stream(numbered), range(999, -1, -1)) == in_order[::-1]
    assert read(Stream(numbered), [10**13])[0] in range(SHARDS * EACH)


def test_only_a_window_of_shards_is_open_at_a_time(numbered):
    stream = Stream(numbered)
    read(stream, range(SHARDS * EACH))
    with open("/proc/self/maps") as maps:  # noqa: PTH123
        mapped = {line.split()[-1] for line in maps if f"{numbered.url}/shards/" in line}
    assert 1 < len(mapped) <= WINDOW_SHARDS


def test_memory_does_not_grow_with_the_sequences_of_the_corpus(numbered):
    def peak(copies):
        index = numbered.indexes[0].model_copy(update={"sequences": 50_000})
        larger = {"shards": numbered.shards[:1] * copies, "indexes": [index] * copies}
        tracemalloc.start()
        Stream(numbered.model_copy(update=larger))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(3200) < 1.1 * peak(32)


@given(st.lists(st.floats(0.01, 10), min_size=1, max_size=5))
def test_interleaving_gives_each_source_its_turns_in_order_and_in_share(rates):
    turns = [interleave(rates, position) for position in range(300)]
    for source, rate in enumerate(rates):
        own = [turn for whose, turn in turns if whose == source]
        assert own == list(range(len(own)))
        assert abs(len(own) - 300 * rate / sum(rates)) <= len(rates)


def test_weights_are_shares_of_tokens_whatever_the_sequences_lengths(tmp_path):
    shards = [("long", "train", [[[10] * 30]] * 5), ("short", "train", [[[11] * 3]] * 200)]
    tokens = tokens_of(Workspace(tmp_path), shards)
    stream = Stream(training_text(tokens, 32, "doc-sentences", {"long": 0.75, "short": 0.25}))
    seen = Counter(itertools.chain.from_iterable(stream[n][0].ids.tolist() for n in range(2000)))
    assert seen[10] / (seen[10] + seen[11]) == pytest.approx(0.75, abs=0.005)


def examples_of(text, step, workers, micro_batch_size, **keys):
    found, objective = [], objective_of(**keys)
    for rank in range(workers):
        feed = BatchLoader(text, objective, 10, ProcessGroup(torch.device("cpu"), rank, workers))
        [batches] = feed.batches(range(step, step + 1), micro_batch_size)
        for batch in batches:
            for stop, length in zip(batch.lengths.cumsum(), batch.lengths, strict=True):
                span = slice(stop - length, stop)
                found.append((batch.ids[span].tolist(), batch.labels[span].tolist()))
    return sorted(found)


def test_a_batch_and_its_masks_depend_on_the_step_alone(tmp_path):
    text = training_text(tokens_of(Workspace(tmp_path), [("text", "train", documents(9))]))
    alone = examples_of(text, 7, 1, 10)
    assert len(alone) == 10
    assert examples_of(text, 7, 3, 2) == examples_of(text, 7, 12, 1) == alone
    assert examples_of(text, 8, 1, 10) != alone


def test_masks_are_new_at_every_visit(tmp_path):
    one_sequence = documents(1, sentences=3)
    text = training_text(tokens_of(Workspace(tmp_path), [("text", "train", one_sequence)]))
    assert len({str(labels) for _, labels in examples_of(text, 0, 1, 10)}) == 10


def test_static_masks_come_round_every_ten_epochs(tmp_path):
    text = training_text(tokens_of(Workspace(tmp_path), [("text", "train", documents(2))]))
    epoch = text.indexes[0].sequences

    def epochs(**keys):
        feed = BatchLoader(text, objective_of(**keys), epoch, ProcessGroup(torch.device("cpu")))
        seen = (sorted(each.ids.tolist() for each in feed.examples(n)) for n in range(20))
        return list(map(str, seen))

    static = epochs(static_masks=True)
    assert static[:10] == static[10:]
    assert (len(set(static)), len(set(epochs()))) == (10, 20)
