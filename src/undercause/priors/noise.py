"""The learned shape of each latent's noise."""

import equinox as eqx
import numpy as np

from undercause.networks.arrays import Array, log_gamma, log_sum_exp, namespace

COMPONENTS = 3


class NoiseShape(eqx.Module):
    """A mixture of Student-t densities for each latent: skewed, flat or heavy-tailed as needed."""

    mixture: Array  # [logit, place, log width and log extra freedom; component; latent; 1]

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

    def sample(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        log_weights, places, log_widths, nu = self._parts()
        t = rng.standard_t(nu, size=(len(nu), rows))
        chosen = np.argmax(log_weights + rng.gumbel(size=(COMPONENTS, *t.shape)), axis=0)
        return np.take_along_axis(places + np.exp(log_widths) * t, chosen[None], axis=0)[0]


def noise_shape(n: int) -> NoiseShape:
    mixture = np.zeros((4, COMPONENTS, n, 1))
    mixture[1] = np.linspace(-0.3, 0.3, COMPONENTS)[:, None, None]
    mixture[3] = 2.0
    return NoiseShape(mixture)
