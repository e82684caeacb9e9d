"""Problems with one wrong setting. Does following the first advice once mend the fit?"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import undercause as uc
from benchmarks import experiments, imperfect, noisy, regimes
from benchmarks.common import timed_fit

GOOD, FAIR = 0.95, 0.9
# Doubts that the right settings leave too.
OF_THE_DATA = {"", "flat", "rival", "noisy", "tie-break", "uncut", "few domains", "few rows"}
OF_THE_DATA |= {"halves differ", "resamples differ"}


class Truth(NamedTuple):
    data: uc.Data
    latents: np.ndarray
    edges: np.ndarray  # Source × target, at any lag.
    good: float = GOOD


def simulated(name: str, seed: int, **options: Any) -> Truth:
    truth = uc.datasets.simulate(name, random_state=seed, **options)
    return Truth(truth.data, truth.latents, truth.adjacency.any(axis=0))


def in_sequences(simulator: Callable, seed: int, good: float = GOOD) -> Truth:
    truth = simulator(np.random.default_rng(seed))
    z, x = (own.reshape(-1, own.shape[-1]) for own in (truth.latents, truth.channels))
    data = uc.Data(x, sequences=np.arange(len(x)) // truth.channels.shape[1])
    return Truth(data, z, truth.edges.any(axis=0), good)


def in_rows(simulator: Callable, seed: int) -> Truth:
    truth = simulator(np.random.default_rng(seed))
    return Truth(truth.data, truth.latents, truth.edges)


def in_days(seed: int) -> Truth:
    """A time series whose labels mark nothing."""
    truth = series(seed)
    return truth._replace(data=truth.data._replace(domains=truth.data.sequences % 10))


series = partial(simulated, "trajectories", n_latents=4, n_sequences=80, noise="laplace")
wide, skewed = (partial(series, mixing=own) for own in ("wide", "skewed"))
trees = partial(simulated, "trees", anchor="reference", mixing="skewed")
loud = partial(in_sequences, noisy.SIMULATORS["noisy-30"], good=FAIR)

# The data, the estimator, and its settings. The number of latents is right unless it is given.
MISTAKES: dict[str, tuple[Callable[[int], Truth], type, dict[str, Any]]] = {
    "one-lag": (series, uc.TDRL, {"lags": 1}),
    "two-lags-of-four": (partial(skewed, lags=4), uc.TDRL, {}),
    "few-latents": (series, uc.TDRL, {"n_latents": 3}),
    "few-latents-wide": (wide, uc.TDRL, {"n_latents": 2}),
    "many-latents": (wide, uc.TDRL, {"n_latents": 7}),
    "short-stride": (partial(in_sequences, imperfect.oversampled), uc.TDRL, {"stride": 1}),
    "long-stride": (series, uc.TDRL, {"stride": 3}),
    "linear": (skewed, uc.TDRL, {"mixing": "linear"}),
    "no-mixing": (series, uc.TDRL, {"mixing": "none"}),
    "exact-sensors": (loud, uc.TDRL, {"sensors": "exact"}),
    "exact-counts": (partial(in_sequences, noisy.counts, good=0.85), uc.TDRL, {"sensors": "exact"}),
    "few-latents-noisy": (loud, uc.TDRL, {"n_latents": 3}),
    "one-lag-linear": (partial(series, mixing="linear"), uc.TDRL, {"lags": 1, "mixing": "linear"}),
    "few-steps": (skewed, uc.TDRL, {"max_steps": 50}),
    "one-restart": (skewed, uc.TDRL, {"n_restarts": 1}),
    "no-same-step": (partial(in_sequences, imperfect.same_step), uc.TDRL, {"same_step": False}),
    "no-regimes": (partial(in_rows, regimes.switching), uc.TDRL, {}),
    "no-time": (partial(simulated, "trees"), uc.TDRL, {}),
    "time-series": (in_days, uc.SuaVE, {}),
    "reference": (partial(in_rows, experiments.interventions), uc.SuaVE, {"reference": 0}),
    "suave-few-latents": (trees, uc.SuaVE, {"reference": 0, "n_latents": 2}),
    "suave-linear": (trees, uc.SuaVE, {"reference": 0, "mixing": "linear"}),
    "suave-recipe": (trees, uc.SuaVE, {"reference": 0, "method": "elbo"}),
}


def is_sound(model: Any, truth: Truth) -> bool:
    """The number of latents, the latents and their graph are right, and the model fits."""
    doubts = set(", ".join(model.diagnosis_.latents["doubts"]).split(", "))
    if model.n_latents_ != len(truth.edges) or doubts - OF_THE_DATA:
        return False
    partner, correlations = uc.metrics.match(truth.latents, model.smooth(truth.data))
    found = model.graph_.adjacency.any(axis=0)[partner][:, partner]
    true, found = (np.triu(own | own.T, 1) for own in (truth.edges, found))
    wrong = (true != found).sum()
    return bool(correlations.mean() >= truth.good and wrong <= max(1, true.sum() // 5))


def followed(name: str, seed: int) -> dict[str, float]:
    problem, estimator, settings = MISTAKES[name]
    truth = problem(seed)
    model = estimator(**{"n_latents": len(truth.edges), "random_state": seed} | settings)
    figures = {"seconds": timed_fit(model, truth.data), "sound_before": is_sound(model, truth)}
    first = next(iter(model.diagnosis_.advice), None)
    if first is not None and first.refits:
        if first.estimator:
            model = getattr(uc, first.estimator)(model.n_latents, random_state=seed)
        timed_fit(model.set_params(**first.settings), truth.data)
    return figures | {
        "advised": bool(first and first.refits),
        "sound_after": is_sound(model, truth),
    }
