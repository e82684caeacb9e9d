"""A model and its findings, with one more domain."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from undercause.analysis import changes
from undercause.analysis.findings import Findings
from undercause.data.checks import as_labels
from undercause.data.container import Data
from undercause.data.pool import pool_of
from undercause.data.windows import spread, window_ends
from undercause.errors import InputError
from undercause.fitting.adapt import adapt_temporal, adapt_weight_variant
from undercause.fitting.prepare import FEWEST_WINDOWS
from undercause.model.fitted import Model

UNLABELLED = "training"  # The name that a model's only domain gets once it has a second.


def adapted(model: Model, findings: Findings, data: Data, label: Any) -> tuple[Model, Findings]:
    if label is None or np.ndim(label):
        raise InputError("domain must be one label, to name the new domain.")
    if model.sides.bins is not None:
        raise InputError("This model's domains are bins of its covariates. Refit with labels.")
    label = as_labels([label], 1, "domain").tolist()[0]
    sides = replace(model.sides, domains=model.sides.domains or (UNLABELLED,))
    if sides.find(label) is not None:
        raise InputError(f"The model knows the domain {label!r} already. Choose a new label.")
    pool = pool_of(data._replace(domains=None), model.lags)
    rows, runs = model.rows_of(pool.data)
    ends, needed = (
        window_ends(runs, model.lags),
        max(FEWEST_WINDOWS, 0 if model.lags else model.n_latents + 2),
    )
    if len(ends) < needed:
        raise InputError(f"Too few rows to adapt: {len(ends)} are usable, and it needs {needed}.")

    latents = model.flow.forward(model.reduction.code(rows.values.T))[0].T
    rows = rows._replace(values=latents)
    if model.lags:
        prior: Any = adapt_temporal(model.prior, rows, ends, model.lags)
    else:
        prior = adapt_weight_variant(model.prior, latents[ends], findings.graph.adjacency[0])
    sides = replace(sides, domains=(*sides.domains, label))

    moves = changes.domain_moves(prior, rows.windows(spread(ends, 500), model.lags))
    moves -= moves[:-1].mean(axis=0)
    index = pd.Index(sides.domains, name="domain")

    def extended(table: pd.DataFrame, row: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(np.vstack([table, row]), index, table.columns)

    vectors = findings.tables["domain_vectors"]
    vectors = extended(vectors, changes.placed(moves[-1], moves[:-1], vectors.to_numpy()))
    distances = extended(findings.diagnosis.changes, changes.distances(moves)[-1])
    note = " ".join([f"Adapted to the domain {label!r} from {len(ends):,} rows.", *pool.notes])
    return replace(model, sides=sides, prior=prior), replace(
        findings,
        diagnosis=replace(findings.diagnosis, changes=distances),
        tables=findings.tables | {"domain_vectors": vectors},
        notes=[*findings.notes, note],
    )
