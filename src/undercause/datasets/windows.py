"""The three problems of the TDRL paper (S2.1.1): independent windows of three steps."""

from dataclasses import replace

import numpy as np

from undercause.data.container import Data
from undercause.datasets.mixings import leaky, observe
from undercause.datasets.simulation import Simulation
from undercause.errors import InputError

NOISE = 0.1


def fixed(rng: np.random.Generator, *, n_windows: int = 100_000, n_latents: int = 8) -> Simulation:
    """One domain, with noise scaled by each latent's own past."""
    return _simulate(rng, n_latents, 0, 0, 1, n_windows)


def changing(
    rng: np.random.Generator,
    *,
    n_windows: int = 7_500,
    n_domains: int = 20,
    n_latents: int = 8,
    changing_weights: str = "lag",
) -> Simulation:
    """Additive Gaussian noise; the second lag's weights are drawn again in each domain.

    That is the paper's text. In its authors' code, and with `changing_weights="two"`, only the
    weights of latent 1 on latent 2 and of 3 on 4 are drawn again, evenly between −1 and 1.
    """
    if changing_weights == "lag":
        return _simulate(rng, 0, n_latents, 0, n_domains, n_windows)
    if changing_weights != "two":
        raise InputError(f"changing_weights must be 'lag' or 'two', not {changing_weights!r}.")
    if n_latents < 5:
        raise InputError("changing_weights='two' needs at least 5 latents.")
    truth = _simulate(rng, 0, n_latents, 0, n_domains, n_windows, ((2, 4), (1, 3)))
    roles = tuple("changing" if latent in (2, 4) else "fixed" for latent in range(n_latents))
    return replace(truth, roles=roles)


def modular(rng: np.random.Generator, *, n_windows: int = 7_500, n_domains: int = 20) -> Simulation:
    """Six fixed latents, two changing ones, and one that depends on the domain alone."""
    return _simulate(rng, 6, 2, 1, n_domains, n_windows)


def _unit_rows(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    weights = rng.uniform(-1, 1, size=(rows, columns))
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def _simulate(
    rng: np.random.Generator,
    n_fixed: int,
    n_changing: int,
    n_observation: int,
    n_domains: int,
    n_windows: int,
    redrawn: tuple[tuple[int, ...], tuple[int, ...]] | None = None,  # Targets, and their sources.
) -> Simulation:
    n = n_fixed + n_changing
    recent, older = _unit_rows(n, n, rng), _unit_rows(n, n, rng)
    domains = []
    for _ in range(n_domains):
        if redrawn:
            older[redrawn] = rng.uniform(-1, 1, len(redrawn[0]))
        else:
            older[n_fixed:] = _unit_rows(n_changing, n, rng)
        z = rng.normal(size=(n_windows, 3, n + n_observation))
        noise = NOISE * z[:, 2, :n]
        noise[:, :n_fixed] *= z[:, :2, :n_fixed].mean(axis=1)
        drive = leaky(z[:, 1, :n] @ recent.T) + leaky(z[:, 0, :n] @ older.T)
        z[:, 2, :n] = leaky(drive + noise)
        z[..., n:] *= np.sqrt(rng.uniform(0.01, 1, n_observation))
        z[..., n:] += rng.uniform(-1, 1, n_observation)
        domains.append(z.reshape(-1, n + n_observation))
    latents = np.concatenate(domains)
    x, mix = observe(latents, "paper", rng)
    rows = np.arange(len(x))
    adjacency = np.zeros((3, x.shape[1], x.shape[1]), dtype=bool)
    adjacency[1:, :n, :n] = True
    labels = rows // (3 * n_windows) if n_domains > 1 else None
    roles = ("fixed",) * n_fixed + ("changing",) * n_changing + ("observation",) * n_observation
    return Simulation(Data(x, sequences=rows // 3, domains=labels), latents, adjacency, roles, mix)
