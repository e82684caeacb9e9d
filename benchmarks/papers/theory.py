"""TDRL's Proposition S1 and Corollaries S1 and S2, in numbers.

Turn the true latents by D₁ U D₂, and give each turned latent its own exact conditional mean and
variance. If they are still independent given the past, the product of their densities fits the data
as well as the truth's does, and no method can choose between the two. Nothing is trained.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

import undercause as uc
from undercause.datasets import Simulation
from undercause.datasets.mixings import observe
from undercause.datasets.trajectories import BURN_IN, NOISE_SIZE

LAGS = 2
NOISE_SHAPE = 4  # Corollary S2 asks for more than 2, and not 3.
LARGEST_ROOT = 0.9


@dataclass(frozen=True)
class LinearDynamics:
    """`z_t = Σ weight · z_past + noise`, where the noise has constant size."""

    weights: np.ndarray  # [lag − 1, source, target]

    def moments(self, past: np.ndarray, domains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = np.einsum("rls,lst->rt", past[:, ::-1], self.weights)
        return mean, np.full_like(mean, NOISE_SIZE)


def linear_trajectories(
    seed: int, n_latents: int = 6, n_sequences: int = 200, n_steps: int = 250
) -> Simulation:
    """Corollary S2's case: the seed's `trajectories` made linear, with generalised normal noise."""
    like = uc.datasets.simulate(
        "trajectories", random_state=seed, n_latents=n_latents, n_sequences=1, lags=LAGS
    )
    system, rng = LinearDynamics(_stable(like.system.weights[0])), np.random.default_rng([seed, 1])
    law = stats.gennorm(NOISE_SHAPE)
    z = law.rvs((n_sequences, LAGS + BURN_IN + n_steps, n_latents), random_state=rng) / law.std()
    for t in range(LAGS, z.shape[1]):
        mean, size = system.moments(z[:, t - LAGS : t], np.zeros(n_sequences, int))
        z[:, t] = mean + size * z[:, t]
    latents = z[:, -n_steps:].reshape(-1, n_latents)
    x, mix = observe(latents, "paper", rng)
    data = uc.Data(x, sequences=np.repeat(np.arange(n_sequences), n_steps))
    return Simulation(data, latents, like.adjacency, like.roles, mix, system)


def _stable(weights: np.ndarray) -> np.ndarray:
    """Without saturation the runs could explode. Scaling lag l by cˡ scales every root by c."""
    lags, n, _ = weights.shape
    companion = np.vstack([np.hstack(weights.transpose(0, 2, 1)), np.eye((lags - 1) * n, lags * n)])
    shrink = min(1.0, LARGEST_ROOT / np.abs(np.linalg.eigvals(companion)).max())
    return weights * shrink ** np.arange(1, lags + 1)[:, None, None]


def rotation_figures(truth: Simulation, seed: int) -> dict[str, float]:
    """What a random D₁ U D₂ of the true latents loses, and how far from them it lies."""
    n, rng = truth.latents.shape[1], np.random.default_rng([seed, 2])
    runs = truth.latents.reshape(len(np.unique(truth.data.sequences)), -1, n)
    windows = np.lib.stride_tricks.sliding_window_view(runs, LAGS + 1, axis=1)
    windows = windows.reshape(-1, n, LAGS + 1).transpose(0, 2, 1)
    mean, size = truth.system.moments(windows[:, :-1], np.zeros(len(windows), int))
    noise = windows[:, -1] - mean
    whitening = np.diag(np.mean(size**2, axis=0) ** -0.5)
    turn = np.diag(rng.uniform(0.5, 2, n)) @ stats.ortho_group.rvs(n, random_state=rng) @ whitening
    true_fit, true_dependence = _as_independent(noise, size, np.eye(n))
    turned_fit, turned_dependence = _as_independent(noise, size, turn)
    return {
        "score": uc.metrics.mcc(truth.latents, truth.latents @ turn.T),
        "likelihood_lost": true_fit - turned_fit,
        "dependence": turned_dependence,
        "true_dependence": true_dependence,
    }


def _as_independent(noise: np.ndarray, size: np.ndarray, turn: np.ndarray) -> tuple[float, float]:
    """The log-likelihood a row if the turned noises are independent, and a sign that they are not.

    Each standardised noise gets its best density, whose mean logarithm is minus its entropy. The
    sign is the mean absolute correlation of their squares: whitening hides any in the noises.
    """
    spread = np.sqrt(size**2 @ (turn**2).T)
    standard = noise @ turn.T / spread
    entropy = stats.differential_entropy(standard).sum() + np.log(spread).sum(axis=1).mean()
    correlations = np.corrcoef(standard.T**2)[np.triu_indices(len(turn), 1)]
    return np.linalg.slogdet(turn)[1] - entropy, np.abs(correlations).mean()
