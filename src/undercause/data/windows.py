"""Rows together with their past."""

from typing import Any, NamedTuple

import numpy as np


class Windows(NamedTuple):
    """A batch of rows with their past. The batch is the last axis, and lag 0 is the row itself."""

    values: Any  # [lag, variable, row]
    covariates: Any  # [lag and covariate, row]
    domains: Any  # [row]


class Rows(NamedTuple):
    """A whole recording, from which windows are cut as needed."""

    values: Any  # [row, variable]
    covariates: Any  # [row, covariate]
    domains: Any  # [row], as an index into the known domains

    @property
    def n_domains(self) -> int:
        return int(self.domains.max()) + 1

    def history_size(self, lags: int, n: int) -> int:
        """The numbers in a window's history: `n` for each lag, and every step's covariates."""
        return lags * n + (lags + 1) * self.covariates.shape[1]

    def windows(self, ends: Any, lags: int) -> Windows:
        rows = ends - np.arange(lags + 1)[:, None]
        return windows_of(Rows(self.values[rows], self.covariates[rows], self.domains[ends]))


def windows_of(cut: Rows) -> Windows:
    """From values and covariates as `[lag, row, variable]`."""
    steps, rows, count = cut.covariates.shape
    covariates = cut.covariates.swapaxes(1, 2).reshape(steps * count, rows)
    return Windows(cut.values.swapaxes(1, 2), covariates, cut.domains)


def find_runs(usable: np.ndarray, sequences: np.ndarray, domains: np.ndarray | None) -> np.ndarray:
    """Number the unbroken runs of usable rows within one sequence and domain; other rows get -1."""
    breaks = (sequences[1:] != sequences[:-1]) | ~usable[:-1]
    if domains is not None:
        breaks |= domains[1:] != domains[:-1]
    return np.where(usable, np.concatenate([[0], np.cumsum(breaks)]), -1)


def window_ends(runs: np.ndarray, lags: int) -> np.ndarray:
    """The rows that have `lags` earlier rows in their own run."""
    ends = np.arange(lags, len(runs))
    return ends[(runs[ends] >= 0) & (runs[ends] == runs[ends - lags])]


def spread(items: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the items, in order. Not a stride, which could lock onto a period."""
    if len(items) <= most:
        return items
    return items[np.sort(np.random.default_rng(0).choice(len(items), most, replace=False))]
