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
    code, leftover = (part.T for part in model.reduction.split(rows.values.T))
    z = model.flow.forward(code.T)[0].T
    real = [rows._replace(values=part) for part in (z, code, leftover)]
    new_z, new_code, new_leftover = other = [rows._replace(values=r.values.copy()) for r in real]
    moved = ~np.isnan(held) & (runs >= 0)[:, None]
    touched = np.zeros(len(z), dtype=bool)
    for place, ends in _by_place(runs, model.lags):
        new_z.values[ends] = np.where(moved[ends], held[ends], z[ends])
        if place >= model.lags:
            windows, reached = new_z.windows(ends, model.lags), _reached(moved, ends, adjacency)
            if reached.any():
                noise = model.prior.noise_and_log_prob(real[0].windows(ends, model.lags))[0]
                drawn = model.prior.from_noise(windows, noise, held[ends].T)
                drawn = _within(drawn, model.latent_range, z[ends].T).T
                new_z.values[ends] = np.where(reached & ~moved[ends], drawn, new_z.values[ends])
                moved[ends] |= reached
        touched[ends] = moved[ends].any(axis=1) | (
            touched[ends - 1] if place and model.lags else False
        )
        if not len(ends := ends[touched[ends]]):
            continue
        new_code.values[ends] = model.flow.inverse(new_z.values[ends].T).T
        if model.leftover is not None and place >= model.lags:
            before, after = (_leftover_mean(model, *parts[1:], ends) for parts in (real, other))
            shifted = leftover[ends].T + after - before
            new_leftover.values[ends] = _within(shifted, model.leftover_range, leftover[ends].T).T
    change = np.zeros_like(rows.values)
    rebuilt = model.reduction.join(new_code.values[touched].T, new_leftover.values[touched].T)
    change[touched] = rebuilt.T - rows.values[touched]
    return change


def _by_place(runs: np.ndarray, lags: int) -> list[tuple[int, np.ndarray]]:
    """The usable rows, grouped by their place in their run. Without lags, all go at once."""
    rows = np.flatnonzero(runs >= 0)
    places = (np.arange(len(rows)) - np.searchsorted(runs[rows], runs[rows])) * (lags > 0)
    ordered = rows[np.argsort(places, kind="stable")]
    return list(enumerate(np.split(ordered, np.cumsum(np.bincount(places))[:-1])))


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


def _leftover_mean(model: Model, codes: Rows, leftovers: Rows, ends: np.ndarray) -> np.ndarray:
    assert model.leftover is not None
    windows = codes.windows(ends, model.lags)
    return model.leftover.mean(
        windows.values, leftovers.windows(ends, model.lags).values, windows.covariates
    )
