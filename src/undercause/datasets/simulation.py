"""A simulated problem together with its truth."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from undercause.data.container import Data


@dataclass(frozen=True)
class Simulation:
    """What a user would have (`data`), and what only a simulator knows.

    `latents` is rows × latents, `adjacency` is boolean `[lag, source, target]`, and `roles` holds
    "fixed", "changing" or "observation" for each latent. `mix` maps latents to noise-free channels,
    and `system`, where there is one, holds the true mechanisms.
    """

    data: Data
    latents: np.ndarray
    adjacency: np.ndarray
    roles: tuple[str, ...]
    mix: Callable[[np.ndarray], np.ndarray]
    system: Any = None
