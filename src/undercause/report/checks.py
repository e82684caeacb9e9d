"""Checks of fit: what is left unexplained, how training went, and why a size was chosen."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from scipy import stats

from undercause.diagnostics.findings import Findings
from undercause.diagnostics.residuals import normal_scores
from undercause.report.chart import BLUE, GREY, INK, PANEL, RED, SKY, SMALL, Chart, tidy
from undercause.report.grids import grid
from undercause.report.subject import Innovations
from undercause.report.traces import lanes
from undercause.report.words import measure

FEWEST_ROWS = 20
REACH, BINS = 5.0, 50
LAGS = 8


def distribution(noise: Innovations) -> Chart:
    edges, n = np.linspace(-REACH, REACH, BINS + 1), len(noise.names)

    def draw(ax: Axes) -> None:
        x = np.linspace(-REACH, REACH, 81)
        for lane, values in enumerate(np.clip(noise.values, -REACH, REACH)):
            density = np.histogram(values, edges, density=True)[0]
            floor, scale = -lane - 0.45, 0.88 / max(density.max(), 0.4)
            ax.stairs(floor + scale * density, edges, baseline=floor, fill=True, color=SKY)
            ax.plot(x, floor + scale * stats.norm.pdf(x), color=INK, linewidth=0.7)
        lanes(ax, noise.names, "innovation, in standard deviations")
        ax.set_xlim(-REACH, REACH)

    height = n * float(np.clip(2.8 / n, 0.25, 1.4)) + 0.5
    return Chart(draw, PANEL, height, "The distribution of the innovations")


def _correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between each row of `a` and each of `b`; 0 for a row that does not vary."""
    a, b = (part - part.mean(axis=1, keepdims=True) for part in (a, b))
    return a @ b.T / np.maximum(np.outer(*(np.linalg.norm(p, axis=1) for p in (a, b))), 1e-12)


def same_step_correlations(noise: Innovations) -> pd.DataFrame:
    """Of the values below the diagonal, and of their sizes above it."""
    u = normal_scores(noise.values)
    table = np.tril(_correlation(u, u)) + np.triu(_correlation(np.abs(u), np.abs(u)))
    np.fill_diagonal(table, np.nan)
    return pd.DataFrame(table, list(noise.names), list(noise.names))


def past_correlations(noise: Innovations) -> pd.DataFrame:
    """Latents × lags. A sequence's first rows have no innovation, so no pair spans two."""
    u, table = normal_scores(noise.values), np.full((len(noise.names), LAGS), np.nan)
    for step in range(LAGS):
        lag = (step + 1) * noise.stride
        then = np.flatnonzero(noise.rows[lag:] - noise.rows[:-lag] == lag)
        if len(then) >= FEWEST_ROWS:
            table[:, step] = np.diag(_correlation(u[:, then], u[:, then + lag]))
    return pd.DataFrame(table, list(noise.names), range(1, LAGS + 1))


def dependence(noise: Innovations) -> Chart:
    title = "Dependence between the innovations of one row"
    return grid(same_step_correlations(noise), title, "rank correlation", least=0.5, signed=True)


def memory(noise: Innovations) -> Chart:
    title, table = "Dependence of each innovation on its own past", past_correlations(noise)
    return grid(table, title, "rank correlation", least=0.5, signed=True, x="steps back")


def sensor_noise(shares: pd.Series) -> Chart:
    def draw(ax: Axes) -> None:
        ax.barh(-np.arange(len(shares)), shares, color=SKY)
        lanes(ax, list(shares.index), "the sensor's noise, as a share of the channel's variance")
        ax.set_xlim(0, min(1.1 * shares.max(), 1))
        ax.xaxis.set_major_formatter(ticker.PercentFormatter(1))

    return Chart(draw, PANEL, 0.16 * len(shares) + 0.7, "Each channel's own noise")


def training(findings: Findings) -> Chart:
    history, best = findings.history, findings.restarts.index[0]
    kept = history[history["restart"] == best]

    def draw(ax: Axes) -> None:
        dots: dict[str, Any] = {"marker": ".", "markersize": 3, "linewidth": 1.2}
        ax.plot("step", "held_out", data=kept, c=BLUE, zorder=3, label="kept fit, held out", **dots)
        ax.plot("step", "training", data=kept, c=RED, ls="--", label="kept fit, training", **dots)
        for i, (_, curve) in enumerate(history[history["restart"] != best].groupby("restart")):
            name = "_" if i else "other restarts, held out"
            ax.plot("step", "held_out", data=curve, c=GREY, lw=0.7, zorder=1, label=name)
        # The first steps are far below the rest, and would flatten what matters.
        scores = history["held_out"][np.isfinite(history["held_out"])]
        low, high = scores.quantile(0.1), np.nanmax([scores.max(), kept["training"].max()])
        if len(scores) >= 10 and np.isfinite(high) and high > low:
            ax.set_ylim(low - 0.3 * (high - low), high + 0.08 * (high - low))
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5], integer=True))
        ax.legend(loc="lower right", fontsize=SMALL, edgecolor="none")
        tidy(ax, "training step", f"{measure(findings)} a row")

    return Chart(draw, PANEL, 2.9, "The training curves of every restart")


def size_evidence(table: pd.DataFrame, chosen: int) -> Chart:
    def draw(ax: Axes) -> None:
        if "held_out" in table:
            _choice(ax, table["held_out"], chosen)
            tidy(ax, "number of latents", "held-out log-likelihood a row")
        elif "predictable" in table:
            _choice(ax, np.sqrt(table["predictable"]), chosen)
            tidy(ax, "direction, from the most predictable", "correlation with the past")
        elif "unexplained" in table:
            _choice(ax, table["unexplained"], chosen)
            tidy(ax, "number of latents", "share of the pixels' variance missed")
        else:
            _choice(ax, table["local_variance"], chosen)
            ax.set_yscale("log")
            span = table["local_variance"].max() / table["local_variance"].min()
            ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if span < 300 else (1,)))
            ax.yaxis.set_major_formatter("{x:.2g}")
            ax.yaxis.set_minor_locator(ticker.NullLocator())
            tidy(ax, "direction, from the widest", "variance among nearby rows")

    return Chart(draw, PANEL, 2.9, "The evidence for the number of latents")


def lag_evidence(table: pd.DataFrame, chosen: int) -> Chart:
    def draw(ax: Axes) -> None:
        _choice(ax, table["strongest_edge"], chosen)
        tidy(ax, "lag", "the strongest edge this far back")

    return Chart(draw, PANEL, 2.9, "The evidence for the number of lags")


def regime_evidence(table: pd.DataFrame, chosen: int) -> Chart:
    def draw(ax: Axes) -> None:
        _choice(ax, table["held_out"], chosen)
        tidy(ax, "number of regimes", "gain in held-out log-likelihood a row")

    return Chart(draw, PANEL, 2.9, "The evidence for the number of regimes")


def _choice(ax: Axes, evidence: pd.Series, chosen: int) -> None:
    ax.plot(evidence.index, evidence.to_numpy(), "o-", color=BLUE, markersize=4, linewidth=1)
    ax.axvline(chosen, color=RED, linestyle="--", linewidth=1, label=f"chosen: {chosen}")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(8, integer=True, min_n_ticks=1))
    ax.legend(fontsize=SMALL, edgecolor="none")
