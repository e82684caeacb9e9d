"""The parts of the docs that hold figures. Each page's template has them under the same markers."""

import re
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from benchmarks import advice, trust
from benchmarks.papers.methods import METHODS
from benchmarks.papers.tables import TABLES, Row
from benchmarks.publish import ledger, plan

TEMPLATES = Path(__file__).with_name("templates")
MARKED = re.compile(r"<!-- (\S+) -->\n(.*?)<!-- end -->", re.DOTALL)


def names_for(known: ledger.Ledger) -> dict[str, Any]:
    """What a template may use. `runs` has a row for each seed of the problems that it is given."""
    seeds = plan.seeds_by_problem()

    def saved(*names: str) -> list[dict[str, Any]]:
        return [known[name, seed].figures for name in names for seed in seeds[name]]

    def runs(*names: str) -> pd.DataFrame:
        return pd.json_normalize(saved(*names))

    def mean(*names: str) -> dict[str, float]:
        return runs(*names).mean(numeric_only=True).to_dict()

    def paper(row: Row, method: str) -> dict[str, Any]:
        if METHODS[method].baseline:
            return saved(f"baselines.{row.problem.name}")[0][method]
        return mean(f"{method}.{row.problem.name}")

    planned = [known[name, seed] for name in seeds for seed in seeds[name]]
    return {
        "runs": runs,
        "mean": mean,
        "paper": paper,
        "papers": TABLES,
        "trust": lambda: trust.shares(saved("trust")),
        "mistakes": [f"advice-{name}" for name in advice.MISTAKES],
        "commits": sorted({entry.commit for entry in planned}),
    }


def written(names: dict[str, Any]) -> dict[Path, str]:
    """Each page that has a template, as it should stand."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        line_statement_prefix="%%",
    )
    environment.filters["f"] = lambda value, digits=0: f"{value:z,.{digits}f}"
    environment.filters["pct"] = lambda value, digits=0: f"{value:.{digits}%}"
    return {
        ledger.ROOT / name: with_parts(
            (ledger.ROOT / name).read_text("utf-8"), environment.get_template(name).render(names)
        )
        for name in environment.list_templates()
    }


def with_parts(page: str, rendered: str) -> str:
    parts = dict(MARKED.findall(rendered))
    if lone := parts.keys() ^ dict(MARKED.findall(page)).keys():
        raise ValueError(f"Only one of a page and its template has the markers {sorted(lone)}.")
    return MARKED.sub(lambda m: f"<!-- {m[1]} -->\n\n{parts[m[1]].strip()}\n\n<!-- end -->", page)
