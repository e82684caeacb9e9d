"""Forecasts from many rows of the recording, which give the blends their weights and intervals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy.optimize import nnls

from undercause.data.windows import Rows, block_means, first_rows, folds, spread
from undercause.forecasting.blend import LEVELS, RECENT, Blend, Forecaster, linear_forecasts, unrest
from undercause.forecasting.predictors import Predictor, Record, candidates
from undercause.inference.regimes import filtered
from undercause.model.fitted import Model
from undercause.model.rollout import roll_out
from undercause.model.stream import Track

HORIZONS = np.array([1, 2, 3, 5, 8, 12, 20, 30, 50, 100])
FOLDS, ORIGINS_FEWEST = 5, 20
CAUSAL_STEPS, DRAWS, WARM_UP = 30, 12, 10
COVERED, STANDARD_ERRORS = 0.9, 2.5


class Trial(NamedTuple):
    """The forecasts whose first steps are the `origins`. They count where the run goes on."""

    origins: np.ndarray
    errors: Float[np.ndarray, "predictor horizon origin channel"]
    counts: Bool[np.ndarray, "horizon origin"]
    unrest: np.ndarray


def forecaster_of(
    model: Model, rows: Rows, filled: np.ndarray, runs: np.ndarray, held_out: np.ndarray, fits: bool
) -> Forecaster | None:
    """None if the rows are too few. The arguments are as for `watch_of`. A model that `fits` keeps
    the whole forecast until the errors speak against it, and any other must earn its share."""
    inside, width = np.flatnonzero(runs >= 0), filled.shape[1]
    since, fold = np.full((2, len(runs)), -1)
    since[inside], fold[inside] = (
        (np.arange(len(runs)) - first_rows(runs))[inside],
        folds(runs[inside], FOLDS),
    )
    record = Record(np.nan_to_num(filled), rows.covariates, since, fold)
    limits = np.stack([own(filled[inside], axis=0) for own in (np.min, np.max)])
    origins = np.flatnonzero(since >= np.clip(since.max(), 1, 2))
    origins = spread(origins, int(np.clip(12_000 // width, 150, 600)))
    if len(origins) < 2 * ORIGINS_FEWEST:
        return None
    *without, predictors = zip(
        *candidates(record, 20_000_000 // len(origins) // width), strict=True
    )
    parts = [
        _trial(own, record, origins[fold[origins] == k], limits) for k, own in enumerate(without)
    ]
    firsts, errors, counts, unrests = zip(*parts, strict=True)
    trial = Trial(np.hstack(firsts), np.concatenate(errors, 2), *map(np.hstack, (counts, unrests)))

    # The linear predictors have seen these rows and the model has not, which errs on their side.
    contest = _trial(
        predictors, record, spread(held_out, int(np.clip(3_000 // width, 40, 200))), limits
    )
    draws = _causal_errors(model, rows, record, contest)
    blends: list[Blend] = []
    first = (float(fits), 1.0, 1.0)
    for reach in sorted({max(own.reach, 2) for own in predictors}):
        count = sum(own.reach <= reach for own in predictors)
        own, rival = (
            _with_history(t, record, reach * bool(blends), count) for t in (trial, contest)
        )
        if own.counts[0].sum() >= ORIGINS_FEWEST:
            blend, skill = _linear_blend(own, fold[own.origins], reach)
            causal, stretched, gain = _causal_share(blend, rival, draws, first, fits)
            blends.append(replace(blend, causal=causal, stretched=stretched))
            first = (causal[0], stretched[0], 1.0)
            skill = skill.assign(forecast=skill["forecast"] * gain, causal=causal)
    return Forecaster(predictors, tuple(blends), limits, skill)


def _trial(
    predictors: tuple[Predictor, ...], record: Record, origins: np.ndarray, limits: np.ndarray
) -> Trial:
    horizons = HORIZONS[record.since.max() >= HORIZONS]
    targets = record.rows(origins, horizons - 1)
    counts = record.since[targets] == record.since[origins] + horizons[:, None] - 1
    past = record.past(origins, max(own.reach for own in predictors))
    each = linear_forecasts(predictors, past, record.inputs(origins, horizons[-1]), limits)
    recent = record.rows(origins, np.arange(-RECENT, 0))
    lately = unrest(predictors[1], record.x[recent], record.covariates[recent], limits)
    return Trial(origins, each[:, horizons - 1] - record.x[targets], counts, lately)


def _with_history(trial: Trial, record: Record, reach: int, predictors: int) -> Trial:
    counts = trial.counts & (record.since[trial.origins] >= reach)
    lately = trial.unrest if reach >= RECENT else np.ones(len(trial.origins))
    return Trial(trial.origins, trial.errors[:predictors], counts, lately)


def least_squares_mean(gram: np.ndarray) -> np.ndarray:
    """The weights, at least 0 and adding up to 1, under which errors with this Gram matrix add up
    to the least (stacking; Breiman, 1996)."""
    ones = np.ones(len(gram))
    root = np.linalg.cholesky(
        gram / max(gram.diagonal().min(), 1e-9 * gram.max(), 1e-30) + 1e-5 * np.diag(ones)
    )
    weights = nnls(np.vstack([root.T, ones]), np.r_[0 * ones, 1])[0]
    return weights / weights.sum()


def _linear_blend(trial: Trial, fold: np.ndarray, reach: int) -> tuple[Blend, pd.DataFrame]:
    """The errors of each fold are under weights that the other folds chose."""
    weights, quantiles, skill = [], [], []
    for errors, counts in zip(trial.errors.swapaxes(0, 1), trial.counts, strict=True):
        if counts.sum() < ORIGINS_FEWEST:
            break
        masks = [counts & (fold == k) for k in np.unique(fold[counts])]
        parts = [errors[:, own] for own in masks]
        grams = [np.tensordot(part, part, ((1, 2), (1, 2))) for part in parts]
        weights.append(least_squares_mean(total := np.sum(grams, axis=0)))
        pairs = zip(grams, parts, strict=True)
        left = np.concatenate([np.tensordot(least_squares_mean(total - g), p, 1) for g, p in pairs])
        sizes = np.abs(left) / np.hstack([trial.unrest[own] for own in masks])[:, None]
        quantiles.append(np.quantile(sizes, LEVELS, axis=0, method="median_unbiased").T)
        skill.append(np.sqrt([np.mean(left**2), *total.diagonal()[1::-1] / left.size]))
    horizons, ones = HORIZONS[: len(weights)], np.ones(len(weights))
    columns = ["forecast", "autoregression", "persistence"]
    table = pd.DataFrame(skill, pd.Index(horizons, name="steps"), columns)
    return Blend(reach, horizons, np.array(weights), np.array(quantiles), 0 * ones, ones), table


def _causal_errors(
    model: Model, rows: Rows, record: Record, contest: Trial
) -> Float[np.ndarray, "horizon draw origin channel"]:
    """Of the model's own draws, each from nothing but the rows before its origin."""
    rng, origins, count = np.random.default_rng(0), contest.origins, len(contest.origins)
    horizons = HORIZONS[: contest.counts.any(axis=1).sum()]
    steps, length = horizons[horizons <= CAUSAL_STEPS][-1], model.reach + WARM_UP
    before = record.rows(origins, np.arange(-length, 0)).T.ravel()
    places = np.arange(len(before))
    starts = places - places % length
    history = Rows(rows.values[before], rows.covariates[before], rows.domains[before], 1, starts)
    clean = model.observation.draw_clean(history, DRAWS, rng).reshape(count, length, -1, DRAWS)
    # The draws are the slower axis of the runs, so that each is mirrored from the same origin.
    past = clean[:, -model.reach :].transpose(1, 2, 3, 0).reshape(model.reach, -1, DRAWS * count)

    paths: np.ndarray | int = 0
    if model.regimes is not None:
        ends = places[places % length >= model.reach]
        track = Track(ends, ends % length == model.reach, np.full(len(ends), -1))
        chances = filtered(model, history._replace(stride=model.stride), ends, track).chances
        paths = model.regimes.chain.draw(
            np.tile(chances[WARM_UP - 1 :: WARM_UP], (DRAWS, 1)), steps, rng
        )
    offsets = np.arange(steps)[:, None] - model.stride * np.arange(model.lags + 1)
    inputs = np.nan_to_num(rows.covariates[record.rows(origins, offsets.ravel())])
    inputs = inputs.swapaxes(1, 2).reshape(steps, len(offsets.T) * inputs.shape[2], count)
    free = np.full((steps, model.n_latents, 1), np.nan)
    domains = np.tile(rows.domains[origins], DRAWS)
    x = roll_out(model, past, np.tile(inputs, DRAWS), domains, free, rng, paths, warn=False)[1]
    horizons = horizons[horizons <= steps]
    x = x[horizons - 1].reshape(len(horizons), -1, DRAWS, count).transpose(0, 2, 3, 1)
    return x - record.x[record.rows(origins, horizons - 1)][:, None]


