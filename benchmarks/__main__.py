"""Run named problems over seeds, and print a table of recovery, time and peak memory."""

import fnmatch
import json
import multiprocessing
import os
import resource
import sys
import warnings
from pathlib import Path

import click
import pandas as pd

from benchmarks.problems import PROBLEMS
from undercause import UndercauseWarning

RESULTS = Path(__file__).parent / "results"


def result_path(name: str, seed: int) -> Path:
    return RESULTS / f"{name}.{seed}.json"


def measure(name: str, seeds: list[int]) -> None:
    """Run in a process of its own, so that the peak memory is this problem's alone."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(RESULTS / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    warnings.simplefilter("ignore", UndercauseWarning)
    for seed in seeds:
        figures = PROBLEMS[name](seed)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        figures["peak_mb"] = peak / 2 ** (20 if sys.platform == "darwin" else 10)
        draft = result_path(name, seed).with_suffix(".part")
        draft.write_text(text := json.dumps(figures, default=float))
        draft.replace(result_path(name, seed))
        click.echo(f"{name}, seed {seed}: {text}", err=True)


@click.command(epilog=f"Problems: {', '.join(PROBLEMS)}.")
@click.argument("patterns", nargs=-1, required=True, metavar="PROBLEM...")
@click.option("--seeds", default=3, show_default=True, help="How many seeds to run.")
@click.option("--first-seed", default=200, show_default=True, help="Lower ones are for tuning.")
@click.option("--fresh", is_flag=True, help="Run again what has a saved result.")
@click.option("--each", is_flag=True, help="Print a row for each seed, not the mean.")
def main(patterns: tuple[str, ...], seeds: int, first_seed: int, fresh: bool, each: bool) -> None:
    """Run each PROBLEM (a name or a pattern such as 'trajectories-*') with default settings.

    Each result is saved as it comes, so a stopped run resumes.
    """
    for pattern in patterns:
        if not fnmatch.filter(PROBLEMS, pattern):
            raise click.UsageError(f"No problem matches {pattern!r}. See --help for the names.")
    RESULTS.mkdir(exist_ok=True)
    rows = []
    for name in dict.fromkeys(n for pattern in patterns for n in fnmatch.filter(PROBLEMS, pattern)):
        wanted = range(first_seed, first_seed + seeds)
        if missing := [seed for seed in wanted if fresh or not result_path(name, seed).exists()]:
            spawn = multiprocessing.get_context("spawn")
            process = spawn.Process(target=measure, args=(name, missing))
            process.start()
            process.join()
            if process.exitcode:
                raise click.ClickException(f"{name} failed.")
        for seed in wanted:
            figures = json.loads(result_path(name, seed).read_text())
            rows.append({"problem": name, "seed": seed} | figures)
    table = pd.DataFrame(rows).set_index(["problem", "seed"])
    table = table if each else table.groupby("problem", sort=False).mean()
    whole = dict.fromkeys(("seconds", "peak_mb"), "{:.0f}".format)
    click.echo(table.to_string(float_format="{:.4f}".format, formatters=whole, na_rep=""))


if __name__ == "__main__":
    from benchmarks.__main__ import main as importable_main  # Spawned workers look it up by name.

    importable_main()
