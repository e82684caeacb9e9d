"""A hidden Markov chain of regimes, and the forward and backward passes over it."""

from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

PerRow = Float[np.ndarray, "row regime"]
Marks = Bool[np.ndarray, " row"]


class Posterior(NamedTuple):
    """The `probabilities` given all rows, the expected number of `moves` between each pair of
    regimes, and each row's weighted `evidence` given those before it."""

    probabilities: PerRow
    moves: Float[np.ndarray, "regime regime"]
    evidence: Float[np.ndarray, " row"]


@dataclass(frozen=True)
class Chain:
    """`transitions[a, b]` is the chance of regime b in the row after one of regime a, and a run
    begins in each by its `shares`.

    Real rows are less independent than a model takes them to be, and would make the chain chatter.
    So a row's log-likelihood counts `weight` times, as in a composite likelihood.
    """

    transitions: Float[np.ndarray, "regime regime"]
    shares: Float[np.ndarray, " regime"]
    weight: float = 1.0

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def dwell(self) -> np.ndarray:
        """The mean length of a stay in each regime, in rows."""
        with np.errstate(divide="ignore"):
            return 1 / (1 - np.diag(self.transitions))

    def reordered(self, order: np.ndarray) -> "Chain":
        return Chain(self.transitions[np.ix_(order, order)], self.shares[order], self.weight)

    def predicted(self, log_likelihoods: PerRow, fresh: Marks, first: np.ndarray) -> PerRow:
        """`p(regime_t | rows before t)`, for one row more than is given. `fresh` marks those that
        begin a run, and `first` is what is predicted for the first row unless it does."""
        odds = self._odds(log_likelihoods)
        return _propagated(
            np.vstack([odds, odds[-1:]]), self.transitions, self.shares, fresh, first
        )

    def smoothed(self, log_likelihoods: PerRow, fresh: Marks) -> Posterior:
        odds, count = self._odds(log_likelihoods), len(self)
        before = _propagated(odds, self.transitions, self.shares, fresh, self.shares) * odds
        flat, last = np.full(count, 1 / count), np.append(fresh[1:], True)
        after = _propagated(odds[::-1], self.transitions.T, flat, last[::-1], flat)[::-1]
        evidence = np.log(before.sum(axis=1)) + self.weight * log_likelihoods.max(axis=1)
        origins, goals = before[:-1][~fresh[1:]], (odds * after)[1:][~fresh[1:]]
        origins /= ((origins @ self.transitions) * goals).sum(axis=1, keepdims=True)
        return Posterior(_scaled(before * after), origins.T @ goals * self.transitions, evidence)

    def draw(self, first: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
        """Steps × runs. `first` is runs × regimes: the probabilities of the first step's."""
        path, chances = np.empty((steps, len(first)), int), first
        for step, share in enumerate(rng.random((steps, len(first), 1))):
            path[step] = (chances.cumsum(axis=1)[:, :-1] <= share).sum(axis=1)
            chances = self.transitions[path[step]]
        return path

    def _odds(self, log_likelihoods: PerRow) -> PerRow:
        return np.exp(self.weight * (log_likelihoods - log_likelihoods.max(axis=1, keepdims=True)))


def _scaled(x: np.ndarray) -> np.ndarray:
    return x / x.sum(axis=-1, keepdims=True)


def _propagated(
    odds: PerRow, matrix: np.ndarray, start: np.ndarray, fresh: Marks, first: np.ndarray
) -> PerRow:
    """`v_t ∝ (v_{t−1} odds_{t−1}) matrix`, or `start` where `fresh`.

    A loop over rows would be slow. So the rows are cut into √rows stretches that advance side by
    side: once to find what each does to any `v`, and again from the `v` that reaches it.
    """
    (rows, count), length = odds.shape, isqrt(len(odds)) + 1
    stretches = -(-rows // length)
    odds = np.resize(odds, (stretches, length, count)).swapaxes(0, 1).copy()
    anew = np.zeros(stretches * length + 1, bool)
    anew[: len(fresh)] = fresh
    first, anew = (start if anew[0] else first), anew[1:].reshape(stretches, length).T

    def advanced(v: np.ndarray, step: int) -> np.ndarray:
        v = v * odds[step, :, None]
        moved = (v.reshape(-1, count) @ matrix).reshape(v.shape)
        moved[anew[step]] = v[anew[step]].sum(axis=-1, keepdims=True) * start
        return moved / moved.sum(axis=(1, 2), keepdims=True)

    effects = np.broadcast_to(np.eye(count), (stretches, count, count))
    for step in range(length):
        effects = advanced(effects, step)
    v = np.empty((length, stretches, 1, count))
    v[0, 0] = first
    for stretch in range(1, stretches):
        v[0, stretch] = _scaled(v[0, stretch - 1] @ effects[stretch - 1])
    for step in range(1, length):
        v[step] = advanced(v[step - 1], step - 1)
    return v.swapaxes(0, 1).reshape(-1, count)[:rows]
