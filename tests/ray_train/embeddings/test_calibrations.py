import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from danlu.recipe.embeddings import Flow
from ray_train.embeddings.calibration import Glow, fit_flow, fit_whitening
from ray_train.embeddings.diagnostics import anisotropy, frequency_bands, lexical_bias
from ray_train.embeddings.export import dense_layers, run_layers


def cone(count=640, width=12, seed=0):
    """Off centre, correlated and bent, as an encoder's vectors are."""
    noise = torch.randn(count, width, generator=torch.Generator().manual_seed(seed))
    mixing = torch.randn(width, width, generator=torch.Generator().manual_seed(99))
    return 5 + (noise + noise[:, :1].square()) @ mixing


@pytest.fixture(scope="module", params=[(12, 2), (11, 3)], ids=["even", "odd"])
def flow(request):
    width, levels = request.param
    return fit_flow(cone(width=width), Flow(levels=levels, epochs=5, learning_rate=0.01), seed=1)


def unseen(flow, count=50):
    return cone(count, flow.steps[0].size, seed=1)


def test_the_inverse_recovers_the_input(flow):
    x = unseen(flow)
    assert not torch.allclose(flow(x), x, atol=1)
    torch.testing.assert_close(flow.inverse(flow(x)), x, atol=1e-3, rtol=1e-4)


def test_the_log_determinant_is_the_jacobians(flow):
    for x in unseen(flow, 3):
        jacobian = torch.autograd.functional.jacobian(lambda row: flow(row[None])[0], x)
        torch.testing.assert_close(jacobian.slogdet()[1], flow.log_determinant(), atol=1e-3, rtol=0)


def test_the_loss_is_the_likelihood_in_bits_a_dimension(flow):
    x = unseen(flow)
    prior = multivariate_normal(np.zeros(x.shape[1])).logpdf(flow(x).numpy()).mean()
    expected = -(prior + float(flow.log_determinant())) / x.shape[1] / np.log(2)
    assert float(flow.bits_per_dimension(x)) == pytest.approx(expected, rel=1e-5)


def test_a_new_flow_only_standardises_and_permutes():
    x = cone()
    z, standard = Glow(12, Flow())(x).detach(), (x - x.mean(0)) / x.std(0, correction=0)
    source = torch.cdist(z.T, standard.T).argmin(1)
    assert sorted(source.tolist()) == list(range(12)) != source.tolist()
    torch.testing.assert_close(z, standard[:, source], atol=1e-4, rtol=0)


def test_fitting_makes_unseen_vectors_likelier_than_standardising_does(flow):
    x = unseen(flow, 500)
    new = Glow(x.shape[1], Flow())
    assert flow.bits_per_dimension(x) < new.bits_per_dimension(x) - 0.3


@pytest.mark.parametrize("spread", [0, 1e-9, 1e-3])
def test_a_constant_dimension_does_not_swamp_the_others(spread):
    x = cone(6400) * torch.tensor([spread] + [1] * 11) / 20
    assert anisotropy(fit_flow(x, Flow(), seed=1)(x[:300]))["effective_dimensions"] > 8


def test_a_fit_depends_on_its_seed_alone():
    x, state = cone(), torch.get_rng_state()
    first, again, other = (fit_flow(x, Flow(epochs=1), seed)(x) for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_dense_layers_give_what_the_flow_gives_even_far_from_its_data(flow):
    x = torch.cat([unseen(flow), -20 * unseen(flow)])
    layered, expected = run_layers(dense_layers(flow, x.shape[1]), x), flow(x)
    assert ((layered - expected).norm(dim=1) / expected.norm(dim=1)).max() < 1e-5


@pytest.mark.parametrize("kept", [None, 5, 500])
def test_whitened_vectors_have_zero_mean_and_identity_covariance(kept):
    x = cone()
    whitening = fit_whitening(x, kept)
    z, width = whitening(x), min(kept or 12, 12)
    torch.testing.assert_close(z.mean(0), torch.zeros(width), atol=1e-4, rtol=0)
    torch.testing.assert_close(z.T.cov(), torch.eye(width), atol=1e-3, rtol=0)
    torch.testing.assert_close(run_layers(dense_layers(whitening, 12), x), z, atol=1e-4, rtol=0)


def test_whitening_keeps_the_strongest_directions():
    x = torch.randn(2000, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 9, 3])
    assert fit_whitening(x, 2).axes.abs().argmax(0).tolist() == [1, 2]


def test_whitening_does_not_magnify_the_direction_that_a_layer_norm_empties():
    x = torch.nn.functional.layer_norm(cone(), [12])
    whitening = fit_whitening(x)
    assert whitening(x)[:, -1].abs().max() < 1e-3
    torch.testing.assert_close(whitening.inverse(whitening(x)), x, atol=1e-4, rtol=0)


def test_effective_dimensions_fall_for_a_cone_and_for_a_strong_axis():
    even = torch.randn(400, 20, generator=torch.Generator().manual_seed(0))
    assert anisotropy(even)["effective_dimensions"] == pytest.approx(20, rel=0.05)
    shifted, stretched = anisotropy(even + 3), anisotropy(even * torch.tensor([30] + [1] * 19))
    assert shifted["mean_cosine"] == pytest.approx(0.9, abs=0.02)
    assert stretched["mean_cosine"] == pytest.approx(0, abs=0.02)
    assert shifted["effective_dimensions"] < 2 and stretched["effective_dimensions"] < 2


def test_frequency_bands_by_a_worked_example():
    on_a_line = torch.arange(300.0)[:, None]
    common, rare = frequency_bands(on_a_line, list(range(10, 160)))
    assert (common["ranks"], rare["ranks"]) == ([1, 100], [101, 150])
    assert (common["norm"], rare["norm"]) == (59.5, 134.5)
    # The neighbours lie at 1, 1, 2, 2, 3, 3 and 4.
    assert rare["knn"] == pytest.approx({"3": 4 / 3, "5": 9 / 5, "7": 16 / 7})


def test_edit_distance_counts_words_and_chinese_characters():
    pairs = [
        ("The cat sat.", "the cat sat", 5),
        ("a cat sat", "a dog sat", 3),
        ("他来了", "她走了", 0),
    ]
    vectors = torch.tensor([[1, 0], [0, 1], [1, 0], [1, 1], [1, 0], [1, 0]]).float()
    bias = lexical_bias(pairs, {"pooled": vectors})
    assert bias["distances"] == [0, 1, 2]
    assert bias["spearman"] == pytest.approx({"gold": -100, "pooled": 100})
