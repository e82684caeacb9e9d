"""Long runs of a sparse causal system with saturating effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from undercause.data.container import Data
from undercause.datasets.mixings import observe
from undercause.datasets.simulation import Simulation
from undercause.errors import InputError

NOISES = ("scaled", "laplace", "gaussian")
NOISE_SIZE = 0.4
BURN_IN = 30


@dataclass(frozen=True)
class Dynamics:
    """The true mechanisms: `z_t = offset + Σ weight · tanh(z_past) + size · noise`."""

    weights: np.ndarray  # [domain, lag − 1, source, target]
    spread: np.ndarray  # [lag − 1, source, target]: the parents' effect on log noise size
    same_step: np.ndarray  # [source, target], strictly upper triangular
    offsets: np.ndarray  # [domain, latent]
    sizes: np.ndarray  # [domain, latent]
    laplace: np.ndarray  # [latent]

    def moments(self, past: np.ndarray, domains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The next step's mean and standard deviation, before any same-step effects."""
        effects = np.tanh(past[:, ::-1])
        mean = np.einsum("rls,rlst->rt", effects, self.weights[domains]) + self.offsets[domains]
        size = self.sizes[domains] * np.exp(np.einsum("rls,lst->rt", effects, self.spread))
        return mean, size

    def step(self, past: np.ndarray, domains: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the next latents from `past`, runs × lags × latents with the oldest step first."""
        mean, size = self.moments(past, domains)
        heavy = rng.laplace(scale=np.sqrt(0.5), size=mean.shape)
        noise = np.where(self.laplace, heavy, rng.normal(size=mean.shape))
        return (mean + size * noise) @ np.linalg.inv(np.eye(len(self.laplace)) - self.same_step)


def trajectories(
    rng: np.random.Generator,
    *,
    n_latents: int = 6,
    n_sequences: int = 200,
    n_steps: int = 250,
    lags: int = 2,
    noise: str | Sequence[str] = "scaled",
    mixing: str = "paper",
    cross_edges: int | None = None,
    same_step_edges: int = 0,
    n_domains: int = 1,
    n_changing: int = 0,
    n_observation: int = 0,
) -> Simulation:
    """Simulate sequences on a random graph with a self-edge for each dynamic latent.

    `noise` is one kind, or one for each latent. `cross_edges` defaults to one for each dynamic
    latent. The last `n_observation` latents depend on the domain alone, and the `n_changing` before
    them have their weights drawn again in each domain. Sequences take the domains in turn.
    """
    kinds = np.array([noise] * n_latents if isinstance(noise, str) else noise)
    if len(kinds) != n_latents or not set(kinds) <= set(NOISES):
        raise InputError(f"noise must be one of {', '.join(NOISES)}, or one for each latent.")
    n_dynamic = n_latents - n_observation
    n_fixed = n_dynamic - n_changing
    if n_fixed < 0:
        raise InputError("n_changing and n_observation add up to more than n_latents.")
    edges = _graph(rng, n_latents, n_dynamic, lags, cross_edges)

    weights = np.repeat((edges * _signed(rng, 0.5, 0.9, edges.shape))[None], n_domains, axis=0)
    own = np.arange(n_dynamic)
    weights[:, 0, own, own] = rng.uniform(0.5, 0.9, n_dynamic)
    redrawn = edges * _signed(rng, 0.3, 1.0, weights.shape)
    weights[..., n_fixed:] = redrawn[..., n_fixed:]
    spread = edges * _signed(rng, 0.4, 0.8, edges.shape) * (kinds == "scaled")
    offsets = np.zeros((n_domains, n_latents))
    sizes = np.full((n_domains, n_latents), NOISE_SIZE)
    offsets[:, n_dynamic:] = rng.uniform(-1, 1, (n_domains, n_observation))
    sizes[:, n_dynamic:] = np.sqrt(rng.uniform(0.01, 1, (n_domains, n_observation)))
    same_step = np.zeros((n_latents, n_latents))
    for source, target in rng.permutation(np.argwhere(np.tri(n_dynamic, k=-1).T))[:same_step_edges]:
        same_step[source, target] = _signed(rng, 0.5, 0.9, ())
    system = Dynamics(weights, spread, same_step, offsets, sizes, kinds == "laplace")

    domains = np.arange(n_sequences) % n_domains
    z = np.zeros((n_sequences, lags + BURN_IN + n_steps, n_latents))
    for t in range(lags, z.shape[1]):
        z[:, t] = system.step(z[:, t - lags : t], domains, rng)
    latents = z[:, -n_steps:].reshape(-1, n_latents)
    x, mix = observe(latents, mixing, rng)
    data = Data(
        x,
        sequences=np.repeat(np.arange(n_sequences), n_steps),
        domains=np.repeat(domains, n_steps) if n_domains > 1 else None,
    )
    roles = ("fixed",) * n_fixed + ("changing",) * n_changing + ("observation",) * n_observation
    return Simulation(data, latents, np.concatenate([[same_step != 0], edges]), roles, mix, system)


def _signed(
    rng: np.random.Generator, low: float, high: float, shape: tuple[int, ...]
) -> np.ndarray:
    return rng.uniform(low, high, shape) * rng.choice([-1.0, 1.0], shape)


def _graph(
    rng: np.random.Generator, n: int, n_dynamic: int, lags: int, cross_edges: int | None
) -> np.ndarray:
    edges = np.zeros((lags, n, n), dtype=bool)
    edges[0, np.arange(n_dynamic), np.arange(n_dynamic)] = True
    pairs = rng.permutation(np.argwhere(~np.eye(n_dynamic, dtype=bool)))
    count = n_dynamic if cross_edges is None else cross_edges
    # Lags are taken in turn from the longest, so that the longest is always in use.
    for number, (source, target) in enumerate(pairs[:count]):
        edges[-1 - number % lags, source, target] = True
    return edges
