"""Densities of noise."""

import numpy as np
from jaxtyping import Float
from scipy.special import stdtr

from undercause.nn.arrays import Array, Module, log_gamma, log_sum_exp, namespace

HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)
COMPONENTS = 3
EM_ROWS, EM_ROUNDS = 4_000, 16
LOG_EXTRAS = (-0.5, 0.7, 2.0, 3.5, 5.0)  # Of ν − 2.
GRID = 0.1 * np.sinh(np.linspace(-8, 8, 801))


def normal_log_prob(z: Array, mean: Array = 0.0, log_scale: Array = 0.0) -> Array:
    """The Gaussian log-density of each entry."""
    return -0.5 * ((z - mean) * namespace(z).exp(-log_scale)) ** 2 - log_scale - HALF_LOG_TAU


class StudentMixture(Module):
    """`p(ε) = Σₖ πₖ t_ν((ε − mₖ) / sₖ) / sₖ` for each latent: skewed, flat or heavy-tailed."""

    mixture: Float[Array, "4 component latent 1"]  # logit π, m, log s and log(ν − 2)

    def _parts(self) -> tuple[Array, Array, Array, Array]:
        xp = namespace(self.mixture)
        logits, places, log_widths, log_extra = self.mixture
        freedom = 2 + xp.exp(xp.minimum(log_extra[0], 5.0))
        return logits - log_sum_exp(logits), places, xp.maximum(log_widths, -4.0), freedom

    def log_prob(self, noise: Array) -> Array:
        """Latents × rows."""
        xp = namespace(noise)
        log_weights, places, log_widths, nu = self._parts()
        t = (noise - places) * xp.exp(-log_widths)
        constant = log_gamma((nu + 1) / 2) - log_gamma(nu / 2) - 0.5 * xp.log(nu * np.pi)
        terms = log_weights - log_widths - (nu + 1) / 2 * xp.log(1 + t * t / nu)
        return log_sum_exp(terms) + constant

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        """The noise below which these shares lie. The latent is the last axis but one."""
        log_weights, places, log_widths, nu = self._parts()
        cdf = (np.exp(log_weights) * stdtr(nu, (GRID - places) * np.exp(-log_widths))).sum(axis=0)
        return np.stack([np.interp(shares[..., i, :], c, GRID) for i, c in enumerate(cdf)], axis=-2)


def antithetic_uniforms(shape: tuple[int, ...], runs: int, rng: np.random.Generator) -> np.ndarray:
    """Uniform numbers in which each run of the second half mirrors one of the first.

    Each run is as random as ever, but a mean over the runs has far less error.
    """
    half = rng.uniform(1e-12, 1, (*shape, (runs + 1) // 2))
    return np.concatenate([half, 1 - half], axis=-1)[..., :runs]


def student_mixture(n: int) -> StudentMixture:
    mixture = np.zeros((4, COMPONENTS, n, 1))
    mixture[1] = np.linspace(-0.3, 0.3, COMPONENTS)[:, None, None]
    mixture[3] = 2.0
    return StudentMixture(mixture)


def fit_student_mixture(noise: np.ndarray) -> StudentMixture:
    """Expectation–maximisation on noise that is latents × rows, with `ν` from a short list."""
    x = noise[:, :: -(-noise.shape[1] // EM_ROWS)].astype(np.float32)
    sizes = np.maximum(x.std(axis=1, keepdims=True), 1e-2)
    mixture = student_mixture(len(x)).mixture.astype(np.float32)
    mixture[1] = np.median(x, axis=1, keepdims=True) + mixture[1] * sizes
    mixture[2] = np.log(0.8 * sizes)
    for turn in range(EM_ROUNDS):
        if turn % 8 == 2:
            tried = [
                np.concatenate([mixture[:3], np.full_like(mixture[3:], k)]) for k in LOG_EXTRAS
            ]
            scores = [StudentMixture(each).log_prob(x).mean(axis=1) for each in tried]
            mixture[3] = np.array(LOG_EXTRAS)[np.argmax(scores, axis=0), None]
        log_weights, places, log_widths, nu = StudentMixture(mixture)._parts()
        squares = ((x - places) * np.exp(-log_widths)) ** 2
        terms = log_weights - log_widths - (nu + 1) / 2 * np.log(1 + squares / nu)
        shares = np.exp(terms - log_sum_exp(terms)) + 1e-6
        pulls = shares * (nu + 1) / (nu + squares)
        mixture[1] = (pulls * x).sum(axis=-1, keepdims=True) / pulls.sum(axis=-1, keepdims=True)
        counts, scatter = (
            p.sum(axis=-1, keepdims=True) for p in (shares, pulls * (x - mixture[1]) ** 2)
        )
        # A few rows' worth of the overall size keeps a component from collapsing on one value.
        mixture[0], mixture[2] = np.log(counts + 1), np.log((scatter + sizes**2) / (counts + 1)) / 2
    return StudentMixture(mixture.astype(float))
