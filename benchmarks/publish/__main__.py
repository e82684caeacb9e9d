"""Measure what the results file lacks for this code, and write the docs' figures from it."""

import fnmatch
import os
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from queue import Queue

import click

from benchmarks.publish import ledger, pages, plan
from benchmarks.runner import results
from benchmarks.speed import plot


@click.command()
@click.argument("patterns", nargs=-1, metavar="[PROBLEM]...")
@click.option("--measure/--no-measure", default=True, help="Or only write the pages.")
def main(patterns: tuple[str, ...], measure: bool) -> None:
    """Bring these problems, or all, up to date. A stopped run resumes. Measuring needs Linux."""
    wanted = {
        name: seeds
        for name, seeds in plan.seeds_by_problem().items()
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns or ["*"])
    }
    if not wanted:
        raise click.UsageError("No published problem has such a name. See publish/plan.py.")
    if measure:
        code, cores = ledger.checked_out(), sorted(os.sched_getaffinity(0))
        pairs = {name: wanted.pop(name) for name in plan.ON_TWO_CORES if name in wanted}
        _measure(pairs, code, [cores[:2]])
        _measure(wanted, code, [[core] for core in cores])
    known = ledger.read()
    for path, text in pages.written(pages.names_for(known)).items():
        path.write_text(text, "utf-8")
    figures = {name: entry.figures for (name, _), entry in known.items()}
    with suppress(KeyError):  # Not all have raced yet.
        plot.draw(figures, ledger.ROOT / "docs" / "images" / "speed.png")
    planned = plan.seeds_by_problem()
    if lacking := [name for name in planned if any((name, s) not in known for s in planned[name])]:
        click.echo(f"{len(lacking)} problems still lack results: {' '.join(lacking)}")


def _measure(wanted: dict[str, list[int]], code: tuple[str, str], places: list[list[int]]) -> None:
    """As many problems at once as there are places, each of which is a set of cores."""
    current = {key for key, entry in ledger.read().items() if entry.source == code[1]}
    free: Queue[list[int]] = Queue()
    for cores in places:
        free.put(cores)

    def one(name: str) -> None:
        if seeds := [seed for seed in wanted[name] if (name, seed) not in current]:
            found = results(name, plan.PROBLEMS[name], seeds, fresh=True)
            ledger.add([ledger.Entry(name, s, *code, f) for s, f in zip(seeds, found, strict=True)])

    # A process starts on the cores of the thread that starts it.
    pool = ThreadPoolExecutor(len(places), "", lambda: os.sched_setaffinity(0, free.get()))
    try:
        wait(runs := [pool.submit(one, name) for name in wanted])  # One failure stops no other.
    finally:
        pool.shutdown(cancel_futures=True)
    for run in runs:
        run.result()


if __name__ == "__main__":
    main()
