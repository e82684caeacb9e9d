"""The latents themselves, each in a lane of its own: over time, or by domain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from undercause.data.container import Data
from undercause.report import chart

BUCKETS_PER_INCH = 80
CLOSE_UP = 300
SPANS_MOST = 60


def lanes(ax: Axes, names: Sequence[object], x: str) -> None:
    """Lane i is centred on −i, and is one unit high."""
    ax.set_yticks(-np.arange(len(names)), chart.labels(names, 18))
    ax.set_ylim(0.5 - len(names), 0.5)
    chart.tidy(ax, x, spines=("bottom",))
    ax.tick_params(axis="y", length=0)


def in_lane(values: np.ndarray, lane: int, low: float, high: float) -> np.ndarray:
    return 0.86 * (values - (low + high) / 2) / max(high - low, 1e-9) - lane


def _height(count: int) -> float:
    return count * float(np.clip(4 / count, 0.3, 1.0)) + 0.7


def _inches(ax: Axes) -> float:
    return max(ax.bbox.width / ax.figure.dpi, 1.0)


def buckets_of(ax: Axes) -> int:
    return int(BUCKETS_PER_INCH * _inches(ax))


def ranges(ax: Axes, low: np.ndarray, high: np.ndarray) -> None:
    """Each lane has its own scale, so each says what it spans."""
    place = ax.get_yaxis_transform()
    for lane, ends in enumerate(zip(low, high, strict=True)):
        for end, offset, align in zip(ends, (-0.43, 0.43), ("bottom", "top"), strict=True):
            text = (
                f" {end:{'z.1f' if abs(end) < 100 and ends[1] - ends[0] > 0.5 else '.3g'}}".replace(
                    "-", "−"
                )
            )
            text = text if np.isfinite(end) else ""
            ax.text(
                1, offset - lane, text, transform=place, va=align, fontsize=6.5, color=chart.GREY
            )


def decimate(x: np.ndarray, values: np.ndarray, buckets: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's lowest and highest value in equal spans of `x`; NaN where a span is empty."""
    edges = np.linspace(x[0], x[-1], buckets + 1)
    starts = np.searchsorted(x, edges[:-1])
    counts = np.diff(starts, append=len(x))
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    # Taken in the order in which they come, a smooth curve stays smooth.
    falling = values[starts] > values[starts + counts - 1]
    pairs = np.stack([np.where(falling, high, low), np.where(falling, low, high)], axis=1)
    pairs[counts == 0] = np.nan
    at = np.column_stack([edges[:-1], edges[1:]]) @ [[0.75, 0.25], [0.25, 0.75]]
    return at.ravel(), pairs.reshape(-1, values.shape[1])


def clock(data: Data, rows: slice) -> tuple[np.ndarray, str]:
    """The data's own time if it only runs forward, and otherwise the row numbers."""
    if data.times is not None and data.times.dtype.kind in "Miuf":
        times, dated = data.times[rows], data.times.dtype.kind == "M"
        x = np.asarray(dates.date2num(times) if dated else times, dtype=float)
        if (np.diff(x) > 0).all():
            return x, "date" if dated else "time"
    return np.arange(*rows.indices(len(data)), dtype=float), "row"


def _starts(*columns: np.ndarray | None) -> np.ndarray:
    """The rows at which any of these labels changes."""
    changed = [column[1:] != column[:-1] for column in columns if column is not None]
    return np.flatnonzero(np.any(changed, axis=0)) + 1


def close_up(latents: pd.DataFrame, data: Data, length: int = CLOSE_UP) -> slice:
    """The middle of the longest unbroken run of complete rows."""
    complete = latents.notna().all(axis=1).to_numpy()
    edges = np.r_[0, _starts(data.sequences, data.domains, complete), len(data)]
    longest = (np.diff(edges) * complete[edges[:-1]]).argmax()
    start, stop = int(edges[longest]), int(edges[longest + 1])
    start += max(0, (stop - start - length) // 2)
    return slice(start, min(stop, start + length))


def over_time(
    latents: pd.DataFrame,
    data: Data,
    rows: slice = slice(None),
    faint: Sequence[str] = (),
    regimes: np.ndarray | None = None,
) -> chart.Chart:
    values, (x, kind) = latents.to_numpy()[rows], clock(data, rows)
    domains = None if data.domains is None else data.domains[rows]
    breaks = _starts(data.sequences[rows], domains)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)

    def draw(ax: Axes) -> None:
        buckets = buckets_of(ax)
        if len(x) > 2 * buckets:
            at, shown = decimate(x, values, buckets)
        else:
            at, shown = np.insert(x, breaks, np.nan), np.insert(values, breaks, np.nan, axis=0)
        width = 1.5 if len(x) > 30 * buckets else 0.9  # Wide enough to close up into a band.
        for lane, column in enumerate(shown.T):
            y = in_lane(column, lane, low[lane], high[lane])
            gaps = np.isnan(np.r_[np.nan, y, np.nan])
            alone = gaps[:-2] & gaps[2:] & ~gaps[1:-1]  # A line would not show these.
            colour = chart.GREY if latents.columns[lane] in faint else chart.BLUE
            ax.plot(at, y, ".-", color=colour, lw=width, markersize=2, markevery=alone.tolist())
        lanes(ax, list(latents.columns), "" if kind == "date" else kind)
        ranges(ax, low, high)
        ax.margins(x=0.004)
        time_ticks(ax, kind)
        if len(breaks) <= SPANS_MOST:
            ax.vlines(x[breaks], *ax.get_ylim(), color=chart.GREY, linewidth=0.5, zorder=1)
        if domains is not None:
            _shade_domains(ax, x, domains, shaded=regimes is None)
        if regimes is not None:
            _band_regimes(ax, x, regimes[rows])

    height = _height(values.shape[1]) + 0.45 * (regimes is not None)
    return chart.Chart(draw, chart.WIDE, height, "Each variable over time")


