"""Give each column its role: channel, covariate, time, sequence, domain, or none."""

import re
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from undercause.data.checks import folded
from undercause.data.clocks import INDEX_NAMES, Clocks, column_kind, find_clocks, to_times
from undercause.data.limits import MAX_CHANNELS, check_limit
from undercause.data.mapped import floats
from undercause.data.units import declared
from undercause.errors import InputError, listing
from undercause.readers import cells
from undercause.readers.options import NAME_OPTIONS, Options
from undercause.readers.table import Part, Table, default_names

_LABEL = re.compile(
    r"(?:subject|participant|patient|person|trial|run|session|unit|sequence|domain|condition|group"
    r"|label|class|episode|batch|id)(?: ?(?:id|no|number))?"
)
_RISING_ROWS = 50
_SPARE_COLUMNS = 64  # So many of a wide table's columns may yet turn out to be clocks or text.


def assign_roles(table: Table, label: str, options: Options) -> Part:
    found = {option: _find(table, option, options) for option in NAME_OPTIONS}
    notes = table.notes
    if "file" in found["domain"] and "file" in table.frame:
        notes.append("the domains come from the column named 'file', not from the file's name.")
    sequences = _joined(table, found["sequence"], label)
    if table.trials is not None:
        sequences = join_labels(table.trials.astype(str), sequences)

    taken = {name for names in found.values() for name in names}
    free = [name for name in table.frame.columns if name not in taken]
    if not found["columns"] and len(free) > MAX_CHANNELS + _SPARE_COLUMNS:
        check_width(len(table.frame), len(free), table.path, options)  # Parsing them is slow.
    # With columns= given, the rest matter only as clocks, and their bad cells are no concern.
    parsed = _parsed(table, free, options, lenient=bool(found["columns"]))
    # Where the format keeps the time, a column that rises steadily is a walker's position.
    clocks = find_clocks(parsed, sequences) if table.times is None else Clocks([], [])
    time = found["time"] or clocks.time
    counters = [name for name in clocks.time + clocks.others if name not in time]
    clock = _parsed(table, time, options, lenient=False) if found["time"] else parsed[time]
    times, dayfirst = _times(table, clock, options) if time else (table.times, None)
    if time and not found["time"]:
        notes.append(f"took {listing(time)} for the time, not for a channel.")
    if counters and not found["columns"]:
        notes.append(f"left out {listing(counters)}, which only tell the time or count the rows.")

    rest = [name for name in free if name not in time + counters]
    text = [name for name in rest if parsed[name].dtype.kind not in "biuf"]
    if found["columns"]:
        channels = _required(
            table, [n for n in found["columns"] if n not in found["exclude"]], options
        )
    else:
        channels = {name: floats(parsed[name].to_numpy()) for name in rest if name not in text}
        notes += [f"left out the text column(s) {listing(text)}."] if text else []
        notes += _doubts(channels, timed=times is not None) if table.times is None else []
    if not channels:
        raise InputError(
            f"{table.path} has no numeric column left to be a channel; its columns are "
            f"{listing(table.frame.columns)}. Check the file, or name the channels with columns= "
            "and the separator with separator=."
        )
    check_width(len(table.frame), len(channels), table.path, options)
    covariates = _required(table, found["covariates"], options)
    check_limit("covariates", len(covariates), table.path)
    numeric = [
        name for name in time + counters if name in parsed and parsed[name].dtype.kind in "iuf"
    ]
    return Part(
        path=table.path,
        label=label,
        values=np.array(list(channels.values())).T,
        channels=list(channels),
        # Once some are left out, even made-up names say which of the file's columns remain.
        named=table.named or list(channels) != default_names(len(channels)),
        sequences=sequences,
        domains=_joined(table, found["domain"], label),
        times=times,
        covariates=np.column_stack(list(covariates.values())) if covariates else None,
        covariate_names=list(covariates),
        origin=_origin(table, clock, found),
        set_aside={name: floats(parsed[name].to_numpy()) for name in numeric},
        groupings=parsed[[name for name in rest if name in text or _LABEL.fullmatch(folded(name))]],
        excluded={name for name in options.exclude if matches(list(table.frame.columns), name)},
        dayfirst=dayfirst,
        notes=list(dict.fromkeys(notes)),
        units={n: own for n in channels | covariates if (own := declared(table.units.get(n, "")))},
        angles=table.angles,
        positions=table.positions,
    )


def check_width(rows: int, channels: int, path: Path, options: Options) -> None:
    """Refuse too many channels, which most often are time steps."""
    if channels > MAX_CHANNELS >= rows:
        remedy = "Leave out transpose=" if options.transpose else "If it does, set transpose="
        raise InputError(
            f"{path}: {channels:,} channels are over the limit of {MAX_CHANNELS:,}, and with "
            f"{rows:,} row(s), time seems to run across. {remedy}, or keep fewer with columns=."
        )
    check_limit("channels", channels, path)


