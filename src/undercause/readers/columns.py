"""Give each column its role: channel, covariate, time, sequence, domain, or none."""

from difflib import get_close_matches

import numpy as np

from undercause.errors import InputError, listing
from undercause.readers import cells
from undercause.readers.options import NAME_OPTIONS, Options
from undercause.readers.table import Part, Table, default_names

_CLOCK_NAMES = {"time", "timestamp", "date", "datetime", "t", "frame", "step", "index", "unnamed0"}


def assign_roles(table: Table, label: str, options: Options) -> Part:
    found = {
        option: [_find(table, name, option) for name in getattr(options, option)]
        for option in NAME_OPTIONS
    }
    notes = list(table.notes)
    if "file" in found["domain"] and "file" in table.frame:
        notes.append("the domains come from the column named 'file', not from the file's name.")
    sequences = _joined(table, found["sequence"], label)
    if table.trials is not None:
        trials = table.trials.astype(str)
        sequences = trials if sequences is None else join_labels(trials, sequences)

    taken = {name for names in found.values() for name in names}
    free = [name for name in table.frame.columns if name not in taken]
    times = cells.times(table, found["time"]) if found["time"] else table.times
    clocks = _clocks(table, free, sequences)
    for name, stamps in clocks.items():
        if times is None:
            times = stamps
            notes.append(f"took the column {name!r} for the time, not for a channel.")
        else:
            notes.append(f"left out the column {name!r}, which only counts time.")

    wanted = found["columns"] or [name for name in free if name not in clocks]
    channels = _numeric(
        table,
        [name for name in wanted if name not in found["exclude"]],
        options,
        notes,
        required=bool(found["columns"]),
    )
    if not channels:
        raise InputError(
            f"{table.path} has no numeric column left to be a channel; its columns are "
            f"{listing(table.frame.columns)}. Check the options, and that commas, semicolons or "
            "tabs separate the cells."
        )
    covariates = _numeric(table, found["covariates"], options, notes, required=True)
    return Part(
        path=table.path,
        label=label,
        values=np.column_stack(list(channels.values())),
        channels=list(channels),
        # Once some are left out, even made-up names say which of the file's columns remain.
        named=table.named or list(channels) != default_names(len(channels)),
        sequences=sequences,
        domains=_joined(table, found["domain"], label),
        times=times,
        covariates=np.column_stack(list(covariates.values())) if covariates else None,
        notes=notes,
    )


def join_labels(first: np.ndarray | str, second: np.ndarray) -> np.ndarray:
    return np.char.add(np.char.add(first, "/"), second)


def _find(table: Table, name: str, option: str) -> str:
    """The column that `name` means, in any letter case if that leaves no doubt."""
    if name in table.frame or (name == "file" and option in ("sequence", "domain")):
        return name
    names = list(table.frame.columns)
    alike = [column for column in names if column.casefold() == name.casefold()]
    if len(alike) == 1:
        return alike[0]
    close = alike or get_close_matches(name, names, n=1)
    remedy = f"Did you mean {listing(close)}?" if close else f"Choose from {listing(names, 20)}."
    raise InputError(f"{table.path} has no column {name!r}, which {option}= asks for. {remedy}")


def _joined(table: Table, names: list[str], label: str) -> np.ndarray | None:
    result = None
    for name in names:
        own = cells.labels(table, name) if name in table.frame else np.full(len(table.frame), label)
        result = own if result is None else join_labels(result, own)
    return result


def _clocks(table: Table, names: list[str], sequences: np.ndarray | None) -> dict[str, np.ndarray]:
    """The columns that are named like a clock and hold dates or rising numbers, the best first."""
    clocks = {}
    for name in sorted(names, key=lambda name: name == "unnamed0"):
        if name.casefold() not in _CLOCK_NAMES:
            continue
        try:
            stamps = cells.times(table, [name])
        except InputError:
            continue
        rows = np.arange(len(stamps)) if sequences is None else np.argsort(sequences, kind="stable")
        if stamps.dtype.kind == "M" or _runs_forward(stamps[rows]):
            clocks[name] = stamps
    return clocks


def _runs_forward(stamps: np.ndarray) -> bool:
    """Whether the numbers rise, but for a rare fresh start. `T` may well be a temperature."""
    rising = np.diff(stamps) > 0
    restarts = stamps[1:][~rising]
    early = stamps.min() + 0.1 * np.ptp(stamps)
    return bool(rising.size and rising.mean() >= 0.65 and (restarts <= early).all())


def _numeric(
    table: Table, names: list[str], options: Options, notes: list[str], *, required: bool
) -> dict[str, np.ndarray]:
    result, text, empty = {}, [], []
    for name in names:
        values = cells.numbers(table, name, options.missing, required=required)
        if values is None:
            text.append(name)
        elif not required and np.isnan(values).all():
            empty.append(name)
        else:
            result[name] = values
    if text:
        notes.append(f"left out the text column(s) {listing(text)}.")
    if empty:
        notes.append(f"left out the empty column(s) {listing(empty)}.")
    return result
