"""A table's cells as numbers, labels or times, with any bad cell named by row and column."""

from contextlib import suppress

import numpy as np
import pandas as pd

from undercause.errors import InputError, listing
from undercause.readers.table import Table

EMPTY = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "-nan", "null", "NULL", "None", "#N/A")

_LOOKS_NUMERIC = r"[-+]?[0-9.,]*[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?"


def numbers(
    table: Table, name: str, missing: tuple[str, ...], *, required: bool
) -> np.ndarray | None:
    """The column as floats; None if it is text through and through and not `required`."""
    column = table.frame[name]
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float32 if column.dtype == np.float32 else np.float64)
    else:
        text = column.astype("string").str.strip().replace({"True": "1", "False": "0"})
        text = text[text.notna() & ~text.isin(EMPTY + missing)]
        parsed = pd.to_numeric(text, errors="coerce").astype(np.float64)
        bad = text[parsed.isna()]
        if len(bad):
            # Even a few numbers among words may be a channel that spells its gaps in its own way.
            numeric = text.str.fullmatch(_LOOKS_NUMERIC) & ~text.str.fullmatch(r"\d+\.\d+\.\d+")
            if not required and numeric.mean() < 0.5 and (bad.nunique() > 1 or not numeric.any()):
                return None
            raise InputError(_not_a_number(table, name, int(bad.index[0]), bad.iloc[0]))
        values = parsed.reindex(column.index).to_numpy()
    for code in missing:
        with suppress(ValueError):
            values = np.where(values == float(code), np.nan, values)
    if np.isinf(values).any():
        row = int(np.isinf(values).argmax())
        raise InputError(
            f"{table.cell(row, name)}: the value is infinite. Correct it, or list {values[row]} "
            "in missing=."
        )
    return values


def _not_a_number(table: Table, name: str, row: int, cell: str) -> str:
    remedy = "Correct it, list it in missing=, or leave the column out with exclude=."
    if "," in cell:
        remedy = "Save the file with decimal points and without thousands marks."
    return f"{table.cell(row, name)}: {cell[:40]!r} is not a number. {remedy}"


def labels(table: Table, name: str) -> np.ndarray:
    """The column as text. Every row must have a label."""
    column = table.frame[name]
    _require_all(table, name, "label")
    if column.dtype.kind == "f" and (column % 1 == 0).all():
        column = column.astype(np.int64)
    return np.char.strip(column.to_numpy().astype(str))


def times(table: Table, names: list[str]) -> np.ndarray:
    """Numbers or dates, from one column or from several that together give the time."""
    for name in names:
        _require_all(table, name, "time")
    columns = [table.frame[name] for name in names]
    if len(columns) == 1 and columns[0].dtype.kind == "M":
        return columns[0].to_numpy()
    if len(columns) == 1 and columns[0].dtype.kind == "i":
        return columns[0].to_numpy(np.int64)
    if len(columns) == 1 and pd.to_numeric(columns[0], errors="coerce").notna().mean() > 0.5:
        values = numbers(table, names[0], (), required=True)
        assert values is not None
        return values
    text = columns[0].astype(str).str.strip()
    for column in columns[1:]:
        text = text + " " + column.astype(str).str.strip()
    layout = "ISO8601"
    if all(column.dtype.kind in "iu" for column in columns) and 3 <= len(columns) <= 6:
        layout = " ".join(["%Y", "%m", "%d", "%H", "%M", "%S"][: len(columns)])
    stamps = pd.to_datetime(text, format=layout, errors="coerce", utc=True)
    if stamps.isna().any():
        row = int(stamps.isna().to_numpy().argmax())
        raise InputError(
            f"{table.path}, row {row + 1}, column {listing(names)}: {text.iloc[row][:40]!r} is not "
            "a time. Use numbers, or dates such as 2024-01-31 14:05:00."
        )
    return stamps.dt.tz_localize(None).to_numpy()


def _require_all(table: Table, name: str, what: str) -> None:
    absent = table.frame[name].isna().to_numpy()
    if absent.any():
        raise InputError(
            f"{table.cell(int(absent.argmax()), name)}: the {what} is missing. Fill it in, or "
            "remove the row."
        )
