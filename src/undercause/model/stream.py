"""A recording as a fitted model sees it, a chunk of rows at a time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from undercause.data.alignment import Aligned, align_covariates
from undercause.data.container import Data
from undercause.data.mapped import slices
from undercause.data.windows import (
    Rows,
    find_runs,
    first_rows,
    has_cells,
    window_ends,
    with_context,
)
from undercause.model.auxiliary import UNKNOWN
from undercause.model.fitted import Model
from undercause.model.naming import without_regimes


class Track(NamedTuple):
    """Consecutive steps of the chain of regimes: their `rows`, those that are `fresh` since a
    sequence begins there, and their `regimes` as far as those are known."""

    rows: np.ndarray
    fresh: np.ndarray
    regimes: np.ndarray


class Block(NamedTuple):
    """The recording's rows `own`. The arrays begin at its row `start`, with their history."""

    own: slice
    start: int
    rows: Rows
    runs: np.ndarray
    ends: np.ndarray  # The places in `rows` of the own rows that have a full history.
    track: Track  # Of all the own rows.

    @property
    def places(self) -> np.ndarray:
        """Of the `ends`, in the recording."""
        return self.start + self.ends

    def guessing(self, domains: np.ndarray) -> np.ndarray:
        """The rows' domains, with these of the recording's in place of those that are unknown."""
        known, guesses = self.rows.domains, domains[self.start : self.own.stop]
        return np.where(known == UNKNOWN, guesses, known)


class Stream:
    """What is odd about the data is warned of once, however many chunks or passes it takes."""

    def __init__(self, model: Model, data: Data) -> None:
        self.model, (self.data, self.regimes) = (
            model,
            without_regimes(model, model.auxiliary.relabelled(data)),
        )
        self.cells = model.observation.aligned(data, model.name)
        self._warned = False

    def values(
        self, history: int = 0, parts: Iterable[slice] = ()
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Each chunk's rows and their modelled channels, after `history` more rows."""
        channels, count, context = (
            self.model.observation.channels,
            len(self.data),
            self.model.context,
        )
        far_channels, far_rows = np.zeros(len(channels.names), dtype=bool), 0
        for own in parts or slices(count, self.cells.values.shape[1] * (2 * context + 1)):
            read = slice(start := max(own.start - history - context, 0), own.stop + context)
            values = self.cells[read]
            if (
                not self._warned
                and (far := channels.far(values[own.start - start : own.stop - start])).any()
            ):
                far_channels |= far.any(axis=0)
                far_rows += int(far.any(axis=1).sum())
            with np.errstate(over="ignore"):
                x = with_context(channels.standardise(values), self.data.sequences[read], context)
            yield own, x[max(own.start - history, 0) - start : own.stop - start]
        channels.warn_of_far(far_channels, far_rows, count)
        self._warned = True

    def modelled(self) -> np.ndarray:
        return np.concatenate([x for _, x in self.values()])

    def covariates(self) -> Aligned:
        auxiliary = self.model.auxiliary
        if not self._warned and auxiliary.bins is None:
            auxiliary.warn_of_unknown(self.data.domains)
        return align_covariates(
            self.data,
            auxiliary.covariates,
            named=auxiliary.covariates_named,
            units=self.model.observation.channels.units,
            warn=not self._warned,
        )

    def blocks(self, parts: Iterable[slice] = ()) -> Iterator[Block]:
        model, data, auxiliary = self.model, self.data, self.model.auxiliary
        given = self.covariates()
        far, first = np.zeros(len(auxiliary.covariates), dtype=bool), not self._warned
        for own, x in self.values(model.reach, parts):
            part = slice(own.stop - len(x), own.stop)
            covariates = auxiliary.scaled(given[part])
            far |= auxiliary.far(covariates) & first
            labels = None if data.domains is None else data.domains[part]
            usable = has_cells(x) & ~np.isnan(covariates).any(axis=1)
            runs = find_runs(usable, data.sequences[part], labels)
            domains, ends = (
                auxiliary.domain_index(labels, covariates),
                window_ends(runs, model.lags),
            )
            rows = Rows(x, covariates, domains, model.stride, first_rows(runs))
            places, sequences = np.arange(own.start, own.stop), data.sequences[own]
            fresh = (places == 0) | (sequences != data.sequences[places - 1])
            track = Track(places - part.start, fresh, self.regimes[own])
            yield Block(own, part.start, rows, runs, ends[ends >= own.start - part.start], track)
        auxiliary.warn_of_far(far)

    def whole(self) -> Block:
        """All rows at once."""
        (block,) = self.blocks([slice(0, len(self.data))])
        return block
