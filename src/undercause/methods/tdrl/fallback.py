"""What to keep when the best dynamic model fails its residual checks.

Its likelihood is then no guide. A nonlinear encoder gains some by bending the sources to suit the
misfit, and the innovations of a smooth recording are mostly its sensors' noise.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from undercause.data.windows import spread
from undercause.diagnostics.agreement import reliability
from undercause.diagnostics.residuals import MISFIT
from undercause.diagnostics.verdicts import FEWEST_ROWS
from undercause.methods.tdrl.checks import misfits_of
from undercause.methods.tdrl.importance import importance_of
from undercause.methods.tdrl.linear import LinearRecipe, temporal_recipe
from undercause.methods.tdrl.sources import independent_sources, signals_stand_out
from undercause.training.halves import with_halves
from undercause.training.prepare import Prepared
from undercause.training.progress import Progress
from undercause.training.recipe import CLEAR_GAIN
from undercause.training.restarts import Search, run_restarts
from undercause.training.settings import FitSettings

CLEAR_MISFIT = 1.5 * MISFIT  # A model that is right can fail narrowly, by chance.
MOSTLY_REPEATS = 0.8
SAMPLE_ROWS = 20_000


def dynamic_or_sources(prepared: Prepared, settings: FitSettings, progress: Progress) -> Search:
    """The search to go on with."""
    recipe, linear = temporal_recipe(prepared, settings), replace(settings, mixing="linear")
    stand_out = cache(lambda: signals_stand_out(prepared))
    if settings.mixing == "linear" and stand_out():  # A rough fit shows a misfit as well.
        once, rough = (
            replace(settings, n_restarts=1),
            LinearRecipe(recipe.n_domains, False, refinements=0),
        )
        if not _passes(run_restarts(prepared, rough, once, progress)):
            return independent_sources(prepared, linear, progress)
    search = run_restarts(prepared, recipe, settings, progress)
    if search.best.family == "none" or _passes(search):
        return search
    if _gains_clearly(search) and _repeats(halved := with_halves(search, settings, progress)):
        return halved
    if stand_out():
        return independent_sources(prepared, linear, progress)
    if search.best.family != "linear":
        search = run_restarts(prepared, temporal_recipe(prepared, linear), linear, progress)
    return search


def _passes(search: Search) -> bool:
    prepared, best, ends = search.prepared, search.best, search.prepared.split.validation
    noise = importance_of(prepared, best, ends).noise
    misfits = misfits_of(prepared, best.view.reduction, ends, noise)[0]
    return all(not (r2 > CLEAR_MISFIT).any() for r2 in misfits.values())


def _gains_clearly(search: Search) -> bool:
    """Whether the best encoder is nonlinear, and no linear one comes near it."""
    linear = [restart.score for restart in search.restarts if restart.family == "linear"]
    return search.best.score - max(linear, default=-np.inf) > CLEAR_GAIN * search.prepared.n_latents


def _repeats(search: Search) -> bool:
    """Halves with too few rows for any fit are not held against it."""
    prepared, rows = search.prepared, spread(search.prepared.ends, SAMPLE_ROWS)
    if len(prepared.ends) < 2 * FEWEST_ROWS * prepared.n_latents * prepared.rows.stride:
        return True
    again = [[half.best.latents(rows) for half in pair] for pair in search.halves]
    return not np.median(reliability(search.best.latents(rows), again, "spearman")) < MOSTLY_REPEATS
