"""Run the papers' tables, and print them as Markdown."""

from importlib.util import find_spec
from pathlib import Path

import click

from benchmarks.common import real_data
from benchmarks.papers.cells import Cells
from benchmarks.papers.markdown import render
from benchmarks.papers.methods import METHODS
from benchmarks.papers.tables import TABLES, Table
from benchmarks.runner import RESULTS, cache_compilations

COUNT = click.IntRange(min=1)


def _listed(context: click.Context, option: click.Parameter, text: str | None) -> list[str]:
    return [part.strip() for part in text.split(",")] if text else []


@click.command(
    epilog=f"Tables: {', '.join(TABLES)}.\n\nMethods: {', '.join(METHODS)}.",
    context_settings={"show_default": True},
)
@click.argument("names", nargs=-1, required=True, type=click.Choice(TABLES), metavar="TABLE...")
@click.option("--quick", is_flag=True, help="Small problems and short fits, saved apart.")
@click.option("--seeds", type=COUNT, help="Seeds for default and elbo.  [default: 3; quick: 1]")
@click.option("--baseline-seeds", type=COUNT, default=1, help="Seeds for each baseline.")
@click.option(
    "--first-seed", type=click.IntRange(0), default=410, help="Lower ones are for tuning."
)
@click.option("--methods", callback=_listed, metavar="A,B", help="Only these methods.")
@click.option(
    "--rows", callback=_listed, metavar="A,B", help="Only these rows, such as 'change-*'."
)
@click.option("--fresh", is_flag=True, help="Run again what has a saved result.")
@click.option("--show", is_flag=True, help="Print what is saved, and run nothing.")
@click.option(
    "--results",
    type=click.Path(file_okay=False, path_type=Path),
    default=RESULTS,
    show_default="$UNDERCAUSE_RESULTS, or benchmarks/results",
    help="The folder for saved results.",
)
def main(
    names: tuple[str, ...],
    quick: bool,
    seeds: int | None,
    baseline_seeds: int,
    first_seed: int,
    methods: list[str],
    rows: list[str],
    fresh: bool,
    show: bool,
    results: Path,
) -> None:
    """Fit each TABLE's methods to its rows, and print their means beside the published figures.

    Each fit is saved as it comes, so a stopped run resumes, and tables share the fits that they
    have in common. Seconds are a fit's CPU time, with any compilation.
    """
    if show and fresh:
        raise click.UsageError("--show runs nothing, so it cannot go with --fresh.")
    tables = _chosen(names, quick, methods, rows)
    own = range(first_seed, first_seed + (seeds or (1 if quick else 3)))
    cells = Cells(results, quick, own, range(first_seed, first_seed + baseline_seeds))
    failed = []
    if not show:
        _check_needs(tables)
        cache_compilations(results)
        failed = cells.run(tables, fresh)
    for table in tables:
        click.echo(render(table, cells))
    if failed:
        raise click.ClickException("These failed, and were not saved:\n" + "\n".join(failed))


def _chosen(
    names: tuple[str, ...], quick: bool, methods: list[str], rows: list[str]
) -> list[Table]:
    whole = [TABLES[name].shrunk() if quick else TABLES[name] for name in dict.fromkeys(names)]
    known = dict.fromkeys(method for table in whole for method in table.methods)
    for method in methods:
        if method not in known:
            raise click.UsageError(f"No method {method!r} here. Choose from: {', '.join(known)}.")
    for pattern in rows:
        if not any(table.narrowed([], [pattern]).rows for table in whole):
            listed = ", ".join(row.name for table in whole for row in table.rows)
            raise click.UsageError(f"No row matches {pattern!r}. Choose from: {listed}.")
    narrowed = (table.narrowed(methods, rows) for table in whole)
    if not (tables := [table for table in narrowed if table.rows and table.methods]):
        raise click.UsageError("No table has both one of these rows and one of these methods.")
    return tables


def _check_needs(tables: list[Table]) -> None:
    """Stop now for what would otherwise stop the run an hour in."""
    if any(row.problem.source == "fmri" for table in tables for row in table.rows):
        real_data("fmri_mtl")
    uses_pc = any(METHODS[method].then_pc for table in tables for method in table.methods)
    if uses_pc and find_spec("causallearn") is None:
        raise click.ClickException("beta-vae-pc needs causal-learn: pip install causal-learn")


if __name__ == "__main__":
    main()
