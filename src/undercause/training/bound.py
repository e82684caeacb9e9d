"""The evidence lower bound, which the papers and most of their baselines maximise."""

from typing import Any

import equinox as eqx
import numpy as np

from undercause.data.windows import Windows
from undercause.networks.arrays import Array, fixed, namespace
from undercause.priors.weight_variant import HALF_LOG_TAU


class Bound(eqx.Module):
    """Minus the squared error of a window's rebuilt rows, minus `beta` times its divergence.

    That is the bound for a decoder with noise of variance `beta / 2`, times `beta`.
    """

    posterior: Any
    decoder: Any
    prior: Any
    beta: Array

    def terms(self, windows: Windows, draws: Array) -> tuple[Array, Array]:
        """Each window's squared error, and its posterior's divergence from the prior."""
        steps, n, rows = draws.shape
        xp = namespace(windows.values)

        def flat(part: Array) -> Array:
            return part.swapaxes(0, 1).reshape(-1, steps * rows)

        def by_window(part: Array) -> Array:
            return part.reshape(-1, rows).sum(axis=0)

        x = flat(windows.values)
        z, log_scale = self.posterior.sample(x, xp.tile(windows.domains, steps), flat(draws))
        latents = windows._replace(values=z.reshape(n, steps, rows).swapaxes(0, 1))
        entropy = by_window(log_scale + 0.5 + HALF_LOG_TAU)
        return by_window((self.decoder(z) - x) ** 2), -entropy - self.prior.log_prob(latents)

    def score(self, windows: Windows, draws: Array) -> Array:
        error, divergence = self.terms(windows, draws)
        return -error - fixed(self.beta) * divergence


def evidence(error: np.ndarray, divergence: np.ndarray, cells: int) -> np.ndarray:
    """The bound proper, in nats for each window of `cells` numbers, at the best decoder noise.

    Unlike a score, it can be compared between values of `beta`.
    """
    variance = error.mean() / cells
    return -error / (2 * variance) - cells * (0.5 * np.log(variance) + HALF_LOG_TAU) - divergence
