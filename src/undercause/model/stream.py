"""A recording as a fitted model sees it, a chunk of rows at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from undercause.data.alignment import align_covariates
from undercause.data.container import Data
from undercause.data.mapped import slices
from undercause.data.windows import Rows, find_runs, window_ends
from undercause.model.fitted import Model
from undercause.model.sides import UNKNOWN


class Block(NamedTuple):
    """The recording's rows `own`. The arrays begin at its row `start`, with their history."""

    own: slice
    start: int
    rows: Rows
    runs: np.ndarray
    ends: np.ndarray  # The places in `rows` of the own rows that have a full history.

    @property
    def places(self) -> np.ndarray:
        """Of the `ends`, in the recording."""
        return self.start + self.ends


class Stream:
    """What is odd about the data is warned of once, however many chunks or passes it takes."""

    def __init__(self, model: Model, data: Data) -> None:
        self._model, self._data = model, data
        self._values = model.aligned(data)
        self._warned = False

    def values(self, history: int = 0) -> Iterator[tuple[slice, np.ndarray]]:
        """Each chunk's rows and their channels in the user's units, after `history` more rows."""
        channels, count = self._model.channels, len(self._data)
        far_channels, far_rows = np.zeros(len(channels.names), dtype=bool), 0
        for own in slices(count, self._values.values.shape[1]):
            before = min(history, own.start)
            values = self._values[own.start - before : own.stop]
            if not self._warned and (far := channels.far(values[before:])).any():
                far_channels |= far.any(axis=0)
                far_rows += int(far.any(axis=1).sum())
            yield own, values
        channels.warn_of_far(far_channels, far_rows, count)
        self._warned = True

    def blocks(self) -> Iterator[Block]:
        model, data, sides = self._model, self._data, self._model.sides
        given = align_covariates(
            data, sides.covariates, named=sides.covariates_named, warn=not self._warned
        )
        if not self._warned and sides.bins is None:
            sides.warn_of_unknown(data.domains)
        for own, values in self.values(model.lags):
            part = slice(own.stop - len(values), own.stop)
            x, covariates = model.channels.standardise(values), sides.scaled(given[part])
            labels = None if data.domains is None else data.domains[part]
            usable = ~np.isnan(x[:, 0]) & ~np.isnan(covariates).any(axis=1)
            runs = find_runs(usable, data.sequences[part], labels)
            rows = Rows(x, covariates, sides.domains_of(labels, covariates, warn=False))
            yield Block(own, part.start, rows, runs, window_ends(runs, model.lags))

    def likeliest_domains(self) -> np.ndarray:
        """For each row of an unknown domain, the known one that best explains its whole run."""
        model, best = self._model, np.zeros(len(self._data), np.int16)
        since, carried = None, np.zeros(model.sides.n_domains)  # Of a run that may go on.
        for block in self.blocks():
            ends = block.ends[block.rows.domains[block.ends] == UNKNOWN]
            if not len(ends):
                since = None
                continue
            totals, owners = model.domain_totals(block.rows, block.runs, ends)
            places = block.start + ends
            first = places[np.searchsorted(owners, owners[-1])]
            if since is not None and places[0] == block.own.start:
                totals[0] += carried
                if best[since] != totals[0].argmax():
                    best[since : places[0]] = totals[0].argmax()
                first = first if owners[-1] else since
            best[places] = totals.argmax(axis=1)[owners]
            goes_on = model.lags and places[-1] == block.own.stop - 1
            since, carried = (first if goes_on else None), totals[-1]
        return best
