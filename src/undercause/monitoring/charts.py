"""A control chart: how rare a row and the recent past are, among normal rows that chose nothing.

It has three statistics: the row's own distance, for a sudden fault; a moving average of the squared
innovations, for more noise; and the square of their moving average (MEWMA), for a lasting shift.
"""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.signal import lfilter

MEMORY = 12  # rows
CAPPED = 0.005  # The share of normal rows that enter the averages at less than their size.
TAIL, EXCURSIONS, KNOTS = 0.1, 30, 200


def moving_average(values: np.ndarray, fresh: np.ndarray, before: np.ndarray | float) -> np.ndarray:
    """Exponentially weighted. It goes on from `before`, and from 0 at each row that is `fresh`."""
    keep, rows = 1 - 1 / MEMORY, np.arange(len(values))
    state = np.broadcast_to(before, (1, values.shape[1]))
    means = lfilter([1 - keep], [1, -keep], values, axis=0, zi=keep * state)[0]
    if fresh.any():
        starts = np.maximum.accumulate(np.where(fresh, rows, -1))
        left = np.where(starts < 0, 0, keep ** (rows - starts + 1))
        means -= left[:, None] * np.vstack([state, means])[starts]
    return means


@dataclass(frozen=True)
class Chart:
    """The statistics' cube roots are standardised, and the largest is looked up in `levels`.

    Beyond the last level the tail is exponential. Its scale is known from only a few `excursions`,
    and allowing for that gives a Pareto tail.
    """

    cap: float  # On a row's squared innovations, so that an alarm ends soon after its fault.
    usual: float
    centre: Float[np.ndarray, " statistic"]
    spread: Float[np.ndarray, " statistic"]
    levels: Float[np.ndarray, " knot"]
    log_shares: Float[np.ndarray, " knot"]  # Of the normal rows above each level.
    scale: float
    excursions: int

    def damping(self, innovations: np.ndarray) -> Float[np.ndarray, "row 1"]:
        """What brings each row's squares within the cap."""
        return self.cap / np.maximum((innovations**2).sum(axis=1, keepdims=True), self.cap)

    def pooled(self, innovations: np.ndarray) -> np.ndarray:
        """What is to be averaged over time. Its mean is 0 in normal rows."""
        damped = innovations * np.sqrt(self.damping(innovations))
        return np.column_stack([(damped**2).sum(axis=1) - self.usual, damped])

    def statistics(self, distances: np.ndarray, means: np.ndarray) -> np.ndarray:
        each = np.column_stack([distances, means[:, 0] + self.usual, (means[:, 1:] ** 2).sum(1)])
        return (np.cbrt(each) - self.centre) / self.spread

    def log_share(self, distances: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Of the normal rows that are as far out as each of these."""
        level = self.statistics(distances, means).max(axis=1)
        beyond = np.maximum(level - self.levels[-1], 0) / self.scale / self.excursions
        return np.interp(level, self.levels, self.log_shares) - self.excursions * np.log1p(beyond)


def calibrated(distances: np.ndarray, innovations: np.ndarray, fresh: np.ndarray) -> Chart:
    """From held-out rows, in their order."""
    squares, empty = (innovations**2).sum(axis=1), np.empty(0)
    cap = max(float(np.quantile(squares, 1 - CAPPED)), 1e-9)
    usual = float(np.minimum(squares, cap).mean())
    chart = Chart(cap, usual, np.zeros(3), np.ones(3), empty, empty, 1.0, 1)
    means = moving_average(chart.pooled(innovations), fresh, 0.0)
    raw = chart.statistics(distances, means)
    low, centre, high = np.quantile(raw, [0.1, 0.5, 0.9], axis=0)
    chart = replace(chart, centre=centre, spread=np.maximum(high - low, 1e-9))
    levels = chart.statistics(distances, means).max(axis=1)

    def excursions(share: float) -> int:
        above = np.flatnonzero(levels >= np.quantile(levels, 1 - share))
        return 1 + int((np.diff(above) > MEMORY / 2).sum())

    tail = next((s for s in np.geomspace(1e-4, TAIL, 13) if excursions(s) >= EXCURSIONS), TAIL)
    knots = np.quantile(levels, 1 - (shares := np.geomspace(1, tail, KNOTS)))
    scale = max(float((levels[levels >= knots[-1]] - knots[-1]).mean()), 1e-9)
    return replace(
        chart, levels=knots, log_shares=np.log(shares), scale=scale, excursions=excursions(tail)
    )
