"""Fit again on two halves of the rows. Restarts share a split and a reduction; these do not."""

from dataclasses import replace

import numpy as np

from undercause.data.windows import halves_of, split_windows
from undercause.model.fitted import in_batches
from undercause.training import reduction
from undercause.training.prepare import Prepared
from undercause.training.progress import Progress
from undercause.training.restarts import Search, distance, ranked
from undercause.training.rounds import Job, Restart, Rounds, Setup
from undercause.training.sensors import on_its_own
from undercause.training.settings import FitSettings

FIRST_NUMBER = 2_000_000  # Keeps their random numbers apart from the restarts'.
STRETCHES = (2, 16)  # The first and second half; then alternate sixteenths.


def with_halves(search: Search, settings: FitSettings, progress: Progress) -> Search:
    """With encoders of the best one's family, from new starts. Too few rows leave it without."""
    prepared, recipe = search.prepared, search.recipe
    if search.halves or search.best.family == "none":
        return search
    pairs = (_halves(prepared, count) for count in STRETCHES[: recipe.splits])
    parts = [half for pair in pairs for half in pair]
    if not parts:
        return search
    setups = {str(i): _setup(search, half, settings, progress) for i, half in enumerate(parts)}
    rounds = Rounds(setups, recipe, settings, progress)
    results: dict[str, list[Restart | str]] = {name: [] for name in setups}
    # A start can end in a poor optimum, so a half that differs from the whole gets more of them.
    wanted = list(setups)
    for stage in range(1 + (settings.n_restarts is None) * min(recipe.extra_rounds, 1)):
        if stage:
            wanted = [name for name in wanted if not _repeats(search, results[name][-1])]
            wanted *= 1 + (len(wanted) == 1)
        numbered: list[Job] = [(FIRST_NUMBER + i, name, None) for i, name in enumerate(wanted)]
        trained = rounds.run(numbered, stage, "fitting each half")
        for name, result in zip(wanted, trained.values(), strict=True):
            results[name].append(result)
    if any(all(isinstance(result, str) for result in own) for own in results.values()):
        return search
    found = [ranked(setups[name].prepared, recipe, own) for name, own in results.items()]
    return replace(search, halves=tuple(zip(found[::2], found[1::2], strict=True)))


def _halves(prepared: Prepared, stretches: int) -> list[Prepared]:
    rows, reach = prepared.rows, prepared.lags * prepared.rows.stride + 2 * prepared.context
    parts = halves_of(prepared.ends, prepared.runs, rows.domains, reach, stretches)
    if min(map(len, parts)) == 0:
        return []
    splits = [split_windows(ends, prepared.runs, rows.domains, reach) for ends in parts]
    for train, *held_out in splits:
        in_each = np.isin(rows.domains[prepared.ends], rows.domains[train]).all()
        if len(train) < 2 * prepared.n_latents or not (in_each and all(map(len, held_out))):
            return []
    return [
        on_its_own(replace(prepared, ends=e, split=s)) for e, s in zip(parts, splits, strict=True)
    ]


def _setup(search: Search, half: Prepared, settings: FitSettings, progress: Progress) -> Setup:
    """The residual needs no model, since only fits of the same half are compared."""
    axes = reduction.principal_axes(half, half.n_latents)
    if search.best.view.curved:
        axes = reduction.curved(half, axes, settings.max_steps, progress) or axes
    codes = in_batches(axes.code, half.rows.values.T).T
    return Setup(search.best.family, half, reduction.View(axes, None, codes, np.zeros(len(codes))))


def _repeats(search: Search, result: Restart | str) -> bool:
    if isinstance(result, str):
        return False
    return distance(search.prepared, search.recipe, search.best, result) <= 2
