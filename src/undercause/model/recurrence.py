"""Solve `row = step(earlier rows)` along a recording, many rows at a time."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from undercause.data.mapped import slices
from undercause.data.windows import Rows

TOLERANCE = 1e-9
SIDE_BY_SIDE, SHORTEST, SWEEPS_AT_A_LENGTH = 200, 48, 3


class Recurrence(NamedTuple):
    """Each of the `ends` follows from the `lags` steps before it."""

    rows: Rows
    ends: np.ndarray
    lags: int

    def solve(
        self, step: Callable[[np.ndarray], np.ndarray], values: np.ndarray, moved: np.ndarray
    ) -> None:
        """Mend `values` in place, which were a solution until the `moved` rows or their inputs
        changed. `step` gives the values of some ends, from those that stand before them.

        This is multiple shooting. Runs are cut into stretches that advance side by side, and a row
        is taken again whenever its past has changed. Most systems forget a wrong start within a few
        sweeps. For those that do not, the stretches grow until each is a whole run.
        """
        ends, history = self.ends, self.rows.history(self.ends, self.lags)
        places = (ends - self.rows.starts[ends]) // self.rows.stride * bool(self.lags)
        changed, taken, clock = np.where(moved, 1, 0), np.zeros(len(ends), int), count(2)

        def stale(which: np.ndarray | slice) -> np.ndarray:
            return changed[history[:, which]].max(axis=0) > taken[which]

        for sweep in count():
            if not stale(slice(None)).any():
                return
            length = max(SHORTEST, len(ends) // SIDE_BY_SIDE) * 4 ** (sweep // SWEEPS_AT_A_LENGTH)
            order = np.argsort(turns := places % length, kind="stable")
            for group in np.split(order, np.flatnonzero(np.diff(turns[order])) + 1):
                group = group[stale(group)]
                for part in slices(len(group), 256):
                    own, time = ends[group[part]], next(clock)
                    new = step(own)
                    differs = np.abs(new - values[own]) > TOLERANCE
                    values[own] = np.where(differs, new, values[own])
                    changed[own[differs.any(axis=1)]] = taken[group[part]] = time
