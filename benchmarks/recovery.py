"""How well a default fit recovers a simulator's latents and graph."""

from typing import Any

import undercause as uc
from benchmarks.common import timed_fit


def temporal(name: str, seed: int, **options: Any) -> dict[str, float]:
    truth = uc.datasets.simulate(name, random_state=seed, **options)
    model = uc.TDRL(truth.latents.shape[1], random_state=seed)
    seconds = timed_fit(model, truth.data)
    partner, correlations = uc.metrics.match(truth.latents, model.transform(truth.data))
    found = model.graph_.adjacency[:, partner][:, :, partner]
    return {
        "mcc": correlations.mean(),
        "worst_latent": correlations.min(),
        "graph_f1": uc.metrics.graph_f1(truth.adjacency, found),
        "restarts": len(model.restarts_),
        "seconds": seconds,
    }


def trees(n_latents: int, mixing: str, anchor: str, seed: int, **options: Any) -> dict[str, float]:
    truth = uc.datasets.simulate(
        "trees", random_state=seed, n_latents=n_latents, mixing=mixing, anchor=anchor, **options
    )
    model = uc.SuaVE(n_latents, reference=0 if anchor == "reference" else None, random_state=seed)
    seconds = timed_fit(model, truth.data)
    partner, correlations = uc.metrics.match(truth.latents, model.transform(truth.data), "pearson")
    found = model.graph_.adjacency[:, partner][:, :, partner]
    return {
        "mpc": correlations.mean(),
        "worst_latent": correlations.min(),
        "shd": uc.metrics.shd(truth.adjacency, found),
        "seconds": seconds,
    }
