"""A forecast: many possible futures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from undercause.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """`samples` is samples × steps × channels in the user's units, and `latents` is
    samples × steps × latents on the scale of `transform`. For video, a frame takes the place of
    the channels."""

    channels: tuple[str, ...]
    samples: np.ndarray
    latents: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        """Steps × channels."""
        return self.samples.mean(axis=0)

    def quantile(self, q: Any) -> np.ndarray:
        """Steps × channels; for several `q`, one such array for each."""
        if not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1)):
            raise InputError(f"A quantile lies between 0 and 1, and {q!r} does not.")
        return np.quantile(self.samples, q, axis=0, method="median_unbiased")

    def __repr__(self) -> str:
        each = "{} channels" if self.samples.ndim == 3 else "frames of {} × {} × {}"
        return f"Forecast({{}} samples, {{}} steps, {each})".format(*self.samples.shape)
