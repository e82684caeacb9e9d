"""How the learning rate moves, when held-out rows are consulted, and when a run gives up."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np


@dataclass(frozen=True)
class Cosine:
    """Warm up, then decay to zero. A run always finishes, since the low rates gain the most."""

    rate: float
    checks_made: int = 10
    adam: ClassVar = (0.95, 0.99, 5.0)  # The two moments' decays, and the longest gradient.
    patience: ClassVar = np.inf

    def rates(self, counts: np.ndarray, steps: int) -> np.ndarray:
        warm_up = np.minimum(counts / min(100, steps / 5), 1)
        return self.rate * warm_up * (1 + np.cos(np.pi * (counts - 1) / steps)) / 2

    def checks(self, before: int, reached: int, steps: int) -> bool:
        return self.checks_made * reached // steps > self.checks_made * before // steps


@dataclass(frozen=True)
class Plateau:
    """The papers' way: plain Adam at one rate, until `patience` epochs in a row bring no gain."""

    rate: float
    epoch: int  # steps
    patience: float
    adam: ClassVar = (0.9, 0.999, 1e30)

    def rates(self, counts: np.ndarray, steps: int) -> np.ndarray:
        return np.full(len(counts), self.rate)

    def checks(self, before: int, reached: int, steps: int) -> bool:
        return reached == steps or reached // self.epoch > before // self.epoch


Schedule = Cosine | Plateau
