import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional as F

from ray_train.architectures.layers.operations import speed_up
from ray_train.embeddings import encoder as encoding
from ray_train.finetune.retrieve import contrastive_loss, hard_negatives
from tests.small_encoders import save_encoder, sentences


@pytest.mark.parametrize(("offset", "spread"), [(0, 1), (0.9, 0.1)])
def test_negatives_stay_clear_of_the_answer_however_crowded_the_cosines(offset, spread):
    scores = offset + spread * np.array([0.1, 0.9, 0.8, 0.79, 0.7, 0.3, 0.2])
    assert hard_negatives(scores, answers=[2, 5]) == [4, 6, 0]


def test_the_loss_is_cross_entropy_both_ways_and_other_answers_are_no_rivals():
    queries, documents, drawn = torch.randn(3, 8), torch.randn(5, 8), torch.arange(3)
    logits = 20 * F.normalize(queries) @ F.normalize(documents).T
    expected = (F.cross_entropy(logits, drawn) + F.cross_entropy(logits.T[:3], drawn)) / 2
    is_answer = torch.eye(3, 5, dtype=torch.bool)
    assert contrastive_loss(queries, documents, drawn, is_answer) == pytest.approx(expected)
    assert contrastive_loss(queries, documents, drawn, torch.ones_like(is_answer)) == 0


def test_encoding_again_for_the_backward_pass_draws_the_same_dropout(tmp_path, monkeypatch):
    model = transformers.AutoModel.from_pretrained(save_encoder(tmp_path)).train()
    speed_up(model)
    encoder = encoding.Encoder(tmp_path, None, torch.device("cpu"), model=model)
    monkeypatch.setitem(encoding._BATCH_TOKENS, "cpu", 100)

    def gradient():
        torch.manual_seed(0)
        loss = encoder.differentiable(sentences(12), "mean")[:, 0].square().sum()
        return torch.autograd.grad(loss, model.embeddings.LayerNorm.weight)[0]

    cached = gradient()
    monkeypatch.setattr(encoding, "checkpoint", lambda run, *given, **_: run(*given))
    torch.testing.assert_close(cached, gradient())
    model.eval()
    frozen = encoder.encode(sentences(12), ["mean"])["mean"]
    torch.testing.assert_close(encoder.differentiable(sentences(12), "mean"), frozen)
