"""Race the default against its peers, on the same data and one core, and plot the result."""

import os
from functools import partial
from pathlib import Path

import click
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.runner import RESULTS, results
from benchmarks.speed import races
from benchmarks.speed.watching import GOAL


@click.command()
@click.option("--seed", default=400, show_default=True, help="Lower ones are for tuning.")
@click.option("--fresh", is_flag=True, help="Run again what has a saved result.")
@click.option("--plot", type=Path, default=RESULTS / "speed.png", help="Where the plot goes.")
def main(seed: int, fresh: bool, plot: Path) -> None:
    """Each runner has a new process. The peers need: pip install cebra tigramite"""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    figure = Figure((10, 3.8), layout="constrained")
    for ax, (problem, runners) in zip(
        figure.subplots(1, 2, sharey=True), races.RACES.items(), strict=True
    ):
        found = {
            name: results(
                f"speed-{problem}-{name}", partial(races.run, problem, name), [seed], fresh
            )[0]
            for name in runners
        }
        step = found.pop("step")
        found = {"default, compiled": found["default"]["again"]} | found
        for name, run in found.items():
            ax.step(
                *zip(*run["curve"], strict=True),
                where="post",
                marker="o",
                markevery=[-1],
                label=name,
            )
        ax.axhline(GOAL, color="grey", linewidth=0.6, linestyle=":")
        ax.set(xscale="log", xlabel="seconds on one core", title=problem, ylim=(0.3, 1.02))
        columns = ["mcc", "linear_mcc", "to_goal", "seconds", "false_edges"]
        table = pd.DataFrame(found).T[columns].astype(float)
        click.echo(f"{problem}\n{table.round(3).to_string(na_rep='')}")
        click.echo(
            f"A step takes {step['step_ms']:.2f} ms, and its products run at {step['share']:.0%} "
            f"of the machine's {step['machine_gflops']:.0f} GFLOP/s.\n"
        )
    figure.axes[0].set_ylabel("MCC; a dot marks the finished fit")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    main()
