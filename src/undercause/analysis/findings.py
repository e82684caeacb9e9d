"""Everything that a fit found out, as plain tables."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from undercause.analysis.diagnosis import Diagnosis
from undercause.analysis.graph import Graph
from undercause.fitting.restarts import Search


@dataclass(frozen=True)
class Findings:
    """`facts` are JSON values, and `tables` are named as the estimator's attributes are."""

    graph: Graph
    diagnosis: Diagnosis
    tables: dict[str, pd.DataFrame]
    facts: dict[str, Any]
    notes: list[str]


def search_tables(search: Search) -> dict[str, pd.DataFrame]:
    """`history`, with every training curve, and `restarts`, best first."""
    history = pd.DataFrame(
        [(r.number, r.family, *point) for r in search.restarts for point in r.curve],
        columns=["restart", "encoder", "step", "training", "held_out"],
    )
    restarts = history.groupby("restart", sort=False).agg(
        encoder=("encoder", "first"), steps=("step", "max"), held_out=("held_out", "max")
    )
    if search.best.beta is not None:
        restarts["beta"] = [restart.beta for restart in search.restarts]
    history = history.sort_values(["restart", "step"], ignore_index=True)
    return {"history": history, "restarts": restarts}
