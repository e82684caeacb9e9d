"""Fit with unlabelled regimes: cut the rows, train the encoder on that cut, and cut again."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from undercause.data.windows import Rows, stretches_of
from undercause.errors import InputError
from undercause.methods.base import Identified
from undercause.methods.tdrl.segmentation import Segmenter, overlap, partners
from undercause.methods.tdrl.switching import PLACE_FLOOR, Scores, reweighed
from undercause.model.fitted import in_batches
from undercause.model.protocols import Prior
from undercause.model.regimes import Regimes, student_scores
from undercause.training.prepare import Labelling, Prepared
from undercause.training.progress import Progress
from undercause.training.restarts import Search
from undercause.training.settings import FitSettings

SEGMENTING = 5_000_000  # Keeps this stage's random numbers apart from every restart's.
ROWS_MOST, ROWS_FEWEST = 24_000, 20  # The fewest are for each regime.
REFITS_MOST, SETTLED = 3, 0.95
CHAIN_ROUNDS = 4


def check_rows(prepared: Prepared, count: int | None) -> None:
    if len(prepared.ends) < (needed := ROWS_FEWEST * (count or 2)):
        raise InputError(
            f"regimes={count or 'auto'!r} needs at least {needed} usable rows, and there are "
            f"{len(prepared.ends)}. Record more, or ask for fewer regimes."
        )


def with_regimes(
    search: Callable[[Prepared], Search],
    plain: Prepared,
    count: int | None,
    settings: FitSettings,
    progress: Progress,
) -> Search:
    """Expectation–maximisation, in which the likeliest regimes stand in as domains. A `count` of
    None is chosen."""
    found = without = search(plain)
    for refits in range(REFITS_MOST):
        progress.plan("looking for regimes")
        segmenter = _segmenter(found, count, settings.rng(SEGMENTING, refits), progress)
        prepared, before = _labelled(plain, segmenter), found.prepared.regimes
        if (labelling := prepared.regimes) is None:
            return replace(without, prepared=prepared)
        if before and (again := _as_before(labelling, before, plain.ends)):
            labelling = again
            break
        straight, found = _is_linear(found), search(prepared)
        if straight and _is_linear(found):  # No linear map changes the cut.
            break
    assert labelling
    progress.plan("looking for regimes in each half")
    repeats = segmenter.reliability(labelling.labels[segmenter.ends], len(labelling.chain))
    labelling = replace(labelling, reliability=repeats)
    return replace(found, prepared=replace(prepared, regimes=labelling))


def _is_linear(search: Search) -> bool:
    return search.best.family in ("linear", "none")


def _as_before(after: Labelling, before: Labelling, ends: np.ndarray) -> Labelling | None:
    """The new cut with the numbers that the encoder's prior knows, if it is much the same."""
    old, new, count = before.labels[ends], after.labels[ends], len(before.chain)
    same = len(after.chain) == count and overlap(old, new) >= SETTLED
    return after.reordered(partners(old, new, count)) if same else None


def _segmenter(
    search: Search, count: int | None, rng: np.random.Generator, progress: Progress
) -> Segmenter:
    prepared = search.prepared
    z = search.best.latents(np.arange(len(prepared.runs)))
    rows = prepared.rows._replace(values=(z - z[prepared.ends].mean(0)) / z[prepared.ends].std(0))
    ends = stretches_of(prepared.ends, ROWS_MOST * min(prepared.rows.stride, 2), 40)
    return Segmenter(rows, ends, prepared.lags, count, rng, progress.tick)


def _labelled(prepared: Prepared, segmenter: Segmenter) -> Prepared:
    """With a regime for every row, the commonest first; or with none, if there is only one."""
    if segmenter.count is None:
        choice, found = segmenter.chosen()
        prepared = prepared.choosing(regimes=choice)
    else:
        found = segmenter.best()
    if found.segmentation.count == 1:
        return prepared
    whole = segmenter.extended(found, prepared.ends)
    labels = np.zeros(len(prepared.runs), int)
    labels[prepared.ends] = whole.labels
    labelling = Labelling(labels, whole.chain).reordered(np.argsort(-whole.chain.shares))
    return replace(prepared, regimes=labelling)


def final_regimes(found: Identified, prior: Prior) -> Regimes | None:
    """The chain, fitted once more under the mechanisms that the model will have."""
    prepared = found.prepared
    if (labelling := prepared.regimes) is None:
        return None
    count, z = len(labelling.chain), found.latents[prepared.ends]
    pooled = np.atleast_2d(np.cov(z.T))
    own = [z[labelling.labels[prepared.ends] == regime] for regime in range(count)]
    own = [part if len(part) > 1 else z for part in own]
    scatters = [np.atleast_2d(np.cov(part.T)) + PLACE_FLOOR * pooled for part in own]
    centres = np.array([part.mean(axis=0)[:, None] for part in own])
    regimes = Regimes(labelling.chain, 0.0, centres, np.linalg.inv(np.linalg.cholesky(scatters)))

    ends = stretches_of(prepared.ends, 4 * ROWS_MOST, 40)
    steps = _scores(prior, prepared.rows._replace(values=found.latents), ends, prepared)
    places, fresh = regimes.places(found.latents[ends].T), np.diff(ends, prepend=-2) > 1
    probabilities, chain = np.eye(count)[labelling.labels[ends]], labelling.chain
    for _ in range(CHAIN_ROUNDS):
        probabilities, chain, levels = reweighed(
            steps, Scores(places, places), probabilities, chain, fresh, prepared.rows.stride
        )
    return replace(regimes, chain=chain, levels=levels)


def _scores(prior: Prior, rows: Rows, ends: np.ndarray, prepared: Prepared) -> Scores:
    def each(regime: int, ends: np.ndarray) -> np.ndarray:
        windows = rows.windows(ends, prepared.lags)
        windows = windows._replace(domains=windows.domains * prepared.n_regimes + regime)
        noise, log_prob = prior.noise_and_log_prob(windows)
        return np.stack([log_prob.sum(axis=0), student_scores((noise**2).sum(axis=0), len(noise))])

    regimes = range(prepared.n_regimes)
    return Scores(*np.stack([in_batches(partial(each, k), ends) for k in regimes], axis=-1))
