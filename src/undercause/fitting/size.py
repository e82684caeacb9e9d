"""Choose the number of latents."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from undercause.data.limits import MAX_LATENTS, check_limit
from undercause.data.windows import spread
from undercause.errors import FitError, InputError
from undercause.fitting.effort import Effort
from undercause.fitting.prepare import Prepared
from undercause.fitting.progress import Progress, Tick
from undercause.fitting.recipes import Recipe
from undercause.fitting.reduce import check_size, principal_axes, rank_of, view_through
from undercause.fitting.restarts import ROUND
from undercause.fitting.resume import Arrays
from undercause.fitting.ties import scores_tie
from undercause.fitting.workers import Workers
from undercause.networks.flow import new_flow
from undercause.training.loop import Diverged

NEIGHBOURHOODS, NEIGHBOURS, AXES = 150, 100, 48
POOLS = (20_000, 3_000, 600)  # Fewer rows make wider neighbourhoods.
GAP = 1.7
NOISE_SIGNAL = 0.05  # adjusted R²
FEW_CHANNELS = 12
ROWS_PER_LATENT = 100
SIZES = (2, 3, 4, 6, 8, 12, 16, 24, 32)


class Size(NamedTuple):
    """A number, and if it was chosen, the evidence and a sentence on it."""

    number: int
    evidence: pd.DataFrame | None = None
    note: str | None = None


def size_of(
    n: int | None, prepared: Prepared, recipe: Recipe, effort: Effort, progress: Progress
) -> Size:
    """The number of latents, given or chosen."""
    kept = prepared.channels.kept
    if effort.mixing == "none":
        if n not in (None, len(kept), len(prepared.channels.names)):
            raise InputError(
                f"With mixing='none' each of the {len(kept)} usable channels is a latent, so "
                f"n_latents={n} cannot hold. Leave it out."
            )
        n = len(kept)
    size = choose_size(prepared, recipe, effort, progress) if n is None else Size(n)
    check_limit("latents", size.number)
    check_size(prepared, size.number)
    if len(prepared.ends) < ROWS_PER_LATENT * size.number:
        prepared.notes.append(
            f"{len(prepared.ends):,} usable rows are very few for n_latents={size.number}; "
            "expect the latents and edges to differ from fit to fit."
        )
    return size


def choose_size(prepared: Prepared, recipe: Recipe, effort: Effort, progress: Progress) -> Size:
    """The dimension of the surface that the rows lie on, if they lie near one."""
    progress.plan("counting the latents")
    rank = min(rank_of(prepared), len(prepared.split.train) // 2, MAX_LATENTS)
    table = _best_spectrum(prepared, rank)
    if table["candidate"].any():
        n = 1 + int(table["gap"].where(table["candidate"]).argmax())
        return Size(
            n,
            table,
            f"Chose n_latents={n}: locally the rows spread in {n} directions, the next has "
            f"{table['gap'][n]:.1f} times less variance, and what is left looks like noise.",
        )
    if rank <= FEW_CHANNELS:
        reason = "the channels span that many directions, and none is plainly noise"
        return Size(rank, table, f"Chose n_latents={rank}: {reason}.")
    # Without a past to go by, n latents need 2n + 1 domains.
    most = rank if prepared.lags else min(rank, (prepared.sides.n_domains - 1) // 2)
    return _by_likelihood(prepared, recipe, most, effort, progress)


def _best_spectrum(prepared: Prepared, rank: int) -> pd.DataFrame:
    axes = principal_axes(prepared, 1).rotation[: min(rank, AXES)]
    pools = {min(size, len(prepared.ends)) for size in POOLS}
    tables = [_spectrum(prepared, axes, spread(prepared.ends, size)) for size in sorted(pools)]
    few = len(axes) <= FEW_CHANNELS
    for table in tables:
        # With few channels a latent too many costs little, so signal at any scale saves one.
        signal = (
            pd.concat([t["signal"] for t in tables], axis=1).max(axis=1) if few else table["signal"]
        )
        later = signal[::-1].cummax()[::-1].shift(-1)
        quiet = (later < NOISE_SIGNAL) & (signal > 2 * later.abs())
        # The smallest of many sample variances fall off steeply by chance alone.
        leading = few | (table.index <= len(table) / 2)
        enough = len(prepared.ends) >= NEIGHBOURS
        table["candidate"] = (table["gap"] > GAP) & quiet & leading & enough
    return max(tables, key=lambda table: (table["gap"] * table["candidate"]).fillna(0).max())


def _spectrum(prepared: Prepared, axes: np.ndarray, ends: np.ndarray) -> pd.DataFrame:
    """For each local principal direction: its variance, and how much the past and domain explain.

    A gap counts only if what follows is unpredictable. A thin latent leaves a gap too.
    """
    rows, count = prepared.rows, min(NEIGHBOURS, len(ends))
    x = rows.values[ends] @ axes.T
    past = rows.values[ends - 1] @ axes[:16].T if prepared.lags else np.empty((len(ends), 0))
    finder = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(x)
    log_power, signal = [], []
    for near in finder.kneighbors(spread(x, NEIGHBOURHOODS), return_distance=False):
        directions, sizes, _ = np.linalg.svd(x[near] - x[near].mean(axis=0), full_matrices=False)
        log_power.append(np.log(sizes**2 / count + 1e-12))
        domains = rows.domains[ends[near]]
        design = np.column_stack([past[near], domains[:, None] == np.unique(domains)])
        basis, weights, _ = np.linalg.svd(design, full_matrices=False)
        basis = basis[:, weights > 1e-8 * weights[0]]
        left = 1 - ((basis.T @ directions) ** 2).sum(axis=0)
        signal.append(1 - left * (count - 1) / max(count - basis.shape[1], 1))
    power = np.exp(np.mean(log_power, axis=0))
    table = pd.DataFrame(
        {"local_variance": power, "signal": np.mean(signal, axis=0)},
        pd.RangeIndex(1, len(power) + 1, name="n_latents"),
    )
    table["gap"] = table["local_variance"] / table["local_variance"].shift(-1)
    return table


def _by_likelihood(
    prepared: Prepared, recipe: Recipe, most: int, effort: Effort, progress: Progress
) -> Size:
    """The largest size whose quick linear fit ties the best in held-out likelihood."""
    most = max(2, min(most, len(prepared.ends) // 100))
    steps = min(effort.max_steps or 1_500, 1_500)
    workers = Workers((prepared, recipe, steps, effort.seed), effort.n_jobs, progress)
    sizes, fits = sorted({min(size, most) for size in SIZES}), {}
    for place, n in enumerate(sizes):
        if place % ROUND == 0:
            tried = workers.run(_quick_fit, sizes[place : place + ROUND], steps, "trying sizes")
        fits[n] = tried[place % ROUND]["scores"]
        best = max(fits, key=lambda size: fits[size].mean())
        tied = [size for size in fits if scores_tie(fits[best], fits[size], best)]
        if len(fits) > 2 and max(tied) < sizes[place - 1]:
            break
    n = max(tied)
    scores = [fit.mean() + prepared.channels.log_det for fit in fits.values()]
    return Size(
        n,
        pd.DataFrame({"held_out": scores}, pd.Index(fits, name="n_latents")),
        f"Chose n_latents={n} by held-out likelihood. The choice is soft: the channels show no "
        "clear number of latents, so try others too.",
    )


def _quick_fit(shared: tuple[Prepared, Recipe, int, int], n: int, tick: Tick) -> Arrays:
    prepared, recipe, steps, seed = shared
    view, rng = (
        view_through(prepared, principal_axes(prepared, n)),
        np.random.default_rng([seed, 0, 0]),
    )
    task = prepared.task(view.codes)
    start = recipe.start(new_flow("linear", n, rng), task, rng)
    try:
        scores = recipe.train(start, task, steps, rng, tick).scores
    except Diverged as error:
        raise FitError(f"A fit of {n} latents diverged: {error}. Look for outliers.") from None
    return {"scores": scores + view.scores[task.choose]}
