"""Scores for rows as they arrive. All that is kept of the past is a few rows and some averages."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from undercause.data.channels import EMPTY
from undercause.data.windows import Rows, find_runs, has_cells, window_ends
from undercause.model.fitted import Model
from undercause.monitoring.charts import MEMORY, Chart, moving_average
from undercause.monitoring.stacks import stacks_of
from undercause.monitoring.watch import FARTHEST, Watch, own_noises

LOUDEST = 1e4  # Larger squares would linger in the averages, and be blamed for the next fault too.
CLEAR, FAVOUR, FAINTEST = 5.0, 0.25, 0.1


class Arrivals(NamedTuple):
    """`x` is as `watched` gives it. A row is `fresh` where a sequence or a domain begins."""

    x: Float[np.ndarray, "row variable"]
    domains: np.ndarray
    fresh: np.ndarray


class Scores(NamedTuple):
    """A score of 2 is as rare as one normal row in 100, and NaN is no score.

    A `cause` numbers the variables and then the believed latents. `levels` are the variables'
    deviations from the usual, and `moves` the excess of their squares.
    """

    score: Float[np.ndarray, " row"]
    cause: np.ndarray
    moves: Float[np.ndarray, "row variable"]
    levels: Float[np.ndarray, "row variable"]


class Reading(NamedTuple):
    """Of one chart. Its `suspect` has the largest `excess` of squares, this `share` of them all."""

    log_share: np.ndarray
    suspect: np.ndarray
    excess: np.ndarray
    share: np.ndarray


@dataclass
class Scorer:
    model: Model
    watch: Watch
    tail: Arrivals | None = None
    means: dict[int, np.ndarray] = field(default_factory=dict)

    def scores(self, new: Arrivals, offsets: np.ndarray) -> Scores:
        """`offsets` are taken off the variables first."""
        model, watch, count = self.model, self.watch, len(new.x)
        tail = self.tail or (part[:0] for part in new)
        known = Arrivals(*map(np.concatenate, zip(tail, new, strict=True)))
        first, x = len(known.x) - count, known.x - offsets
        self.tail = Arrivals(*(part[max(len(x) - model.reach, 0) :].copy() for part in known))
        width, sequences = x.shape[1] - len(model.auxiliary.covariates), np.cumsum(known.fresh)

        def scorable(usable: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray]:
            """The new rows with so many usable ones before them, and which begin afresh."""
            ends = window_ends(find_runs(usable, sequences, None), lags)
            ends = ends[ends >= first]
            return ends, known.fresh[ends - lags]

        readings, (moves, levels) = np.full((2, 4, count), np.nan), np.zeros((2, *new.x.shape))
        ends, fresh = scorable(has_cells(x[:, :width]), lags := watch.stacks.lags)
        if len(own := ends - first):
            plain, white = watch.stacks.deviations(stacks_of(x, ends, lags), known.domains[ends])
            blame, distances = watch.stacks.blame(white), (white**2).sum(axis=(1, 2))
            found = self._read(watch.channels, distances, white[:, -1], blame, fresh)
            # Breaking the relations counts too, but less than being far from the usual level.
            breaks = np.minimum(blame, CLEAR**2) * (np.arange(x.shape[1]) == found.suspect[:, None])
            readings[0][:, own], levels[own] = found, plain[:, -1]
            moves[own] = np.maximum(plain[:, -1] ** 2, breaks) - 1
        if watch.latents is not None:
            cells = self._modelled(x[:, :width])
            ends, fresh = scorable(has_cells(cells) & ~np.isnan(x[:, width:]).any(1), model.reach)
            if len(own := ends - first):
                noise = self._noises(Rows(cells, x[:, width:], known.domains, model.stride), ends)
                distances = (noise**2).sum(axis=1)
                readings[1][:, own] = self._read(watch.latents, distances, noise, noise**2, fresh)

        channels, latents = (Reading(*own) for own in readings)
        least = np.fmin(channels.log_share, latents.log_share)
        least += np.log(2 - np.exp(least)) * ~np.isnan(latents.log_share)  # Šidák's correction
        # A mechanism's fault shows in one latent and many channels, and a sensor's the other way.
        # The channels' model is linear and blurs that, so a near tie goes to the latent.
        hit = latents.excess > np.maximum(CLEAR, FAINTEST * channels.excess)
        hit &= latents.share + FAVOUR > channels.share
        cause = np.where(hit, x.shape[1] + latents.suspect, np.nan_to_num(channels.suspect))
        return Scores(np.abs(least) / np.log(10), cause.astype(int), moves, levels)

    def _read(
        self,
        chart: Chart,
        distances: np.ndarray,
        innovations: np.ndarray,
        blame: np.ndarray,
        fresh: np.ndarray,
    ) -> Reading:
        """An excess is the row's own or the average's, whichever is larger against its noise."""
        pooled, total = chart.pooled(innovations), (innovations**2).sum(axis=1, keepdims=True)
        excess = np.hstack([total - chart.usual, blame - 1])
        both = np.hstack([pooled, excess * LOUDEST / np.maximum(total, LOUDEST)])
        key = int(chart is self.watch.latents)
        means = moving_average(both, fresh, self.means.get(key, 0.0))
        self.means[key] = means[-1].copy()
        excess = np.maximum(excess, means[:, pooled.shape[1] :] * np.sqrt(2 * MEMORY - 1))
        if key:  # A latent's noise has a sign, so its average shows an offset sooner.
            shifts = (2 * MEMORY - 1) * means[:, 1 : pooled.shape[1]] ** 2 - 1
            excess = np.maximum(excess, np.column_stack([shifts.sum(axis=1), shifts]))
        top = excess[:, 1:].max(axis=1)
        return Reading(
            chart.log_share(distances, means[:, : pooled.shape[1]]),
            excess[:, 1:].argmax(axis=1),
            top,
            top / np.maximum(excess.max(axis=1), 1e-30),
        )

    def _modelled(self, x: np.ndarray) -> np.ndarray:
        channels = self.model.observation.channels
        cells = x[:, np.cumsum(channels.source != EMPTY)[channels.kept] - 1]
        whole = channels.tolerant | ~np.isnan(cells).any(axis=1, keepdims=True)
        return np.where(whole, cells, np.nan)

    def _noises(self, rows: Rows, ends: np.ndarray) -> np.ndarray:
        model, watch = self.model, self.watch
        with np.errstate(over="ignore", invalid="ignore"):
            noise = own_noises(model, rows._replace(values=model.encode(rows.values)), ends)
        noise = np.where(np.abs(noise) < FARTHEST, noise, FARTHEST)[:, watch.believed]
        return (noise - watch.centre) / watch.spread
