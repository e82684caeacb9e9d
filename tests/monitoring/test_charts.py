import numpy as np
import pytest
from scipy.signal import lfilter

from undercause.monitoring import charts, stacks


def process(rows, width=4, seed=0):
    rng = np.random.default_rng(seed)
    mixing = np.random.default_rng(9).normal(size=(width, width))
    return lfilter([1], [1, -0.7], rng.normal(size=(rows, width)), axis=0) @ mixing


def fitted(x, domains=None):
    domains = np.zeros(len(x), int) if domains is None else domains
    return stacks.cross_fitted(x, x, domains, np.arange(2, len(x)), 2)


def test_a_moving_average_is_the_recursion_that_restarts():
    rng = np.random.default_rng(0)
    values, fresh, mean = rng.normal(size=(80, 2)), rng.random(80) < 0.1, np.array([3.0, -1.0])
    found = charts.moving_average(values, fresh, mean)
    for value, afresh, own in zip(values, fresh, found, strict=True):
        mean = mean * (not afresh)
        mean = mean + (value - mean) / charts.MEMORY
        np.testing.assert_allclose(own, mean, atol=1e-12)


def test_whitened_stacks_give_the_mahalanobis_distance_and_the_innovation():
    model, _ = fitted(x := process(600))
    plain, white = model.deviations(stacks.stacks_of(x, np.arange(2, 600), 2), np.zeros(598, int))
    flat = plain.reshape(598, -1)
    distances = (flat * np.linalg.solve(flat.T @ flat / 598, flat.T).T).sum(axis=1)
    np.testing.assert_allclose((white**2).sum(axis=(1, 2)), distances, rtol=1e-3)
    errors = flat[:, 8:] - flat[:, :8] @ np.linalg.lstsq(flat[:, :8], flat[:, 8:])[0]
    squares = (errors * np.linalg.solve(errors.T @ errors / 598, errors.T).T).sum(axis=1)
    np.testing.assert_allclose((white[:, -1] ** 2).sum(axis=1), squares, rtol=1e-2)


def test_a_missing_cell_leaves_the_distance_of_the_others():
    model, _ = fitted(x := process(600))
    stack, known = stacks.stacks_of(x, np.array([50]), 2), np.arange(12) != 9
    stack[0, 2, 1] = np.nan
    white = model.deviations(stack, np.zeros(1, int)).white
    covariance = np.linalg.inv(model.whiteners[0].T @ model.whiteners[0])[known][:, known]
    rest = (stack - model.centres).ravel()[known]
    assert (white**2).sum() == pytest.approx(rest @ np.linalg.solve(covariance, rest))


def test_wide_data_are_cut_into_groups_that_still_blame_the_right_channel():
    model, _ = fitted(x := np.random.default_rng(0).normal(size=(300, 101)))
    assert len(model.whiteners) == 3
    x[200, 77] += 12
    white = model.deviations(stacks.stacks_of(x, np.array([200]), 2), np.zeros(1, int)).white
    assert model.blame(white).argmax() == 77


def test_only_a_level_that_never_settles_wanders_and_a_domains_own_does_not():
    x, domains = process(800), np.arange(800) // 400
    x[:, 0] = np.random.default_rng(1).normal(size=800).cumsum()
    x[:, 1] += 20 * domains
    model, _ = fitted(x, domains)
    assert model.wanders.tolist() == [True, False, False, False]
    own = stacks.stacks_of(x, ends := np.array([100, 700]), 2)
    told, guessed = (model.deviations(own, u).white for u in (domains[ends], np.full(2, -1)))
    np.testing.assert_allclose(guessed, told, atol=1e-6)


@pytest.mark.parametrize(("rows", "least"), [(400, 0.001), (20_000, 0.007)])
def test_false_alarms_on_new_rows_are_as_asked_or_fewer(rows, least):
    shares = []
    for seed in range(12 if rows < 1_000 else 2):
        model, white = fitted(process(rows, seed=seed))
        chart = charts.calibrated((white**2).sum((1, 2)), white[:, -1], np.zeros(len(white), bool))
        new = stacks.stacks_of(process(20_002, seed=100 + seed), np.arange(2, 20_002), 2)
        white = model.deviations(new, np.zeros(20_000, int)).white
        means = charts.moving_average(chart.pooled(white[:, -1]), np.zeros(20_000, bool), 0.0)
        shares.append(np.mean(chart.log_share((white**2).sum((1, 2)), means) < np.log(0.01)))
    assert least < np.mean(shares) < 0.015
