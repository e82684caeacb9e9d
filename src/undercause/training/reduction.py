"""Fit the reduction, and the residual subspace by ridge regression.

The reduction is fitted alone. Trained with the prior, it would keep whatever is easy to predict.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from undercause.data.limits import MAX_LATENTS
from undercause.data.windows import Rows, Windows, folds, spread
from undercause.errors import InputError
from undercause.model.fitted import in_batches
from undercause.nn.arrays import Array, Module, fixed
from undercause.observations.flow import PREDICTORS_MOST, ResidualModel, StudentT, predictors
from undercause.observations.reduction import AdditiveCoupling, PrincipalAxes, Reduction
from undercause.training.loop import Diverged, Task, train
from undercause.training.optimiser import Cosine
from undercause.training.prepare import Prepared
from undercause.training.progress import Progress

PCA_ROWS = 100_000
RANK_TOLERANCE = 1e-10
COUPLING_STEPS = 3_000
COUPLING_FEWEST_ROWS = 1_000
COUPLING_ERROR_MOST = 0.6
FOLDS = 5
WINDOWS_MOST = 20_000
PENALTIES = np.geomspace(1e-6, 1e2, 17)
FREEDOMS = (3.0, 5.0, 10.0, 30.0, 300.0)
SHRINKAGES = (0.0, 0.03, 0.1, 0.3, 1.0)
NOISE_FLOOR = 1e-4


@dataclass(frozen=True)
class View:
    """The recording as one reduction sees it.

    `codes` is rows × latents. Adding `scores` to a code's log-density gives a density of all the
    standardised channels, which can be compared between views.
    """

    reduction: Reduction
    residual: ResidualModel | None
    codes: np.ndarray
    scores: np.ndarray

    @property
    def curved(self) -> bool:
        axes = self.reduction
        return isinstance(axes, PrincipalAxes) and isinstance(axes.coupling, AdditiveCoupling)


class Reconstruction(Module):
    """Minus the squared error of a row rebuilt from its code alone, relative to PCA's error."""

    coupling: AdditiveCoupling
    spread: Array

    def score(self, windows: Windows) -> Array:
        row = windows.values[0]
        a, b = row[: len(self.spread)], row[len(self.spread) :]
        rebuilt_a, rebuilt_b = self.coupling.inverse(self.coupling.forward(a, b)[0], 0.0)
        error = ((fixed(self.spread) * (a - rebuilt_a)) ** 2).sum(axis=0)
        error += ((b - rebuilt_b) ** 2).sum(axis=0)
        return -error / (len(b) * fixed(self.coupling.unit[0]) ** 2)


def view_through(prepared: Prepared, reduction: Reduction) -> View:
    codes = in_batches(reduction.code, prepared.rows.values.T).T
    residual, scores = fit_residual(prepared, reduction)
    return View(reduction, residual, codes, scores + reduction.log_det)


def rank_of(prepared: Prepared) -> int:
    """How many directions the channels really span."""
    x = prepared.exact[spread(np.flatnonzero(prepared.runs >= 0), PCA_ROWS)]
    if x.shape[1] > 2 * MAX_LATENTS:  # No more than that are ever asked for.
        x = x @ np.random.default_rng(0).normal(size=(x.shape[1], 2 * MAX_LATENTS))
    power = np.linalg.eigvalsh(np.atleast_2d(np.cov(x.T)))
    return int((power > RANK_TOLERANCE * power[-1]).sum())


def check_size(prepared: Prepared, n_latents: int) -> None:
    rank, kept = rank_of(prepared), len(prepared.channels.kept)
    if n_latents > rank:
        raise InputError(
            f"n_latents={n_latents} is more than the data's rank, {rank}: of the "
            f"{len(prepared.channels.names)} feature(s), {kept} vary and are not copies, and over "
            f"{len(prepared.ends):,} usable rows they span {rank} directions. "
            f"Ask for at most {rank} latents, or for a time series give each row some context=."
        )
    if len(prepared.split.train) < 2 * n_latents:
        raise InputError(
            f"Too few rows: {len(prepared.ends)} are usable, which cannot determine {n_latents} "
            "latents. Give more rows, or lower n_latents=."
        )


