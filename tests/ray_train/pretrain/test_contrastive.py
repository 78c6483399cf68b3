"""Resuming, accumulation and mixed precision are tested with the other methods."""

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.multiprocessing
from torch.nn import functional as F

from danlu.recipe.methods import ContrastiveSwitches
from ray_train.data.batch import Batch, in_batches
from ray_train.pretrain.contrastive import passage_loss
from ray_train.pretrain.distributed import ProcessGroup
from ray_train.pretrain.trainer import BatchLoader, Trainer
from tests.ray_train.support import (
    arrays_of,
    documents,
    examples_from,
    job_in,
    losses,
    objective_of,
    train,
)

ALONE = ProcessGroup(torch.device("cpu"))


def sentences_of(document, length=256):
    method = objective_of("contrastive", length)
    [(_, example)] = examples_from(method, arrays_of([document]), 1)
    return [each[1:-1].tolist() for each in np.split(example.ids, example.sentences.cumsum()[:-1])]


def test_a_passage_is_cut_into_distinct_sentences_of_useful_lengths():
    title, short, usual, long = [5] * 9, [6] * 3, [7] * 10, [*range(8, 38), *range(37, 4, -1), 9, 9]
    found = sentences_of([title, title, short, usual, long])
    assert found == [title, short + usual, long[:32], long[32:]]


@pytest.mark.parametrize(
    ("document", "expected"),
    [([[5, 6, 7, 8]], [[5, 6], [7, 8]]), ([[5]], [[5], [5]]), ([[5] * 8] * 2, [[5] * 4] * 2)],
)
def test_a_lone_sentence_is_its_own_pair(document, expected):
    assert sentences_of(document) == expected


def test_passages_of_one_document_are_known_as_such():
    made = examples_from(objective_of("contrastive", 32), arrays_of(documents(2, sentences=6)), 4)
    first, second, third, fourth = (example.document for _, example in made)
    assert first == second != third == fourth


def test_the_loss_is_each_sentence_against_the_rest_of_its_passage_and_other_documents():
    vectors, weights = torch.randn(7, 5), torch.rand(7) + 1
    owners, belongs = torch.tensor([0, 0, 1, 1, 1, 3, 3]), torch.tensor([70, 70, -1, 80])

    def mean(rows):
        return (vectors[rows] * weights[rows, None]).sum(0)

    expected = 0
    for row, owner in enumerate(owners.tolist()):
        rest = [n for n in range(7) if owners[n] == owner and n != row]
        rivals = [[5, 6]] if owner < 2 else [[0, 1], [2, 3, 4]]
        cosines = F.cosine_similarity(
            vectors[row][None], torch.stack([*map(mean, [rest, *rivals])])
        )
        expected -= (cosines / 0.1).log_softmax(0)[0]
    torch.testing.assert_close(
        passage_loss(vectors, weights, owners, belongs, 0.1, ALONE), expected
    )


def test_gradient_caching_draws_the_same_dropout_and_keeps_less(tmp_path):
    job = job_in(tmp_path, method="contrastive", dropout=0.3)
    learner = Trainer(job, lambda _: None).learner
    examples = BatchLoader(job.text, learner.method, 6, learner.group).examples(0)
    learner.model.train()

    def gradients_and_kept(tokens_with_graph):
        learner.tokens_with_graph, kept = tokens_with_graph, []
        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
            learner.accumulate(
                [*in_batches(examples, 1)], learner.method.targets(Batch.of(examples)), 1
            )
        return learner.optimizer.gradients.clone(), len(kept)

    (whole, many), (cached, few) = gradients_and_kept(10**6), gradients_and_kept(0)
    torch.testing.assert_close(cached, whole)
    assert whole.any() and few < many / 3


def words_only(folder, **changes):
    job = job_in(folder, method="contrastive", dropout=0, **changes)
    return job.model_copy(update={"switches": ContrastiveSwitches(trainable="words")})


def test_only_the_words_learn_if_so_asked(tmp_path):
    before = Trainer(words_only(tmp_path / "a"), lambda _: None).learner.model.state_dict()
    after = train(words_only(tmp_path / "b"))[0].learner.model.state_dict()
    assert [name for name in before if not torch.equal(before[name], after[name])] == ["words"]


def work(rank, job, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=3)
    training, _ = train(job)
    if rank == 0:
        torch.save((losses(training), training.state.validation_loss), folder / "found.pt")
    dist.destroy_process_group()


def test_workers_share_their_negatives_even_if_one_has_no_passage(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    job = words_only(tmp_path / "three", batch_size=2, steps=4)
    torch.multiprocessing.spawn(work, (job, tmp_path), 3)
    alone, _ = train(words_only(tmp_path / "one", batch_size=2, steps=4))
    found, validation = torch.load(tmp_path / "found.pt")
    assert found == pytest.approx(losses(alone), abs=1e-4) and max(found) > 0.1
    assert validation == pytest.approx(alone.state.validation_loss, abs=1e-4)
