"""What recorded rows would have been: keep each row's noise, and replace some mechanisms."""

import numpy as np

from undercause.data.windows import Rows
from undercause.model.fitted import Model


def counterfactual(
    model: Model, rows: Rows, runs: np.ndarray, adjacency: np.ndarray, held: np.ndarray
) -> np.ndarray:
    """The change in each row's standardised channels. `held` is rows × latents, NaN if left alone.

    Only descendants are computed anew, so all else stays exactly as recorded. The first rows of a
    sequence have no past to infer their noise from; there, only the held latents move.
    """
    code, leftover = model.reduction.split(rows.values.T)
    places = _by_place(runs, model.lags)
    held = np.where((runs >= 0)[:, None], held, np.nan)
    real = rows._replace(values=model.flow.forward(code)[0].T)
    z, touched = _latents(model, real, places, adjacency, held)

    new_code, new_leftover = code.copy(), leftover.copy()
    new_code[:, touched] = model.flow.inverse(z[touched].T)
    if model.leftover is not None:
        # The regression is linear, so the change in its inputs gives the change in the leftover.
        moves = rows._replace(values=(new_code - code).T)
        shifts = rows._replace(values=np.zeros(leftover.T.shape))
        for ends in places[model.lags :]:
            inputs = [part.windows(ends, model.lags) for part in (moves, shifts)]
            shift = model.leftover.response(inputs[0].values, inputs[1].values)
            before = leftover[:, ends]
            new_leftover[:, ends] = _within(before + shift, model.leftover_range, before)
            shifts.values[ends] = (new_leftover[:, ends] - before).T
            touched[ends] |= shift.any(axis=0)
    change = np.zeros_like(rows.values)
    rebuilt = model.reduction.join(new_code[:, touched], new_leftover[:, touched])
    change[touched] = rebuilt.T - rows.values[touched]
    return change


def _latents(
    model: Model, real: Rows, places: list[np.ndarray], adjacency: np.ndarray, held: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The latents as they would have been, and the rows in which any of them moved."""
    moved, z = ~np.isnan(held), real.values
    other = real._replace(values=np.where(moved, held, z))
    for ends in places[model.lags :]:
        reached = _reached(moved, ends, adjacency) & ~moved[ends]
        if reached.any():
            noise = model.prior.noise_and_log_prob(real.windows(ends, model.lags))[0]
            drawn = model.prior.from_noise(other.windows(ends, model.lags), noise, held[ends].T)
            drawn = _within(drawn, model.latent_range, z[ends].T).T
            other.values[ends] = np.where(reached, drawn, other.values[ends])
            moved[ends] |= reached
    return other.values, moved.any(axis=1)


def _by_place(runs: np.ndarray, lags: int) -> list[np.ndarray]:
    """The usable rows, grouped by their place in their run. Without lags, all go at once."""
    rows = np.flatnonzero(runs >= 0)
    places = (np.arange(len(rows)) - np.searchsorted(runs[rows], runs[rows])) * (lags > 0)
    ordered = rows[np.argsort(places, kind="stable")]
    return np.split(ordered, np.cumsum(np.bincount(places))[:-1]) if len(rows) else []


def _reached(moved: np.ndarray, ends: np.ndarray, adjacency: np.ndarray) -> np.ndarray:
    """Rows × latents: those with a parent that has moved. Same-step edges follow the order."""
    reached = np.zeros((len(ends), moved.shape[1]), dtype=bool)
    for lag in range(1, len(adjacency)):
        reached |= moved[ends - lag] @ adjacency[lag]
    for source in np.flatnonzero(adjacency[0].any(axis=1)):
        reached |= (moved[ends, source] | reached[:, source])[:, None] & adjacency[0, source]
    return reached


def _within(values: np.ndarray, limits: np.ndarray, real: np.ndarray) -> np.ndarray:
    return np.clip(values, np.minimum(limits[0], real), np.maximum(limits[1], real))