def _band_regimes(ax: Axes, x: np.ndarray, regimes: np.ndarray) -> None:
    """Behind the lanes. Where rows crowd together, a band has the regime of its middle row."""
    edges = np.linspace(x[0], x[-1], int(3 * BUCKETS_PER_INCH * _inches(ax)))
    own = regimes[np.searchsorted(x, (edges[1:] + edges[:-1]) / 2).clip(0, len(x) - 1)]
    starts, handles = np.r_[0, _starts(own)], []
    spans = np.column_stack([edges[starts], np.diff(np.r_[edges[starts], x[-1]])])
    for regime in np.unique(regimes):
        style: dict[str, Any] = {
            "facecolor": chart.band_colour(regime),
            "alpha": 0.4,
            "linewidth": 0,
        }
        own_spans = spans[own[starts] == regime].tolist()
        ax.broken_barh(own_spans, (0, 1), transform=ax.get_xaxis_transform(), zorder=0, **style)
        handles.append(Patch(label=str(regime), **style))
    ax.legend(
        handles=[Patch(visible=False, label="regime"), *handles],
        loc="upper center",
        bbox_to_anchor=(0.5, -0.42 / (ax.figure.bbox.height / ax.figure.dpi - 1)),
        ncols=int(1.6 * _inches(ax)),
        fontsize=chart.SMALL,
        frameon=False,
        columnspacing=1,
        handletextpad=0.3,
    )


def time_ticks(ax: Axes, kind: str) -> None:
    most = max(3, int(_inches(ax)))
    if kind == "date":
        locator = dates.AutoDateLocator(minticks=2, maxticks=most + 2)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return
    ax.xaxis.set_major_locator(ticker.MaxNLocator(most, steps=[1, 2, 5], integer=kind == "row"))
    if kind == "row":
        ax.xaxis.set_major_formatter("{x:,.0f}")


def _shade_domains(ax: Axes, x: np.ndarray, domains: np.ndarray, *, shaded: bool) -> None:
    """Shade every other stay in a domain, and name those that are wide enough."""
    starts = np.r_[0, _starts(domains)]
    if len(starts) > SPANS_MOST or len(x) < 2:
        return
    edges, place = np.r_[x[starts], x[-1]], ax.get_xaxis_transform()
    letters = np.diff(edges) / (x[-1] - x[0]) * _inches(ax) / chart.LETTER
    for i, start in enumerate(starts):
        if i % 2 and shaded:
            ax.axvspan(edges[i], edges[i + 1], color=chart.PALE, linewidth=0, zorder=0)
        if letters[i] >= min(len(str(domains[start])), 7) + 0.5:
            name, middle = (
                chart.labels([domains[start]], int(letters[i]))[0],
                edges[i : i + 2].mean(),
            )
            ax.text(
                middle, 1.005, name, transform=place, ha="center", va="bottom", fontsize=chart.SMALL
            )


def by_domain(latents: pd.DataFrame, domains: np.ndarray) -> chart.Chart:
    """For rows that are not time: each domain's median, middle half and whole range."""
    spread = latents.groupby(domains).quantile(np.array([0, 0.25, 0.5, 0.75, 1]))
    order = chart.in_natural_order(list(spread.index.unique(0)))
    names = chart.labels(spread.index.unique(0)[order], 16)
    levels = spread.to_numpy().reshape(len(names), 5, -1)[order]
    low, high = np.fmin.reduce(levels[:, 0]), np.fmax.reduce(levels[:, -1])

    def draw(ax: Axes) -> None:
        x, pitch = np.arange(len(names)), _inches(ax) / len(names)
        box = float(np.clip(0.55 * 72 * pitch, 0.8, 14))
        for lane in range(levels.shape[2]):
            y = in_lane(levels[..., lane], lane, low[lane], high[lane]).T
            if lane % 2:
                ax.axhspan(-lane - 0.5, -lane + 0.5, color=chart.PALE, linewidth=0, zorder=0)
            _bars(ax, x, y[0], y[4], chart.GREY, 0.6)
            _bars(ax, x, y[1], y[3], chart.SKY, box)
            ax.plot(x, y[2], "_", color=chart.BLUE, markersize=box, markeredgewidth=1.4)
        lanes(ax, list(latents.columns), "domain")
        ranges(ax, low, high)
        upright = chart.room(names) > max(pitch - 0.05, 0.21)
        every = int(np.ceil((0.14 if upright else chart.room(names) + 0.05) / pitch))
        turned = {"rotation": 90, "ha": "right", "va": "center", "rotation_mode": "anchor"}
        ax.set_xticks(x[::every], names[::every])
        for text in ax.get_xticklabels() if upright else ():
            text.set(**turned)
        ax.set_xlim(-0.7, len(names) - 0.3)

    height = _height(levels.shape[2]) + chart.room(names)
    return chart.Chart(draw, chart.WIDE, height, "Each variable in each domain")


def _bars(ax: Axes, x: np.ndarray, low: np.ndarray, high: np.ndarray, c: str, width: float) -> None:
    """Upright bars as one broken line, which is far smaller on a page than a line each."""
    y = np.column_stack([low, high, np.full(len(x), np.nan)]).ravel()
    ax.plot(np.repeat(x, 3), y, color=c, linewidth=width, solid_capstyle="butt")
