"""Linear predictors of the next row, which are iterated to look further ahead."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from undercause.data.windows import spread

COMPONENTS_MOST, COVARIATE_LAGS = 64, 2
PENALTIES = np.geomspace(1e-3, 1e3, 13)
SPARSE_LAGS, SPARSE_PENALTY = (1, 2, 4, 8, 16), 30.0
OWN_ORDER, SHARED_ORDERS = 16, (128, 400)
ROWS_PER_LAG = 10
CELLS_MOST = 4_000_000

Series = Float[np.ndarray, "row origin variable"]


@dataclass(frozen=True)
class Predictor:
    """`x_t = Σₗ aₗ ⊙ x_{t−l} + W (B x_{t−l} for l in lags, u_t … u_{t−2}, 1)`.

    `own` is `a`, oldest first. Without `lags`, each channel goes by its own past alone.
    """

    own: Float[np.ndarray, "lag channel_or_1"]
    lags: tuple[int, ...] = ()
    basis: Float[np.ndarray, "channel component"] | None = None
    weights: Float[np.ndarray, "feature channel"] | None = None

    @property
    def reach(self) -> int:
        return max((len(self.own), *self.lags))

    def forecast(self, past: Series, covariates: Series, limits: np.ndarray) -> Series:
        """The `covariates` begin two rows before the first step. Steps stay within the `limits`,
        as stretched to the last row, since a fitted recursion can diverge."""
        reach, steps = self.reach, len(covariates) - COVARIATE_LAGS
        x = np.concatenate([past[-reach:], np.empty((steps, *past.shape[1:]))])
        margin = (limits[1] - limits[0]) / 4
        low, high = (
            np.minimum(limits[0], past[-1]) - margin,
            np.maximum(limits[1], past[-1]) + margin,
        )
        for step in range(steps):
            recent = x[(now := reach + step) - len(self.own) : now]
            if self.own.shape[1] == 1:
                mean = (self.own.T @ recent.reshape(len(recent), -1)).reshape(x[0].shape)
            else:
                mean = np.einsum("lc,loc->oc", self.own, recent)
            if self.basis is not None and self.weights is not None:
                inputs = covariates[step : step + COVARIATE_LAGS + 1]
                mean += features(x[now - np.array(self.lags)] @ self.basis, inputs) @ self.weights
            x[now] = mean.clip(low, high)
        return x[reach:]


def features(components: Series, covariates: Series) -> np.ndarray:
    return np.concatenate([*components, *covariates, np.ones((components.shape[1], 1))], axis=1)


@dataclass(frozen=True)
class Record:
    """Complete rows to learn from. `since` counts the earlier rows of each one's run, and is −1
    outside any. Each fit below gives a predictor without each `fold`, and last one from all."""

    x: Float[np.ndarray, "row channel"]
    covariates: Float[np.ndarray, "row covariate"]
    since: np.ndarray
    fold: np.ndarray

    @property
    def folds(self) -> range:
        return range(self.fold.max() + 1)

    def rows(self, ends: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Offsets × ends. A run's first row stands in for those before it."""
        return np.minimum(ends + np.maximum(offsets[:, None], -self.since[ends]), len(self.x) - 1)

    def past(self, ends: np.ndarray, reach: int) -> Series:
        return self.x[self.rows(ends, np.arange(-reach, 0))]

    def inputs(self, ends: np.ndarray, steps: int) -> Series:
        return self.covariates[self.rows(ends, np.arange(-COVARIATE_LAGS, steps))]

    def ends(self, reach: int, most: int) -> list[np.ndarray]:
        ends = spread(np.flatnonzero(self.since >= reach), most)
        return [ends[self.fold[ends] == fold] for fold in self.folds]


def candidates(record: Record, reach_most: int) -> Iterator[list[Predictor]]:
    """Persistence, a ridge VAR(2), and then those with longer memories that the runs allow."""
    x, count = record.x[spread(np.flatnonzero(record.since >= 0), 500)], len(record.folds) + 1
    basis = np.eye(width) if (width := x.shape[1]) <= COMPONENTS_MOST else _components(x)

    def allows(reach: int) -> bool:
        return reach <= reach_most and (record.since >= reach).sum() >= ROWS_PER_LAG * reach

    yield [Predictor(np.ones((1, 1)))] * count
    yield _across(record, basis, (1, 2), 0.0, PENALTIES)
    if allows(OWN_ORDER):
        yield _across(record, basis, SPARSE_LAGS, 1.0, np.array([SPARSE_PENALTY]))
        yield _own(record, OWN_ORDER, shared=False)
    for order in filter(allows, SHARED_ORDERS):
        yield _own(record, order, shared=True)


def _components(x: np.ndarray) -> np.ndarray:
    return np.linalg.svd(x, full_matrices=False)[2][:COMPONENTS_MOST].T


def _without_each(parts: list[np.ndarray]) -> list[np.ndarray]:
    total = np.sum(parts, axis=0)
    return [*(total - part for part in parts), total]


def _across(
    record: Record, basis: np.ndarray, lags: tuple[int, ...], carry: float, penalties: np.ndarray
) -> list[Predictor]:
    """Ridge regression on all channels, which shrinks towards `carry` times the last row."""
    grams, moments, most = [], [], int(np.clip(CELLS_MOST // record.x.shape[1], 2_000, 20_000))
    codes = record.x @ basis
    for ends in record.ends(min(2, record.since.max()), most):
        design = features(codes[record.rows(ends, -np.array(lags))], record.inputs(ends, 1))
        grams.append(design.T @ design)
        moments.append(design.T @ (record.x[ends] - carry * record.x[ends - 1]))
    pairs, eye = (
        list(zip(*map(_without_each, (grams, moments)), strict=True)),
        np.eye(len(grams[0])),
    )
    losses = np.zeros(len(penalties))
    for (gram, moment), own_gram, own_moment in zip(pairs, grams, moments, strict=False):
        for place, penalty in enumerate(penalties if len(penalties) > 1 else ()):
            weights = np.linalg.solve(gram + penalty * eye, moment @ basis)
            losses[place] += (weights * (own_gram @ weights - 2 * own_moment @ basis)).sum()
    ridge, own = penalties[losses.argmin()] * eye, np.full((1, 1), carry)
    return [Predictor(own, lags, basis, np.linalg.solve(g + ridge, m)) for g, m in pairs]


def _own(record: Record, order: int, *, shared: bool) -> list[Predictor]:
    """Each channel on its own past. A long one has the same weights for all, as DLinear has."""
    width, grams = record.x.shape[1], []
    for ends in record.ends(order, max(CELLS_MOST // width // order, 20 * order // width**shared)):
        windows = record.x[record.rows(ends, np.arange(-order, 1))]
        windows = windows.reshape(1, order + 1, -1) if shared else windows.transpose(2, 0, 1).copy()
        grams.append(windows @ windows.mT)
    ridge = 1e-3 * np.eye(order)
    solved = (np.linalg.solve(g[:, :-1, :-1] + ridge, g[:, :-1, -1:]) for g in _without_each(grams))
    return [Predictor(weights[..., 0].T) for weights in solved]
