"""Choose the number of latents."""

import numpy as np
import pandas as pd
from scipy.linalg import orth
from sklearn.neighbors import NearestNeighbors

from undercause.data.limits import MAX_LATENTS, check_limit
from undercause.data.windows import spread
from undercause.errors import FitError, InputError
from undercause.nn.flow import new_flow
from undercause.training.loop import Diverged
from undercause.training.prepare import Choice, Prepared
from undercause.training.progress import Progress, Tick
from undercause.training.recipe import Recipe, scores_tie
from undercause.training.reduction import check_size, principal_axes, rank_of, view_through
from undercause.training.restarts import ROUND
from undercause.training.resume import Arrays
from undercause.training.settings import FitSettings
from undercause.training.workers import Workers

NEIGHBOURHOODS, NEIGHBOURS, AXES = 150, 100, 48
SUBSAMPLES = (20_000, 3_000, 600)  # Fewer rows make wider neighbourhoods.
GAP, CLEAR = 1.7, 4.0
NOISE_SIGNAL = 0.05  # adjusted R²
FEW_CHANNELS = 12
ROWS_PER_LATENT = 100
SIZES = (2, 3, 4, 6, 8, 12, 16, 24, 32)


def with_size(
    prepared: Prepared, recipe: Recipe, settings: FitSettings, progress: Progress
) -> Prepared:
    """With the number of latents: as given, as already chosen, or chosen now."""
    n, kept = settings.n_latents, prepared.channels.kept
    if settings.mixing == "none":
        if n not in (None, len(kept), len(prepared.channels.names)):
            raise InputError(
                f"With mixing='none' each of the {len(kept)} usable channels is a latent, so "
                f"n_latents={n} cannot hold. Leave it out."
            )
        n = len(kept)
    if "n_latents" not in prepared.choices:
        size = choose_size(prepared, recipe, settings, progress) if n is None else Choice(n)
        prepared = prepared.choosing(n_latents=size)
    check_limit("latents", n := prepared.n_latents)
    check_size(prepared, n)
    if len(prepared.ends) >= ROWS_PER_LATENT * n:
        return prepared
    return prepared.noting(
        f"{len(prepared.ends):,} usable rows are very few for n_latents={n}; "
        "expect the latents and edges to differ from fit to fit."
    )


def choose_size(
    prepared: Prepared, recipe: Recipe, settings: FitSettings, progress: Progress
) -> Choice:
    progress.plan("counting the latents")
    found, most = clear_size(prepared)
    return found or _by_likelihood(
        prepared, recipe, min(most, recipe.most_latents(_rank(prepared))), settings, progress
    )


def _rank(prepared: Prepared) -> int:
    return min(rank_of(prepared), len(prepared.split.train) // 2, MAX_LATENTS)


def clear_size(prepared: Prepared) -> tuple[Choice | None, int]:
    """The dimension of the surface that the rows lie on, if they lie near one; and the most."""
    most = rank = _rank(prepared)
    table = _best_spectrum(prepared, rank)
    if table["candidate"].any():
        n = 1 + int(table["gap"].where(table["candidate"]).argmax())
        return Choice(
            n,
            table,
            f"Chose n_latents={n}: locally the rows spread in {n} directions, the next has "
            f"{table['gap'][n]:.1f} times less variance, and what is left looks like noise.",
        ), n
    shares, chance = _predictable(prepared, rank) if prepared.lags else (np.empty(0), np.inf)
    if chance <= NOISE_SIGNAL:
        n = int((shares > chance).sum())
        if 0 < n <= len(shares) - 2 and shares[n - 1] > CLEAR * shares[n]:
            table["predictable"] = pd.Series(shares, range(1, len(shares) + 1))
            reason = "the past predicts that many directions, and the others are white noise"
            return Choice(n, table, f"Chose n_latents={n}: {reason}."), n
        most = min(most, n) if 1 < n < len(shares) / 2 else most
    if rank <= FEW_CHANNELS:
        reason = "the channels span that many directions, and none is plainly noise"
        return Choice(rank, table, f"Chose n_latents={rank}: {reason}."), rank
    return None, most


def _predictable(prepared: Prepared, rank: int) -> tuple[np.ndarray, float]:
    """Squared canonical correlations with the past and the domain, and twice the largest that
    chance would give. Sensor noise blurs a local spectrum, but adds nothing to these."""
    ends, axes = spread(prepared.ends, SUBSAMPLES[0]), principal_axes(prepared, 1).rotation
    windows = prepared.rows.windows(ends, prepared.lags)
    now, *past = axes[: min(rank, AXES)] @ windows.values
    known = np.vstack([*past, np.unique(windows.domains)[:, None] == windows.domains])
    chance = 2 * (np.sqrt(len(now)) + np.sqrt(len(known))) ** 2 / len(ends)
    own, other = (orth(part.T - part.mean(axis=1)) for part in (now, known))
    return np.linalg.svd(own.T @ other, compute_uv=False) ** 2, chance


def _best_spectrum(prepared: Prepared, rank: int) -> pd.DataFrame:
    axes = principal_axes(prepared, 1).rotation[: min(rank, AXES)]
    sizes = {min(size, len(prepared.ends)) for size in SUBSAMPLES}
    tables = [_spectrum(prepared, axes, spread(prepared.ends, size)) for size in sorted(sizes)]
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
    last = rows.windows(ends, min(prepared.lags, 1)).values[1:]
    past = (axes[:16] @ last).reshape(-1, len(ends)).T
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
    prepared: Prepared, recipe: Recipe, most: int, settings: FitSettings, progress: Progress
) -> Choice:
    """The largest size whose quick linear fit ties the best in held-out likelihood."""
    most = max(2, min(most, len(prepared.ends) // 100))
    steps = min(settings.max_steps or 1_500, 1_500)
    workers = Workers((prepared, recipe, steps, settings), settings.n_jobs, progress)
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
    scores = [fit.mean() + prepared.log_det for fit in fits.values()]
    return Choice(
        n,
        pd.DataFrame({"held_out": scores}, pd.Index(fits, name="n_latents")),
        f"Chose n_latents={n} by held-out likelihood. The choice is soft: the channels show no "
        "clear number of latents, so try others too.",
    )


def _quick_fit(shared: tuple[Prepared, Recipe, int, FitSettings], n: int, tick: Tick) -> Arrays:
    prepared, recipe, steps, settings = shared
    view, rng = view_through(prepared, principal_axes(prepared, n)), settings.rng(0, 0)
    task = prepared.task(view.codes)
    start = recipe.start(new_flow("linear", n, rng), task, rng)
    try:
        scores = recipe.train(start, task, steps, rng, tick).scores
    except Diverged as error:
        raise FitError(f"A fit of {n} latents diverged: {error}. Look for outliers.") from None
    return {"scores": scores + view.scores[task.validation]}
