"""The regimes: how they follow each other, and the edges that hold in each."""

import numpy as np
import pandas as pd

from undercause.diagnostics.findings import Findings, RegimeFindings
from undercause.report import chart
from undercause.report.grids import grid

EDGES_MOST = 30


def transitions(regimes: RegimeFindings) -> chart.Chart:
    moves = regimes.transitions.mask(np.eye(len(regimes.table), dtype=bool))
    table = moves.div(moves.sum(axis=1), axis=0)
    title, unit = "Which regime follows which", "share of its switches"
    return grid(table, title, unit, least=1.0, signed=False, x="to regime", y="from regime")


def edges_by_regime(findings: Findings) -> pd.DataFrame:
    """The edges between different variables, strongest first × regimes: each one's strength with
    its sign, or NaN where it does not hold."""
    assert findings.regimes
    keys, every = ["source", "target", "lag"], findings.graph.edges.query("source != target")
    each = [every[keys].merge(own.edges, "left", keys) for own in findings.regimes.graphs]
    signed = [own["strength"] * np.where(own["sign"] < 0, -1, 1) for own in each]
    names = dict(zip(nodes := findings.graph.nodes, chart.shortened(nodes, 8), strict=True))
    labels = [f"{names[a]} → {names[b]}, {lag}" for a, b, lag in every[keys].to_numpy()]
    return pd.DataFrame(np.column_stack(signed), labels)


def edges(findings: Findings) -> chart.Chart:
    table, title = edges_by_regime(findings).head(EDGES_MOST), "The edges in each regime"
    unit = "strength; negative if it lowers"
    return grid(table, title, unit, least=0.1, signed=True, x="regime", y="edge and lag")
