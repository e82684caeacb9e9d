"""Which rows are surprising, and where the surprise comes from."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from undercause.data.windows import Rows
from undercause.model.fitted import Model, in_batches, over_steps

TAIL = 0.1
FEWEST_ABOVE = 10


@dataclass(frozen=True)
class Normal:
    """What held-out rows look like: their surprises, mean log-densities and channels' errors."""

    surprise: Float[np.ndarray, " row"]
    log_prob: Float[np.ndarray, " latents+1"]  # The last is the residual subspace's.
    error: Float[np.ndarray, " channel"]

    def threshold(self, false_alarms: float) -> float:
        """The surprise that this share of normal rows exceeds.

        With too few held-out rows to see so far into the tail, it is taken to be exponential.
        """
        if len(self.surprise) * false_alarms >= FEWEST_ABOVE or false_alarms >= TAIL:
            return float(np.quantile(self.surprise, 1 - false_alarms))
        start = np.quantile(self.surprise, 1 - TAIL)
        excess = self.surprise[self.surprise >= start] - start
        return float(start + excess.mean() * np.log(TAIL / false_alarms))


def prediction_errors(
    model: Model, rows: Rows, ends: np.ndarray, regimes: np.ndarray
) -> np.ndarray:
    """Rows × modelled channels, less what their past predicts in these regimes."""

    def expected(ends: np.ndarray, regimes: np.ndarray) -> np.ndarray:
        windows = rows.windows(ends, model.lags)
        latents = windows._replace(
            values=over_steps(model.observation.encode, windows.values),
            domains=model.conditions(windows.domains, regimes),
        )
        noise = np.broadcast_to(model.noise_centre, latents.values[0].shape)
        z = model.prior.from_noise(latents, noise, np.full(noise.shape, np.nan))
        return model.observation.mean(windows, z)

    return rows.values[ends] - (in_batches(expected, ends, regimes).T if len(ends) else 0)
