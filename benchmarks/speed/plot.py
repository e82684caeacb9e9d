"""The races' curves of recovery against time."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.speed import races
from benchmarks.speed.watching import GOAL


def draw(figures: dict[str, dict[str, Any]], path: Path) -> None:
    """`figures` are by the name of a problem."""
    figure = Figure((10, 3.8), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    for ax, (problem, runners) in zip(axes, races.RACES.items(), strict=True):
        found = {name: figures[f"speed-{problem}-{name}"] for name in runners if name != "step"}
        for name, run in ({"default, compiled": found["default"]["again"]} | found).items():
            curve = zip(*run["curve"], strict=True)
            ax.step(*curve, where="post", marker="o", markevery=[-1], label=name)
        ax.axhline(GOAL, color="grey", linewidth=0.6, linestyle=":")
        ax.set(xscale="log", xlabel="seconds on one core", title=problem, ylim=(0.3, 1.02))
    axes[0].set_ylabel("MCC; a dot marks the finished fit")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=110)
