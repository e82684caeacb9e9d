"""The parts of the docs that hold figures. Each page's template has them under the same markers."""

import re
from collections.abc import Iterator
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
UNMEASURED = "*These figures have not yet been measured on this code.*"


class Unmeasured(Exception):
    """The results file lacks a planned result."""


def names_for(known: ledger.Ledger) -> dict[str, Any]:
    """What a template may use. `runs` has a row for each seed of the problems that it is given."""
    seeds = plan.seeds_by_problem()

    def saved(*names: str) -> list[dict[str, Any]]:
        keys = [(name, seed) for name in names for seed in seeds[name]]
        if not known.keys() >= set(keys):
            raise Unmeasured
        return [known[key].figures for key in keys]

    def runs(*names: str) -> pd.DataFrame:
        return pd.json_normalize(saved(*names))

    def mean(*names: str) -> dict[str, float]:
        return runs(*names).mean(numeric_only=True).to_dict()

    def paper(row: Row, method: str) -> dict[str, Any]:
        if METHODS[method].baseline:
            return saved(f"baselines.{row.problem.name}")[0][method]
        return mean(f"{method}.{row.problem.name}")

    return {
        "runs": runs,
        "mean": mean,
        "paper": paper,
        "papers": TABLES,
        "trust": lambda: trust.shares(saved("trust")),
        "mistakes": [f"advice-{name}" for name in advice.MISTAKES],
        "commits": sorted({entry.commit for entry in known.values()}),
    }


def written(names: dict[str, Any]) -> dict[Path, str]:
    """Each page that has a template, as it should stand."""
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, line_statement_prefix="%%")
    environment.filters["f"] = lambda value, digits=0: f"{value:z,.{digits}f}"
    environment.filters["pct"] = lambda value, digits=0: f"{value:.{digits}%}"

    def parts(template: str) -> Iterator[tuple[str, str]]:
        macros = MARKED.sub("", template)
        # A line statement would swallow the empty line after it, which ends a table.
        for name, part in MARKED.findall(template.replace("\n\n", "\n{##}\n")):
            try:
                yield name, environment.from_string(macros + part).render(names).strip()
            except Unmeasured:
                yield name, UNMEASURED

    pages = {ledger.ROOT / path.relative_to(TEMPLATES): path for path in TEMPLATES.rglob("*.md")}
    return {
        page: with_parts(page.read_text("utf-8"), dict(parts(template.read_text("utf-8"))))
        for page, template in pages.items()
    }


def with_parts(page: str, parts: dict[str, str]) -> str:
    if lone := parts.keys() ^ dict(MARKED.findall(page)).keys():
        raise ValueError(f"Only one of a page and its template has the markers {sorted(lone)}.")
    return MARKED.sub(lambda m: f"<!-- {m[1]} -->\n\n{parts[m[1]]}\n\n<!-- end -->", page)
