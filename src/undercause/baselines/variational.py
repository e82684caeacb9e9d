"""Baselines that maximise an ELBO, and differ in their prior."""

from typing import Any

import numpy as np

from undercause.baselines.base import Baseline
from undercause.data.windows import Rows, Windows
from undercause.estimators import arguments
from undercause.methods.elbo import model as vae
from undercause.methods.elbo import papers
from undercause.methods.elbo.papers import Paper
from undercause.methods.suave.edges import MIN_WEIGHT
from undercause.nn.arrays import Array, Module, namespace, take_columns
from undercause.nn.flow import SmoothLeakyReLU

CYCLE_COST = 10.0
SLOW_RATE = 6.0


class Standard(Module):
    def log_prob(self, windows: Windows) -> Array:
        return vae.normal(windows.values)


class LaplaceSteps(Module):
    """Each latent moves from its last value by Laplace noise, of a learned rate."""

    log_rates: Array  # [latent, 1]

    def log_prob(self, windows: Windows) -> Array:
        xp, (now, before) = namespace(self.log_rates), windows.values
        steps = self.log_rates - np.log(2) - xp.exp(self.log_rates) * xp.abs(now - before)
        return steps.sum(axis=0)


class NoiseByDomain(Module):
    """Transitions that all domains share, with noise that a flow of each domain makes normal."""

    transitions: vae.InverseTransitions
    flows: Array  # [shift, log scale and a hinge's three; latent; domain]

    def log_prob(self, windows: Windows) -> Array:
        xp, (noise, log_slope) = namespace(self.flows), self.transitions.noise(windows)
        own = take_columns(self.flows.reshape(-1, self.flows.shape[-1]), windows.domains)
        own = own.reshape(-1, *noise.shape)
        noise, slope = SmoothLeakyReLU(own[2:]).with_slope((noise - own[0]) * xp.exp(-own[1]))
        log_det = (log_slope - own[1] + xp.log(slope)).sum(axis=0)
        return vae.normal(noise) + log_det


class LinearGraph(Module):
    """`z = Aᵀ z + noise`, with one `A` for all domains, and a penalty on its cycles."""

    matrix: Array
    noise: vae.ByDomain

    @property
    def weights(self) -> Array:
        """`[source, target]`."""
        return self.matrix * (1 - np.eye(len(self.matrix)))

    def log_prob(self, windows: Windows) -> Array:
        xp, z, weights = namespace(self.matrix), windows.values[0], self.weights
        n = len(weights)
        cycles = xp.trace(xp.linalg.matrix_power(xp.eye(n) + weights**2 / n, n)) - n
        density = vae.normal(
            z - weights.T @ z, *vae.mean_and_log_scale(self.noise(windows.domains))
        )
        return density + xp.linalg.slogdet(xp.eye(n) - weights)[1] - CYCLE_COST * cycles


class VAE(Baseline):
    """Independent standard normal latents (Kingma and Welling, 2013)."""

    def _prior(self, paper: Paper, rows: Rows, rng: np.random.Generator) -> vae.Density:
        return Standard()

    def _weight(self) -> float:
        return 1.0

    def _start(self, paper: Paper, rows: Rows, rng: np.random.Generator) -> vae.Elbo:
        beta = self._weight() * paper.betas[0]
        return paper.elbo(self.n_latents, rows, self._prior(paper, rows, rng), beta, rng)

    def _encoder(self, objective: vae.Elbo) -> Any:
        return objective.posterior.network


class BetaVAE(VAE):
    """A VAE whose divergence counts `beta` times as much (Higgins and others, 2017)."""

    def __init__(
        self,
        n_latents: int,
        *,
        beta: float = 4.0,
        networks: str = "tdrl",
        max_steps: int | str = "auto",
        random_state: Any = None,
        verbose: bool | str = "auto",
    ) -> None:
        super().__init__(
            n_latents,
            networks=networks,
            max_steps=max_steps,
            random_state=random_state,
            verbose=verbose,
        )
        self.beta = beta

    def _weight(self) -> float:
        return arguments.floor("beta", self.beta, 4.0)


class IVAE(VAE):
    """Independent Gaussians that differ by domain (Khemakhem and others, 2020)."""

    _needs_domains = True

    def _start(self, paper: Paper, rows: Rows, rng: np.random.Generator) -> vae.Elbo:
        return papers.suave_elbo(self.n_latents, None, paper, rows, paper.betas[0], rng)


class SlowVAE(VAE):
    """Independent latents that move by sparse steps (Klindt and others, 2021)."""

    _lags = 1

    def _prior(self, paper: Paper, rows: Rows, rng: np.random.Generator) -> vae.Density:
        return LaplaceSteps(np.full((self.n_latents, 1), np.log(SLOW_RATE)))


class LEAP(VAE):
    """Causal transitions over two lags, whose noise alone differs by domain (Yao and others,
    2022)."""

    _lags = 2

    def _prior(self, paper: Paper, rows: Rows, rng: np.random.Generator) -> vae.Density:
        everything = np.ones(self.n_latents, bool)
        shared = papers.transitions(self._lags, everything, ~everything, rows, rng)
        return NoiseByDomain(shared, np.zeros((5, self.n_latents, rows.n_domains)))


class CausalVAE(VAE):
    """One linear graph among the latents (Yang and others, 2021), without that paper's labels."""

    def _prior(self, paper: Paper, rows: Rows, rng: np.random.Generator) -> vae.Density:
        n = self.n_latents
        return LinearGraph(np.zeros((n, n)), paper.by_domain(rows, 2 * n, rng))

    @property
    def adjacency_(self) -> np.ndarray:
        """Boolean `[source, target]`: the weights above 0.1 in size, from the largest down, that
        close no cycle."""
        self._check_fitted()
        sizes, n = np.abs(self._objective.prior.weights), self.n_latents_
        graph = np.zeros((n, n), dtype=bool)
        for edge in sorted(np.ndindex(n, n), key=lambda edge: -sizes[edge]):
            graph[edge] = sizes[edge] > MIN_WEIGHT
            graph[edge] &= not np.linalg.matrix_power(graph, n).any()
        return graph
