"""What differs between a condition and a baseline, variable by variable.

A variable's level moves whenever one of its causes does. Its mechanism, which is how it follows
those causes, and its noise change only if it is itself hit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from undercause.data.windows import stretches_of
from undercause.diagnostics.intervals import Error, Influence, error_of_difference, jackknifed

ASPECTS = ("level", "noise", "mechanism")
LEVEL = 0.05
ROWS_MOST, ROWS_FEWEST, ROWS_PER_INPUT = 30_000, 8, 10
KNOTS, BENT_MOST = (0.2, 0.5, 0.8), 8
OUTLIER = 5.0  # standard deviations

Inputs = list[tuple[int, int]]  # Each a lag and a column.


class Estimate(NamedTuple):
    """`choices` is how many estimates this was the clearest of, and `through` its input."""

    change: float = np.nan
    variance: float = np.nan
    freedom: float = 1.0
    choices: int = 1
    through: tuple[int, int] | None = None

    def tested(self) -> tuple[float, float, float, float]:
        """The change, the ends of its interval and its p-value, which pay for the choice."""
        error = np.sqrt(self.variance) + 1e-12 * abs(self.change) + 1e-300
        reach = error * stats.t.isf(LEVEL / 2 / self.choices, self.freedom)
        p_value = 2 * self.choices * stats.t.sf(abs(self.change) / error, self.freedom)
        return self.change, self.change - reach, self.change + reach, np.minimum(p_value, 1.0)


class Mechanism(NamedTuple):
    """`size` is the log-likelihood a row that is gained if the two groups may differ."""

    noise: Estimate = Estimate()
    mechanism: Estimate = Estimate()
    size: float = np.nan


@dataclass(frozen=True)
class Comparison:
    """`values` is rows × columns, with NaN where missing. `places` counts the rows before each in
    its own run, and `groups` are the rows of the baseline and of the condition."""

    values: np.ndarray
    sequences: np.ndarray
    places: np.ndarray
    stride: int
    groups: tuple[np.ndarray, np.ndarray]

    def level(self, column: int) -> Estimate:
        groups = [rows[~np.isnan(self.values[rows, column])] for rows in self.groups]
        if min(map(len, groups)) < 2:
            return Estimate()
        own = [self.values[rows, column].astype(float) for rows in groups]
        terms = [sign * (y - y.mean())[None] / len(y) for sign, y in zip((-1, 1), own, strict=True)]
        variance, freedom = self._error(terms, groups)
        return Estimate(own[1].mean() - own[0].mean(), variance[0], freedom[0])

    def mechanism(self, column: int, inputs: Inputs) -> Mechanism:
        """A regression with a shared curve in each input, and an offset and slopes that the
        condition adds. The most important `inputs` come first."""
        reach = max((lag for lag, _ in inputs), default=0) * self.stride
        groups = [
            stretches_of(rows[self.places[rows] >= reach], ROWS_MOST, 20) for rows in self.groups
        ]
        inputs = inputs[: min(map(len, groups)) // ROWS_PER_INPUT]
        lags, columns = np.array([(0, column), *inputs]).T
        cells = [self.values[rows[:, None] - self.stride * lags, columns] for rows in groups]
        whole = [~np.isnan(own).any(axis=1) for own in cells]
        groups, cells = (
            [own[kept] for own, kept in zip(each, whole, strict=True)] for each in (groups, cells)
        )
        if min(map(len, groups)) < max(ROWS_FEWEST, 3 * len(inputs)):
            return Mechanism()
        y, x = np.hsplit(np.vstack(cells).astype(float), [1])
        y, hit = y[:, 0] - y.mean(), np.arange(len(y)) >= len(groups[0])
        if not y.any():
            return Mechanism()
        sizes = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
        # The offset is taken where the two groups' inputs overlap most.
        x = (x - (x[hit].mean(axis=0) + x[~hit].mean(axis=0)) / 2) / sizes
        line = np.column_stack([np.ones(len(y)), x])
        bent = x[:, : min(BENT_MOST, min(map(len, groups)) // (5 * ROWS_PER_INPUT * len(KNOTS)))]
        curves = [np.sqrt((bent - knot) ** 2 + 0.25) for knot in np.quantile(bent, KNOTS, axis=0)]
        design = np.hstack([line * hit[:, None], line, *curves])
        gram, cross, count = design.T @ design, design.T @ y, line.shape[1]
        inverse = np.linalg.pinv(gram, 1e-10, hermitian=True)
        weights, pulls = inverse @ cross, inverse @ design.T
        free = np.maximum(1 - np.einsum("ir,ri->r", pulls, design), 0.01)
        errors = (y - design @ weights) / np.sqrt(free)

        limit = OUTLIER * np.where(hit, errors[hit].std(), errors[~hit].std())
        squares = np.minimum(errors**2, limit**2) + 1e-12 * y.var()
        before, after = squares[~hit].mean(), squares[hit].mean()
        relative = np.where(
            hit, (squares / after - 1) / hit.sum(), (1 - squares / before) / (~hit).sum()
        )
        apart = [
            jackknifed(errors[own], design[own], gram, self.sequences[rows])
            for own, rows in zip((~hit, hit), groups, strict=True)
        ]
        terms = np.vstack([relative / 2, pulls[:count] * np.concatenate(apart)])
        variance, freedom = self._error([terms[:, ~hit], terms[:, hit]], groups)
        noise = Estimate(np.log(after / before) / 2, variance[0], freedom[0])

        scores = np.abs(weights[:count]) / np.sqrt(variance[1:] + 1e-300)
        best = int(np.lexsort((-scores, stats.t.sf(scores, freedom[1:])))[0])
        unit = np.r_[1, sizes][best]
        change = weights[best] / unit, variance[1 + best] / unit**2, freedom[1 + best]
        mechanism = Estimate(*change, count, inputs[best - 1] if best else None)

        shared = np.linalg.pinv(gram[count:, count:], 1e-10, hermitian=True) @ cross[count:]
        pooled = np.mean((y - design[:, count:] @ shared) ** 2) + 1e-12 * y.var()
        left = [np.mean((errors**2 * free)[own]) + 1e-12 * y.var() for own in (~hit, hit)]
        gain = np.log(pooled / left) @ [(~hit).mean(), hit.mean()] / 2
        return Mechanism(noise, mechanism, float(gain - (count + 1) / (2 * len(y))))

    def _error(self, terms: list[Influence], groups: list[np.ndarray]) -> Error:
        return error_of_difference(terms, [self.sequences[rows] for rows in groups])


def compared(
    comparison: Comparison, names: Sequence[str], causes: Sequence[Sequence[Inputs]]
) -> pd.DataFrame:
    """Three rows for each of the first columns. `causes` has the sets of inputs that may be its
    causes, and the one counts under which it changes least."""
    rows, sizes = [], []
    for column, sets in enumerate(causes):
        tried = (comparison.mechanism(column, inputs) for inputs in sets)
        found = min(tried, key=lambda own: np.nan_to_num(own.size, nan=np.inf))
        sizes.append(found.size)
        for aspect, own in zip(ASPECTS, (comparison.level(column), *found[:2]), strict=True):
            through = ""
            if own.through:
                lag, source = own.through
                through = names[source] + f" at lag {lag}" * bool(lag)
            rows.append((names[column], aspect, *own.tested(), through))
    columns = ["variable", "aspect", "change", "low", "high", "p_value", "through"]
    ranks = np.argsort(np.argsort(-np.array(sizes), kind="stable")) + 1
    table = pd.DataFrame(rows, columns=columns).assign(rank=ranks.repeat(len(ASPECTS)))
    return table.sort_values("rank", kind="stable")
