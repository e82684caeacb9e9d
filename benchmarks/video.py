"""Recovery from pixels, and what the domain vectors say of the physics."""

from typing import Any

import numpy as np
from scipy.stats import spearmanr

import undercause as uc
from benchmarks.common import timed_fit
from undercause.datasets.video import TARGETS

FEW_EPISODES = 150  # frames


def _recovery(model: Any, truth: Any) -> dict[str, Any]:
    seconds = timed_fit(model, truth.data)
    z = model.transform(truth.data)
    correlations = uc.metrics.match(truth.latents, z)[1]
    return {
        "mcc": correlations.mean(),
        "worst_latent": correlations.min(),
        "identified": (model.diagnosis_.latents["verdict"] == "identified").sum(),
        "seconds": seconds,
    } | _rebuilt(truth, model.inverse_transform(z[::40]))


def _rebuilt(truth: Any, found: np.ndarray) -> dict[str, float]:
    """Of every 40th frame without its noise: the variance rebuilt, and the pole's colour."""
    clean = truth.mix(truth.latents[::40]).astype(np.float32)
    figures = {"rebuilt": 1 - ((found - clean) ** 2).mean() / clean.var(axis=0).mean()}
    if clean.shape[-1] == 3:
        pole, drawn = (frames[..., 0] - frames[..., 2] for frames in (clean, found))
        figures["pole_contrast"] = (pole * drawn).sum() / (pole * pole).sum()
    return figures


def blob(seed: int) -> dict[str, Any]:
    return _recovery(uc.TDRL(2, random_state=seed), uc.datasets.simulate("blob", random_state=seed))


def cartpole(vary: str, seed: int) -> dict[str, Any]:
    """`placed` reads each held-out domain's value off its vector, by a line through the others."""
    truth = uc.datasets.simulate("cartpole", random_state=seed, vary=vary)
    noisy = int(vary == "noise")  # The paper gives the noise's level a latent of its own.
    model = uc.TDRL(2 + noisy, n_observation=noisy, random_state=seed)
    figures = _recovery(model, truth)
    figures["changing"] = (model.diagnosis_.latents["role"] == "changing").sum()
    main = model.domain_vectors_["factor0"]
    values = main.index.astype(float).to_numpy()
    figures["rank_correlation"] = abs(spearmanr(main, values).statistic)
    scale = np.reciprocal if vary == "mass" else np.positive  # A push acts through 1 / mass.
    line = np.polynomial.Polynomial.fit(main, scale(values), 1)
    for value in TARGETS[vary]:
        few = uc.datasets.simulate(
            "cartpole", random_state=10**6 + seed, vary=vary, values=value, n_frames=FEW_EPISODES
        )
        place = model.adapt(few.data, domain="new").domain_vectors_["factor0"]["new"]
        figures[f"placed_{value:g}"] = scale(line(place))
        figures[f"in_order_{value:g}"] = float(
            abs(spearmanr([*main, place], [*values, value]).statistic) > 0.999
        )
    return figures


def elbo(seed: int) -> dict[str, Any]:
    """The paper's convolutional networks and its 8 latents, of which the best two are scored.
    It takes many hours on a CPU."""
    truth = uc.datasets.simulate("cartpole", random_state=seed)
    return _recovery(uc.TDRL(8, method="elbo", random_state=seed), truth)
