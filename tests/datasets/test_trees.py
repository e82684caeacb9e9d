import numpy as np
import pytest
from scipy import stats

import undercause as uc


def trees(**options):
    return uc.datasets.simulate("trees", random_state=0, **options)


def regressed(truth):
    """Each domain's weights on the chain's two edges, from the latents alone."""
    z = truth.latents.reshape(30, -1, 3)
    return np.array([[np.polyfit(d[:, i], d[:, i + 1], 1)[0] for i in (0, 1)] for d in z])


def chain(truth):
    return truth.system.weights[:, [0, 1], [1, 2]]


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("gaussian", stats.norm()),
        ("uniform", stats.uniform(-(3**0.5), 12**0.5)),
        ("laplace", stats.laplace(scale=0.5**0.5)),
        ("gamma", stats.gamma(2, loc=-(2**0.5), scale=0.5**0.5)),
    ],
)
def test_noise_has_its_law_with_the_domains_mean_and_variance(noise, law):
    truth = trees(noise=noise, n_domains=4, n_rows=5_000)
    z, system = truth.latents.reshape(4, -1, 3), truth.system
    standard = (z - z @ system.weights - system.means[:, None]) / system.variances[:, None] ** 0.5
    assert (law.mean(), law.var()) == pytest.approx((0, 1))
    assert np.abs(standard.mean(axis=1)).max() < 0.05
    assert np.abs(standard.var(axis=1) - 1).max() < 0.12
    assert stats.kstest(standard.ravel(), law.cdf).statistic < 0.008


@pytest.mark.parametrize("anchor", ["none", "reference"])
def test_shifted_weights_differ_by_one_constant(anchor):
    plain, shifted = trees(anchor=anchor), trees(anchor=anchor, shifted_weights=True)
    shift = shifted.system.weights[0, 0, 1] - plain.system.weights[0, 0, 1]
    assert 0.1 <= shift <= 2
    assert np.allclose(shifted.system.weights - plain.system.weights, shift * plain.adjacency)
    assert np.median(np.abs(regressed(shifted) - chain(plain) - shift)) < 0.05


@pytest.mark.parametrize(
    ("change", "first_half", "second_half"),
    [("first_edge", [15, 1], [15, 1]), ("in_turn", [15, 1], [1, 15])],
)
def test_weights_change_only_where_they_should(change, first_half, second_half):
    truth = trees(changing_weights=change)
    weights = chain(truth)
    assert [len(set(edge)) for edge in weights[:15].T] == first_half
    assert [len(set(edge)) for edge in weights[15:].T] == second_half
    assert len(set(weights[:, 1])) == (1 if change == "first_edge" else 16)
    assert ((weights >= 0.1) & (weights <= 2)).all()
    assert np.median(np.abs(regressed(truth) - weights)) < 0.05


@pytest.mark.parametrize(
    "options", [{"noise": "gamma"}, {"shifted_weights": True}, {"changing_weights": "in_turn"}]
)
def test_a_variant_keeps_the_seeds_other_draws(options):
    plain, variant = trees(n_rows=10), trees(n_rows=10, **options)
    assert np.array_equal(plain.system.variances, variant.system.variances)
    assert np.array_equal(variant.mix(plain.latents), plain.data.values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "pink"}, "Unknown noise"),
        ({"changing_weights": "some"}, "must be one of"),
        ({"changing_weights": "in_turn", "anchor": "covariate"}, "another anchor"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(uc.InputError, match=message):
        trees(**options)
