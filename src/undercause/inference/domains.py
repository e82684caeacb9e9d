"""Rows whose domain is unknown.

There is one rule, Bayes's, with equal prior odds and one domain for a whole stretch of rows:
`p(u | stretch) ∝ Π_t p(z_t | past, u)`. Only the stretch differs. For a score it is the row itself,
for a counterfactual or a fault its whole run, and for a forecast the end of the history.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from undercause.data.mapped import slices
from undercause.data.windows import Rows, Windows
from undercause.model.auxiliary import UNKNOWN
from undercause.model.fitted import ROW_CELLS, Model, over_steps
from undercause.model.protocols import Encoded
from undercause.model.stream import Stream


class Terms(NamedTuple):
    """The parts of some rows' log-densities."""

    noise: Float[np.ndarray, "latent row"]
    latents: Float[np.ndarray, "latent row"]
    residual: Float[np.ndarray, " row"]
    total: Float[np.ndarray, " row"]  # In the user's units.


def under_each_domain(
    ask: Callable[[Windows], tuple[np.ndarray, ...]], windows: Windows, domains: Iterable[Any]
) -> Float[np.ndarray, "answer domain latent row"]:
    """A prior's answers, as if all these windows were from each domain in turn."""
    each = (np.full_like(windows.domains, u) for u in domains)
    return np.stack([ask(windows._replace(domains=own)) for own in each], axis=1)


def log_likelihoods(
    model: Model, rows: Rows, ends: np.ndarray, stretches: np.ndarray
) -> Float[np.ndarray, "stretch domain"]:
    """`stretches` numbers the stretch that each of the `ends` belongs to."""
    prior, shares = model.prior, model.regimes.chain.shares[:, None] if model.regimes else None
    totals = np.zeros((stretches.max(initial=0) + 1, model.n_domains))
    for part in slices(len(ends), ROW_CELLS):
        windows = rows.windows(ends[part], model.lags)
        windows = windows._replace(values=over_steps(model.observation.encode, windows.values))
        each = under_each_domain(prior.noise_and_log_prob, windows, range(prior.n_domains))[1]
        each = each.sum(axis=1).reshape(model.n_domains, model.n_regimes, -1)
        np.add.at(totals, stretches[part], logsumexp(each, axis=1, b=shares).T)
    return totals


def terms_of(model: Model, rows: Rows, ends: np.ndarray, regime: int = 0) -> Terms:
    """In one regime. Unsure latents and an unknown domain are summed out of `total`, and the other
    parts are their posterior means."""
    n, count = model.n_latents, len(ends)
    terms = Terms(np.empty((n, count)), np.empty((n, count)), np.empty(count), np.empty(count))
    for part in slices(count, ROW_CELLS):
        draws = model.observation.log_prob(rows.windows(ends[part], model.lags))
        *each, totals = map(
            np.stack, zip(*(_terms(model, draw, regime) for draw in draws), strict=True)
        )
        posterior = softmax(totals, axis=0) if len(totals) > 1 else np.ones_like(totals)
        for term, own in zip(terms, each, strict=False):
            term[..., part] = np.einsum("d...r,dr->...r", own, posterior)
        terms.total[part] = logsumexp(totals, axis=0) - np.log(len(totals))
    return terms


def _terms(model: Model, encoded: Encoded, regime: int) -> Terms:
    prior, (windows, log_det, rest) = model.prior, encoded
    conditions = model.conditions(np.maximum(windows.domains, 0), regime)
    noise, each = prior.noise_and_log_prob(windows._replace(domains=conditions))
    joint = each.sum(axis=0)
    if (unknown := windows.domains == UNKNOWN).any():
        asked = Windows(*(array[..., unknown] for array in windows))
        conditions = model.conditions(np.arange(model.n_domains), regime)
        answers = under_each_domain(prior.noise_and_log_prob, asked, conditions)
        joints = answers[1].sum(axis=1)
        posterior = softmax(joints, axis=0)[:, None]
        noise[:, unknown], each[:, unknown] = (posterior * answers).sum(axis=1)
        joint[unknown] = logsumexp(joints, axis=0) - np.log(len(joints))
    noise = (noise - model.noise_centre) / model.noise_scale
    return Terms(noise, each, rest, joint + log_det + rest)


def likeliest_domains(stream: Stream) -> np.ndarray:
    """For each row of an unknown domain, the known one that best explains its whole run."""
    model, best = stream.model, np.zeros(len(stream.data), np.int16)
    if not model.auxiliary.leaves_unknown(stream.data.domains):
        return best
    since, carried = None, np.zeros(model.n_domains)  # Of a run that may go on.
    for block in stream.blocks():
        ends = block.ends[block.rows.domains[block.ends] == UNKNOWN]
        if not len(ends):
            since = None
            continue
        runs = block.runs[ends] if model.prior.sequential else ends
        owners, places = np.unique(runs, return_inverse=True)[1], block.start + ends
        totals = log_likelihoods(model, block.rows, ends, owners)
        first = places[np.searchsorted(owners, owners[-1])]
        if since is not None and places[0] == block.own.start:
            totals[0] += carried
            if best[since] != totals[0].argmax():
                best[since : places[0]] = totals[0].argmax()
            first = first if owners[-1] else since
        best[places] = totals.argmax(axis=1)[owners]
        goes_on = model.prior.sequential and places[-1] == block.own.stop - 1
        since, carried = (first if goes_on else None), totals[-1]
    return best
