"""From a user's history to a forecast."""

from typing import Any

import numpy as np
from scipy.special import softmax

from undercause.data.container import Data
from undercause.data.windows import Rows, window_ends
from undercause.errors import InputError
from undercause.estimators import scenario
from undercause.model.fitted import Model
from undercause.model.forecast import Forecast
from undercause.model.rollout import State, roll_out
from undercause.model.sides import UNKNOWN

EVIDENCE_ROWS = 200
HISTORY_ROWS = 100_000  # Only the end matters, but this much is checked for being far off.


def forecast(
    model: Model,
    history: Data,
    domain: Any,
    covariates: Any,
    held: np.ndarray,
    n_samples: int,
    rng: np.random.Generator,
) -> Forecast:
    """Continue the last sequence of `history` for as many steps as `held` has rows."""
    lags, count = model.lags, len(history)
    given = scenario.covariates(model, covariates, count + len(held), needed=True)
    if count > HISTORY_ROWS:
        history = history._take(np.arange(count - HISTORY_ROWS, count))
        given, count = given[count - HISTORY_ROWS :], HISTORY_ROWS
    past = given[:count] * model.sides.scale + model.sides.centre
    history = history._replace(covariates=past, covariate_names=None)
    if domain is not None:
        history = history._replace(domains=None)
    rows, runs = model.rows_of(history)
    if count < lags or runs[-1] < 0 or runs[-lags] != runs[-1]:
        raise InputError(
            f"A forecast needs the last {lags} row(s) of the history to be complete, and in one "
            "sequence and domain."
        )

    known = rows.domains[-1] if domain is None else scenario.domain(model, domain)
    if known is None or known == UNKNOWN:
        domains = rng.choice(model.sides.n_domains, n_samples, p=_plausibility(model, rows, runs))
    else:
        domains = np.full(n_samples, known)
    latest, codes, leftovers, _ = model.unmix(rows.windows(np.array([count - 1]), lags - 1))
    state = State(*(np.repeat(p, n_samples, axis=-1) for p in (latest.values, codes, leftovers)))
    lagged = scenario.lagged(given[count - lags :], lags, n_samples)
    latents, x = roll_out(model, state, lagged, domains, held[..., None], rng)
    samples = model.restore(x.transpose(2, 0, 1))
    return Forecast(
        () if model.frames else model.channels.names, samples, latents.transpose(2, 0, 1)
    )


def _plausibility(model: Model, rows: Rows, runs: np.ndarray) -> np.ndarray:
    """The known domains' probabilities, given the end of the history."""
    ends = window_ends(runs, model.lags)
    ends = ends[runs[ends] == runs[-1]][-EVIDENCE_ROWS:]
    if not len(ends):
        return softmax(np.zeros(model.sides.n_domains))
    windows = model.unmix(rows.windows(ends, model.lags))[0]
    # Tempered, since a domain that was never seen is none of the known ones for sure.
    return softmax(model.under_each_domain(windows)[1].sum(axis=(1, 2)) / np.sqrt(len(ends)))
