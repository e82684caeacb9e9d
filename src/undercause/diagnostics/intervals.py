"""The error of an estimate from rows that depend on each other.

An estimate's error is a sum of one term for each row: its influence. Where there are several
sequences they are the replicates. Otherwise the sum's variance is the terms' spectrum at zero.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import fft, special

Influence = Float[np.ndarray, "estimate row"]

REPLICATES_FEWEST, JACKKNIFED_MOST = 3, 30
COSINES, FLAT_ODDS = 48, 10
# Spectra `1 − f + f / (1 + (j / corner)²)` over the j-th cosine. The first is flat.
CORNERS, SLOW_SHARES = 0.5 * 2 ** np.arange(0, 7, 0.5), np.array([0.7, 0.9, 0.97, 0.995, 1, 1, 1])


class Error(NamedTuple):
    variance: np.ndarray
    freedom: np.ndarray

    def plus(self, other: "Error") -> "Error":
        """With the degrees of freedom of Welch and Satterthwaite."""
        parts = self.variance**2 / self.freedom + other.variance**2 / other.freedom
        total = self.variance + other.variance
        return Error(total, np.maximum(total**2 / np.maximum(parts, 1e-300), 1))


def error_of_difference(influences: list[Influence], sequences: list[np.ndarray]) -> Error:
    """Between two groups of rows, each in time order. A sequence may have rows in both."""
    counts = [len(pd.unique(own)) for own in sequences]
    paired = np.isin(pd.unique(sequences[0]), pd.unique(sequences[1])).any()
    if min(counts) >= REPLICATES_FEWEST and paired:
        weights = np.concatenate([np.full(len(own), 0.5 / len(own)) for own in sequences])
        return _between(np.hstack(influences), np.concatenate(sequences), weights)
    errors = [
        _between(terms, own, np.full(len(own), 1 / len(own)))
        if count >= REPLICATES_FEWEST
        else _within(terms)
        for terms, own, count in zip(influences, sequences, counts, strict=True)
    ]
    few, many = np.argsort(counts)
    if counts[few] < REPLICATES_FEWEST <= counts[many] and not paired:
        # One person differs from others at least as much as those do among themselves.
        borrowed = errors[many].variance * counts[many] / counts[few]
        own = errors[few].variance > borrowed
        total = errors[many].plus(errors[few])
        return Error(
            np.where(own, total.variance, borrowed + errors[many].variance),
            np.where(own, total.freedom, errors[many].freedom),
        )
    return errors[0].plus(errors[1])


def jackknifed(
    errors: np.ndarray, design: np.ndarray, gram: np.ndarray, sequences: np.ndarray
) -> np.ndarray:
    """A regression's errors, as if each of a few sequences had been left out of it in turn. Slopes
    can fit much of what sets one person apart, which would hide it from `error_of_difference`."""
    index, errors = pd.factorize(sequences)[0], errors.copy()
    for own in (
        index == k
        for k in range(index.max() + 1)
        if REPLICATES_FEWEST <= index.max() + 1 <= JACKKNIFED_MOST
    ):
        x = design[own]
        errors[own] += (
            x @ np.linalg.pinv(gram - x.T @ x, 1e-10, hermitian=True) @ (x.T @ errors[own])
        )
        errors[own] *= 1 - own.mean()
    return errors


def _between(terms: Influence, sequences: np.ndarray, weights: np.ndarray) -> Error:
    """Cluster-robust, with each sequence's leverage allowed for (Bell and McCaffrey, 2002)."""
    index = pd.factorize(sequences)[0]
    shares = np.bincount(index, weights)
    sums = np.array([np.bincount(index, own) for own in terms])
    freedom = max((shares**2).sum() ** 2 / (shares**4).sum() - 1, 1)
    return Error(sums**2 @ (1 / (1 - shares)), np.full(len(terms), freedom))


def _within(terms: Influence) -> Error:
    """The slowest cosines of a series are nearly independent, with its spectrum as their variance
    (Müller, 2007). That is fitted by a flat part and a slow one, and the doubt about the two lowers
    the degrees of freedom."""
    rows = terms.shape[1]
    count = min(COSINES, rows - 1)
    power = fft.dct(terms, norm="ortho")[:, 1 : count + 1] ** 2 + 1e-300
    slow = 1 / (1 + (np.arange(1, count + 1) / CORNERS[:, None]) ** 2)
    shapes = 1 - SLOW_SHARES[:, None, None] * (1 - slow)
    shapes = np.vstack([np.ones(count), shapes.reshape(-1, count)])
    levels = np.log(power @ (1 / shapes.T) / count)
    prior = np.r_[FLAT_ODDS * len(shapes), np.ones(len(shapes) - 1)]
    weights = special.softmax(np.log(prior) - (count * levels + np.log(shapes).sum(axis=1)) / 2, 1)
    mean = (weights * levels).sum(axis=1)
    doubt = (weights * (levels - mean[:, None]) ** 2).sum(axis=1) + 2 / count
    return Error(rows * np.exp(mean), np.maximum(2 / doubt, 1.5))
