"""A model at work on simulated systems: intervals, interventions and adaptation."""

import numpy as np

import undercause as uc
from benchmarks.common import timed_fit

HORIZON, ORIGINS = 10, 60
NEW_ROWS = 200


def intervals_and_effects(seed: int) -> dict[str, float]:
    noise = ("scaled", "laplace")[seed % 2]
    truth = uc.datasets.simulate("trajectories", random_state=seed, n_sequences=260, noise=noise)
    x, z = (part.reshape(260, 250, -1) for part in (truth.data.values, truth.latents))
    model, rng = uc.TDRL(6, random_state=seed), np.random.default_rng(seed)
    seconds = timed_fit(model, x[:200])

    inside = []
    for run in x[-ORIGINS:]:
        for start in (50, 150):
            low, high = model.forecast(run[:start], HORIZON, random_state=rng).quantile(
                [0.05, 0.95]
            )
            future = run[start : start + HORIZON]
            inside.append((low <= future) & (future <= high))

    # The truth only translates: it says which latent to hold, and at which value of the model's.
    found = model.transform(truth.data)
    partner, predicted, actual = uc.metrics.match(truth.latents, found)[0], [], []
    for latent, own in enumerate(partner):
        sign = np.corrcoef(truth.latents[:, latent], found[:, own])[0, 1] > 0
        for run, share in enumerate((0.1, 0.9), start=200 + 2 * latent):
            do = {f"z{own}": np.quantile(found[:, own], share if sign else 1 - share)}
            means = [model.forecast(x[run], HORIZON, do=d, random_state=0).mean for d in (do, None)]
            predicted.append(means[0] - means[1])
            value = np.quantile(truth.latents[:, latent], share)
            actual.append(_mean(truth, z[run], {latent: value}) - _mean(truth, z[run], {}))
    scale = truth.data.values.std(axis=0)
    return {
        "coverage_90": np.mean(inside),
        "effect_correlation": np.corrcoef(np.ravel(predicted / scale), np.ravel(actual / scale))[
            0, 1
        ],
        "seconds": seconds,
    }


def _mean(truth: uc.datasets.Simulation, history: np.ndarray, do: dict[int, float]) -> np.ndarray:
    """The simulator's own mean future, steps × channels."""
    rng, past, means = np.random.default_rng(0), np.repeat(history[None, -2:], 2_000, axis=0), []
    for _ in range(HORIZON):
        z = truth.system.step(past, np.zeros(len(past), int), rng)
        z[:, list(do)] = list(do.values())
        past = np.concatenate([past[:, 1:], z[:, None]], axis=1)
        means.append(truth.mix(z).mean(axis=0))
    return np.array(means)


def adaptation(seed: int) -> dict[str, float]:
    """The share of the gap, from the mixture to a model that trained on the domain, that closes."""
    data = uc.datasets.simulate(
        "trajectories", random_state=seed, n_domains=10, n_changing=2, n_observation=1
    ).data
    own = np.unique(data.select(domains=9).sequences)
    unseen = data.select(sequences=own[-5:])
    without, including = uc.TDRL(6, random_state=seed), uc.TDRL(6, random_state=seed)
    seconds = timed_fit(without, data.select(domains=range(9)))
    timed_fit(including, data.select(sequences=np.setdiff1d(data.sequences, own[-5:])))
    adapted = without.adapt(data.select(sequences=own[0]).values[:NEW_ROWS], domain=9)
    before, after, best = (model.score(unseen) for model in (without, adapted, including))
    return {
        "gap_closed": (after - before) / (best - before),
        "gap": best - before,
        "seconds": seconds,
    }