def join_labels(*levels: np.ndarray | str | None) -> Any:
    """Labels such as `a/1`, from the levels that there are; None if there is none."""
    given: list[Any] = [level for level in levels if level is not None]
    return reduce(lambda a, b: np.char.add(np.char.add(a, "/"), b), given) if given else None


def _find(table: Table, option: str, options: Options) -> list[str]:
    columns, result = list(table.frame.columns), []
    for name in getattr(options, option):
        found = matches(columns, name)
        if not found and folded(name) == "file" and option in ("sequence", "domain"):
            found = ["file"]
        # Only one of the files need have a column that is to be left out.
        if (not found and option != "exclude") or (len(found) > 1 and "*" not in name):
            raise no_column(table.path, columns, name, option)
        result += found
    return list(dict.fromkeys(result))


def _parsed(table: Table, names: list[str], options: Options, *, lenient: bool) -> pd.DataFrame:
    """These columns, as numbers where they hold numbers. Integers stay exact, for a clock."""
    result = {}
    for name in names:
        result[name] = column = table.frame[name]
        if column_kind(column) is not None or column.dtype.kind == "c":
            continue
        try:
            values = cells.numbers(table, name, options, required=False)
        except InputError:
            if not lenient:
                raise
            continue
        if values is not None and (column.dtype.kind not in "iu" or np.isnan(values).any()):
            result[name] = pd.Series(values, index=column.index, copy=False)
    return pd.DataFrame(result, index=table.frame.index, copy=False)


def _required(table: Table, names: list[str], options: Options) -> dict[str, np.ndarray]:
    columns = {name: cells.numbers(table, name, options, required=True) for name in names}
    return {name: values for name, values in columns.items() if values is not None}


def _times(table: Table, clock: pd.DataFrame, options: Options) -> tuple[np.ndarray, bool | None]:
    def place(row: int) -> str:
        return f"{table.path}, row {row + 1}, column {listing(clock.columns)}"

    times, dayfirst, form = to_times(clock, options.dayfirst, place)
    if form:
        table.notes.append(f"read {listing(clock.columns[:1])} as {form}.")
    if dayfirst is not None and options.dayfirst is None:
        table.notes.append(f"read the dates with the {'day' if dayfirst else 'month'} first.")
    return times, dayfirst


def _doubts(channels: dict[str, np.ndarray], *, timed: bool) -> list[str]:
    """Notes on channels that may be something else, though not plainly enough to drop them."""
    notes = []
    labels = [
        n for n, v in channels.items() if _LABEL.fullmatch(folded(n)) and not (v % 1 > 0).any()
    ]
    if labels:
        notes.append(
            f"kept {listing(labels)} as channel(s). If they label the rows, name them in "
            "sequence=, domain= or exclude=."
        )
    for name, values in channels.items():
        head = values[:_RISING_ROWS]
        if len(head) == _RISING_ROWS and (np.diff(head) > 0).all() and (np.diff(values) >= 0).all():
            option = "exclude" if timed else "time"
            notes.append(f"{name!r} only ever rises. If it is a clock, name it in {option}=.")
            break
    return notes


def _joined(table: Table, names: list[str], label: str) -> np.ndarray | None:
    rows = len(table.frame)
    return join_labels(
        *(cells.labels(table, n) if n in table.frame else np.full(rows, label) for n in names)
    )


def _origin(table: Table, clock: pd.DataFrame, found: dict[str, list[str]]) -> pd.DataFrame:
    names = dict.fromkeys([*found["sequence"], *clock.columns, *found["domain"]])
    origin = {n: (clock if n in clock else table.frame)[n] for n in names if n in table.frame}
    origin = {"row" if folded(n) in INDEX_NAMES else n: column for n, column in origin.items()}
    frame = pd.DataFrame(table.names | origin, index=table.frame.index, copy=False)
    if clock.columns.empty and table.times is not None and "time" not in frame:
        frame["time"] = table.times
    return frame


class NoColumnError(InputError):
    """An option names a column that the file lacks."""

    option = ""
    name = ""


def matches(columns: list[str], name: str) -> list[str]:
    """The column of this name; else those alike but for case and spacing, or that fit a `*`."""
    if name in columns:
        return [name]
    key = folded(name)
    alike = [column for column in columns if folded(column) == key]
    if alike or "*" not in name:
        return alike
    return [column for column in columns if fnmatchcase(folded(column), key.replace("[", "[[]"))]


def no_column(place: object, columns: list[str], name: str, option: str) -> NoColumnError:
    close = matches(columns, name) or get_close_matches(name, columns, n=1)
    close = close or matches(columns, f"*{name}*")
    remedy = f"Did you mean {listing(close)}?" if close else f"Choose from {listing(columns, 20)}."
    error = NoColumnError(f"{place} has no column {name!r}, which {option}= asks for. {remedy}")
    error.option, error.name = option, name
    return error
