"""Forecasts: the model's own draws, blended with linear predictors, and then intervened on."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from undercause.data.container import Data
from undercause.data.windows import Rows, first_rows, window_ends
from undercause.diagnostics.findings import Findings
from undercause.errors import InputError
from undercause.estimators.scenario import complete, condition, covariates
from undercause.forecasting.blend import RUNS_FEWEST
from undercause.inference.domains import log_likelihoods
from undercause.inference.regimes import filtered
from undercause.model.auxiliary import UNKNOWN
from undercause.model.counterfactual import counterfactual
from undercause.model.fitted import Model
from undercause.model.naming import named
from undercause.model.rollout import Forecast, lagged, regime_paths, roll_out, warn_if_clipped
from undercause.model.stream import Block, Stream, Track
from undercause.observations.state_space import MARGIN

EVIDENCE_ROWS, REGIME_ROWS = 200, 5_000
HISTORY_ROWS = 100_000  # Only the end matters, but this much is checked for being far off.


def forecast(
    model: Model,
    findings: Findings,
    history: Data,
    label: Any,
    inputs: Any,
    held: np.ndarray,
    n_samples: int,
    rng: np.random.Generator,
) -> Forecast:
    """Continue the last sequence of `history` for as many steps as `held` has rows."""
    if model.context:
        raise InputError(
            f"With context={model.context} the latents read rows ahead, so the last rows of a "
            "history have none to go on from. To forecast, fit without context=."
        )
    lags, count = model.lags, len(history)
    given = covariates(model, inputs, count + len(held))
    if count > HISTORY_ROWS:
        history = history._take(np.arange(count - HISTORY_ROWS, count))
        given, count = given[count - HISTORY_ROWS :], HISTORY_ROWS
    past = given[:count] * model.auxiliary.scale + model.auxiliary.centre
    history = history._replace(covariates=past, covariate_names=None)
    known, regime = condition(model, label)
    if labelled := named(model, label)[0] is not None:
        history = history._replace(domains=None)
    block = Stream(model, history).whole()
    rows, runs = block.rows, block.runs
    if count < lags or runs[-1] < 0 or runs[-lags] != runs[-1]:
        raise InputError(
            f"A forecast needs the last {lags} row(s) of the history to be complete, and in one "
            "sequence and domain."
        )

    forecaster = findings.forecaster
    draws, steps = max(n_samples, RUNS_FEWEST if forecaster else 1), len(held)
    known = known if labelled else rows.domains[-1]
    if known is None or known == UNKNOWN:
        domains = rng.choice(model.n_domains, draws, p=_posterior(model, block))
    else:
        domains = np.full(draws, known)
    model.auxiliary.warn_of_far(model.auxiliary.far(given[count:]))
    last = np.maximum(np.arange(count - model.reach, count), start := rows.starts[-1])
    first = max(min(last[0], count - MARGIN), start)
    latest = model.observation.draw_clean(rows.part(slice(first, count)), draws, rng)[last - first]
    inputs = complete(np.vstack([given[last], given[count:]]), "step")
    paths = regime_paths(model, regime, _following(model, block, known), (steps, draws), rng)
    run = partial(roll_out, model, latest, lagged(model, inputs, draws), domains)
    if forecaster is None:
        z, x = run(held[..., None], rng, paths)
        return _in_units(model, x.transpose(2, 0, 1), z.transpose(2, 0, 1))

    first = max(min(last[0], count - forecaster.blends[-1].reach), start)
    if (holes := np.isnan(past := rows.values[first:])).any():
        past = np.where(holes, model.observation.smooth(rows.part(slice(first, count)))[1], past)
    matters = forecaster.blend_for(len(past)).causal.max() > 0.5
    x = run(np.full((*held.shape, 1), np.nan), rng, paths, warn=matters)[1]
    x = forecaster.blended(x, past, given[first:]).transpose(2, 0, 1)[:n_samples]
    if np.isnan(held).all():
        return _in_units(model, x, model.encode(x.reshape(-1, x.shape[2])))
    conditions = np.broadcast_to(model.conditions(domains, paths), (steps, draws)).T[:n_samples]
    futures = Rows(x, inputs, conditions, model.stride)
    return _in_units(model, *_intervened(model, findings, past[last - first], futures, held))


def _intervened(
    model: Model, findings: Findings, past: np.ndarray, futures: Rows, held: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The channels and latents of each future's counterfactual, so that the two differ by the
    causal effect alone. The futures' values and domains are `[future, step, …]`."""
    count, reach = len(futures.values), len(past)
    x = np.concatenate([np.broadcast_to(past, (count, *past.shape)), futures.values], axis=1)
    runs = np.repeat(np.arange(count), x.shape[1])
    rows = Rows(
        x.reshape(len(runs), -1),
        np.tile(futures.covariates, (count, 1)),
        np.pad(futures.domains, [(0, 0), (reach, 0)], mode="edge").ravel(),
        futures.stride,
        first_rows(runs),
    )
    held = np.tile(np.pad(held, [(reach, 0), (0, 0)], constant_values=np.nan), (count, 1))
    ends = window_ends(runs, model.lags)
    z, change, _, clipped = counterfactual(model, rows, ends, findings.graph.adjacency, held)
    warn_if_clipped(clipped)
    return (x + change.reshape(x.shape))[:, reach:], z.reshape(*x.shape[:2], -1)[:, reach:]


def _in_units(model: Model, x: np.ndarray, z: np.ndarray) -> Forecast:
    observation = model.observation
    return Forecast(observation.names, observation.restore(x), z.reshape(*x.shape[:2], -1))


def _following(model: Model, history: Block, domain: int | None) -> np.ndarray | None:
    """The regimes' chances in the first step after the history."""
    if model.regimes is None:
        return None
    rows = history.rows
    if domain is not None:
        rows = rows._replace(domains=np.where(rows.domains == UNKNOWN, domain, rows.domains))
    track = Track(*(part[-REGIME_ROWS:] for part in history.track))
    return filtered(model, rows, history.ends[history.ends >= track.rows[0]], track).following


def _posterior(model: Model, history: Block) -> np.ndarray:
    """The known domains' probabilities, given the end of the history."""
    ends = history.ends[history.runs[history.ends] == history.runs[-1]][-EVIDENCE_ROWS:]
    (evidence,) = log_likelihoods(model, history.rows, ends, np.zeros_like(ends))
    # Tempered, since a domain that was never seen is none of the known ones for sure.
    return softmax(evidence / np.sqrt(max(len(ends), 1)))