def _causal_share(
    blend: Blend, contest: Trial, draws: np.ndarray, first: tuple[float, float, float], fits: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At each horizon: the model's share, what stretches its intervals to cover as they should, and
    the ratio by which it lowers the error. Where nothing tells, the nearest answer holds."""
    found = [first]
    for place, weights in enumerate(blend.weights):
        if place >= len(draws) or (counts := contest.counts[place]).sum() < ORIGINS_FEWEST:
            found.append((*found[-1][:2], 1.0))
            continue
        linear, own = (
            np.tensordot(weights, contest.errors[:, place, counts], 1),
            draws[place][:, counts],
        )
        mean = own.mean(axis=0)
        share, ratio = _best_share(linear, own, float(fits))
        reached = np.quantile(np.abs(own - mean), COVERED) * np.sqrt(1 + 1 / DRAWS)
        stretched = np.quantile(np.abs(mean), COVERED) / max(reached, 1e-30)
        found.append((share, stretched, np.sqrt(ratio)))
    causal, stretched, gain = np.transpose(found[1:])
    return causal, stretched, gain


def _best_share(linear: np.ndarray, draws: np.ndarray, presumed: float) -> tuple[float, float]:
    """And the ratio of squared errors that it gives. It is as `presumed`, unless the errors clearly
    say otherwise."""
    pairs = draws.reshape(2, DRAWS // 2, *draws.shape[1:]).mean(axis=0)
    apart = linear - pairs.mean(axis=0)
    # So few draws have an error of their own, which a forecast's many do not.
    squares = apart**2 - pairs.var(axis=0, ddof=1) / len(pairs)
    pull, size = block_means(np.stack([linear * apart, squares]).mean(axis=2))

    slopes = pull - presumed * size
    clear = abs(slopes.mean()) > STANDARD_ERRORS * slopes.std(ddof=1) / np.sqrt(len(slopes))
    share = float(np.clip(pull.mean() / max(size.mean(), 1e-30), 0, 1)) if clear else presumed
    change = np.mean(share**2 * size - 2 * share * pull)
    return share, max(1 + change / max(np.mean(linear**2), 1e-30), 0.0)
