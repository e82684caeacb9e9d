"""Fit the model of the residual subspace: a ridge regression with Student-t noise."""

import numpy as np
from scipy.linalg import solve_triangular

from undercause.data.windows import folds, spread
from undercause.observations.flow import PREDICTORS_MOST, ResidualModel, StudentT, predictors
from undercause.observations.reduction import Reduction
from undercause.training.prepare import Prepared

FOLDS = 5
WINDOWS_MOST, CELLS_MOST, WINDOWS_FEWEST = 20_000, 20_000_000, 5_000
CHOICE_ROWS, CHOICE_PRODUCTS = 400, 10**8  # What a fold may spend on trying each penalty.
PENALTIES = np.geomspace(1e-6, 1e2, 17)
FREEDOMS = (3.0, 5.0, 10.0, 30.0, 300.0)
SHRINKAGES = (0.0, 0.03, 0.1, 0.3, 1.0)
NOISE_FLOOR = 1e-4


def fit_residual(
    prepared: Prepared, reduction: Reduction
) -> tuple[ResidualModel | None, np.ndarray]:
    """The residual's model, and its cross-fitted log-density for every row (NaN if not scored).

    The held-out rows are always scored. No row's score comes from a fit that saw its own fold.
    """
    scores = np.zeros(len(prepared.runs))
    n = len(reduction.spread)
    if not reduction.n_residual:
        return None, scores
    train, validation, test = prepared.split
    most = int(np.clip(CELLS_MOST // reduction.n_residual, WINDOWS_FEWEST, WINDOWS_MOST))
    ends = np.sort(np.concatenate([spread(train, most), validation, test]))
    x, y, carry = _regression(prepared, reduction, ends)
    fold = folds(prepared.runs[ends], FOLDS)
    parts = [fold == k for k in range(fold.max() + 1)]

    # The penalty is in the channels' standardised units, so the code's whitening is undone.
    units = np.ones((len(x), 1))
    units[: (prepared.lags + 1) * n] = np.tile(reduction.spread, (prepared.lags + 1, 1))
    weights, errors = _ridge(x * units, y, parts)
    settings = _noise_settings(errors, parts)
    scores[:] = np.nan
    *without, noise = _t_noises(errors, [*parts, np.zeros(len(ends), bool)], *settings)
    for part, own in zip(parts, without, strict=True):
        scores[ends[part]] = own.log_prob(errors[:, part])
    return ResidualModel(carry, weights * units.T, noise), scores


def _regression(
    prepared: Prepared, reduction: Reduction, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The predictors, the targets, and what each direction carries over from its last step: 1 where
    the regression sees its past, and so can undo that; else its persistence."""
    history = prepared.rows.history(ends, prepared.lags)
    rows, places = np.unique(history, return_inverse=True)  # Windows share rows.
    code, residual = reduction.split(prepared.rows.values[rows].T)
    codes, leading = (part[:, places].swapaxes(0, 1) for part in (code, residual[:PREDICTORS_MOST]))
    covariates = prepared.rows._replace(values=prepared.rows.covariates)
    x = predictors(codes, leading, covariates.windows(ends, prepared.lags).covariates)
    y, carry = residual[:, places[0]], np.zeros((len(residual), 1))
    if prepared.lags:
        before = residual[:, places[1]]
        power = np.vecdot(before, before) + len(ends) * NOISE_FLOOR**2
        carry[:, 0] = np.clip(np.vecdot(y, before) / power, 0, 1)
        carry[:PREDICTORS_MOST] = 1.0
        y -= np.multiply(before, carry, out=before)
    return x, y, carry


def _ridge(x: np.ndarray, y: np.ndarray, parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Weights, with a penalty for each output chosen across the folds, and out-of-fold errors."""
    gram, cross = x @ x.T, y @ x.T

    def solver(left_out: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own, count = x[:, left_out], (~left_out).sum()
        power, axes = np.linalg.eigh((gram - own @ own.T) / count)
        return (cross - y[:, left_out] @ own.T) / count @ axes, np.maximum(power, 0), axes

    solvers = [solver(part) for part in parts]
    losses = np.zeros((len(PENALTIES), len(y)))
    for part, (projected, power, axes) in zip(parts, solvers, strict=True):
        tried = spread(np.flatnonzero(part), max(CHOICE_ROWS, CHOICE_PRODUCTS // projected.size))
        turned, wanted = axes.T @ x[:, tried], y[:, tried]
        for loss, penalty in zip(losses, PENALTIES, strict=True):
            # Absolute errors, so that a few glitches do not choose the penalty.
            loss += np.abs(wanted - projected @ (turned / (power + penalty)[:, None])).sum(axis=1)
    penalties = PENALTIES[losses.argmin(axis=0)][:, None]

    errors = np.empty_like(y)
    for part, (projected, power, axes) in zip(parts, solvers, strict=True):
        errors[:, part] = y[:, part] - projected / (power + penalties) @ axes.T @ x[:, part]
    projected, power, axes = solver(np.zeros(x.shape[1], dtype=bool))
    return projected / (power + penalties) @ axes.T, errors


def _t_noises(
    errors: np.ndarray, left_out: list[np.ndarray], freedom: float, shrinkage: float
) -> list[StudentT]:
    """Without each part of the rows, a few rounds of expectation–maximisation for the scatter."""
    n, squares, kept = len(errors), errors**2, ~np.array(left_out)
    weights = kept.astype(float)
    for _ in range(4):
        shares = weights / weights.sum(axis=1, keepdims=True)
        variances = shares @ squares.T + NOISE_FLOOR**2
        if n > PREDICTORS_MOST:
            whiteners, distances = variances[..., None] ** -0.5, 1 / variances @ squares
        else:
            scatters = np.array([(1 - shrinkage) * (errors * own) @ errors.T for own in shares])
            scatters[:, range(n), range(n)] = variances
            roots = np.linalg.cholesky(scatters)
            whiteners = np.array([solve_triangular(r, np.eye(n), lower=True) for r in roots])
            distances = np.array([((own @ errors) ** 2).sum(axis=0) for own in whiteners])
        weights = kept * (freedom + n) / (freedom + distances)
    return [StudentT(whitener, freedom) for whitener in whiteners]


def _noise_settings(errors: np.ndarray, parts: list[np.ndarray]) -> tuple[float, float]:
    sample = spread(np.arange(errors.shape[1]), 4_000)
    errors, parts = errors[:, sample], [part[sample] for part in parts]

    def held_out(freedom: float, shrinkage: float) -> float:
        pairs = zip(_t_noises(errors, parts, freedom, shrinkage), parts, strict=True)
        return sum(noise.log_prob(errors[:, part]).sum() for noise, part in pairs)

    shrinkage = 1.0  # The noise of many directions is diagonal.
    if len(errors) <= PREDICTORS_MOST:
        shrinkage = max(SHRINKAGES, key=lambda shrinkage: held_out(10.0, shrinkage))
    return max(FREEDOMS, key=lambda freedom: held_out(freedom, shrinkage)), shrinkage
