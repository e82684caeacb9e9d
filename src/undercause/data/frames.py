"""A DataFrame's own clock: a time index, or a column that is time and so no channel."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from undercause.data.checks import as_frame
from undercause.data.clocks import column_kind, find_clocks, named_like_time, to_times
from undercause.data.gaps import find_gaps, time_steps
from undercause.errors import listing


@dataclass(frozen=True)
class Timed:
    table: Any  # What is left for the channels.
    times: np.ndarray | None = None
    cuts: np.ndarray | None = None  # For each row but the last, whether the next starts afresh.
    set_aside: dict[str, np.ndarray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def take_time(source: Any, what: str, sequences: np.ndarray | None = None) -> Timed:
    """Split off the time. The rows stay as they are, since outputs must line up with them."""
    frame = as_frame(source)
    if not isinstance(frame, pd.DataFrame) or frame.empty or not frame.columns.is_unique:
        return Timed(frame)
    named = frame.loc[:, [isinstance(name, str) or _dated(frame[name]) for name in frame]]
    clocks = find_clocks(named.rename(columns=str), sequences)
    gone = [name for name in named if str(name) in clocks.time + clocks.others]
    if len(gone) == frame.shape[1]:
        return Timed(frame)
    notes = [f"{what}: left out {listing(gone)}, which is time and no channel."] if gone else []
    numeric = [name for name in gone if frame[name].dtype.kind in "iuf"]
    set_aside = {str(name): frame[name].to_numpy(np.float64, na_value=np.nan) for name in numeric}

    levels = [pd.Series(frame.index.get_level_values(i)) for i in range(frame.index.nlevels)]
    level = next((i for i, values in enumerate(levels) if _is_time(values)), None)
    table = frame.drop(columns=gone) if gone else frame
    if level is None and not clocks.time:
        return Timed(table, set_aside=set_aside, notes=notes)
    clock = named.rename(columns=str)[clocks.time] if level is None else levels[level].to_frame()
    times = to_times(clock, None, lambda row: f"{what}, row index {row}")[0]

    joined = np.ones(len(frame) - 1, dtype=bool)
    others = [] if level is None else levels[:level] + levels[level + 1 :]
    for labels in others if sequences is None else [*others, pd.Series(sequences)]:
        joined &= np.diff(pd.factorize(labels)[0]) == 0
    steps, rhythm = time_steps(times), find_gaps(times, joined)
    notes += [f"{what}: {note}" for note in rhythm.notes]
    if (back := joined & (steps < 0)).any():
        notes.append(
            f"{what}: the time runs backwards {back.sum():,} time(s), first after row index "
            f"{back.argmax()}. Each starts a new sequence; sort the rows if they are out of order."
        )
    if (same := joined & (steps == 0)).any():
        notes.append(
            f"{what}: {same.sum():,} row(s) repeat a time, first at row index {same.argmax() + 1}. "
            "If several recordings take turns, sort them apart and pass sequences=."
        )
    return Timed(table, times, rhythm.gaps | back | ~joined, set_aside, notes)


def _dated(column: pd.Series) -> bool:
    return column_kind(column) is not None


def _is_time(level: pd.Series) -> bool:
    return _dated(level) or (level.dtype.kind in "iuf" and named_like_time(str(level.name)))
