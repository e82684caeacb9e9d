"""SuaVE's prior, and its fit: each latent regressed on its parents, domain by domain."""

from dataclasses import replace
from typing import ClassVar

import jax
import numpy as np
from jaxtyping import Float

from undercause.data.windows import Rows, Windows
from undercause.methods.suave.cost import random_effects
from undercause.methods.suave.moments import Moments, domain_moments
from undercause.nn.arrays import Array, Module
from undercause.nn.densities import StudentMixture, normal_log_prob

VARIANCE_FLOOR = 1e-8


class WeightVariantPrior(Module):
    """A weight-variant linear Gaussian model (Liu and others, 2022, equations 1 and 2).

    In domain u, `z = Λ(u) z + n`, with `Λ` strictly triangular and `n ~ N(m(u), diag v(u))`. That
    can express any Gaussian, so the likelihood fixes the latents only up to an affine map.
    """

    weights: Float[Array, "domain source target"]
    means: Float[Array, "domain latent"]
    variances: Float[Array, "domain latent"]
    noise: StudentMixture | None = None  # The shape of the standardised noise, if not Gaussian.

    sequential: ClassVar[bool] = False

    @property
    def fewest_rows(self) -> int:
        return self.means.shape[1] + 2

    @property
    def n_domains(self) -> int:
        return len(self.weights)

    def conditional(self, windows: Windows) -> tuple[Array, Array]:
        own = windows.domains
        mean = np.einsum("sr,rst->tr", windows.values[0], self.weights[own]) + self.means[own].T
        return mean, 0.5 * np.log(self.variances[own].T)

    def noise_and_log_prob(self, windows: Windows) -> tuple[Array, Array]:
        mean, log_scale = self.conditional(windows)
        noise = (windows.values[0] - mean) * np.exp(-log_scale)
        density = normal_log_prob if self.noise is None else self.noise.log_prob
        return noise, density(noise) - log_scale

    def sample_noise(self, steps: int, runs: int, rng: np.random.Generator) -> np.ndarray:
        size = (steps, self.means.shape[1], runs)
        return (
            rng.normal(size=size) if self.noise is None else self.noise.quantiles(rng.random(size))
        )

    def from_noise(self, windows: Windows, noise: np.ndarray, held: np.ndarray) -> np.ndarray:
        own = windows.domains
        z = self.means[own].T + np.sqrt(self.variances[own].T) * noise
        for i in range(len(z)):
            caused = z[i] + (self.weights[own, :i, i].T * z[:i]).sum(axis=0)
            z[i] = np.where(np.isnan(held[i]), caused, held[i])
        return z

    def adapted(self, rows: Rows, ends: np.ndarray, adjacency: np.ndarray) -> "WeightVariantPrior":
        """The new weights lean on the known ones as far as the rows are few."""
        moments = domain_moments(rows.values[ends].T, np.zeros(len(ends), int), 1)
        known = (self.weights.mean(axis=0), self.weights.var(axis=0) + 0.01)
        new = shrunk_mechanisms(moments, adjacency[0], *known)
        both = jax.tree.map(lambda *parts: np.concatenate(parts), replace(self, noise=None), new)
        return replace(both, noise=self.noise)


def regress(moments: Moments, target: int, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least-squares weights, domains × sources, and their covariances."""
    covariances = moments.covariances.T
    inverse = np.linalg.inv(covariances[:, sources][:, :, sources])
    weights = np.einsum("uab,ub->ua", inverse, covariances[:, sources, target])
    variances = noise_given(moments, target, sources, weights)[1]
    return weights, inverse * (variances / np.maximum(moments.counts, 1))[:, None, None]


def noise_given(
    moments: Moments, target: int, sources: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance in each domain of what these weights leave of the target."""
    contrast = np.zeros(moments.means.shape)
    contrast[target], contrast[sources] = 1, -weights.T
    variances = np.einsum("au,abu,bu->u", contrast, moments.covariances, contrast)
    return (contrast * moments.means).sum(axis=0), np.maximum(variances, VARIANCE_FLOOR)


def fit_mechanisms(
    moments: Moments, graph: np.ndarray, reference: int | None
) -> WeightVariantPrior:
    """Weights are drawn towards those of the other domains, as far as a domain's rows are few."""
    free = np.arange(len(moments.counts)) != reference
    centres, spreads = np.zeros((2, *graph.shape))
    for target, parents in enumerate(graph.T):
        own, errors = regress(moments, target, np.flatnonzero(parents))
        found = random_effects(own.T, np.einsum("uaa->au", errors), free / free.sum())
        centres[parents, target], spreads[parents, target] = found.centre.T[0], found.variance.T[0]
    return shrunk_mechanisms(moments, graph, centres, spreads, reference)


def shrunk_mechanisms(
    moments: Moments,
    graph: np.ndarray,
    centres: np.ndarray,
    spreads: np.ndarray,
    reference: int | None = None,
) -> WeightVariantPrior:
    """The posterior mean under a Gaussian prior on each weight, given as `[source, target]`."""
    n, count = moments.means.shape
    free = np.arange(count) != reference
    weights, means, variances = np.zeros((count, n, n)), np.zeros((count, n)), np.zeros((count, n))
    for target in range(n):
        sources = np.flatnonzero(graph[:, target])
        own, errors = regress(moments, target, sources)
        pull = errors @ np.linalg.inv(errors + np.diag(spreads[sources, target]))
        own = free[:, None] * (own + np.einsum("uab,ub->ua", pull, centres[sources, target] - own))
        weights[:, sources, target] = own
        means[:, target], variances[:, target] = noise_given(moments, target, sources, own)
    return WeightVariantPrior(weights, means, variances)
