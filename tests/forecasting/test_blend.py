import numpy as np
import pytest
from scipy.signal import lfilter

from undercause.forecasting import backtest, predictors
from undercause.forecasting.blend import LEVELS, Blend, Forecaster

WIDE = np.array([[-1e9], [1e9]])


def record(x, covariates=None):
    rows = np.arange(len(x))
    inputs = np.empty((len(x), 0)) if covariates is None else covariates
    return predictors.Record(x, inputs, rows, rows * 5 // len(x))


def test_the_autoregression_finds_a_linear_system_and_iterates_it():
    rng, step = np.random.default_rng(0), np.array([[0.8, 0.3], [-0.2, 0.5]])
    x, u = np.zeros((3_000, 2)), rng.normal(size=(3_000, 1))
    for t in range(1, len(x)):
        x[t] = x[t - 1] @ step + u[t] * [1, 0] + 0.1 * rng.normal(size=2)
    own, origin = record(x, u), np.array([2_000])
    _, (*_, predictor), *_ = predictors.candidates(own, 2)
    found, expected = predictor.forecast(own.past(origin, 2), own.inputs(origin, 5), WIDE), x[1_999]
    for ahead in range(5):
        expected = expected @ step + u[2_000 + ahead] * [1, 0]
        np.testing.assert_allclose(found[ahead, 0], expected, atol=0.03)


def test_a_fold_has_no_say_in_the_predictors_that_it_tests():
    x = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(2_000, 2)), axis=0)
    other = np.where(np.arange(2_000)[:, None] >= 1_600, -3 * x, x)
    pairs = zip(*(list(predictors.candidates(record(v), 200))[2:] for v in (x, other)), strict=True)
    for before, after in pairs:
        name = "own" if before[0].weights is None else "weights"
        np.testing.assert_allclose(getattr(before[4], name), getattr(after[4], name), atol=1e-8)
        assert not np.allclose(getattr(before[5], name), getattr(after[5], name), atol=1e-3)


def test_a_recursion_that_diverges_stays_finite():
    doubling = predictors.Predictor(np.full((1, 1), 2.0))
    x = doubling.forecast(np.ones((1, 1, 1)), np.empty((3_000, 1, 0)), np.array([[-2.0], [2.0]]))
    assert x.max() == 3


def test_stacking_weights_beat_any_on_a_grid():
    errors = np.random.default_rng(0).normal(size=(3, 50)) * [[1], [2], [1]]
    errors[2] += 3 * errors[0]
    weights, gram = backtest.least_squares_mean(errors @ errors.T), errors @ errors.T
    grid = np.random.default_rng(0).dirichlet(np.full(3, 0.5), 5_000)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert weights @ gram @ weights <= ((grid @ gram) * grid).sum(axis=1).min() * 1.0001


def test_blended_draws_keep_their_ranks_and_take_the_held_out_quantiles():
    errors, one = 3 * LEVELS[None, None], np.ones(1)
    blend = Blend(2, np.array([1]), one[None], errors, 0 * one, one)
    forecaster = Forecaster((predictors.Predictor(one[None]),), (blend,), WIDE, None)
    draws = np.random.default_rng(0).exponential(size=(1, 1, 400))
    found = forecaster.blended(draws, np.full((5, 1), 7.0), np.empty((6, 0)))
    assert np.array_equal(found.argsort(), draws.argsort())
    ends = np.quantile(found, [0.05, 0.5, 0.95], method="median_unbiased")
    np.testing.assert_allclose(ends, [7 - 2.7, 7, 7 + 2.7])
