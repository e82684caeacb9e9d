"""The causal graph, as arrows between latents and as a matrix."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyArrowPatch, Patch, Rectangle
from matplotlib.path import Path

from undercause.diagnostics.findings import Findings
from undercause.diagnostics.graph import Graph
from undercause.report.chart import BLUE, GREY, INK, PALE, PANEL, RED, SMALL, Chart, labels, room
from undercause.report.grids import name_cells

ARROWS_MOST = 40
NODE, LOOP = 0.2, 0.135  # radii, in inches at the chart's own size
DASHED = (0, (3, 2))
NODES: dict[str, dict[str, Any]] = {
    "identified": {"facecolor": BLUE, "edgecolor": BLUE},
    "partial": {"facecolor": "#fbe3ad", "edgecolor": "#a87400"},
    "unidentified": {"facecolor": "white", "edgecolor": GREY, "linestyle": DASHED},
    "covariate": {"facecolor": PALE, "edgecolor": INK},
}


class Link(NamedTuple):
    """All the edges from one latent to another, whatever their lags."""

    source: int
    target: int
    strength: float
    text: str
    changes: bool
    trusted: bool
    oriented: bool

    @property
    def colour(self) -> str:
        return RED if self.changes else INK if self.trusted else GREY


def links(graph: Graph) -> list[Link]:
    """Strongest first."""
    found, nodes = [], graph.nodes
    for _, edges in graph.edges.groupby(["source", "target"], sort=False):
        source, target = (nodes.index(edges[end].iloc[0]) for end in ("source", "target"))
        lags, changes = sorted(edges["lag"]), bool(edges["changes"].any())
        text = ",".join(str(lag) for lag in lags if graph.lags)
        if len(lags) > 2 and lags[-1] - lags[0] == len(lags) - 1:
            text = f"{lags[0]}–{lags[-1]}"
        strength, trusted = edges["strength"].max(), bool(edges["trusted"].all())
        oriented = bool(edges["oriented"].any() or lags[-1])
        found.append(
            Link(source, target, strength, text + "Δ" * changes, changes, trusted, oriented)
        )
    return sorted(found, key=lambda link: -link.strength)


def diagram(findings: Findings) -> Chart:
    """The latents on a circle. Points are complex numbers, in inches from its centre."""
    names = labels(findings.graph.nodes, 20)
    verdicts = list(findings.diagnosis.latents["verdict"])
    verdicts += ["covariate"] * (len(names) - len(verdicts))
    n, every = len(names), links(findings.graph)
    loops = [link for link in every if link.source == link.target]
    arrows = [link for link in every if link.source != link.target][:ARROWS_MOST]
    inside = max(map(len, names)) <= 3
    outward = _seats(n, arrows)
    places = outward * (0.0 if n == 1 else 0.9 if n < 4 else max(1.35, 0.085 * n))
    rim = NODE + 2 * LOOP * bool(loops) + 0.06
    half_width = np.abs(places.real).max() + rim + (0 if inside else room(names))
    top = places.imag.max() + rim + (0 if inside else 0.2 if n <= 12 else room(names))
    bottom = places.imag.min() - (top - places.imag.max())

    def draw(ax: Axes) -> None:
        ax.set(xlim=(-half_width, half_width), ylim=(bottom, top), aspect="equal")
        ax.set_axis_off()
        for name, verdict, at, out in zip(names, verdicts, places, outward, strict=True):
            ax.add_patch(Circle(_xy(at), NODE, linewidth=1.3, zorder=3, **NODES[verdict]))
            if inside:
                colour = "white" if verdict == "identified" else INK
                _write(ax, at, name, color=colour, fontsize=9, fontweight="bold")
            else:
                _write_outside(ax, at + rim * out, out, name, radial=n > 12)
        for link in loops:
            _loop(ax, link, places[link.source], outward[link.source])
        _arrows(ax, arrows, places)
        _legend(ax, set(verdicts), loops + arrows)

    width = max(PANEL, 2 * half_width + 0.1)
    return Chart(draw, width, top - bottom + 0.7, "The causal graph")


def _seats(n: int, arrows: list[Link]) -> np.ndarray:
    """Places on the unit circle. A few latents are seated for short arrows, and many in order."""
    seats = np.exp(1j * np.pi * ((1 if n == 2 else 0.5) - 2 * np.arange(n) / n))
    if n > 8 or not arrows:
        return seats
    orders = seats[np.array([(0, *rest) for rest in permutations(range(1, n))])]
    lengths = sum(np.abs(orders[:, a.source] - orders[:, a.target]) for a in arrows)
    return orders[np.round(lengths, 6).argmin()]


def _xy(point: complex) -> tuple[float, float]:
    return point.real, point.imag


def _write(ax: Axes, at: complex, text: str, **style: Any) -> None:
    usual: dict[str, Any] = {"ha": "center", "va": "center_baseline", "fontsize": SMALL}
    ax.text(*_xy(at), text, zorder=4, **(usual | style))


def _write_outside(ax: Axes, at: complex, out: complex, name: str, *, radial: bool) -> None:
    side = "left" if out.real > 0 else "right"
    if radial:
        angle = np.angle(out if out.real > 0 else -out, deg=True)
        _write(ax, at, name, ha=side, rotation=angle, rotation_mode="anchor")
    else:
        _write(ax, at + 0.08j * out.imag, name, ha="center" if abs(out.real) < 0.1 else side)


def _stroke(ax: Axes, link: Link, points: np.ndarray, width: float) -> None:
    """The head is drawn apart from the line, so that dashes do not break it up."""
    dashes = "-" if link.trusted else DASHED
    line = points[:-2] if link.oriented else points
    ax.plot(line.real, line.imag, color=link.colour, lw=width, linestyle=dashes)
    if not link.oriented:
        return
    tip = Path([_xy(points[-4]), _xy(points[-1])])
    size = 7 + 3 * width
    head = FancyArrowPatch(path=tip, arrowstyle="-|>", mutation_scale=size, color=link.colour)
    head.set(linewidth=0.5, zorder=2)
    ax.add_patch(head)


def _loop(ax: Axes, link: Link, at: complex, out: complex) -> None:
    centre = at + (NODE + 0.75 * LOOP) * out
    _stroke(ax, link, centre + LOOP * out * np.exp(1j * np.linspace(2.5, -2.55, 22)), 0.9)
    _write(ax, centre + 0.015 * out, link.text, color=INK, fontsize=min(7, 24 / len(link.text)))


def _curve(start: complex, end: complex, n: int) -> np.ndarray:
    """Arrows bend to their right, to part opposite ones, and inward, to miss crowded latents."""
    length, middle = abs(end - start), (start + end) / 2
    neighbours = length < 2.02 * abs(start) * np.sin(np.pi / n)
    crowded = n > 8 or (n > 5 and not neighbours)
    bend = middle * (0.6 if crowded else 1) - 1j * (end - start) * max(0.08, 0.25 / length)
    t = np.linspace(0, 1, max(40, int(length / 0.03)))
    curve = (1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t**2 * end
    return curve[(np.abs(curve - start) > NODE) & (np.abs(curve - end) > NODE + 0.01)]


def _arrows(ax: Axes, arrows: list[Link], places: np.ndarray) -> None:
    """A label goes as near its arrow's middle as it can without touching another arrow."""
    curves = [_curve(places[a.source], places[a.target], len(places)) for a in arrows]
    paper = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0}
    for i, (link, curve) in enumerate(zip(arrows, curves, strict=True)):
        _stroke(ax, link, curve, 1 + 1.7 * np.tanh(link.strength))
        if link.text:
            along = np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1])
            spots = curve[(along * len(curve)).astype(int)]
            others = np.concatenate([places, *curves[:i], *curves[i + 1 :]])
            clearance = np.minimum(np.abs(spots[:, None] - others).min(axis=1), 0.15)
            _write(ax, spots[clearance.argmax()], link.text, color=INK, bbox=paper)


