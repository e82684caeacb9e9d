"""Video of a soft spot, whose place is a skewed mixture of two latents."""

from dataclasses import replace

import numpy as np

from undercause.datasets.drawing import draw_blob
from undercause.datasets.simulation import Simulation
from undercause.datasets.trajectories import trajectories

FURTHEST = 3.3  # All but a thousandth of the places lie this near the middle, on each axis.


def blob(
    rng: np.random.Generator,
    *,
    n_sequences: int = 48,
    n_steps: int = 250,
    n_pixels: int = 32,
    noise: str = "scaled",
) -> Simulation:
    """The latents are a trajectory. They move the spot along directions that are 25° to 40° from
    the picture's axes, and not at right angles to each other."""
    truth = trajectories(
        rng, n_latents=2, n_sequences=n_sequences, n_steps=n_steps, noise=noise, mixing="none"
    )
    angles = np.radians([rng.uniform(25, 40), rng.uniform(140, 155)])
    matrix = np.column_stack([np.cos(angles), np.sin(angles)]) / truth.latents.std(axis=0)[:, None]
    centre = truth.latents.mean(axis=0)
    matrix *= FURTHEST / np.quantile(np.abs((truth.latents - centre) @ matrix), 0.999, axis=0).max()

    def draw(z: np.ndarray) -> np.ndarray:
        return draw_blob((z - centre) @ matrix, n_pixels)

    return replace(truth, data=truth.data._replace(values=draw(truth.latents)), mix=draw)
