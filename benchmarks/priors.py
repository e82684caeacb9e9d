"""Two terms of SuaVE's unmixing cost suit the paper's simulator. Do they help on other draws?"""

from dataclasses import replace
from unittest import mock

import jax
import numpy as np

import undercause as uc
from undercause.datasets.mixings import observe
from undercause.methods.suave import cost
from undercause.methods.suave.domains import unmixer_for
from undercause.methods.suave.unmix import Unmixer
from undercause.training.progress import Progress
from undercause.training.sensors import filled
from undercause.training.size import with_size

ROWS, CHAIN = 1_000, np.eye(3, k=1)


def chain(
    draws: str, mixing: str, count: int, rng: np.random.Generator
) -> tuple[uc.Data, np.ndarray]:
    """Three latents. The mechanisms are "even" over the paper's ranges, or else bell-shaped."""
    if draws == "even":
        weights, means = rng.uniform(0.1, 2, (count, 3, 3)), rng.uniform(-2, 2, (count, 1, 3))
        variances = rng.uniform(0.01, 3, means.shape)
    else:
        weights, means = rng.normal(1, 0.55, (count, 3, 3)), rng.normal(0, 1.15, (count, 1, 3))
        variances = rng.lognormal(0, 0.8, means.shape)
    noise = means + np.sqrt(variances) * rng.normal(size=(count, ROWS, 3))
    z = (noise @ np.linalg.inv(np.eye(3) - weights * CHAIN)).reshape(-1, 3)
    return uc.Data(observe(z, mixing, rng)[0], domains=np.arange(len(z)) // ROWS), z


def ablation(draws: str, mixing: str, count: int, seed: int) -> dict[str, float]:
    """One encoder is unmixed three times: as usual, and without each of the two terms."""
    data, z = chain(draws, mixing, count, np.random.default_rng(seed))
    method, progress = uc.SuaVE(3, random_state=seed)._method(), Progress(False)
    settings, prepared = method.settings, filled(method.prepare(data), method.settings, progress)
    prepared = with_size(prepared, recipe := method.recipe(prepared), settings, progress)
    best = method.trainer.search(prepared, recipe, settings, progress).best
    usual, y = unmixer_for(prepared, best, None, progress), best.latents(np.arange(len(z)))

    def score(unmixer: Unmixer = usual) -> float:
        return uc.metrics.mcc(z, y @ unmixer.search(settings.rng(0))[0].matrix.T, "pearson")

    figures = {"mpc": score()}
    figures["without_orthogonality"] = score(
        replace(usual, anchors=usual.anchors._replace(pull=0.0))
    )
    jax.clear_caches()
    with mock.patch.object(cost, "FLAT_LATENTS_MOST", 0):
        figures["without_flat_top"] = score()
    jax.clear_caches()
    return figures
