"""What recorded rows would have been under an intervention, had their noise stayed the same."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from undercause.data.windows import Rows
from undercause.model.fitted import Model, in_batches
from undercause.model.recurrence import Recurrence
from undercause.model.rollout import including


class Counterfactual(NamedTuple):
    """Each array has a row for each of the recording's."""

    latents: np.ndarray
    change: np.ndarray  # In the standardised channels.
    shifts: np.ndarray  # Of what the latents leave of the channels.
    clipped: bool


def counterfactual(
    model: Model,
    rows: Rows,
    ends: np.ndarray,
    adjacency: np.ndarray,
    held: np.ndarray,
    shifts: np.ndarray | None = None,
) -> Counterfactual:
    """`held` is rows × latents, NaN if left alone. The first rows may be given the `shifts` that
    they had in an earlier chunk.

    Only descendants are computed anew, so all else stays exactly as recorded. Rows that are not
    among the `ends` have no past to infer their noise from; there, only the held latents move.
    """
    lags, z = model.lags, model.encode(rows.values)
    real, other = (rows._replace(values=own) for own in (z, np.where(np.isnan(held), z, held)))
    noise, clipped = np.zeros_like(z), np.zeros(len(z), bool)
    if len(ends):
        noise[ends] = in_batches(_noise(model, real), ends).T

    def step(ends: np.ndarray) -> np.ndarray:
        windows, free = other.windows(ends, lags), np.isnan(held[ends])
        moved = windows.values.swapaxes(1, 2) != z[rows.history(ends, lags)]
        reached = _reached(~free & moved[0], moved[1:], adjacency) & free
        drawn = model.prior.from_noise(windows, noise[ends].T, held[ends].T)
        within = np.clip(drawn, *including(model.latent_range, z[ends].T[None]))
        clipped[ends] = ((within != drawn).T & reached).any(axis=1)
        return np.where(reached, within.T, np.where(free, z[ends], held[ends]))

    recurrence = Recurrence(rows, ends, lags)
    recurrence.solve(step, other.values, (np.abs(other.values - z) > 0).any(axis=1))
    moved = (np.abs(other.values - z) > 0).any(axis=1)
    change, shifts, cut = model.observation.counterfactual(recurrence, other.values, moved, shifts)
    return Counterfactual(other.values, change, shifts, cut or bool(clipped.any()))


def _noise(model: Model, latents: Rows) -> Callable[[np.ndarray], np.ndarray]:
    return lambda ends: model.prior.noise_and_log_prob(latents.windows(ends, model.lags))[0]


def _reached(now: np.ndarray, before: np.ndarray, adjacency: np.ndarray) -> np.ndarray:
    """Rows × latents: those with a parent that has moved, `now` or, by lag, `before`."""
    reached = (before @ adjacency[1:]).any(axis=0)
    while (more := (now | reached) @ adjacency[0] & ~reached).any():
        reached |= more
    return reached
