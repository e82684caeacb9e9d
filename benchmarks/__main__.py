"""Run named problems over seeds, and print a table of recovery, time and peak memory."""

import fnmatch

import click
import pandas as pd

from benchmarks.problems import PROBLEMS
from benchmarks.runner import results


@click.command(epilog=f"Problems: {', '.join(PROBLEMS)}.")
@click.argument("patterns", nargs=-1, required=True, metavar="PROBLEM...")
@click.option("--seeds", default=3, show_default=True, help="How many seeds to run.")
@click.option("--first-seed", default=400, show_default=True, help="Lower ones are for tuning.")
@click.option("--fresh", is_flag=True, help="Run again what has a saved result.")
@click.option("--each", is_flag=True, help="Print a row for each seed, not the mean.")
def main(patterns: tuple[str, ...], seeds: int, first_seed: int, fresh: bool, each: bool) -> None:
    """Run each PROBLEM (a name or a pattern such as 'trajectories-*') with default settings.

    Each result is saved as it comes, so a stopped run resumes.
    """
    for pattern in patterns:
        if not fnmatch.filter(PROBLEMS, pattern):
            raise click.UsageError(f"No problem matches {pattern!r}. See --help for the names.")
    names = dict.fromkeys(n for pattern in patterns for n in fnmatch.filter(PROBLEMS, pattern))
    wanted = range(first_seed, first_seed + seeds)
    rows = [
        {"problem": name, "seed": seed} | figures
        for name in names
        for seed, figures in zip(wanted, results(name, PROBLEMS[name], wanted, fresh), strict=True)
    ]
    table = pd.DataFrame(rows).set_index(["problem", "seed"])
    table = table if each else table.groupby("problem", sort=False).mean(numeric_only=True)
    whole = dict.fromkeys(("seconds", "peak_mb"), "{:.0f}".format)
    click.echo(table.to_string(float_format="{:.4f}".format, formatters=whole, na_rep=""))


if __name__ == "__main__":
    main()
