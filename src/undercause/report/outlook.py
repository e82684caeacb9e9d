"""The monitor's score over time, and a forecast beside what then happened."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from undercause.data.container import Data
from undercause.report import chart, traces

EVENTS_MOST, CHANNELS_MOST = 8, 6


class Alarms(NamedTuple):
    """Of the first rows of some data. `events` are the longest of so many, in their order."""

    scores: np.ndarray
    threshold: float
    events: pd.DataFrame
    total: int

    @property
    def share(self) -> float:
        return float(np.mean(self.scores[~np.isnan(self.scores)] > self.threshold))


class Preview(NamedTuple):
    """`actual` has the `rows`, whose last are forecast. `bands` are low, mean and high."""

    rows: slice
    actual: pd.DataFrame
    bands: np.ndarray


def alarms(found: Alarms, data: Data) -> chart.Chart:
    x, kind = traces.clock(data, slice(0, len(found.scores)))
    top = 4 * found.threshold

    def draw(ax: Axes) -> None:
        at, shown = x, np.minimum(found.scores, top)[:, None]
        if len(x) > 2 * (buckets := traces.buckets_of(ax)):
            at, shown = traces.decimate(x, shown, buckets)
        ax.plot(at, shown[:, 0], color=chart.BLUE, lw=0.7)
        ax.axhline(found.threshold, color=chart.RED, lw=0.8, linestyle="--")
        for number, (start, end) in enumerate(found.events[["start", "end"]].to_numpy(), 1):
            ax.axvspan(x[start], x[end], color=chart.RED, alpha=0.18, linewidth=0.5)
            ax.text((x[start] + x[end]) / 2, 1.03 * top, str(number), ha="center", size=chart.SMALL)
        ax.set_ylim(0, 1.01 * top)
        ax.margins(x=0.004)
        chart.tidy(ax, "" if kind == "date" else kind, "score")
        traces.time_ticks(ax, kind)

    return chart.Chart(draw, chart.WIDE, 2.4, "The monitor's score over time")


def forecast(found: Preview, data: Data) -> chart.Chart:
    (x, kind), steps = traces.clock(data, found.rows), found.bands.shape[1]
    both = np.vstack([found.actual, *found.bands])
    low, high = np.fmin.reduce(both), np.fmax.reduce(both)

    def draw(ax: Axes) -> None:
        for lane, actual in enumerate(found.actual.to_numpy().T):
            below, mean, above = traces.in_lane(found.bands[..., lane], lane, low[lane], high[lane])
            ax.fill_between(x[-steps:], below, above, color=chart.SKY, alpha=0.35, linewidth=0)
            ax.plot(x[-steps:], mean, color=chart.BLUE, lw=1.3)
            ax.plot(x, traces.in_lane(actual, lane, low[lane], high[lane]), color=chart.INK, lw=0.7)
        traces.lanes(ax, list(found.actual.columns), "" if kind == "date" else kind)
        traces.ranges(ax, low, high)
        ax.axvline(x[-steps - 1], color=chart.GREY, lw=0.6)
        ax.margins(x=0.004)
        traces.time_ticks(ax, kind)

    return chart.Chart(draw, chart.WIDE, 0.65 * len(low) + 0.7, "A forecast with its interval")
