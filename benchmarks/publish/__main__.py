"""Measure what the results file lacks for this code, and write the docs' tables from it."""

import click

from benchmarks.publish import ledger
from benchmarks.publish.markdown import with_table
from benchmarks.publish.tables import PROBLEMS, TABLES
from benchmarks.runner import results


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--measure/--no-measure", default=True, help="Or only write the tables.")
@click.option("--seed", "seeds", multiple=True, type=int, help="Measure only this one.")
def main(names: tuple[str, ...], measure: bool, seeds: tuple[int, ...]) -> None:
    """Bring these tables, or all, up to date. A stopped run resumes."""
    for name in names or TABLES:
        table = TABLES[name]
        for problem, seed in table.needs if measure else ():
            if not seeds or seed in seeds:
                _measure(problem, seed)
        if set(table.needs) <= set(known := ledger.read()):
            page = ledger.ROOT / "docs" / table.page
            page.write_text(with_table(page.read_text("utf-8"), name, table.text(known)), "utf-8")
        else:
            click.echo(f"{name} still lacks results, and is left as it was.")


def _measure(problem: str, seed: int) -> None:
    (commit, source), earlier = ledger.checked_out(), ledger.read().get((problem, seed))
    if earlier is None or earlier.source != source:
        (figures,) = results(problem, PROBLEMS[problem], [seed], fresh=True)
        ledger.add(ledger.Entry(problem, seed, commit, source, figures))


if __name__ == "__main__":
    main()
