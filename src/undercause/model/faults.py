"""Which rows are surprising, and where the surprise comes from."""

import numpy as np

from undercause.data.windows import Rows
from undercause.model.fitted import Model, chunks

TAIL = 0.1
FEWEST_ABOVE = 10


def threshold(held_out: np.ndarray, false_alarms: float) -> float:
    """The surprise that this share of normal rows exceeds.

    With too few held-out rows to see so far into the tail, it is taken to be exponential.
    """
    if len(held_out) * false_alarms >= FEWEST_ABOVE or false_alarms >= TAIL:
        return float(np.quantile(held_out, 1 - false_alarms))
    start = np.quantile(held_out, 1 - TAIL)
    return float(start + (held_out[held_out >= start] - start).mean() * np.log(TAIL / false_alarms))


def prediction_errors(model: Model, rows: Rows, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows × modelled channels, less what their past predicts; and the leftover's log-density."""
    errors, rest = np.empty((len(ends), rows.values.shape[1])), np.zeros(len(ends))
    for part in chunks(len(ends)):
        windows, codes, leftovers, _ = model.unmix(rows.windows(ends[part], model.lags))
        noise = np.broadcast_to(model.noise_centre, windows.values[0].shape)
        z = model.prior.from_noise(windows, noise, np.full(noise.shape, np.nan))
        leftover = None
        if model.leftover is not None:
            rest[part] = model.leftover.log_prob(codes, leftovers, windows.covariates)
        codes[0] = model.flow.inverse(z)
        if model.leftover is not None:
            leftover = model.leftover.mean(codes, leftovers, windows.covariates)
        errors[part] = rows.values[ends[part]] - model.reduction.join(codes[0], leftover).T
    return errors, rest
