"""A table's cells as numbers or labels, with any bad cell named by row and column."""

import re
import unicodedata
from contextlib import suppress
from numbers import Number

import numpy as np
import pandas as pd

from undercause.data.checks import folded
from undercause.errors import InputError, listing
from undercause.readers.numerals import (
    ODD_EMPTY,
    decimal_mark,
    is_empty,
    is_value,
    split_unit,
    to_number,
)
from undercause.readers.options import Options
from undercause.readers.table import Table

_SAMPLE = 500


def numbers(table: Table, name: str, options: Options, *, required: bool) -> np.ndarray | None:
    """The column as floats; None if it is text through and through and not `required`."""
    column = table.frame[name]
    if column.dtype.kind in "biuf":
        kind = np.float32 if column.dtype == np.float32 else np.float64
        values = column.to_numpy(kind, na_value=np.nan)
    elif (parsed := _parse(table, name, options, required=required)) is None:
        return None
    else:
        values = parsed
    for code in options.missing:
        with suppress(ValueError), np.errstate(over="ignore"):
            values = np.where(values == float(code.replace(",", ".")), np.nan, values)
    if np.isinf(values).any():
        row = int(np.isinf(values).argmax())
        raise InputError(
            f"{table.cell(row, name)}: the value is infinite. Correct it, or list {values[row]} "
            "in missing=."
        )
    return values


def _parse(table: Table, name: str, options: Options, *, required: bool) -> np.ndarray | None:
    codes, cells = _distinct(table.frame[name])
    absent = {code.casefold() for code in options.missing}
    values = np.full(len(cells) + 1, np.nan)  # The last is for the code -1, an empty cell.
    texts, odd = {}, []
    for i, cell in enumerate(cells):
        if isinstance(cell, Number) and not isinstance(cell, complex):  # From a spreadsheet.
            values[i] = float(cell if isinstance(cell, bool) else str(cell))  # A huge one is inf.
        elif (text := str(cell).strip()).casefold() in absent:
            continue
        elif not is_empty(text):
            texts[i] = text
        elif text.casefold() in ODD_EMPTY:
            odd.append(text)
    sample = list(texts.values())[:: max(1, len(texts) // _SAMPLE)]
    typed = bool(np.isfinite(values).any())
    if sample and not (required or typed or any(map(is_value, sample))):
        return None

    if sample and (first := split_unit(sample[0])):
        pairs = {i: split_unit(text) for i, text in texts.items()}
        texts = {i: p[0] if p and p[1] == first[1] else texts[i] for i, p in pairs.items()}
        sample = list(texts.values())[:: max(1, len(texts) // _SAMPLE)]
        table.notes.append(f"read {name!r} without the unit {first[1]!r} in its cells.")
    mark = options.decimal or decimal_mark(sample) or table.decimal or decimal_mark(texts.values())
    bad = []
    for i, text in texts.items():
        value = to_number(text, mark or ".")
        if value is None:
            bad.append(i)
        elif mark is None and "," in text:
            raise InputError(
                f"{table.cell(int((codes == i).argmax()), name)}: the comma in {text!r} may mark "
                "decimals or thousands. Set decimal=',' or decimal='.'."
            )
        else:
            values[i] = value
    if bad:
        wrong, good = np.isin(codes, bad), np.count_nonzero(~np.isnan(values[codes]))
        # Even a few numbers among words may be a channel that spells its gaps in its own way.
        if not required and good < wrong.sum() and (len(bad) > 1 or not good):
            return None
        row = int(wrong.argmax())
        raise InputError(
            f"{table.cell(row, name)}: {texts[codes[row]][:40]!r} is not a number. Correct it, "
            "list it in missing=, or leave the column out with exclude=."
        )
    if odd:
        table.notes.append(f"took {listing(odd)} for a missing cell.")
    return values[codes]


def labels(table: Table, name: str) -> np.ndarray:
    """The column as text. Every row must have a label."""
    codes, cells = _distinct(table.frame[name])
    texts = [unicodedata.normalize("NFC", str(cell).strip()) for cell in cells]
    if all(re.fullmatch(r"-?\d+(\.0+)?", text) for text in texts):
        texts = [text.partition(".")[0] for text in texts]
    absent = np.array([not text for text in texts] + [True])[codes]
    if absent.any():
        raise InputError(
            f"{table.cell(int(absent.argmax()), name)}: the label is missing. Fill it in, or "
            "remove the row."
        )
    spellings: dict[str, str] = {}
    for text in texts:
        if (other := spellings.setdefault(folded(text).rstrip("."), text)) != text:
            table.notes.append(
                f"the labels {other!r} and {text!r} in {name!r} count as two. If they mean the "
                "same, spell them alike."
            )
            break
    return np.array(texts)[codes]


def _distinct(column: pd.Series) -> tuple[np.ndarray, list[object]]:
    try:
        codes, cells = pd.factorize(column)
    except TypeError:  # Lists in a Parquet column.
        codes, cells = pd.factorize(column.map(str))
    return codes, cells.tolist()
