"""Tables as coloured grids: what the latents mean, and what differs between domains."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from undercause.diagnostics.findings import Findings
from undercause.diagnostics.graph import Graph
from undercause.report import chart

CHANNELS_MOST, DOMAINS_MOST, WEIGHTS_MOST = 40, 80, 12
NUMBERED_MOST = 150  # Cells, beyond which numbers are clutter.
BAR = 1.8  # inches


def name_cells(
    ax: Axes, rows: Sequence[str], columns: Sequence[str], cell: float, x: str, y: str
) -> None:
    """Label a grid of unit cells, each `cell` inches wide, with the columns' names on top."""
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    upright = {"rotation": 90, "ha": "left", "va": "center", "rotation_mode": "anchor"}
    ax.set_xticks(np.arange(len(columns)) + 0.5, columns)
    if chart.room(columns) > cell - 0.03:
        for text in ax.get_xticklabels():
            text.set(**upright)
    ax.set_yticks(np.arange(len(rows)) + 0.5, rows)
    chart.tidy(ax, x, y, spines=())
    ax.tick_params(length=0)


def grid(
    table: pd.DataFrame,
    title: str,
    unit: str,
    *,
    least: float,
    signed: bool,
    x: str = "",
    y: str = "",
) -> chart.Chart:
    """The colour scale reaches at least `least`, so that a table of noise stays pale."""
    rows, columns, values = (
        chart.labels(table.index),
        chart.labels(table.columns, 27),
        table.to_numpy(float),
    )
    cell = float(np.clip(3.2 / len(columns), 0.19, 0.6))
    numbered = values.size <= NUMBERED_MOST and cell > 0.31
    line = 0.27 if len(rows) <= 12 else 0.2 if numbered else 0.145
    top = max(least, np.abs(np.nan_to_num(values)).max())

    def draw(ax: Axes) -> None:
        colours = ("RdBu_r", -top) if signed else ("Purples", 0)
        mesh = ax.pcolormesh(values, cmap=colours[0], vmin=colours[1], vmax=top, rasterized=True)
        ax.set(ylim=(len(rows), 0), facecolor=chart.PALE)
        name_cells(ax, rows, columns, cell, x, y)
        for i, j in np.argwhere(np.isfinite(values) & numbered):
            text = _number(values[i, j])
            colour = "white" if abs(values[i, j]) > 0.6 * top else chart.INK
            ax.text(j + 0.5, i + 0.5, text, ha="center", va="center", fontsize=7, color=colour)
        # Hung at a fixed distance, so that the bar is the same under 2 rows and under 80.
        foot = ScaledTranslation(0.5, 0, ax.transAxes)  # type: ignore[arg-type]
        inches = ax.figure.dpi_scale_trans + foot
        place = ax.inset_axes((-BAR / 2, -0.2, BAR, 0.09), transform=inches)
        bar = ax.figure.colorbar(mesh, cax=place, orientation="horizontal")
        chart.tidy(place, spines=())
        bar.set_label(unit, fontsize=chart.SMALL)

    head = chart.room(columns) if chart.room(columns) > cell - 0.03 else 0.15
    width = max(cell * len(columns), BAR + 0.3) + chart.room(rows) + 0.2 * bool(y) + 0.25
    return chart.Chart(draw, width, line * len(rows) + head + 0.2 * bool(x) + 0.85, title)


def _number(value: float) -> str:
    text = f"{value:z.2f}" if abs(value) < 9.995 else f"{value:.0f}"
    return text.replace("0.", ".").replace("-", "−")


def loadings(findings: Findings) -> chart.Chart:
    """The channels that matter most to some latent, grouped by the latent that moves them most."""
    table = findings.loadings
    size = table.abs().to_numpy()
    if len(table) > CHANNELS_MOST:
        # By rank within a latent, so that a weak latent keeps its best channels too.
        rank = (-size).argsort(axis=0).argsort(axis=0).min(axis=1)
        kept = np.lexsort((-size.max(axis=1), rank))[:CHANNELS_MOST]
        table, size = table.iloc[kept], size[kept]
    table = table.iloc[np.lexsort((-size.max(axis=1), size.argmax(axis=1)))]
    title = "How much each latent moves each channel"
    return grid(table, title, "move, in the channel's s.d.", least=0.1, signed=True)


def changes(findings: Findings) -> chart.Chart:
    table = findings.diagnosis.changes
    table = _most_unusual(table, table.max(axis=1))
    y = "" if findings.regimes else "domain"
    origin = "average domain" if findings.control is None else "control"
    title = f"How far each mechanism is from the {origin}'s"
    return grid(table, title, "distance, in the noise's s.d.", least=1.0, signed=False, y=y)


def weights(graph: Graph, domains: Sequence[object], values: np.ndarray) -> chart.Chart:
    """The strongest same-step edges in each domain. `values` is `[domain, source, target]`."""
    edges, place = graph.edges.head(WEIGHTS_MOST), graph.latents.index
    pairs = [(place(a), place(b)) for a, b in zip(edges["source"], edges["target"], strict=True)]
    names = chart.shortened(graph.latents, 12)
    table = pd.DataFrame(
        np.column_stack([values[:, a, b] for a, b in pairs]),
        list(domains),
        [f"{names[a]} → {names[b]}" for a, b in pairs],
    )
    table = _most_unusual(table, (table - table.mean()).abs().max(axis=1))
    title = "Each edge's weight in each domain"
    return grid(table, title, "weight", least=0.1, signed=True, y="domain")


def _most_unusual(table: pd.DataFrame, sizes: pd.Series) -> pd.DataFrame:
    table = table.iloc[np.sort(np.argsort(-sizes.to_numpy(), kind="stable")[:DOMAINS_MOST])]
    return table.iloc[chart.in_natural_order(list(table.index))]
