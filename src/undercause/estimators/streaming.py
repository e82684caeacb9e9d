"""A result for each row of a recording, worked out a chunk at a time."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from undercause.data.alignment import Aligned
from undercause.data.container import Data
from undercause.data.mapped import allocate, float_type, is_mapped, slices
from undercause.data.windows import Rows
from undercause.diagnostics.findings import Findings
from undercause.errors import DataWarning, InputError
from undercause.estimators import arguments
from undercause.inference.domains import Terms, likeliest_domains
from undercause.inference.regimes import Filtered, filtered_blocks, likeliest_regimes
from undercause.inference.smoothing import smoothed
from undercause.model.counterfactual import counterfactual
from undercause.model.faults import prediction_errors
from undercause.model.fitted import Model
from undercause.model.rollout import warn_if_clipped
from undercause.model.stream import Block, Stream

CHANNELS_NAMED = 3


def latents(model: Model, data: Data) -> np.ndarray:
    z = _result(data, model.n_latents)
    for own, values in Stream(model, data).values():
        with np.errstate(over="ignore", invalid="ignore"):
            z[own] = model.encode(values)
        if not np.isfinite(z[own]).all():
            whole = np.flatnonzero(~np.isnan(values).any(axis=1))
            _check_finite(z[own][whole], own.start + whole)
    return z


def smoothed_latents(model: Model, data: Data) -> np.ndarray:
    z = _result(data, model.n_latents)
    for own, found, _ in smoothed(Stream(model, data)):
        z[own] = found
    return z


def imputed(model: Model, data: Data) -> np.ndarray:
    values = _result(data, *data.shape[1:], dtype=float_type(data.values.dtype))
    for own, _, expected in smoothed(Stream(model, data)):
        values[own] = given = data.values[own]
        if (holes := np.isnan(given)).any():
            values[own] = np.where(holes, model.observation.in_own_form(data, expected), given)
    return values


def counterfactuals(model: Model, findings: Findings, data: Data, held: np.ndarray) -> np.ndarray:
    """Each chunk's history holds the latents and shifts that the chunk before gave those rows."""
    stream, result, last, clipped = Stream(model, data), np.empty(0), None, False
    domains, regimes = likeliest_domains(stream), likeliest_regimes(stream)
    for block in stream.blocks():
        part, past = slice(block.start, block.own.stop), block.own.start - block.start
        rows = block.rows._replace(domains=model.conditions(block.guessing(domains), regimes[part]))
        own, shifts = np.where(block.runs[:, None] >= 0, held[part], np.nan), None
        if last and past:
            own[:past], shifts = last.latents[-past:], last.shifts[-past:]
        last = counterfactual(model, rows, block.ends, findings.graph.adjacency, own, shifts)
        given = data._take(np.arange(block.own.start, block.own.stop))
        found = model.observation.changed(given, rows.values[past:], last.change[past:])
        found[block.runs[past:] < 0] = np.nan
        if not block.own.start:
            result = _result(data, *found.shape[1:], dtype=found.dtype)
        result[block.own], clipped = found, clipped or last.clipped
    warn_if_clipped(clipped)
    return result


def decoded(model: Model, data: Data, z: Aligned) -> np.ndarray:
    (like,) = model.decode(z[:1])
    values = _result(data, *like.shape, dtype=like.dtype)
    for part in slices(len(data), like.size):
        values[part] = model.decode(z[part])
    return values


def each_row(model: Model, data: Data, term: Callable[[Terms], Any], *shape: int) -> np.ndarray:
    """One of the terms, of this shape for each row; NaN without a full history."""
    result = _result(data, *shape)
    result[:] = np.nan
    for rows, terms in _terms(model, data):
        result[rows] = term(terms).T
    return result


