"""Forecasts of real recordings, beside a ridge autoregression in the same run."""

from collections.abc import Sequence

import numpy as np

import undercause as uc
from benchmarks import walking
from benchmarks.autoregression import RidgeVAR
from benchmarks.common import real_data, timed_fit

HORIZONS = (1, 12, 30)
PAIRS = ((1, 2), (3, 4), (5, 6), (7, 8), (9, 11))
STRIDE = 5
MONTH, LOOK_BACK, AHEAD = 30 * 24, 512, 96  # hours


def walks(seed: int) -> dict[str, float]:
    """Each pair of trials is left out in turn. The figures are the pairs' means and extremes."""
    cases = [
        _errors(
            walking.trials(tuple(set(range(1, 12)) - set(pair))), walking.trials(pair), 20, seed
        )
        for pair in PAIRS
    ]
    figures = {name: np.mean([case[name] for case in cases]) for name in cases[0]}
    figures |= {f"worst_{h}": max(case[f"ratio_{h}"] for case in cases) for h in HORIZONS}
    covered = [case["coverage"] for case in cases]
    return figures | {"least_coverage": min(covered), "most_coverage": max(covered)}


def transformer(seed: int) -> dict[str, float]:
    """The usual split: 12 months to fit, 4 that others choose settings on, and 4 to test."""
    x = uc.read(real_data("ett") / "ETTh1.csv").values
    testing = x[16 * MONTH - LOOK_BACK : 20 * MONTH]
    return _errors([x[: 12 * MONTH]], [testing], LOOK_BACK, seed, AHEAD)


def _errors(
    training: Sequence[np.ndarray],
    testing: Sequence[np.ndarray],
    first: int,
    seed: int,
    steps: int = max(HORIZONS),
) -> dict[str, float]:
    """Over standardised channels, from every fifth row after the `first` of each sequence."""
    model, peer = uc.TDRL(random_state=seed), RidgeVAR(list(training))
    figures, ours, theirs, inside = {"seconds": timed_fit(model, training)}, [], [], []
    for x in testing:
        for start in range(first, len(x) - steps, STRIDE):
            history, future = x[max(0, start - LOOK_BACK) : start], x[start : start + steps]
            forecast = model.forecast(history, steps, random_state=start)
            low, high = forecast.quantile([0.05, 0.95])
            inside.append((low <= future) & (future <= high))
            ours.append((forecast.mean - future) / peer.scale)
            theirs.append((peer.forecast(history, steps) - future) / peer.scale)
    own, rival = (np.mean(np.square(errors), axis=(0, 2)) for errors in (ours, theirs))
    covered = np.mean(inside, axis=(0, 2))
    for h in HORIZONS:
        figures |= {f"ratio_{h}": np.sqrt(own / rival)[h - 1], f"coverage_{h}": covered[h - 1]}
    return figures | {"coverage": covered.mean(), "mse": own.mean(), "var_mse": rival.mean()}
