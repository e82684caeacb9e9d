"""Fit the reduction of the channels to a code.

The reduction is fitted alone. Trained with the prior, it would keep whatever is easy to predict.
"""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from undercause.data.limits import MAX_LATENTS
from undercause.data.windows import Rows, Windows, spread
from undercause.errors import InputError
from undercause.model.fitted import in_batches
from undercause.nn.arrays import Array, Module, fixed
from undercause.observations.flow import ResidualModel
from undercause.observations.reduction import AdditiveCoupling, PrincipalAxes, Reduction, Shear
from undercause.training.loop import Diverged, Task, train
from undercause.training.optimiser import Cosine
from undercause.training.prepare import Prepared
from undercause.training.progress import Progress
from undercause.training.residual import fit_residual

PCA_ROWS, PCA_CELLS = 100_000, 10**8
ALL_AXES_MOST, SPARE_AXES = 512, 128  # Of more channels, only so many axes beyond the code's.
BENT_MOST = 96  # The residual's leading directions, into which a curved surface reaches.
RANK_TOLERANCE = 1e-10
COUPLING_STEPS = 3_000
COUPLING_FEWEST_ROWS = 1_000
COUPLING_ERROR_MOST = 0.6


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
        rebuilt_a, rebuilt_b = self.coupling.inverse(self.coupling.forward(a, b)[0], 0 * b)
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
    width = prepared.rows.values.shape[1]
    ends = spread(prepared.split.train, PCA_ROWS // (prepared.lags + 1))
    rows = spread(np.unique(prepared.rows.history(ends, prepared.lags)), PCA_CELLS // width)
    x = prepared.rows.values[rows]
    if width <= ALL_AXES_MOST:
        power, axes = (part[..., ::-1] for part in np.linalg.eigh(x.T @ x / len(x)))
    else:
        count = n_latents + SPARE_AXES
        _, sizes, rough = randomized_svd(x.astype(np.float32), count, n_iter=3, random_state=0)
        power, axes = sizes.astype(float) ** 2 / len(x), np.linalg.qr(rough.T.astype(float)).Q
    sizes = np.sqrt(np.maximum(power[:n_latents, None], RANK_TOLERANCE))
    return PrincipalAxes(np.ascontiguousarray(axes.T), sizes)


def axes_that_read(read_outs: np.ndarray, x: np.ndarray) -> PrincipalAxes:
    """A code that spans these read-outs of `x`, channels × rows, and a residual that it does not
    predict."""
    basis = np.linalg.qr(read_outs.T).Q.T
    power, axes = np.linalg.eigh(np.atleast_2d(np.cov(basis @ x)))
    skew = PrincipalAxes(axes.T @ basis, np.sqrt(power)[:, None])
    code, residual = skew.split(x)
    return replace(skew, coupling=Shear(np.linalg.lstsq(code.T, residual.T)[0].T))


def no_reduction(n: int) -> PrincipalAxes:
    return PrincipalAxes(np.eye(n), np.ones((n, 1)))


def curved(
    prepared: Prepared, flat: PrincipalAxes, max_steps: int | None, progress: Progress
) -> PrincipalAxes | None:
    """A curved reduction, if one rebuilds held-out rows much better than `flat` does."""
    n, (fit, validation, _) = len(flat.spread), prepared.split
    if not flat.n_residual or len(fit) < COUPLING_FEWEST_ROWS:
        return None
    fit = spread(fit, PCA_ROWS // 2)
    leading = flat.rotation[: n + BENT_MOST]
    a, b = np.split(leading @ prepared.rows.values[np.concatenate([fit, validation])].T, [n])
    # What lies beyond the leading directions stays an error, however those are bent.
    errors = np.mean(flat.split(prepared.rows.values[validation].T)[1] ** 2, axis=1)
    allowed = COUPLING_ERROR_MOST * errors.sum() - errors[BENT_MOST:].sum()
    if errors.mean() < 1e-6 or allowed <= 0:
        return None
    # A fixed seed gives every fit of these data the same code.
    rng, count = np.random.default_rng(0), a.shape[1]
    rows = Rows(np.vstack([a / flat.spread, b]).T, np.empty((count, 0)), np.zeros(count, int))
    task = Task(rows, np.arange(len(fit)), np.arange(len(fit), count), lags=0)
    start = Reconstruction(AdditiveCoupling.start(n, b, rng), flat.spread)
    steps = min(COUPLING_STEPS, max_steps or COUPLING_STEPS)
    progress.plan("reducing the channels", steps)
    try:
        run = train(start, task, steps, rng, schedule=Cosine(1e-2), decay=0.01, tick=progress.tick)
    except Diverged:
        return None
    if -run.scores.mean() * len(b) * start.coupling.unit.item() ** 2 > allowed:
        return None
    return PrincipalAxes(flat.rotation, flat.spread, run.model.coupling)
