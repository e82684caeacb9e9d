"""Put a file's rows in order: each sequence in one run, forward in time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from undercause.errors import InputError
from undercause.readers.columns import join_labels
from undercause.readers.table import Part

# In usual steps. A logger that now and then skips a tick stays below it.
_GAP = 2.5


def order_rows(part: Part) -> Part:
    if part.times is None:
        return _without_times(part)
    times = part.times
    groups = _codes(part.sequences, len(times))
    if part.domains is not None and _repeats(groups, times).any():
        # Each domain may number its trials, or start its clock, afresh.
        labels = (
            part.domains if part.sequences is None else join_labels(part.domains, part.sequences)
        )
        if not _repeats(_codes(labels, len(times)), times).any():
            part, groups = replace(part, sequences=labels), _codes(labels, len(times))

    repeats = _repeats(groups, times)
    grouped, order = np.argsort(groups, kind="stable"), np.lexsort((times, groups))
    if repeats.any():
        row = int(repeats.argmax())
        if (order != grouped).any():
            raise InputError(
                f"{part.path}, row {row + 1}: the time {times[row]} comes round again. If the file "
                "holds several recordings, name the column that tells them apart with sequence=."
            )
        part.notes.append(f"{repeats.sum()} row(s) repeat a time, first at row {row + 1}.")
    if (order != np.arange(len(order))).any():
        part = _take(part, order, "sorted the rows by sequence and time.")
    _note_gaps(part, times[order], groups[order])
    return part


def _without_times(part: Part) -> Part:
    if part.sequences is None:
        return part
    groups = _codes(part.sequences, len(part.values))
    runs = 1 + np.count_nonzero(np.diff(groups))
    if runs == groups.max() + 1:
        return part
    if runs > len(groups) / 2:  # The sequences take turns, row by row.
        return _take(part, np.argsort(groups, kind="stable"), "grouped the rows by sequence.")
    part.notes.append("a sequence's label comes back later; each stretch counts as a sequence.")
    return part


def _note_gaps(part: Part, times: np.ndarray, groups: np.ndarray) -> None:
    steps = np.diff(times).astype(np.float64)
    inside = (np.diff(groups) == 0) & (steps > 0)
    if not inside.any():
        return
    gaps = inside & (steps > _GAP * np.median(steps[inside]))
    if gaps.any():
        part.notes.append(
            f"the time has {gaps.sum()} gap(s), first after {times[gaps.argmax()]}. The rows on "
            "either side count as neighbours, unless sequence= tells them apart."
        )


def _codes(labels: np.ndarray | None, rows: int) -> np.ndarray:
    """Number the labels in order of first appearance."""
    return np.zeros(rows, dtype=np.int64) if labels is None else pd.factorize(labels)[0]


def _repeats(groups: np.ndarray, times: np.ndarray) -> np.ndarray:
    return pd.DataFrame({"group": groups, "time": times}).duplicated().to_numpy()


def _take(part: Part, order: np.ndarray, note: str) -> Part:
    def take(array: np.ndarray | None) -> np.ndarray | None:
        return None if array is None else array[order]

    return replace(
        part,
        values=part.values[order],
        sequences=take(part.sequences),
        domains=take(part.domains),
        times=take(part.times),
        covariates=take(part.covariates),
        notes=[*part.notes, note],
    )
