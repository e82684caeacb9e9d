"""Which reader takes which file. A new format is one module and one line here."""

from collections.abc import Callable
from pathlib import Path

from undercause.errors import InputError
from undercause.readers.amc import read_amc
from undercause.readers.arrays import read_arrays
from undercause.readers.delimited import read_delimited
from undercause.readers.options import Options
from undercause.readers.table import Table

READERS: dict[str, Callable[[Path, Options], Table]] = {
    ".amc": read_amc,
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".npy": read_arrays,
    ".npz": read_arrays,
}


def read_table(path: Path, options: Options) -> Table:
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(
            f"{path} is not of a format that can be read. Save it as one of {', '.join(READERS)}."
        )
    try:
        if path.is_file() and path.stat().st_size == 0:
            raise InputError(f"{path} is empty. Leave it out, or export it again.")
        table = reader(path, options)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    if table.frame.empty:
        raise InputError(f"{path} has no rows of data. Leave it out, or export it again.")
    return table
