from itertools import product

import numpy as np
import pytest
from scipy.signal import lfilter

from undercause.methods.tdrl.switching import autocorrelation_time
from undercause.model.chain import Chain


def every_path(chain, scores, fresh):
    paths = np.array(list(product(range(len(chain)), repeat=len(scores))))
    steps = chain.transitions[np.roll(paths, 1, axis=1), paths]
    odds = np.exp(chain.weight * scores[np.arange(len(scores)), paths])
    return paths, (np.where(fresh, chain.shares[paths], steps) * odds).prod(axis=1)


@pytest.mark.parametrize("seed", range(12))
def test_the_passes_agree_with_a_sum_over_every_path(seed):
    rng = np.random.default_rng(seed)
    rows, count = 1 + seed % 8, 2 + seed % 2
    chain = Chain(rng.dirichlet(np.ones(count), count), rng.dirichlet(np.ones(count)), rng.random())
    scores, fresh = 3 * rng.normal(size=(rows, count)), np.r_[True, rng.random(rows - 1) < 0.25]
    paths, weights = every_path(chain, scores, fresh)
    found, marks = chain.smoothed(scores, fresh), np.eye(count)[paths]
    assert found.evidence.sum() == pytest.approx(np.log(weights.sum()))
    weights /= weights.sum()
    np.testing.assert_allclose(found.probabilities, np.tensordot(weights, marks, 1))
    moves = np.einsum("p,pti,ptj,t->ij", weights, marks[:, :-1], marks[:, 1:], ~fresh[1:])
    np.testing.assert_allclose(found.moves, moves)

    paths, weights = every_path(chain, np.vstack([scores, np.zeros(count)]), np.r_[fresh, False])
    following = np.bincount(paths[:, -1], weights) / weights.sum()
    np.testing.assert_allclose(chain.predicted(scores, fresh, chain.shares)[-1], following)


def test_overwhelming_evidence_over_many_rows_neither_overflows_nor_sticks():
    chain, labels = (
        Chain(np.array([[0.999, 0.001], [0.001, 0.999]]), np.ones(2) / 2),
        np.arange(50_000),
    )
    scores = -1e6 * np.eye(2)[labels // 7 % 2]
    found = chain.smoothed(scores, labels == 0)
    assert (found.probabilities.argmin(axis=1) == labels // 7 % 2).all()
    assert np.isfinite(found.evidence).all()


def test_drawn_paths_follow_the_transitions():
    transitions = np.array([[0.8, 0.2, 0], [0, 0.9, 0.1], [0.3, 0.1, 0.6]])
    first = np.tile([0, 1.0, 0], (200, 1))
    paths = Chain(transitions, np.ones(3) / 3).draw(first, 200, np.random.default_rng(0))
    moves = np.bincount((3 * paths[:-1] + paths[1:]).ravel(), minlength=9).reshape(3, 3)
    assert (paths[0] == 1).all()
    np.testing.assert_allclose(moves / moves.sum(axis=1, keepdims=True), transitions, atol=0.02)


@pytest.mark.parametrize("echo", [0.0, 0.5, 0.9])
def test_the_autocorrelation_time_of_an_autoregression(echo):
    x = lfilter([1], [1, -echo], np.random.default_rng(0).normal(size=100_000))
    assert autocorrelation_time(x) == pytest.approx((1 + echo) / (1 - echo), rel=0.1)
