"""Which reader takes which file. A new format is one module and one line here."""

from collections.abc import Callable
from pathlib import Path

from undercause.errors import InputError
from undercause.readers.amc import read_amc
from undercause.readers.arrays import read_arrays
from undercause.readers.bvh import read_bvh
from undercause.readers.c3d import read_c3d
from undercause.readers.delimited import read_delimited
from undercause.readers.edf import read_edf
from undercause.readers.matlab import read_matlab
from undercause.readers.objects import MNE_ENDINGS, read_h5ad, read_mne, read_netcdf
from undercause.readers.options import Options
from undercause.readers.parquet import read_parquet
from undercause.readers.sheets import read_sheet
from undercause.readers.table import Table
from undercause.readers.text import PACKERS
from undercause.readers.voids import settle_voids

Reader = Callable[[Path, Options], Table]

# A motion lab keeps these beside the recordings that they were made from.
EXPORTS = (".trc", ".mot", ".sto")
READERS: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".tab", ".data", ".asc"), read_delimited),
    **dict.fromkeys(EXPORTS, read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_sheet),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".npy", ".npz"), read_arrays),
    ".mat": read_matlab,
    **dict.fromkeys((".edf", ".bdf"), read_edf),
    **dict.fromkeys(MNE_ENDINGS, read_mne),
    ".h5ad": read_h5ad,
    **dict.fromkeys((".nc", ".nc4"), read_netcdf),
    ".amc": read_amc,
    ".bvh": read_bvh,
    ".c3d": read_c3d,
}
_LFS = b"\noid sha256:"
_TEXT = (read_delimited, read_amc, read_bvh)
_TAKERS: dict[str, tuple[Reader, ...]] = {
    "transpose": (read_delimited, read_sheet, read_arrays, read_matlab),
    "skip_rows": (read_delimited, read_sheet, read_amc, read_bvh),
}


def unpacked_name(path: Path) -> Path:
    """The path without an ending such as `.gz`."""
    return path.with_suffix("") if path.suffix.lower() in PACKERS else path


def reader_for(path: Path) -> Reader | None:
    reader = READERS.get(unpacked_name(path).suffix.lower())
    return reader if unpacked_name(path) == path or reader in _TEXT else None


def read_table(path: Path, options: Options) -> Table:
    reader = reader_for(path) or (read_delimited if options.separator else None)
    if reader is None:
        raise InputError(
            f"{path} is not of a format that can be read. Save it as one of {', '.join(READERS)}, "
            "as a video or as pictures, or give its separator= if it is a text table."
        )
    for option, takers in _TAKERS.items():
        if getattr(options, option) and reader not in takers:
            raise InputError(f"{path} is of a format with a fixed layout. Leave out {option}=.")
    try:
        if path.is_file() and path.stat().st_size == 0:
            raise InputError(f"{path} is empty. Leave it out, or export it again.")
        if path.is_file() and path.stat().st_size < 1024 and _LFS in path.read_bytes():
            raise InputError(f"{path} is a Git LFS pointer, not the data. Run: git lfs pull")
        table = reader(path, options)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    if table.frame.empty:
        raise InputError(f"{path} has no rows of data. Leave it out, or export it again.")
    if reader in (read_delimited, read_sheet):
        settle_voids(table, options)
    return table
