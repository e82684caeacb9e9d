"""Text with cells between commas, semicolons or tabs."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from undercause.errors import InputError, listing
from undercause.readers.cells import EMPTY
from undercause.readers.options import Options
from undercause.readers.table import Table, default_names
from undercause.readers.text import read_text

_SAMPLE_ROWS = 50


def read_delimited(path: Path, options: Options) -> Table:
    text, notes = read_text(path)
    if not text.strip():
        raise InputError(f"{path} is empty. Leave it out, or export it again.")
    try:
        separator = _separator(text)
        if options.transpose:
            text = _transposed(text, separator, path)
        table = _parse(text, separator, path, options)
    except (csv.Error, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise InputError(
            f"{path} cannot be split into cells ({str(error).strip()}). Look for an unclosed quote."
        ) from None
    table.notes[:0] = notes
    return table


def _parse(text: str, separator: str, path: Path, options: Options) -> Table:
    # pandas would take surplus cells in the first rows for an index.
    _check_widths(text, separator, path, limit=_SAMPLE_ROWS)
    first = [cell.strip() for _, row in islice(_rows(text, separator), 1) for cell in row]
    names, has_header, notes = _header(first, path)
    # Labels stay as typed: "NA" may be a region, and "1.10" is not "1.1".
    verbatim = {name.casefold() for name in options.sequence + options.domain}
    labels = [name for name in names if name.casefold() in verbatim]
    try:
        frame = pd.read_csv(
            io.StringIO(text.strip("\n")),
            sep=separator,
            header=0 if has_header else None,
            names=names,
            dtype=dict.fromkeys(labels, str),
            keep_default_na=False,
            na_values={name: [""] if name in labels else list(EMPTY) for name in names},
            skipinitialspace=True,
            skip_blank_lines=len(names) > 1,  # In a single column, a blank line is a missing cell.
            low_memory=False,
        )
    except pd.errors.ParserError:
        _check_widths(text, separator, path)
        raise
    if frame.iloc[:, -1].isna().any():  # pandas pads a short row without a word.
        _check_widths(text, separator, path)
    return Table(
        path, frame, named=names != default_names(len(names)) or "x0" in first, notes=notes
    )


def _header(first: list[str], path: Path) -> tuple[list[str], bool, list[str]]:
    """The columns' names, whether the first row gave them, and a note on any guess."""
    count = len(first)
    numbered = [str(i) for i in range(count)]
    if count > 1 and first == numbered:
        return default_names(count), True, ["took the first row (0, 1, …) for a header."]
    if count > 2 and first == ["", *numbered[:-1]]:
        return ["unnamed0", *default_names(count - 1)], True, []
    if all(_is_number(cell) or cell in EMPTY for cell in first):
        note = "the first row holds numbers, so it is data; the columns are named x0, x1, …"
        return default_names(count), False, [note]
    names = [cell or f"unnamed{i}" for i, cell in enumerate(first)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(
            f"{path} has more than one column named {listing(repeated)}. Give each its own name "
            "in the first row."
        )
    if numbers := [cell for cell in first if _is_number(cell)]:
        note = (
            f"took the first row for a header, though it holds numbers ({listing(numbers, 3)}). "
            "If it is data, add a header above it."
        )
        return names, True, [note]
    return names, True, []


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line number."""
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if len(row) > 1 or (row and row[0].strip()):
            yield reader.line_num, row


def _lines(text: str) -> Iterator[str]:
    # Lazily, since most callers want only the top of a large file.
    start = 0
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def _separator(text: str) -> str:
    """The separator that splits the first rows most evenly."""

    def evenness(separator: str) -> float:
        try:
            widths = [len(row) for _, row in islice(_rows(text, separator), _SAMPLE_ROWS)]
        except csv.Error:  # A long line is one oversized cell under the wrong separator.
            return 0
        return max((n for width, n in Counter(widths).items() if width > 1), default=0.5)

    # The comma loses a tie, since it also turns up inside cells.
    return max("\t;,", key=evenness)


def _check_widths(text: str, separator: str, path: Path, limit: int | None = None) -> None:
    expected = None
    for line, row in islice(_rows(text, separator), limit):
        expected = expected or len(row)
        if len(row) != expected:
            raise InputError(
                f"{path}, line {line}: found {len(row)} cell(s), but the first row has {expected}. "
                "Give every row the same number of cells, with no title above the header."
            )


def _transposed(text: str, separator: str, path: Path) -> str:
    _check_widths(text, separator, path)
    result = io.StringIO()
    writer = csv.writer(result, delimiter=separator, lineterminator="\n")
    writer.writerows(zip(*(row for _, row in _rows(text, separator)), strict=True))
    return result.getvalue()
