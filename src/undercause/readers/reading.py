"""`read`: the way from paths to `Data`."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from undercause.data.audit import audit
from undercause.data.container import Data
from undercause.data.dates import DayOrderError, Place
from undercause.data.indicators import indicator_names
from undercause.data.labels import numbered
from undercause.errors import listing
from undercause.readers.columns import assign_roles, no_column
from undercause.readers.crop import cropping_note, within
from undercause.readers.formats import read_table
from undercause.readers.large import read_large
from undercause.readers.merge import merge, without_empty
from undercause.readers.options import VIDEO_OPTIONS, Names, Options
from undercause.readers.ordering import order_rows
from undercause.readers.paths import PathLike, file_labels, find_files
from undercause.readers.resample import downsampled, highpassed
from undercause.readers.table import Part
from undercause.readers.video.reading import holds_video, read_video


def read(
    paths: PathLike | Iterable[PathLike],
    *,
    time: Names = None,
    sequence: Names = None,
    domain: Names = None,
    covariates: Names = None,
    columns: Names = None,
    exclude: Names = None,
    missing: float | str | Iterable[float | str] | None = None,
    transpose: bool = False,
    crop: tuple[Any, Any] | None = None,
    highpass: float | None = None,
    downsample: int = 1,
    resize: int | tuple[int, int] | None = None,
    grey: bool | None = None,
    frame_table: PathLike | None = None,
    variable: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int = 0,
    max_gap: float | None = None,
) -> Data:
    """Read recordings from files. Values keep the first file's units.

    Formats: text tables, spreadsheets, Parquet, NPY, NPZ, MATLAB, EDF, BDF, FIF, BrainVision,
    EEGLAB, H5AD, NetCDF, AMC, BVH, C3D and OpenSim;
    and as frames, video files, folders of numbered pictures, and 4-D or 5-D arrays. A large NPY
    file is memory-mapped, not loaded.

    Args:
        paths: A file, a folder, a glob, or a list of these. Each file is at least one sequence.
        time: The column, or columns, that give each row's time.
        sequence: The column, or columns, that tell the sequences within a file apart.
        domain: The column, or columns, that give the domain; "file" makes each file one,
            and "annotations" takes those of an EDF file or another recording of signals.
        covariates: Columns that are observed side variables rather than channels.
        columns: The channels to keep, in this order. By default, every other numeric column.
        exclude: Columns to leave out.
        missing: Further codes that stand for a missing cell, such as `[-200]`.
        transpose: Whether the file has a row for each channel, with time running across.
        crop: Keep the rows from a start up to a stop, in the recording's own time, or without one
            in rows. Dates take dates, or seconds from the first row. None leaves an end open.
        highpass: Filter out what is slower than this frequency, in cycles for each unit of the
            time: so in hertz for EDF and for dates, and without a time in cycles a row.
        downsample: Low-pass filter, then keep every k-th row. Frames are not filtered.
        resize: Average each frame down to a square of this size, or to (height, width).
        grey: Whether frames get one colour or three. By default, one if they show no colour.
        frame_table: A table with a row for each frame, whose columns `time`, `sequence`, `domain`
            and `covariates` then name.
        variable: The array to take from a file that holds several.
        sheet: The name of the sheet to take from a workbook that has several tables.
        separator: The sign between cells, or "tab" or "space".
        decimal: The decimal mark, "." or ",". The other one marks thousands.
        dayfirst: Whether 01/02/2024 is the first of February.
        encoding: The text's encoding, if it is not UTF-8, UTF-16 or Windows-1252.
        header: Whether the first row, after `skip_rows`, names the columns.
        skip_rows: Lines or rows to pass over at the top; frames, in AMC and BVH.
        max_gap: The longest wait, in usual time steps, that does not start a new sequence.

    The options from `variable` on are needed only where a file does not settle the matter itself.
    Whatever was guessed, left out or found suspicious is listed in the result's `notes`.
    """
    options = Options.checked(**{name: v for name, v in locals().items() if name != "paths"})
    video = any(getattr(options, name) is not None for name in VIDEO_OPTIONS)
    files, notes = find_files(paths, video=video, without=options.frame_table)
    if holds_video(files, options):
        return _in_short(_with_named_domains(read_video(files, options, notes), options), files)
    data, place = read_large(files, options, notes) or _load(files, options, notes)
    data = _with_named_domains(without_empty(data, place, keep=bool(options.columns)), options)
    data.notes += audit(data, place)
    return _in_short(data, files)


def _in_short(data: Data, files: list[Path]) -> Data:
    """Notes end up in reports and model files, which others read, so they name no folders above."""
    with suppress(ValueError):  # Paths of several kinds share none.
        top = Path(os.path.commonpath([path.parent for path in files]))
        for folder in filter(lambda own: own.name, (top, *top.parents[:1])):
            data.notes = [note.replace(f"{folder}{os.sep}", "") for note in data.notes]
    return data


def _with_named_domains(data: Data, options: Options) -> Data:
    if data.domains is None or len(options.domain) < 2:
        return data
    codes: dict[object, int] = {}
    index = numbered(data.domains, codes)
    if not (names := indicator_names(list(codes), options.domain)):
        return data
    return data._replace(domains=np.array(list(names.values()))[index], _codes=names)


def _load(files: list[Path], options: Options, notes: list[str]) -> tuple[Data, Place]:
    parts, options = _parts(files, options)
    data = merge(parts, options, notes)
    if len(rows := within(data, parts, options)) < len(data):
        data = data._take(rows, notes=[*data.notes, cropping_note(len(rows), len(data))])
    data, kept = downsampled(highpassed(data, options.highpass), options.downsample)
    rows = rows[kept]
    ends = np.cumsum([len(part.values) for part in parts])
    several = any(part.sequences is not None for part in parts)
    labels = data.sequences

    def place(row: int) -> str:
        path = parts[np.searchsorted(ends, rows[row], side="right")].path
        return f"{path} (sequence {listing([labels[row]])})" if several else str(path)

    return data, place


def _parts(files: list[Path], options: Options) -> tuple[list[Part], Options]:
    """Each file's share, and the options with the day order that the files turned out to have."""
    columns: list[str] = []

    def read_part(path: Path, label: str) -> Part:
        table = read_table(path, options)
        columns[:] = columns or table.frame.columns
        return order_rows(assign_roles(table, label, options), options)

    labels = dict(zip(files, file_labels(files), strict=True))
    parts: dict[Path, Part] = {}
    undecided: list[DayOrderError] = []
    for path, label in labels.items():
        try:
            parts[path] = read_part(path, label)
        except DayOrderError as error:
            undecided.append(error)
    # A short file's dates may do either way. Its neighbours settle that, and so may a saved model.
    orders = {part.dayfirst for part in parts.values()} - {None}
    if len(orders) == 1:
        options = replace(options, dayfirst=orders.pop())
    elif undecided:
        raise undecided[0]
    result = [parts.get(path) or read_part(path, label) for path, label in labels.items()]
    for name in options.exclude:
        if not any(name in part.excluded for part in result):
            raise no_column(files[0], columns, name, "exclude")
    return result, options
