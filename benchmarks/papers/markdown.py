"""Saved cells as Markdown: a grid of rows and methods for each measure."""

from statistics import fmean
from typing import Any

from benchmarks.papers.cells import Cells
from benchmarks.papers.tables import Table

MISSING = "–"


def render(table: Table, cells: Cells) -> str:
    grids = (_grid(table, cells, measure) for measure in table.measures)
    return "\n\n".join([f"## {table.title}", *filter(None, grids)]) + "\n"


def _grid(table: Table, cells: Cells, measure: str) -> str:
    """The score's grid has all methods. Another has those that give its measure, if any do."""
    columns = {"published": [row.published.get(measure, MISSING) for row in table.rows]}
    for method in table.methods:
        columns[method] = [_entry(cells.saved(row.problem, method), measure) for row in table.rows]
    always = table.methods if measure == "score" else ()
    columns = {
        k: column for k, column in columns.items() if k in always or set(column) != {MISSING}
    }
    if not columns.keys() - {"published"}:
        return ""
    lines = [
        [table.measures[measure], *columns],
        ["---"] * (1 + len(columns)),
        *zip((row.name for row in table.rows), *columns.values(), strict=True),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _entry(saved: list[dict[str, Any]], measure: str) -> str:
    """The mean over seeds. A score also says what a fit took, and how many there were."""
    if saved and all("not_applicable" in cell for cell in saved):
        return "n/a"
    if not (found := [cell for cell in saved if measure in cell]):
        return MISSING
    digits = 1 if measure.endswith("shd") or measure == "identified" else 3
    mean = f"{fmean(cell[measure] for cell in found):z.{digits}f}"
    if measure != "score":
        return mean
    seconds = f"{fmean(cell['seconds'] for cell in found):.0f} s, " if "seconds" in found[0] else ""
    return f"{mean} ({seconds}{len(found)} seed{'s' * (len(found) > 1)})"
