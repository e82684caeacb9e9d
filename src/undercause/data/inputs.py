"""Bring every accepted form of `X` to one `Data`, and results back to the form of `X`."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from undercause.data import checks
from undercause.data.container import Data
from undercause.data.frames import Timed, take_time
from undercause.data.gaps import split_labels
from undercause.data.images import as_values, check_frame_shape, is_list_of_frames, join_frames
from undercause.data.labels import repeated
from undercause.data.mapped import end_to_end, stacked
from undercause.data.objects import Labelled, labelled
from undercause.data.objects.labelled import names_in
from undercause.data.sparse import SparseRows
from undercause.errors import DataWarning, InputError, listing

_MAX_NOTES = 5


@dataclass(frozen=True)
class Layout:
    """How the rows of `X` were arranged: as rows, an array of sequences, or a list of them."""

    kind: Literal["rows", "array", "list"]
    lengths: tuple[int, ...]
    source: Labelled | None = None  # If X is an object of another library.

    def restore(self, rows: np.ndarray) -> Any:
        """Arrange an array with one leading entry per row, of any trailing shape, as `X` was."""
        if self.kind == "array":
            return rows.reshape(len(self.lengths), self.lengths[0], *rows.shape[1:])
        if self.kind == "list":
            return np.split(rows, np.cumsum(self.lengths)[:-1])
        return rows


def gather(
    X: Any, *, domains: Any = None, sequences: Any = None, covariates: Any = None
) -> tuple[Data, Layout]:
    """Check `X` and its side arguments, which override those that a `Data` brings."""
    if isinstance(X, str | os.PathLike):
        raise InputError(f"X is a path, not data. Pass undercause.read({os.fspath(X)!r}).")
    if isinstance(X, Data):
        changes = {"domains": domains, "sequences": sequences, "covariates": covariates}
        changes = {name: value for name, value in changes.items() if value is not None}
        if covariates is not None:
            changes["covariate_names"] = None
        return (X._replace(**changes) if changes else X), Layout("rows", (len(X),))

    asked = [own for own in (domains, sequences) if isinstance(own, str)]
    if (found := labelled(X, asked + names_in(covariates))) is not None:
        if found.lengths and np.ndim(covariates) > 1 and len(covariates) == len(found.lengths):
            covariates = _sequence_covariates(covariates, Layout("array", found.lengths))[0]
        data = found.data(domains, sequences, covariates)
        return data, Layout(
            "array" if found.lengths else "rows", found.lengths or (len(data),), found
        )

    timed: list[Timed] = []
    channels = None
    if is_list_of_frames(X) and not any(isinstance(item, Data) for item in X):
        values, counts = join_frames(X, "X")
        if counts is None:
            return gather(values, domains=domains, sequences=sequences, covariates=covariates)
        layout = Layout("list", counts)
    elif _is_list_of_tables(X):
        timed = [take_time(table, f"X[{i}]") for i, table in enumerate(X)]
        values, channels, lengths = _join([item.table for item in timed], "X")
        layout = Layout("list", lengths)
    else:
        X = checks.as_frame(X)
        if sequences is not None and isinstance(X, pd.DataFrame):
            sequences = checks.as_labels(sequences, len(X), "sequences")
        timed = [take_time(X, "X", sequences)]
        values, channels = as_values(timed[0].table, "X"), checks.column_names(timed[0].table)
        if values.ndim > 3:
            check_frame_shape(values.shape, "X")
        if values.ndim not in (3, 5):
            data = Data(
                values, channels, sequences=sequences, domains=domains, covariates=covariates
            )
            return _with_time(data, timed), Layout("rows", (len(data),))
        count, steps = values.shape[:2]
        layout = Layout("array", (steps,) * count)
        values = end_to_end(values)
        if values.ndim == 2:
            checks.check_table(values, "X")

    covariates, covariate_names = _sequence_covariates(covariates, layout)
    data = Data(
        values,
        channels,
        sequences=_sequence_labels(sequences, layout),
        domains=_sequence_domains(domains, layout),
        covariates=covariates,
        covariate_names=covariate_names,
    )
    return _with_time(data, timed), layout


def like_input(X: Any, data: Data, layout: Layout, values: np.ndarray) -> Any:
    """`X`, which gave `data` and `layout`, with other `values` in its channels."""
    if isinstance(X, Data):
        return data._replace(values=values)
    if layout.source is not None:
        return layout.source.like(values)
    if isinstance(data.values, SparseRows):
        return type(X)(values)
    if layout.kind == "list":
        pairs = zip(X, layout.restore(values), strict=True)
        return [_like_table(table, data, own) for table, own in pairs]
    return _like_table(X, data, layout.restore(values))


def _like_table(table: Any, data: Data, values: np.ndarray) -> Any:
    """A DataFrame keeps its index, its other columns, and those that do not change."""
    if not isinstance(table, pd.DataFrame):
        return values
    places, result = {name: j for j, name in enumerate(data.channels)}, table.copy()
    for k, name in enumerate(checks.column_names(table) or data.channels):
        if name in places:
            old = table.iloc[:, k].to_numpy(float, na_value=np.nan)
            if not np.array_equal(old, new := values[:, places[name]], equal_nan=True):
                result.isetitem(k, new)
    return result


def _with_time(data: Data, timed: list[Timed]) -> Data:
    """Add what the tables' own clocks say, and warn of it."""
    notes = [note for item in timed for note in item.notes]
    if not notes and all(item.times is None for item in timed):
        return data
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"Left out {len(notes) - _MAX_NOTES:,} more notes on the time in X."]
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=4)
    cuts = [
        np.zeros(len(item.table), dtype=bool) if item.cuts is None else np.r_[item.cuts, False]
        for item in timed
    ]
    stamps = [item.times for item in timed if item.times is not None]
    alike = len(stamps) == len(timed) and len({times.dtype.kind == "M" for times in stamps}) == 1
    shared = [name for name in timed[0].set_aside if all(name in t.set_aside for t in timed)]
    return data._replace(
        sequences=split_labels(data.sequences, np.concatenate(cuts)[:-1]),
        times=np.concatenate(stamps) if alike else None,
        set_aside={name: np.concatenate([t.set_aside[name] for t in timed]) for name in shared},
        notes=notes,
    )


