"""Text with cells between commas, semicolons, tabs, bars or runs of spaces."""

import csv
import io
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from undercause.data.checks import folded
from undercause.data.limits import MAX_CHANNELS, MAX_COVARIATES, check_limit
from undercause.errors import InputError
from undercause.readers.grids import check_upright, from_grid
from undercause.readers.layout import Layout, Row, find_layout, is_footer, trimmed
from undercause.readers.numerals import EMPTY, decimal_mark, is_number, is_value
from undercause.readers.options import Options
from undercause.readers.separators import NONE, SPACES, find_separator, split_rows, top_rows
from undercause.readers.table import Table
from undercause.readers.text import read_utf8

_SAMPLE_ROWS = 300
_FOOTER_ROWS = 4


def read_delimited(path: Path, options: Options) -> Table:
    raw, notes = read_utf8(path, options.encoding)
    # Lines are emptied rather than removed, so that messages count them as an editor does.
    raw = b"\n" * min(options.skip_rows, len(raw)) + raw[_offset(raw, options.skip_rows) :]
    separator = options.separator
    if hint := re.match(rb'\s*"?sep=([ -~\t])"?\n', raw[:100]):  # Excel's own.
        raw, separator = b"\n" + raw[hint.end() :], separator or hint[1].decode()
    if raw[:100].lstrip().startswith(b"```"):
        raw = re.sub(rb"(?m)^```\w*$", b"", raw)
    try:
        separator = separator or find_separator(raw, _SAMPLE_ROWS, options.decimal)
        top = top_rows(raw, separator, _SAMPLE_ROWS)
        if not top:
            raise InputError(f"{path} is empty. Leave it out, or export it again.")
        if options.transpose:
            table = from_grid([row for _, row in split_rows(raw, separator)], path, options)
        else:
            table = _parse(raw, top, separator, path, options)
    except (csv.Error, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise InputError(
            f"{path} cannot be split into cells ({str(error).strip()}). Look for an unclosed quote."
        ) from None
    table.notes[:0] = notes
    return table


def _parse(
    raw: bytes, top: list[tuple[int, Row]], separator: str, path: Path, options: Options
) -> Table:
    rows = [row for _, row in top]
    if separator == SPACES:
        rows = _with_spaced_names(raw, top)
    layout = find_layout(rows, path, options, aligned=separator == SPACES)
    width, sample = len(layout.names), rows[layout.start :]
    if not (options.columns or options.exclude) and width > MAX_CHANNELS + MAX_COVARIATES:
        check_limit("channels", width, path)  # Now, rather than after parsing them all.
    if not sample:
        return Table(path, pd.DataFrame())
    if not layout.named and layout.start and not options.skip_rows:
        _check_skipped(raw, top[: layout.start + 1], separator, path, options)

    line = top[layout.start][0]
    body = _without_footer(raw[_offset(raw, line) :], sample[0], separator, layout.notes)
    if b"#" in body:
        other = b"\\s" if separator == SPACES else re.escape(separator.encode())
        comment = rb"(?m)^#(?: .*|(?![A-Z/0]+[!?]?$)[^\n" + other + rb"]*)$"
        body, count = re.subn(comment + rb"\n?" * (width == 1), b"", body)
        layout.notes += [f"skipped {count} comment line(s) among the data."] * (count > 0)
    source = _Body(body, line, separator, layout, path, options)
    # pandas would quietly cut surplus cells from the first row.
    source.check_widths(top_rows(body, separator, 2))

    cells = [cell for row in sample[:100] for cell in row[:100]]
    mark = options.decimal or decimal_mark(cells)
    frame = source.frame(mark, max(len(row) for row in sample[:2]))
    if mark is None:
        words = frame.select_dtypes(exclude="number").items()
        mark = decimal_mark(str(cell) for _, column in words for cell in column.unique()[:5000])
        if mark == ",":
            frame = source.frame(mark, width)
        elif separator == ";" and mark is None:
            _check_points(frame, sample, layout, path)
    blank = [
        name for name in layout.names if name.startswith("unnamed") and frame[name].isna().all()
    ]
    if not layout.named and frame.iloc[:, -1].isna().all() and not sample[0][-1]:
        blank.append(frame.columns[-1])
    table = Table(path, frame.drop(columns=blank), layout.named, decimal=mark, notes=layout.notes)
    check_upright(table, options)
    return table


class _Body:
    """The rows of data, which pandas parses and we check."""

    def __init__(
        self, raw: bytes, line: int, separator: str, layout: Layout, path: Path, options: Options
    ) -> None:
        self.raw, self.line, self.separator, self.path = raw, line, separator, path
        self.names, self.notes = layout.names, layout.notes
        # Labels stay as typed: "NA" may be a region, and "1.10" is not "1.1".
        verbatim = {folded(name) for name in options.sequence + options.domain}
        self.labels = [i for i, name in enumerate(self.names) if folded(name) in verbatim]

    def frame(self, mark: str | None, width: int) -> pd.DataFrame:
        frame = self._read(mark, max(width, len(self.names)))
        if len(self.names) > 1 and frame.iloc[:, 0].isna().any() and self.separator != SPACES:
            bare = rb'(?m)^[ "]*' + re.escape(self.separator.encode()) + rb'[ \t",;|]*$'
            self.raw, count = re.subn(bare, b"", self.raw)
            if count:
                self.notes.append(f"skipped {count} empty row(s) among the data.")
                frame = self._read(mark, max(width, len(self.names)))
        named = frame.iloc[:, : len(self.names)]
        surplus = frame.iloc[:, len(self.names) :].notna().any(axis=None)
        # pandas pads a short row without a word. Counting separators is the quick way to tell.
        if surplus or (named.iloc[:, -1].isna().any() and not self._adds_up(frame)):
            self.check_widths(split_rows(self.raw, self.separator))
        return named.set_axis(self.names, axis=1)

    def _adds_up(self, frame: pd.DataFrame) -> bool:
        plain = self.separator != SPACES and b'"' not in self.raw
        return plain and self.raw.count(self.separator.encode()) == frame.size - len(frame)

    def _read(self, mark: str | None, width: int) -> pd.DataFrame:
        arguments: dict[str, Any] = {
            "sep": r"\s+" if self.separator == SPACES else self.separator,
            "decimal": "," if mark == "," and self.separator != "," else ".",
            "header": None,
            "index_col": False,
            "names": range(width),
            "dtype": str if mark == "," == self.separator else dict.fromkeys(self.labels, str),
            "keep_default_na": False,
            "na_values": {i: [""] if i in self.labels else list(EMPTY) for i in range(width)},
            "skipinitialspace": True,
            "skip_blank_lines": width > 1,  # In a single column, a blank line is a missing cell.
        }
        if re.search(
            rb"[.,]0000\d{13}", self.raw[:100_000]
        ):  # The quick parser stops at 17 digits.
            arguments["float_precision"] = "round_trip"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Mixed types are for `cells`.
            try:
                return pd.read_csv(io.BytesIO(self.raw), **arguments)
            except pd.errors.ParserError:
                self.check_widths(split_rows(self.raw, self.separator))
                return pd.read_csv(io.BytesIO(self.raw), usecols=range(width), **arguments)
            except OverflowError:
                arguments["dtype"] = str
                return pd.read_csv(io.BytesIO(self.raw), **arguments)

    def check_widths(self, rows: Iterable[tuple[int, Row]]) -> None:
        width = len(self.names)
        needed = len(trimmed(["" if name.startswith("unnamed") else name for name in self.names]))
        for line, row in rows:
            if len(row) < needed or (len(row) > width and len(trimmed(row)) > width):
                raise InputError(_uneven(self.path, self.line + line, len(row), width))


def _uneven(path: Path, line: int, found: int, expected: int) -> str:
    return (
        f"{path}, line {line + 1}: found {found} cell(s), but the table has {expected} column(s). "
        "Mend the line, or say how the file is laid out with separator=, decimal= or skip_rows=."
    )


def _check_skipped(
    raw: bytes, top: list[tuple[int, Row]], separator: str, path: Path, options: Options
) -> None:
    """Refuse to pass over what may be a header, or data, of the wrong length."""
    (before, above), (line, first) = top[-2:]
    above = trimmed(above)
    if len(above) == len(first) or above[0].startswith(("#", "%", "//")) or line > before + 1:
        return
    if separator == "," and len(first) == 2 and is_number(",".join(first)) and not options.decimal:
        raise InputError(
            f"{path}, line {line + 1}: {','.join(first)!r} may be one number or two. Set "
            "decimal=',' for one column, or decimal='.' for two."
        )
    height = raw.rstrip().count(b"\n") + 1 - line
    shape = any(sorted(above) == sorted([str(height), str(len(first) - k)]) for k in (0, 1))
    if all(map(is_value, above)) and not shape:
        raise InputError(_uneven(path, before, len(above), len(first)))
    if len(above) > 1 and separator not in (SPACES, NONE) and not shape:
        raise InputError(_uneven(path, line, len(first), len(above)))


def _check_points(frame: pd.DataFrame, sample: list[Row], layout: Layout, path: Path) -> None:
    """Semicolons go with decimal commas, so 1.234 may be over a thousand."""
    for j, name in enumerate(layout.names):
        cells = [row[j] for row in sample if j < len(row)]
        pointed = [cell for cell in cells if "." in cell and is_number(cell)]
        if not pointed or frame[name].dtype.kind != "f":
            continue
        if any(re.fullmatch(r"-?\d{2,3}", cell) for cell in cells):
            raise InputError(
                f"{path}, column {name!r}: the point in {pointed[0]!r} may mark decimals or "
                "thousands. Set decimal='.' or decimal=','."
            )
        layout.notes.append(
            f"took the point in {pointed[0]!r} for a decimal mark. If it marks thousands, set "
            "decimal=','."
        )
        return


def _with_spaced_names(raw: bytes, top: list[tuple[int, Row]]) -> list[Row]:
    """In aligned text, split a header at wide spaces if single ones give it too many cells."""
    rows, width = [row for _, row in top], len(top[-1][1])
    for i, (line, row) in enumerate(top[:20]):
        if len(row) > width and not any(map(is_number, row[:1])):
            text = raw[_offset(raw, line) : _offset(raw, line + 1)].decode().strip()
            for pattern in (r"\s{2,}|\t", r"\s+(?![\s(\[])"):
                if len(names := re.split(pattern, text)) == width > 1:
                    rows[i] = names
    return rows


def _without_footer(body: bytes, first: Row, separator: str, notes: list[str]) -> bytes:
    end, remarks = len(body), 0
    while end > 0 and remarks < _FOOTER_ROWS:
        start = body.rfind(b"\n", 0, end) + 1
        if start == 0 or body.count(b'"', start, end) % 2:
            break
        row = next(split_rows(body[start:end], separator), (0, []))[1]
        if row and not is_footer(row, first):
            break
        if row:
            notes.append(f"left out the row {next(filter(None, row))[:40]!r} below the data.")
        end, remarks = start - 1, remarks + bool(row)
    return body if end >= len(body) - 1 else body[: end + 1]


def _offset(raw: bytes, line: int) -> int:
    position = 0
    for _ in range(line):
        position = raw.find(b"\n", position) + 1
        if not position:
            return len(raw)
    return position
