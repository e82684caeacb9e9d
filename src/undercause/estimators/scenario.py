"""What-if questions: interventions, samples, and a model with a new domain."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from undercause.data.checks import as_labels
from undercause.data.container import Data
from undercause.data.labels import label_text
from undercause.data.limits import frame_budget
from undercause.data.subsample import subsample_of
from undercause.data.windows import spread
from undercause.diagnostics import changes
from undercause.diagnostics.findings import Findings
from undercause.errors import FitWarning, InputError, listing
from undercause.inference.regimes import likeliest_regimes
from undercause.model.fitted import Model
from undercause.model.naming import named
from undercause.model.regimes import regime_names
from undercause.model.rollout import (
    sample_rows,
    sample_sequence,
)
from undercause.model.stream import Stream
from undercause.training.prepare import FEWEST_WINDOWS

FAR, FARTHEST = 6.0, 1e4  # standard deviations
COPIES = 3  # Of a result, while it is worked out.
UNLABELLED = "training"  # The name that a model's only domain gets once it has a second.


def check_size(model: Model, **counts: int) -> None:
    """Refuse at once a result of so many rows in all that memory could not hold it."""
    cells = prod(counts.values()) * (model.n_latents + prod(model.observation.shape))
    if (size := (8 * COPIES if model.observation.names else 4) * cells) > 2 * frame_budget():
        asked = " and ".join(f"{name}={count}" for name, count in counts.items())
        raise InputError(
            f"{asked} would take about {size // 2**30:,} GiB, more than this machine's memory. "
            "Ask for less at a time."
        )


def interventions(
    do: Any, findings: Findings, rows: int, lengths: tuple[int, ...] = ()
) -> np.ndarray:
    """Rows × latents, NaN where left alone. `lengths` are those of the rows' sequences."""
    names, verdicts = findings.graph.latents, findings.diagnosis.latents["verdict"]
    columns = [np.full(1, np.nan)] * len(names)
    if not isinstance(do, Mapping | None):
        raise InputError(f"do must map latents to values, as in {{{names[0]!r}: 1.5}}.")
    for name, value in (do or {}).items():
        if name not in names:
            raise InputError(f"There is no latent {name!r} to hold. Choose from {listing(names)}.")
        columns[names.index(name)] = values = _values(name, value, rows, lengths)
        if verdicts[name] != "identified":
            message = (
                f"{name!r} is not identified (its verdict is '{verdicts[name]}'), so holding it "
                "may match no real intervention. See the diagnosis."
            )
            warnings.warn(message, FitWarning, stacklevel=3)
        if (np.abs(values) > FAR).any():
            message = f"{name!r} is held over {FAR:.0f} standard deviations out, far from any data."
            warnings.warn(message, FitWarning, stacklevel=3)
    return np.broadcast_to(np.column_stack(np.broadcast_arrays(*columns)), (rows, len(names)))


def _values(name: str, value: Any, rows: int, lengths: tuple[int, ...]) -> np.ndarray:
    try:
        nested = isinstance(value, list | tuple) and len(value) > 0
        values = np.hstack(value).astype(float) if nested else np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"The value for {name!r} must be a number or numbers.") from None
    if value is None or (np.abs(values) > FARTHEST).any():
        raise InputError(f"The value for {name!r} must be in standard deviations of the latent.")
    if values.ndim and set(lengths) == {values.size}:
        values = np.tile(values.ravel(), len(lengths))
    if values.ndim and values.size != rows:
        raise InputError(
            f"{name!r} has {values.size} values; give one, or one for each of {rows} steps."
        )
    return values.ravel()


def condition(model: Model, label: Any) -> tuple[int | None, int]:
    """The domain's index, or None for the mixture of them all; and the regime, or `UNKNOWN`."""
    if np.ndim(label):
        raise InputError("domain must be a single label.")
    label, regime = named(model, label)
    model.auxiliary.warn_of_unknown(None if label is None else np.array([label_text(label)]))
    known = None if label is None else model.auxiliary.find(label)
    return 0 if model.n_domains == 1 else known, regime


