"""The settings that every stage of a fit shares."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Effort:
    """How a fit may spend its time. `None` leaves a number to the fit."""

    mixing: str
    n_restarts: int | None
    max_steps: int | None
    n_jobs: int | None
    seed: int
    method: str = "likelihood"
    video: np.ndarray | None = None  # The frames, where the channels are their codes.

    def rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])