def mean_log_density(model: Model, data: Data, sample_weight: Any) -> float:
    weights = np.broadcast_to(1.0, len(data))
    if sample_weight is not None:
        flat = isinstance(sample_weight, np.ndarray) and sample_weight.dtype != object
        weights = sample_weight.ravel() if flat else np.hstack(list(sample_weight)).astype(float)
        if weights.shape != (len(data),) or not weights.min() >= 0:
            raise InputError(f"sample_weight needs {len(data)} weights of at least 0.")
    total = weight = 0.0
    for rows, terms in _terms(model, data):
        own = weights[rows].astype(float)
        total, weight = total + (own * terms.total).sum(), weight + own.sum()
    if not weight:
        raise InputError("No row can be scored: none is complete and has a full history.")
    return float(total / weight)


def _terms(model: Model, data: Data) -> Iterator[tuple[np.ndarray, Terms]]:
    """The rows that have a full history, with their terms."""
    scored = 0
    for block, (terms, *_) in filtered_blocks(Stream(model, data)):
        _check_finite(terms.total[:, None], block.places)
        scored += len(block.ends)
        yield block.places, terms
    if not scored:
        message = f"No row is complete and has {model.lags} rows of history, so all are NaN."
        warnings.warn(message, DataWarning, stacklevel=4)


def _result(data: Data, *shape: int, dtype: Any = np.float64) -> np.ndarray:
    """What comes of data that were too large for memory may well be so too."""
    return allocate((len(data), *shape), dtype, spill=is_mapped(data.values))


def _check_finite(result: np.ndarray, rows: np.ndarray) -> None:
    if len(bad := rows[~np.isfinite(result).all(axis=1)]):
        raise InputError(
            f"Row {bad[0]} is so far outside the training data that its result overflows. "
            "Check its units, or set its extreme cells to NaN."
        )


def fault_tables(
    model: Model, findings: Findings, data: Data, false_alarms: float
) -> Iterator[pd.DataFrame]:
    level = findings.normal.threshold(arguments.share("false_alarms", false_alarms))
    stream, scored = Stream(model, data), 0
    # A run's likeliest domain depends on all of its rows, so that takes a pass of its own.
    guesses = likeliest_domains(stream)
    for block, found in filtered_blocks(stream):
        guessed = block.rows._replace(domains=block.guessing(guesses))
        table = _table(model, findings, block, found, guessed)
        table.insert(1, "threshold", level)
        table.insert(2, "alarm", table["surprise"] > level)
        scored += len(block.ends)
        yield table
    if not scored:
        message = (
            f"No row is complete and has {model.lags} rows of history, so none can raise an alarm. "
            "For rows as they arrive, use monitor."
        )
        warnings.warn(message, DataWarning, stacklevel=2)


def _table(
    model: Model, findings: Findings, block: Block, found: Filtered, guessed: Rows
) -> pd.DataFrame:
    normal, terms = findings.normal, found.terms
    excess = normal.log_prob[:, None] - np.vstack([terms.latents, terms.residual])
    # The residual has many directions, so its excess is weighed against its wider spread.
    directions = model.observation.n_residual
    excess[-1] = excess[-1] / np.sqrt(directions) if directions else -np.inf
    culprits = np.array([*findings.graph.latents, "leftover"])[excess.argmax(axis=0)]
    columns = {"surprise": pd.Series(-terms.total), "latent": pd.Series(culprits, dtype=str)}
    if model.observation.names:
        names = np.array(model.observation.names, dtype=object)[model.observation.channels.kept]
        errors = prediction_errors(model, guessed, block.ends, found.chances.argmax(axis=1))
        errors = (errors / normal.error)[:, : len(names)]
        worst = np.argsort(-np.nan_to_num(np.abs(errors)), axis=1)[:, :CHANNELS_NAMED]
        columns["channels"] = pd.Series(list(map(", ".join, names[worst])), dtype=str)
    table = pd.DataFrame(columns).set_axis(block.places)
    return table.reindex(range(block.own.start, block.own.stop))