def covariates(model: Model, given: Any, rows: int, *, needed: bool = True) -> np.ndarray:
    """Standardised covariates, rows × covariates; their means if not `needed` and not given."""
    if given is None and not needed:
        return np.zeros((rows, len(model.auxiliary.covariates)))
    if given is not None and (np.ndim(given) == 0 or len(given) != rows):
        raise InputError(f"covariates needs {rows} rows here: one for each row given or asked for.")
    return model.auxiliary.standardise(Data(np.zeros((rows, 1)), covariates=given))


def complete(given: np.ndarray, unit: str) -> np.ndarray:
    if np.isnan(given).any():
        raise InputError(f"The covariates have a missing cell. Give them for every {unit}.")
    return given


def sample(
    model: Model, label: Any, inputs: Any, held: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Rows × modelled channels: one sequence in one domain, or rows that each draw their own."""
    given = covariates(model, inputs, len(held), needed=model.prior.sequential)
    model.auxiliary.warn_of_far(model.auxiliary.far(given))
    (known, regime), count = condition(model, label), model.n_domains
    if model.prior.sequential:
        own = int(rng.integers(count)) if known is None else known
        return sample_sequence(model, complete(given, "step"), own, regime, held, rng)
    domains = rng.integers(count, size=len(held))
    if known is not None:
        domains[:] = known
    elif inputs is not None and model.auxiliary.places is not None:
        domains = KDTree(model.auxiliary.places).query(complete(given, "row"))[1]
    return sample_rows(model, given, domains, held, rng)


def adapted(model: Model, findings: Findings, data: Data, label: Any) -> tuple[Model, Findings]:
    if label is None or np.ndim(label):
        raise InputError("domain must be one label, to name the new domain.")
    if model.auxiliary.bins is not None:
        raise InputError("This model's domains are bins of its covariates. Refit with labels.")
    label = as_labels([label], 1, "domain").tolist()[0]
    auxiliary = replace(model.auxiliary, domains=model.auxiliary.domains or (UNLABELLED,))
    if auxiliary.find(label) is not None or label_text(label) in regime_names(model.n_regimes):
        raise InputError(f"The model knows the domain {label!r} already. Choose a new label.")
    subsample = subsample_of(data._replace(domains=None), model.reach)
    _, _, rows, runs, ends, _ = (stream := Stream(model, subsample.data)).whole()
    if len(ends) < (needed := max(FEWEST_WINDOWS, model.prior.fewest_rows)):
        raise InputError(f"Too few rows to adapt: {len(ends)} are usable, and it needs {needed}.")

    clean = model.observation.draw_clean(rows, 1, np.random.default_rng(0))[..., 0]
    rows = rows._replace(
        values=model.observation.clean.encode(clean.T).T, domains=likeliest_regimes(stream)
    )
    prior = model.prior.adapted(rows, ends, findings.graph.adjacency)
    auxiliary = replace(auxiliary, domains=(*auxiliary.domains, label))

    other = replace(model, auxiliary=auxiliary, prior=prior)
    moves = changes.domain_moves(
        prior, rows.windows(spread(ends, 500), model.lags), model.n_regimes, auxiliary.control
    )
    if auxiliary.control is None:
        moves[-other.n_domains :] -= moves[-other.n_domains : -1].mean(axis=0)
    index = changes.domain_labels(other)

    def known(table: pd.DataFrame) -> np.ndarray:
        """Beside regimes, a lone domain had no row. It is its own average."""
        return np.pad(table, [(0, len(index) - 1 - len(table)), (0, 0)])

    def extended(table: pd.DataFrame, row: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(np.vstack([known(table), row]), index, table.columns)

    vectors = findings.domain_vectors
    vectors = extended(vectors, changes.placed(moves[-1], moves[:-1], known(vectors)))
    distances = extended(findings.diagnosis.changes, changes.distances(moves)[-1])
    note = " ".join([f"Adapted to the domain {label!r} from {len(ends):,} rows.", *subsample.notes])
    before = findings.recording
    recording = replace(
        before,
        rows=before.rows + len(data),
        usable_rows=before.usable_rows + len(ends),
        sequences=before.sequences + (subsample.sequences or len(np.unique(runs[ends]))),
        subsampled_rows=before.subsampled_rows and before.subsampled_rows + len(runs),
    )
    return other, replace(
        findings,
        recording=recording,
        diagnosis=replace(findings.diagnosis, changes=distances),
        domain_vectors=vectors,
        notes=[*findings.notes, note],
    )
