"""Small panels, one for each latent: where it shows on a head or a grid, and its spectrum."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from scipy.interpolate import RBFInterpolator, griddata
from scipy.signal import find_peaks, welch
from scipy.spatial import KDTree

from undercause.data.channels import Channels
from undercause.data.container import Data
from undercause.data.gaps import time_steps
from undercause.diagnostics.findings import Findings
from undercause.report import chart, traces

PANELS_MOST, COLUMNS, PLACES_FEWEST, PIXELS = 30, 5, 4, 48
SEGMENT, ROWS_FEWEST, ROWS_MOST = 1_024, 64, 200_000


def panels(
    names: Sequence[str], draw_one: Callable[[Axes, str], None], title: str, height: float
) -> chart.Chart:
    columns = min(len(names), COLUMNS)
    rows = -(-len(names) // columns)

    def draw(ax: Axes) -> None:
        ax.set_axis_off()
        for place, (name, label) in enumerate(zip(names, chart.labels(names, 14), strict=True)):
            row, column = divmod(place, columns)
            box = ((column + 0.06) / columns, 1 - (row + 0.86) / rows, 0.88 / columns, 0.72 / rows)
            (panel := ax.inset_axes(box)).set_title(label, fontsize=chart.TEXT, pad=2)
            draw_one(panel, name)

    return chart.Chart(draw, chart.WIDE * columns / COLUMNS, height * rows + 0.3, title)


def from_above(places: np.ndarray) -> np.ndarray:
    """Points on a head, by their angle from its top (the azimuthal equidistant projection)."""
    sphere = np.linalg.lstsq(
        np.column_stack([2 * places, np.ones(len(places))]), (places**2).sum(1)
    )
    x, y, z = (places - sphere[0][:3]).T
    angle, around = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
    return np.column_stack([np.cos(around), np.sin(around)]) * (angle / angle.max())[:, None]


def maps(findings: Findings, channels: Channels) -> chart.Chart | None:
    positions, table = findings.recording.positions, findings.diagnosis.latents
    loadings = findings.loadings[findings.loadings.index.isin(positions)]
    if findings.encoder == "none" or len(loadings) < PLACES_FEWEST:
        return None
    if len({channels.units.get(name) for name in loadings.index}) == 1:
        sizes = pd.Series(np.abs(channels.scale), channels.names)
        loadings = loadings.mul(sizes[loadings.index], axis=0)
    places = np.array([positions[name] for name in loadings.index])
    places, owner = np.unique(places.round(9), axis=0, return_inverse=True)
    if len(places) < PLACES_FEWEST or np.linalg.matrix_rank(places - places[0]) < 2:
        return None
    # Of several channels in one place, such as MEG's gradiometers, the one that moves most counts.
    most, least = loadings.groupby(owner).max(), loadings.groupby(owner).min()
    loadings = most.where(most > -least, least)
    head = places.shape[1] == 3
    places = from_above(places) if head else places
    low, high = (np.full(2, -1.05), np.full(2, 1.05)) if head else (places.min(0), places.max(0))
    pixels = np.stack(np.meshgrid(*np.linspace(low, high, PIXELS if head else 2 * PIXELS).T), -1)
    if head:
        values = RBFInterpolator(places, loadings, smoothing=1e-6)(pixels.reshape(-1, 2))
    else:
        values = griddata(places, loadings.to_numpy(), pixels.reshape(-1, 2), "nearest")
        near = (tree := KDTree(places)).query(places, 2)[0][:, 1].max()
        values[tree.query(pixels.reshape(-1, 2), p=np.inf)[0] > 0.6 * near] = np.nan
    images = dict(zip(loadings, values.T.reshape(-1, *pixels.shape[:2]), strict=True))

    def draw_one(ax: Axes, name: str) -> None:
        top = max(loadings[name].abs().max(), 1e-12)
        extent = (low[0], high[0], low[1], high[1])
        image = ax.imshow(
            images[name], "RdBu_r", vmin=-top, vmax=top, origin="lower", extent=extent
        )
        ax.set(xticks=[], yticks=[], facecolor=chart.PALE, frame_on=not head)
        if head:
            image.set_clip_path(ax.add_patch(Circle((0, 0), 1.05, fill=False, color=chart.GREY)))
            image.set_interpolation("bilinear")
            ax.plot([-0.15, 0, 0.15], [1.04, 1.2, 1.04], color=chart.GREY, lw=0.8)  # The nose.
            ax.plot(*places.T, ".", color=chart.INK, markersize=0.8)
            ax.set(xlim=(-1.1, 1.1), ylim=(-1.1, 1.22))

    best = table["reliability"].fillna(0).nlargest(PANELS_MOST).index
    return panels(
        list(table.index[table.index.isin(best)]), draw_one, "Where each latent shows", 1.6
    )


def spectra(latents: pd.DataFrame, data: Data, faint: Sequence[str]) -> chart.Chart | None:
    """Welch's, of the longest unbroken stretch, if the rows have a rate."""
    rows = traces.close_up(latents, data, ROWS_MOST)
    if (
        data.times is None
        or data.times.dtype.kind not in "Miuf"
        or rows.stop - rows.start < ROWS_FEWEST
    ):
        return None
    step, values = np.mean(time_steps(data.times[rows])), latents.iloc[rows, :PANELS_MOST]
    if not step > 0 or values.isna().any(axis=None):
        return None
    dated, unit = data.times.dtype.kind == "M", "cycles for each unit of time (Hz, for seconds)"
    if dated:
        step, unit = (step / 86_400, "cycles a day") if step >= 60 else (step, "Hz")
    frequencies, power = welch(
        values.to_numpy().T, 1 / step, nperseg=min(SEGMENT, len(values) // 2)
    )
    # Near a filter's cut-off, its shoulder would pass for a peak.
    cut_off = 1.5 * (data.read_options.get("highpass") or 0) * np.mean(time_steps(data.times[rows]))
    shown = frequencies > min(cut_off, 0.1) / step
    frequencies, power = frequencies[shown], power[:, shown]
    powers = dict(zip(values, np.log10(power + 1e-12 * power.max() + 1e-300), strict=True))

    def draw_one(ax: Axes, name: str) -> None:
        colour, own = chart.GREY if name in faint else chart.BLUE, powers[name]
        ax.semilogx(frequencies, own, color=colour, lw=0.8)
        peaks = find_peaks(own, prominence=0.5)[0]
        for peak in peaks[np.argsort(own[peaks])[-1:]]:
            text = f"{frequencies[peak]:.3g}"
            ax.text(
                0.98, 0.98, text, transform=ax.transAxes, ha="right", va="top", size=chart.SMALL
            )
        ax.xaxis.set_major_locator(ticker.LogLocator(numticks=4))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_locator(ticker.NullLocator())
        ax.set_yticks([])
        chart.tidy(ax, spines=("bottom",))

    return panels(list(values.columns), draw_one, f"Spectra, in {unit}", 1.25)
