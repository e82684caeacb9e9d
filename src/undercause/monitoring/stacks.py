"""A Gaussian for each row stacked on the rows before it, as in dynamic PCA (Ku and others, 1995).

Its whitener is triangular with the oldest row first. So a whitened stack's squares add up to the
Mahalanobis distance, and its last row is a vector autoregression's innovation.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import fft

from undercause.data.windows import folds
from undercause.model.auxiliary import UNKNOWN

FOLDS = 10
GROUP_MOST = 64
ROWS_PER_NUMBER = 2.5  # In a group's stack. With fewer, its covariance would need shrinking.
FLOOR = 1e-7  # Of a variance, so that constant channels and copies can be watched too.
FEWEST_LEVELS = 12

Stacks = Float[np.ndarray, "row step variable"]


class Deviations(NamedTuple):
    """From the usual, in the variables' standard deviations and whitened."""

    plain: Stacks
    white: Stacks


@dataclass(frozen=True)
class StackModel:
    """Wide data are cut into groups of neighbouring variables, each with its own covariance.

    A variable that `wanders` has no usual level, so it is measured from the stack's oldest row.
    """

    centres: Float[np.ndarray, "domain variable"]
    wanders: Bool[np.ndarray, " variable"]
    whiteners: Float[np.ndarray, "group stacked stacked"]
    lags: int

    def deviations(self, stacks: Stacks, domains: np.ndarray) -> Deviations:
        """A missing cell is as the others lead one to expect. An unknown domain is the nearest."""
        unknown = domains == UNKNOWN
        centres = np.where(unknown[:, None], self.centres.mean(axis=0), self.centres[domains])
        plain = self._filled(self.centred(stacks, centres))
        white = self._whitened(plain)
        if unknown.any():
            plains, whites = self._domains
            flat = whites.reshape(len(whites), -1)
            nearness = 2 * white[unknown].reshape(-1, flat.shape[1]) @ flat.T - (flat**2).sum(1)
            plain[unknown] -= plains[nearest := nearness.argmax(axis=1)]
            white[unknown] -= whites[nearest]
        return Deviations(plain, white)

    def centred(self, stacks: Stacks, centres: np.ndarray) -> Stacks:
        return stacks - np.where(self.wanders, stacks[:, :1], centres[:, None])

    def blame(self, white: Stacks) -> Float[np.ndarray, "row variable"]:
        """The squared innovation that a jump or a lasting offset in each variable would explain."""
        grouped = in_groups(white[:, -1:], len(self.whiteners))
        squares = ((grouped @ self._faults) ** 2).max(axis=0)
        return _ungrouped(squares, 1, len(self.wanders))[:, 0]

    @cached_property
    def _faults(self) -> Float[np.ndarray, "2 group innovation variable"]:
        count, size = len(self.whiteners), self.whiteners.shape[1] // (self.lags + 1)
        newest = self.whiteners[:, -size:].reshape(count, size, -1, size)
        steady = in_groups(1.0 * ~self.wanders[None, None], count)
        both = np.stack([newest[:, :, -1], newest.sum(axis=2) * steady])
        return both / np.maximum(np.linalg.norm(both, axis=2, keepdims=True), 1e-30)

    @cached_property
    def _domains(self) -> Deviations:
        stacks = np.repeat(self.centres[:, None], self.lags + 1, axis=1)
        plain = self.centred(stacks, self.centres.mean(axis=0, keepdims=True))
        return Deviations(plain, self._whitened(plain))

    @cached_property
    def _precisions(self) -> np.ndarray:
        return self.whiteners.mT @ self.whiteners

    def _whitened(self, plain: Stacks) -> Stacks:
        grouped = in_groups(plain, len(self.whiteners))
        return _ungrouped(grouped @ self.whiteners.mT, *plain.shape[1:])

    def _filled(self, plain: Stacks) -> Stacks:
        if not np.isnan(plain).any():
            return plain
        grouped = in_groups(plain, len(self.whiteners))
        for group, row in np.argwhere(np.isnan(grouped).any(axis=2)):
            holes = np.isnan(stack := grouped[group, row])
            own = self._precisions[group][holes]
            stack[holes] = -np.linalg.solve(own[:, holes], own[:, ~holes] @ stack[~holes])
        return _ungrouped(grouped, *plain.shape[1:])


