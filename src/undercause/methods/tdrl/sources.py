"""Separate the signals themselves, linearly, as independent sources."""

from dataclasses import replace

import numpy as np
from scipy.stats import differential_entropy

from undercause import metrics
from undercause.data.windows import spread
from undercause.methods.tdrl.linear import (
    ICA_ROWS,
    SourceRecipe,
    independent_axes,
    linear_innovations,
)
from undercause.observations.reduction import PrincipalAxes
from undercause.training.halves import with_halves
from undercause.training.prepare import Choice, Prepared
from undercause.training.progress import Progress
from undercause.training.reduction import axes_that_read, principal_axes, rank_of, view_through
from undercause.training.restarts import Search, run_restarts
from undercause.training.settings import FitSettings

STANDS_OUT = 0.05  # nats of negentropy
SAMPLE_ROWS, SAMPLE_STEPS = 20_000, 30
WIDENING = 3_000_000  # Keeps this stage's random numbers apart from every restart's.


def signals_stand_out(prepared: Prepared) -> bool:
    """Whether some mixture of the signals is further from Gaussian than any of their innovations.

    Linear dynamics sum innovations, and sums are nearer to Gaussian (Donoho, 1981). If it is the
    other way round, as with blinks and heartbeats, the sources show best in the signals.
    """
    n, rng = prepared.n_latents, np.random.default_rng(0)
    windows = prepared.rows.windows(spread(prepared.split.train, SAMPLE_ROWS), prepared.lags)
    codes = np.stack(list(map(principal_axes(prepared, n).code, windows.values)))
    negentropies = []
    for x in (codes[0], linear_innovations(windows._replace(values=codes))):
        y = independent_axes(x, rng.normal(size=(n, n)), SAMPLE_STEPS) @ x
        y += 1e-3 * rng.normal(size=y.shape)  # Rounded values have no density.
        negentropies.append(np.max(np.log(y.std(axis=1)) - differential_entropy(y, axis=1)))
    return negentropies[0] > negentropies[1] + STANDS_OUT


def independent_sources(prepared: Prepared, settings: FitSettings, progress: Progress) -> Search:
    """With context, a source and its shifted copies fill more principal axes than there are
    latents, and a cut through them blends the copies. So twice as many axes are unmixed."""
    n = prepared.n_latents
    recipe = SourceRecipe(prepared.auxiliary.n_domains * prepared.n_regimes, False)
    width, views = min(2 * n, rank_of(prepared)) if prepared.context else n, None
    if width > n:
        axes = _source_axes(prepared, width, settings.rng(WIDENING))
        views = {"linear": view_through(prepared, axes)}
    search = run_restarts(prepared, recipe, settings, progress, views)
    wide, bare = prepared.choosing(n_latents=Choice(width)), replace(recipe, with_prior=False)
    halves = with_halves(replace(search, prepared=wide, recipe=bare), settings, progress).halves
    return replace(search, halves=halves)


def _source_axes(prepared: Prepared, width: int, rng: np.random.Generator) -> PrincipalAxes:
    """Axes that span some of `width` sources: those most like the sources of the leading axes."""
    n, x = prepared.n_latents, prepared.rows.values[spread(prepared.split.train, ICA_ROWS)].T
    wide, start = principal_axes(prepared, width), np.eye(width)
    codes = wide.code(x)
    start[:n, :n] = independent_axes(codes[:n], rng.normal(size=(n, n)))
    unmixing = independent_axes(codes, start)
    kept = metrics.match((start[:n] @ codes).T, (unmixing @ codes).T, "pearson")[0]
    return axes_that_read(unmixing[kept] @ (wide.rotation[:width] / wide.spread), x)