def _is_list_of_tables(X: Any) -> bool:
    if not isinstance(X, list | tuple) or not X:
        return False
    if any(isinstance(item, Data) for item in X):
        raise InputError(
            "X is a list of Data. Pass one Data, from undercause.read with a list of files."
        )
    try:
        return np.ndim(checks.as_frame(X[0])) >= 2
    except ValueError:  # A ragged first item is a table too, which _join refuses by name.
        return True


def _join(
    tables: Sequence[Any], what: str, *, allow_1d: bool = False
) -> tuple[np.ndarray, list[str] | None, tuple[int, ...]]:
    """Stack tables, matching the columns by name among those that have names."""
    arrays: list[np.ndarray] = []
    names: list[str] | None = None
    for i, table in enumerate(tables):
        place = f"{what}[{i}]"
        array = checks.as_numbers(table, place)
        if allow_1d and array.ndim == 1:
            array = array[:, None]
        checks.check_table(array, place)
        if (own := checks.column_names(table)) is not None:
            own = checks.as_names(own, array.shape[1], f"column of {place}")
            names = names or own
            if odd := sorted(set(own) ^ set(names)):
                raise InputError(
                    f"{place} and the sequences before it differ in the column(s) {listing(odd)}. "
                    "Give every sequence the same columns."
                )
            if own != names:
                array = array[:, [own.index(name) for name in names]]
        if arrays and array.shape[1] != arrays[0].shape[1]:
            raise InputError(
                f"{place} has {array.shape[1]} columns, but {what}[0] has {arrays[0].shape[1]}. "
                "Every sequence must be steps × columns, with the same columns."
            )
        arrays.append(array)
    return stacked(arrays), names, tuple(len(array) for array in arrays)


def _sequence_labels(sequences: Any, layout: Layout) -> np.ndarray:
    count = len(layout.lengths)
    labels = np.arange(count)
    if sequences is not None:
        labels = checks.as_labels(sequences, count, "sequences", per="sequence")
        if len(np.unique(labels)) < count:
            raise InputError(
                "sequences repeats a label, but X already holds separate sequences. Give each its "
                "own label, or pass shared labels as domains=."
            )
    return repeated(labels, layout.lengths)


def _sequence_domains(domains: Any, layout: Layout) -> np.ndarray | None:
    """Per-row labels from one label per sequence, or from one per step in the layout of `X`."""
    if domains is None:
        return None
    nested = isinstance(domains, list | tuple | np.ndarray) and getattr(domains, "ndim", 1) > 0
    if nested and tuple(np.shape(item) for item in domains) == tuple((n,) for n in layout.lengths):
        if isinstance(domains, np.ndarray) and domains.ndim == 2:
            return checks.as_labels(domains.ravel(), domains.size, "domains")
        flat = [label for item in domains for label in item]
        return checks.as_labels(flat, len(flat), "domains")
    if nested and any(np.size(item) != 1 for item in domains):
        raise InputError(
            "domains does not match the sequences of X. Give one label per sequence, or for each "
            "sequence one label per step."
        )
    labels = checks.as_labels(domains, len(layout.lengths), "domains", per="sequence")
    return repeated(labels, layout.lengths)


def _sequence_covariates(
    covariates: Any, layout: Layout
) -> tuple[np.ndarray | None, list[str] | None]:
    if covariates is None:
        return None, None
    if not isinstance(covariates, list | tuple):
        covariates = np.atleast_1d(checks.as_numbers(covariates, "covariates"))
    if len(covariates) != len(layout.lengths):
        raise InputError(
            f"covariates has {len(covariates)} entries, but X has {len(layout.lengths)} sequences. "
            "Lay them out as X is, with steps × covariates for each sequence."
        )
    values, names, lengths = _join(covariates, "covariates", allow_1d=True)
    for i, (found, needed) in enumerate(zip(lengths, layout.lengths, strict=True)):
        if found != needed:
            raise InputError(
                f"covariates[{i}] has {found} rows, but X[{i}] has {needed}. Give one for each."
            )
    return values, names
