"""Cut a recording into regimes: from many starts, for a number that is given or chosen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp
from scipy.stats import entropy
from sklearn.cluster import KMeans

from undercause.data.mapped import slices
from undercause.data.windows import Rows, block_means, spread
from undercause.methods.tdrl.additive import additive_prior, fit_additive
from undercause.methods.tdrl.linear import linear_innovations
from undercause.methods.tdrl.switching import PLACE_FLOOR, Regression, Segmentation, Switching
from undercause.model.chain import Chain
from undercause.model.fitted import ROW_CELLS
from undercause.nn.arrays import history_of, with_ones
from undercause.training.prepare import Choice
from undercause.training.progress import Tick
from undercause.training.recipe import TIE_ERRORS

ROWS_PER_INPUT = 10  # In each regime.
# A start clusters local noise levels over so many steps, and local means with this weight.
STARTS = ((20, 0.0), (20, 1.0), (100, 1.0), (8, 0.0), (50, 3.0), (20, 2.0))
FIRST_ROUNDS, ROUNDS_BETWEEN, LAST_ROUNDS = 6, 2, 6
LEAST_GAIN, MOST = 0.015, 12  # The gain is in nats for each independent row.
STRETCHES = 16
EVENNESS = 0.03


class Found(NamedTuple):
    """A `segmentation`, and the place in `Segmenter.models` of the model that gave it."""

    segmentation: Segmentation
    model: int


@dataclass(frozen=True)
class Segmenter:
    """`rows` are standardised latents. The `count` of regimes is None if it is to be chosen."""

    rows: Rows
    ends: np.ndarray
    lags: int
    count: int | None
    rng: np.random.Generator
    tick: Tick

    @cached_property
    def models(self) -> tuple[Switching, Switching]:
        """Of the latents; and of what one nonlinear mechanism leaves of them, since linear regimes
        would else imitate it. Both have the lags that the regimes have rows for."""
        rows, n = self.rows, self.rows.values.shape[1]
        room = len(self.ends) / (self.count or MOST) / ROWS_PER_INPUT // rows.history_size(1, n)
        windows = rows.windows(self.ends, int(np.clip(room, 1, self.lags)))
        y, x = windows.values[0].T.copy(), with_ones(history_of(windows)).T.copy()
        domains = [np.flatnonzero(windows.domains == own) for own in np.unique(windows.domains)]
        step = Regression(y, x, tuple(domains) if len(domains) > 1 else ())
        place, fresh = replace(step, x=x[:, -1:], floor=PLACE_FLOOR), np.diff(self.ends, prepend=-2)
        linear = Switching(step, place, fresh > 1, rows.stride)

        mask, (mean, log_scale) = (
            np.ones((n, rows.history_size(self.lags, n))),
            np.empty((2, *y.shape)),
        )
        start = additive_prior(mask, rows.n_domains, np.random.default_rng(0))
        for seen in self._halves:
            sample = rows.windows(spread(self.ends[seen], 20_000), self.lags)
            prior, others = fit_additive(start, sample, np.ones(n)), np.flatnonzero(~seen)
            for part in (others[own] for own in slices(len(others), ROW_CELLS)):
                found = prior.conditional(rows.windows(self.ends[part], self.lags))
                mean[part], log_scale[part] = np.array(found).mT
        noise = replace(step, y=(y - mean) * np.exp(-log_scale), log_det=-log_scale.sum(axis=1))
        return linear, replace(linear, step=noise)

    def best(self, starts: int = len(STARTS)) -> Found:
        """For the given count."""
        assert self.count
        paths = self._paths(2 * self.count, self.count, starts)
        return self._likeliest([self._refined(path[self.count]) for path in paths])

    def chosen(self) -> tuple[Choice, Found]:
        """The fewest regimes that no more of them beat at predicting unseen rows."""
        n = self.rows.values.shape[1]
        most = int(np.clip(len(self.ends) // (ROWS_PER_INPUT * n), 2, MOST))
        paths, best = self._paths(most, 1, len(STARTS) // 2), 1
        fits, scores = {}, {}
        for count in range(1, most + 1):
            tried = [path[count] for path in paths]
            fits[count] = found = self._refined(self._likeliest(tried))
            scores[count] = self._held_out(found)
            echo = 1 / max(1 - found.segmentation.levels, 1e-3)
            margin = LEAST_GAIN * echo * (count - best)
            pairs = zip(scores[count], scores[best], strict=True)
            if self._lasts(found) and all(_beats(a, b, margin) for a, b in pairs):
                best = count
        table = pd.DataFrame(
            [(*scores[k].mean(axis=1), fits[k].segmentation.chain.dwell.min()) for k in fits],
            pd.Index(fits, name="regimes"),
            ["held_out", "from_lasting", "shortest_dwell"],
        )
        table["held_out"] -= table["held_out"][1]
        note = "Chose regimes=1: no set of lasting regimes predicts unseen rows clearly better."
        if best > 1:
            more = "more add little" if best < most else "no more were tried"
            note = (
                f"Chose regimes={best}: they predict unseen rows better than one does, by "
                f"{table['held_out'][best]:.2f} in log-likelihood a row, and {more}."
            )
        return Choice(best, table, note), fits[best]

    def extended(self, found: Found, ends: np.ndarray) -> Segmentation:
        """To these `ends`, which hold this one's own. Only those are learned from."""
        if len(ends) == len(self.ends):
            return found.segmentation
        seen, probabilities = np.isin(ends, self.ends), np.zeros((len(ends), found[0].count))
        probabilities[seen] = found.segmentation.probabilities
        start = replace(found.segmentation, probabilities=probabilities, emissions=())
        return replace(self, ends=ends).models[found.model].refined(start, 3, seen)

    def reliability(self, labels: np.ndarray, count: int) -> np.ndarray:
        """For each regime, the correlation between where two fits find it that have each learned
        from one half of the rows, from new starts."""
        marks = []
        for seen in self._halves:
            half = replace(self, ends=self.ends[seen], count=count)
            own = half.extended(half.best(len(STARTS) // 2), self.ends).labels
            marks.append(own == partners(labels, own, count)[:, None])
        a, b = (own - own.mean(axis=1, keepdims=True) for own in marks)
        return (a * b).sum(axis=1) / np.sqrt((a**2).sum(axis=1) * (b**2).sum(axis=1) + 1e-12)

    def _paths(self, most: int, fewest: int, starts: int) -> list[dict[int, Found]]:
        """From each start, a segmentation for each count. Too many regimes seldom miss one, and
        joining them is a surer way down than a start at the right number."""
        paths = []
        for place, model in enumerate(self.models):
            for steps, weight in STARTS[: 1 if place else starts]:
                labels = self._clusters(most, steps, weight)
                path = [model.started(np.eye(most)[labels], FIRST_ROUNDS)]
                while path[-1].count > fewest:
                    path.append(model.with_one_less(path[-1], ROUNDS_BETWEEN))
                    self.tick(0)
                paths.append({found.count: Found(found, place) for found in path})
        return paths

    def _refined(self, found: Found) -> Found:
        return Found(self.models[found.model].refined(found.segmentation, LAST_ROUNDS), found.model)

    def _lasts(self, found: Found) -> bool:
        return self.models[found.model].lasts(found.segmentation)

    def _likeliest(self, tried: list[Found]) -> Found:
        """A near tie goes to the regimes with the most even shares, which say most about a row."""
        # What a mechanism leaves is of use only if that mechanism is nearly right.
        tried = [own for own in tried if not own.model or own.segmentation.levels < 0.5]
        tried = list(filter(self._lasts, tried)) or tried
        like = sorted(tried, key=lambda own: own.segmentation.levels)[len(tried) // 3].segmentation

        def merit(found: Found) -> float:
            evidence = self.models[found.model].evidence(found.segmentation, like).mean()
            return evidence + EVENNESS * entropy(found.segmentation.chain.shares)

        return max(tried, key=merit)

    @property
    def _halves(self) -> tuple[np.ndarray, np.ndarray]:
        first = np.arange(len(self.ends)) * STRETCHES // len(self.ends) % 2 == 0
        return first, ~first

    def _held_out(self, found: Found) -> np.ndarray:
        """Each step's log-likelihood under the regressions of the other half; and the part of it
        that is lost if regimes are drawn anew in each step, as a mere shape of the noise is.

        The rows within a step share their noise, so only one of them counts."""
        whole, model, stride = found.segmentation, self.models[found.model], self.rows.stride
        steps, scores = self.ends % stride == self.ends[0] % stride, []
        fresh = np.diff(self.ends[steps], prepend=-2 * stride) > stride
        for seen in self._halves:
            own = model.refined(whole, 1, seen)
            chain = Chain(np.linalg.matrix_power(own.chain.transitions, stride), own.chain.shares)
            evidence = chain.smoothed(rows := own.log_likelihoods(0.0)[steps], fresh).evidence
            scores.append([evidence, evidence - logsumexp(rows, axis=1, b=chain.shares)])
        return np.where(self._halves[0][steps], scores[1], scores[0])

    def _clusters(self, count: int, steps: int, weight: float) -> np.ndarray:
        windows = self.rows.windows(self.ends, self.lags)
        squares, z = linear_innovations(windows).T ** 2, windows.values[0].T
        z = (z - pd.DataFrame(z).groupby(windows.domains).transform("mean").to_numpy()) / z.std(0)
        span = min(steps * self.rows.stride, max(len(z) // (2 * count), 2))
        sizes, means = (uniform_filter1d(part, span, axis=0) for part in (squares, z))
        features = np.hstack([np.log(np.abs(sizes) + 1e-6) / 2, weight * means])
        clusters = KMeans(count, n_init=1, random_state=int(self.rng.integers(2**31)))
        return clusters.fit(spread(features, 4_000)).predict(features)


def _beats(better: np.ndarray, other: np.ndarray, margin: float) -> bool:
    gaps = block_means(better - other)
    return bool(gaps.mean() > max(margin, TIE_ERRORS * gaps.std() / np.sqrt(len(gaps) - 1)))


def partners(labels: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """For each regime of `labels`, the one of `others` that it is matched with."""
    table = np.bincount(labels * count + others, minlength=count**2).reshape(count, count)
    return linear_sum_assignment(-table)[1]


def overlap(labels: np.ndarray, others: np.ndarray) -> float:
    """The share of the rows on which two segmentations agree, after the best matching."""
    count = max(labels.max(), others.max()) + 1
    return float((partners(labels, others, count)[labels] == others).mean())
