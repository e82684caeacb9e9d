"""Which regime each row is in: filtered, from the rows before it, or smoothed, from all rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from undercause.data.windows import Rows
from undercause.inference.domains import Terms, terms_of
from undercause.model.auxiliary import UNKNOWN
from undercause.model.chain import PerRow
from undercause.model.fitted import Model
from undercause.model.regimes import Regimes
from undercause.model.stream import Block, Stream, Track


class Filtered(NamedTuple):
    """At the rows with a full past: their `terms`, with the regime summed out, and the regimes'
    `chances` given the rows before. `following` are those of the row after the last."""

    terms: Terms
    chances: PerRow
    following: np.ndarray


def filtered(
    model: Model, rows: Rows, ends: np.ndarray, track: Track, first: np.ndarray | None = None
) -> Filtered:
    """`first` is what was `following` the rows before these."""
    if (regimes := model.regimes) is None:
        return Filtered(terms_of(model, rows, ends), np.ones((len(ends), 1)), np.ones(1))
    each = [terms_of(model, rows, ends, regime) for regime in range(model.n_regimes)]
    evidence = _evidence(model, regimes, rows, ends, track, [terms.total for terms in each])
    chances = regimes.chain.predicted(
        evidence, track.fresh, regimes.chain.shares if first is None else first
    )
    scored = np.searchsorted(track.rows, ends)
    own, known = chances[scored], track.regimes[scored, None]
    own = np.where(known == UNKNOWN, own, known == np.arange(model.n_regimes))
    *parts, totals = map(np.stack, zip(*each, strict=True))
    with np.errstate(divide="ignore"):
        joint = totals + np.log(own.T)
    means = (np.einsum("k...r,kr->...r", part, softmax(joint, axis=0)) for part in parts)
    noise, latents, residual = means
    return Filtered(Terms(noise, latents, residual, logsumexp(joint, axis=0)), own, chances[-1])


def filtered_blocks(stream: Stream) -> Iterator[tuple[Block, Filtered]]:
    following = None
    for block in stream.blocks():
        with np.errstate(over="ignore", invalid="ignore"):
            found = filtered(stream.model, block.rows, block.ends, block.track, following)
        following = found.following
        yield block, found


def regime_probabilities(stream: Stream) -> PerRow:
    """Given all the rows of a sequence. A row that has no score takes after its neighbours."""
    model, evidence, fresh = stream.model, [], []
    if (regimes := model.regimes) is None:
        return np.ones((len(stream.data), 1))
    for _, _, rows, _, ends, track in stream.blocks():
        with np.errstate(over="ignore", invalid="ignore"):
            totals = [terms_of(model, rows, ends, k).total for k in range(model.n_regimes)]
            evidence.append(_evidence(model, regimes, rows, ends, track, totals))
        fresh.append(track.fresh)
    return regimes.chain.smoothed(np.concatenate(evidence), np.concatenate(fresh)).probabilities


def likeliest_regimes(stream: Stream) -> np.ndarray:
    if stream.model.regimes is None:
        return np.zeros(len(stream.data), int)
    return regime_probabilities(stream).argmax(axis=1)


def _evidence(
    model: Model,
    regimes: Regimes,
    rows: Rows,
    ends: np.ndarray,
    track: Track,
    totals: list[np.ndarray],
) -> PerRow:
    """For each row of the track. One that overflows says nothing, and a named regime holds."""
    scores = np.transpose(totals)
    if regimes.levels and len(ends):
        scores = scores + regimes.levels * regimes.places(model.encode(rows.values[ends]).T)
    evidence = np.zeros((len(track.rows), model.n_regimes))
    evidence[np.searchsorted(track.rows, ends)] = scores
    evidence[~np.isfinite(evidence).all(axis=1)] = 0
    known = track.regimes[:, None]
    evidence[(known != UNKNOWN) & (known != np.arange(model.n_regimes))] = -np.inf
    return evidence
