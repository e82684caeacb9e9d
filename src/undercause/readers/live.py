"""Delimited text that is still being written, such as standard input."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from io import BufferedIOBase

import numpy as np

from undercause.data.container import Data
from undercause.data.limits import check_limit
from undercause.errors import InputError, listing
from undercause.readers.cells import decimal_mark, is_empty, is_value, to_number
from undercause.readers.columns import join_labels, matches
from undercause.readers.headers import label
from undercause.readers.options import Options
from undercause.readers.separators import SPACES, split_rows

PLACE, BYTES = "Standard input", 2**18
WHOLE_FILES = ("transpose", "crop", "highpass", "downsample")


def arriving_lines(stream: BufferedIOBase) -> Iterator[list[bytes]]:
    """The whole lines that have come so far, without waiting for more."""
    rest = b""
    while more := stream.read1(BYTES):
        *lines, rest = (rest + more).replace(b"\r", b"\n").split(b"\n")
        check_limit("characters in a line", len(rest), PLACE)
        yield lines
    yield [rest]


@dataclass
class LiveTable:
    """Columns are found by the names in the first line, or without those by their places.

    A line or a cell that cannot be read is missing, and earns one of the `notes`: a monitor must
    outlive a glitch.
    """

    channels: Sequence[str]
    covariates: Sequence[str]
    options: Options
    notes: list[str] = field(default_factory=list)
    _header: list[str] = field(default_factory=list)
    _separator: str = ""
    _lines: int = 0

    def __post_init__(self) -> None:
        if odd := [n for n in WHOLE_FILES if getattr(self.options, n) != getattr(Options, n)]:
            raise InputError(
                f"{odd[0]}= needs the whole recording, so it cannot be applied to rows as they "
                "arrive. Give a file, or fit on rows that are as the stream will send them."
            )

    def rows(self, lines: list[bytes]) -> Data | None:
        texts = (label(line, self.options.encoding).lstrip("\ufeff") for line in lines)
        kept = [text for text in texts if text and not text.startswith("# ")]
        skipped, self._lines = max(self.options.skip_rows - self._lines, 0), self._lines + len(kept)
        if (kept := kept[skipped:]) and not self._header:
            kept = kept[self._begin(kept[0]) :]
        if not (table := [row for row in map(self._cells, kept) if row != self._header]):
            return None
        width = len(self._header)
        if any(len(row) != width for row in table):
            self.notes.append(f"{PLACE}: lines without {width} cells are taken as missing rows.")
        whole = np.array([len(row) == width for row in table])
        cells = np.array([row if len(row) == width else [""] * width for row in table], object)

        def joined(names: Sequence[str]) -> np.ndarray | None:
            found = (name for own in names for name in matches(self._header, own))
            columns = (cells[:, self._header.index(name)].astype(str) for name in found)
            return join_labels(
                *(np.where(whole, column, column[whole.argmax()]) for column in columns)
            )

        clock = self.options.time or [n for n in self._header if re.search("(?i)time|date", n)][:1]
        return Data(
            self._numbers(cells, self.channels),
            self.channels,
            covariates=self._numbers(cells, self.covariates),
            covariate_names=self.covariates or None,
            sequences=joined(self.options.sequence),
            domains=joined(self.options.domain),
            times=joined([name for name in clock if name not in self.channels]),
        )

    def _begin(self, line: str) -> bool:
        """Learn the layout from the first line, and say whether that is a header."""
        self._separator = self.options.separator or next((s for s in "\t;|," if s in line), SPACES)
        cells, wanted = self._cells(line), [*self.channels, *self.covariates]
        named = self.options.header
        if named is None:
            words = [cell for cell in cells if not (is_value(cell) or is_empty(cell))]
            named = 2 * len(words) > len(cells) or all(matches(cells, name) for name in wanted)
        self._header = cells if named else [f"x{place}" for place in range(len(cells))]
        if len(cells) == len(wanted) and not any(matches(self._header, name) for name in wanted):
            self.notes.append(f"{PLACE}: took the columns for {listing(wanted)}, in that order.")
            self._header = wanted
        if absent := [name for name in wanted if not self._place(name)]:
            raise InputError(
                f"{PLACE} lacks the column(s) {listing(absent)}, which the model was fitted on; it "
                f"has {listing(self._header)}. Begin it with a line that names them, or give its "
                "separator= or skip_rows=."
            )
        return named

    def _cells(self, line: str) -> list[str]:
        return next(split_rows(line.encode(), self._separator), (0, []))[1]

    def _place(self, name: str) -> list[int]:
        return [self._header.index(own) for own in matches(self._header, name)][:1]

    def _numbers(self, cells: np.ndarray, names: Sequence[str]) -> np.ndarray:
        values = np.full((len(cells), len(names)), np.nan)
        for row, own in enumerate(cells[:, [j for name in names for j in self._place(name)]]):
            mark = self.options.decimal or (self._separator != "," and decimal_mark(own)) or "."
            for column, cell in enumerate(own):
                if is_empty(cell) or cell in self.options.missing:
                    continue
                if (number := to_number(cell, mark)) is None or not np.isfinite(number):
                    name = listing([names[column]])
                    self.notes.append(f"{PLACE}: cells of {name} that are no numbers are missing.")
                elif number not in (to_number(code, ".") for code in self.options.missing):
                    values[row, column] = number
        return values
