"""A fitted model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from undercause.data.mapped import slices
from undercause.model.auxiliary import Auxiliary
from undercause.model.protocols import Observation, Prior
from undercause.model.regimes import Regimes

ROW_CELLS = 256  # The room that a row takes inside the networks, so that batches stay in cache.


@dataclass(frozen=True)
class Model:
    """`name` is the method's. The noise's centre and scale standardise it on the training data."""

    name: str
    observation: Observation
    prior: Prior
    auxiliary: Auxiliary
    lags: int
    latent_range: Float[np.ndarray, "2 latent 1"]  # Low and high.
    noise_centre: Float[np.ndarray, "latent 1"]
    noise_scale: Float[np.ndarray, "latent 1"]
    stride: int = 1  # Rows between the steps that `lags` counts.
    context: int = 0  # Rows on each side that stand beside a row's own channels.
    regimes: Regimes | None = None

    @property
    def n_regimes(self) -> int:
        return len(self.regimes.chain) if self.regimes else 1

    @property
    def n_domains(self) -> int:
        return self.prior.n_domains // self.n_regimes

    def conditions(self, domains: np.ndarray, regimes: np.ndarray | int) -> np.ndarray:
        """What the prior takes for domains: it has one for each domain in each regime."""
        return domains * self.n_regimes + regimes

    @property
    def reach(self) -> int:
        return self.lags * self.stride

    @property
    def n_latents(self) -> int:
        return len(self.noise_centre)

    def encode(self, x: np.ndarray) -> np.ndarray:
        """Rows × latents, from rows × modelled channels."""
        return in_batches(self.observation.encode, x.T).T

    def decode(self, z: np.ndarray) -> np.ndarray:
        """The user's rows, as far as these latents, rows × latents, explain them."""
        return self.observation.restore(in_batches(self.observation.decode, z.T).T)


def in_batches(apply: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Apply a map of arrays whose last axis is the row, to some rows at a time."""
    parts = list(slices(arrays[0].shape[-1], ROW_CELLS)) or [slice(0)]
    return np.concatenate([apply(*(a[..., part] for a in arrays)) for part in parts], axis=-1)


def over_steps(apply: Callable[..., np.ndarray], *series: np.ndarray) -> np.ndarray:
    """Apply a map of variables × rows to arrays `[step, variable, run]`."""
    steps, _, runs = series[0].shape
    flat = [part.swapaxes(0, 1).reshape(part.shape[1], steps * runs) for part in series]
    result = in_batches(apply, *flat)
    return result.reshape(len(result), steps, runs).swapaxes(0, 1)
