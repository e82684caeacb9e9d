"""SuaVE's prior: in each domain `z = Λ z + n`, with `Λ` strictly triangular and `n` Gaussian.

That can express any Gaussian, so the likelihood fixes the latents only up to an affine map.
"""

import equinox as eqx
import numpy as np

from undercause.data.windows import Windows
from undercause.networks.arrays import Array, fold, namespace

HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)


class WeightVariantPrior(eqx.Module):
    weights: Array  # [domain, source, target]
    means: Array  # [domain, latent]
    variances: Array  # [domain, latent]

    @property
    def n_domains(self) -> int:
        return len(self.weights)

    def conditional(self, windows: Windows) -> tuple[Array, Array]:
        """Each latent's mean and log scale given its parents in the same row: latents × rows."""
        own = windows.domains
        mean = np.einsum("sr,rst->tr", windows.values[0], self.weights[own]) + self.means[own].T
        return mean, 0.5 * np.log(self.variances[own].T)

    def noise_and_log_prob(self, windows: Windows) -> tuple[Array, Array]:
        mean, log_scale = self.conditional(windows)
        noise = (windows.values[0] - mean) * np.exp(-log_scale)
        return noise, -0.5 * noise**2 - log_scale - HALF_LOG_TAU

    def sample_noise(self, steps: int, runs: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(size=(steps, self.means.shape[1], runs))

    def from_noise(self, windows: Windows, noise: np.ndarray, held: np.ndarray) -> np.ndarray:
        """The latents that this noise gives, but for those that are `held` at other than NaN."""
        own = windows.domains
        z = self.means[own].T + np.sqrt(self.variances[own].T) * noise
        for i in range(len(z)):
            caused = z[i] + (self.weights[own, :i, i].T * z[:i]).sum(axis=0)
            z[i] = np.where(np.isnan(held[i]), caused, held[i])
        return z


def factorise(means: Array, covariances: Array) -> tuple[Array, Array, Array]:
    """Gaussians as mechanisms: `I − Λ` as `[target, source, domain]`, noise means and variances.

    The domain is the last axis of the arguments too. This is Gaussian elimination on all domains
    at once, which for such small matrices is much faster than a Cholesky factor of each.
    """
    xp, n = namespace(means), len(means)
    identity = xp.broadcast_to(xp.eye(n)[:, :, None], covariances.shape)

    def eliminate(table: Array, k: Array) -> Array:
        factors = (xp.arange(n) > k)[:, None] * table[:, k] / table[k, k]
        return table - factors[:, None] * table[k]

    table = xp.concatenate([covariances, identity, means[:, None]], axis=1)
    table = fold(eliminate, table, xp.arange(max(n - 1, 1)))
    return table[:, n:-1], table[:, -1], (table[:, :n] * identity).sum(axis=1)