def in_groups(stacks: Stacks, count: int) -> Float[np.ndarray, "group row stacked"]:
    rows, steps, width = stacks.shape
    padded = np.zeros((rows, steps, count * (size := -(-width // count))))
    padded[..., :width] = stacks
    grouped = padded.reshape(rows, steps, count, size).transpose(2, 0, 1, 3)
    return grouped.reshape(count, rows, steps * size)


def _ungrouped(grouped: np.ndarray, steps: int, width: int) -> Stacks:
    count, rows, stacked = grouped.shape
    parts = grouped.reshape(count, rows, steps, stacked // steps).transpose(1, 2, 0, 3)
    return parts.reshape(rows, steps, count * stacked // steps)[..., :width]


def stacks_of(x: np.ndarray, ends: np.ndarray, lags: int) -> Stacks:
    return x[ends[:, None] + np.arange(-lags, 1)]


def independent_levels(x: np.ndarray) -> np.ndarray:
    """Each column's effective sample size: its rows over its integrated autocorrelation time."""
    count = len(x)
    power = np.abs(fft.rfft(x, size := fft.next_fast_len(2 * count), axis=0)) ** 2
    products = fft.irfft(power, size, axis=0)[:count]
    shares = products / np.maximum(products[0], FLOOR * count)
    return count / np.maximum(2 * (shares * (np.cumsum(shares < 0, axis=0) == 0)).sum(0) - 1, 1)


def cross_fitted(
    x: np.ndarray, filled: np.ndarray, domains: np.ndarray, ends: np.ndarray, lags: int
) -> tuple[StackModel, Stacks]:
    """The model, and each stack as whitened by one that saw no row of its tenth of the domain.

    `filled` is `x` with a guess in each missing cell.
    """
    own, count = domains[ends], domains.max() + 1
    fold = np.zeros(len(ends), int)
    for domain in np.unique(own):
        fold[own == domain] = folds(np.zeros((own == domain).sum(), int), FOLDS)
    sums, sizes = np.zeros((FOLDS, count, x.shape[1])), np.zeros((FOLDS, count, 1))
    np.add.at(sums, (fold, own), filled[ends])
    np.add.at(sizes, (fold, own), 1)
    centres = sums.sum(axis=0) / np.maximum(sizes.sum(axis=0), 1)
    levels = independent_levels(filled[ends] - centres[own])
    wanders = (levels < min(FEWEST_LEVELS, len(ends) / 4)) & (lags > 0)

    size = int(np.clip(len(ends) / ROWS_PER_NUMBER / (lags + 1), 1, GROUP_MOST))
    model = StackModel(centres, wanders, np.empty(0), lags)
    plain = model.centred(stacks_of(filled, ends, lags), centres[own])
    grouped = in_groups(plain, -(-x.shape[1] // size))

    def whiteners(scatter: np.ndarray, rows: int) -> np.ndarray:
        covariance = scatter / max(rows, 1) + FLOOR * np.eye(scatter.shape[-1])
        return np.linalg.inv(np.linalg.cholesky(covariance))

    scatter, white = grouped.mT @ grouped, np.empty(plain.shape)
    for k in np.unique(fold):
        left = grouped[:, out := fold == k]
        other = replace(
            model,
            centres=(sums.sum(axis=0) - sums[k]) / np.maximum(sizes.sum(axis=0) - sizes[k], 1),
            whiteners=whiteners(scatter - left.mT @ left, int((~out).sum())),
        )
        white[out] = other.deviations(stacks_of(x, ends[out], lags), own[out]).white
    return replace(model, whiteners=whiteners(scatter, len(ends))), white
