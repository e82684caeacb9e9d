"""`read`: the way from paths to `Data`."""

from collections.abc import Iterable

from undercause.data.container import Data
from undercause.readers.columns import assign_roles
from undercause.readers.formats import read_table
from undercause.readers.merge import merge
from undercause.readers.options import Names, Options
from undercause.readers.ordering import order_rows
from undercause.readers.paths import PathLike, file_labels, find_files
from undercause.readers.resample import downsampled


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
    downsample: int = 1,
    variable: str | None = None,
) -> Data:
    """Read recordings from AMC, CSV, TSV, NPY or NPZ files. Values keep their units.

    Args:
        paths: A file, a folder, a glob, or a list of these. Each file is at least one sequence.
        time: The column, or columns, that give each row's time.
        sequence: The column, or columns, that tell the sequences within a file apart.
        domain: The column, or columns, that give the domain; "file" makes each file one.
        covariates: Columns that are observed side variables rather than channels.
        columns: The channels to keep, in this order. By default, every other numeric column.
        exclude: Columns to leave out.
        missing: Further codes that stand for a missing cell, such as `[-200]`.
        transpose: Whether the file has a row for each channel, with time running across.
        downsample: Low-pass filter, then keep every k-th row.
        variable: The array to take from a file that holds several.

    Whatever was guessed, left out or found suspicious is listed in the result's `notes`.
    """
    options = Options.checked(
        time=time,
        sequence=sequence,
        domain=domain,
        covariates=covariates,
        columns=columns,
        exclude=exclude,
        missing=missing,
        transpose=transpose,
        downsample=downsample,
        variable=variable,
    )
    files, notes = find_files(paths)
    parts = [
        order_rows(assign_roles(read_table(path, options), label, options))
        for path, label in zip(files, file_labels(files), strict=True)
    ]
    return downsampled(merge(parts, options, notes), options.downsample)