def principal_axes(prepared: Prepared, n_latents: int) -> PrincipalAxes:
    ends = spread(prepared.split.train, PCA_ROWS // (prepared.lags + 1))
    x = prepared.rows.values[np.unique(prepared.rows.history(ends, prepared.lags))]
    power, axes = np.linalg.eigh(x.T @ x / len(x))
    sizes = np.sqrt(np.maximum(power[::-1][:n_latents, None], RANK_TOLERANCE))
    return PrincipalAxes(np.ascontiguousarray(axes.T[::-1]), sizes)


def no_reduction(n: int) -> PrincipalAxes:
    return PrincipalAxes(np.eye(n), np.ones((n, 1)))


def curved(
    prepared: Prepared, flat: PrincipalAxes, max_steps: int | None, progress: Progress
) -> PrincipalAxes | None:
    """A curved reduction, if one rebuilds held-out rows much better than `flat` does."""
    n, (fit, validation, _) = len(flat.spread), prepared.split
    if n == len(flat.rotation) or len(fit) < COUPLING_FEWEST_ROWS:
        return None
    fit = spread(fit, PCA_ROWS // 2)
    a, b = flat.split(prepared.rows.values[np.concatenate([fit, validation])].T)
    if np.mean(b**2) < 1e-6:
        return None
    # A fixed seed gives every fit of these data the same code.
    rng, count = np.random.default_rng(0), a.shape[1]
    rows = Rows(np.vstack([a, b]).T, np.empty((count, 0)), np.zeros(count, int))
    task = Task(rows, np.arange(len(fit)), np.arange(len(fit), count), lags=0)
    start = Reconstruction(AdditiveCoupling.start(n, b, rng), flat.spread)
    steps = min(COUPLING_STEPS, max_steps or COUPLING_STEPS)
    progress.plan("reducing the channels", steps)
    try:
        run = train(start, task, steps, rng, schedule=Cosine(1e-2), decay=0.01, tick=progress.tick)
    except Diverged:
        return None
    flat_error = -start.score(rows.windows(task.validation, 0)).mean()
    if -run.scores.mean() > COUPLING_ERROR_MOST * flat_error:
        return None
    return PrincipalAxes(flat.rotation, flat.spread, run.model.coupling)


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
    ends = np.sort(np.concatenate([spread(train, WINDOWS_MOST), validation, test]))
    windows = prepared.rows.windows(ends, prepared.lags)
    codes, residuals = reduction.split_steps(windows.values)
    x = predictors(codes, residuals, windows.covariates)
    carry = _carry(residuals)
    y = residuals[0] - carry * residuals[-1 if len(residuals) == 1 else 1]
    fold = folds(prepared.runs[ends], FOLDS)
    parts = [fold == k for k in range(fold.max() + 1)]

    # The penalty is in the channels' standardised units, so the code's whitening is undone.
    units = np.ones((len(x), 1))
    units[: codes.shape[0] * n] = np.tile(reduction.spread, (len(codes), 1))
    weights, errors = _ridge(x * units, y, parts)
    settings = _noise_settings(errors, parts)
    scores[:] = np.nan
    for part in parts:
        scores[ends[part]] = _t_noise(errors[:, ~part], *settings).log_prob(errors[:, part])
    return ResidualModel(carry, weights * units.T, _t_noise(errors, *settings)), scores


def _carry(residuals: np.ndarray) -> np.ndarray:
    """1 where the regression sees a direction's past, and so can undo it; else its persistence."""
    if len(residuals) == 1:
        return np.zeros((residuals.shape[1], 1))
    now, before = residuals[0], residuals[1]
    carry = (now * before).mean(axis=1) / ((before**2).mean(axis=1) + NOISE_FLOOR**2)
    carry[:PREDICTORS_MOST] = 1.0
    return np.clip(carry, 0, 1)[:, None]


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
        turned = axes.T @ x[:, part]
        for loss, penalty in zip(losses, PENALTIES, strict=True):
            # Absolute errors, so that a few glitches do not choose the penalty.
            loss += np.abs(y[:, part] - projected / (power + penalty) @ turned).sum(axis=1)
    penalties = PENALTIES[losses.argmin(axis=0)][:, None]

    errors = np.empty_like(y)
    for part, (projected, power, axes) in zip(parts, solvers, strict=True):
        errors[:, part] = y[:, part] - projected / (power + penalties) @ axes.T @ x[:, part]
    projected, power, axes = solver(np.zeros(x.shape[1], dtype=bool))
    return projected / (power + penalties) @ axes.T, errors


def _t_noise(errors: np.ndarray, freedom: float, shrinkage: float) -> StudentT:
    """A few rounds of expectation–maximisation for the scatter."""
    n, weights = len(errors), np.ones(errors.shape[1])
    for _ in range(4):
        variances = errors**2 @ weights / weights.sum() + NOISE_FLOOR**2
        if n > PREDICTORS_MOST:
            whitener = variances[:, None] ** -0.5
        else:
            scatter = (1 - shrinkage) * (errors * weights) @ errors.T / weights.sum()
            np.fill_diagonal(scatter, variances)
            whitener = solve_triangular(np.linalg.cholesky(scatter), np.eye(n), lower=True)
        noise = StudentT(whitener, freedom)
        weights = (freedom + n) / (freedom + (noise.whiten(errors) ** 2).sum(axis=0))
    return noise


def _noise_settings(errors: np.ndarray, parts: list[np.ndarray]) -> tuple[float, float]:
    sample = spread(np.arange(errors.shape[1]), 4_000)
    errors, parts = errors[:, sample], [part[sample] for part in parts]

    def held_out(freedom: float, shrinkage: float) -> float:
        return sum(
            _t_noise(errors[:, ~part], freedom, shrinkage).log_prob(errors[:, part]).sum()
            for part in parts
        )

    shrinkage = max(SHRINKAGES, key=lambda shrinkage: held_out(10.0, shrinkage))
    return max(FREEDOMS, key=lambda freedom: held_out(freedom, shrinkage)), shrinkage