def _legend(ax: Axes, verdicts: set[str], shown: Sequence[Link]) -> None:
    keys: list[Any] = [Patch(label=name, **NODES[name]) for name in NODES if name in verdicts]
    if any(link.trusted for link in shown):
        keys.append(Line2D([], [], color=INK, label="trusted"))
    if not all(link.trusted for link in shown):
        keys.append(Line2D([], [], color=GREY, linestyle=DASHED, label="not trusted"))
    if any(link.changes for link in shown):
        keys.append(Line2D([], [], color=RED, label="Δ changes"))
    ax.legend(
        handles=keys,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=3,
        frameon=False,
        fontsize=SMALL,
        handlelength=1.6,
        columnspacing=1.2,
    )


def matrix(findings: Findings) -> Chart:
    """Every edge, with causes in rows and effects in columns."""
    names, every = labels(findings.graph.nodes, 20), links(findings.graph)
    n, effects = len(names), len(findings.graph.latents)
    cell = float(np.clip(3.4 / n, 0.26, 0.6))

    def draw(ax: Axes) -> None:
        ax.set(xlim=(0, effects), ylim=(n, 0), aspect="equal", facecolor=PALE)
        ax.hlines(range(n + 1), 0, effects, color="white", linewidth=1)
        ax.vlines(range(effects + 1), 0, n, color="white", linewidth=1)
        for link in every:
            colour = RED if link.changes else BLUE if link.trusted else GREY
            box = Rectangle((link.target + 0.07, link.source + 0.07), 0.86, 0.86, zorder=3)
            if link.trusted:
                box.set(facecolor=colour)
            else:
                box.set(facecolor="white", edgecolor=colour, linestyle=DASHED, linewidth=0.9)
            ax.add_patch(box)
            text = (link.text or "•") + "?" * (not link.oriented)
            size = min(SMALL, 100 * cell / len(text))
            centre = complex(link.target + 0.5, link.source + 0.5)
            _write(ax, centre, text, fontsize=size, color="white" if link.trusted else INK)
        name_cells(ax, names, names[:effects], cell, "effect", "cause")

    side = n * cell + room(names) + 0.45
    return Chart(draw, side, side, "Every edge, from the cause's row to the effect's column")
