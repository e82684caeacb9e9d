"""NumPy's NPY and NPZ files. Pickled objects are never loaded."""

import zlib
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from undercause.errors import InputError, listing
from undercause.readers.options import Options
from undercause.readers.table import Table, default_names

# NumPy parses the header as a Python literal and unpacks with zipfile, and passes on their errors.
_DAMAGE = (
    ValueError,
    TypeError,
    EOFError,
    SyntaxError,
    TokenError,
    OverflowError,
    RuntimeError,
    BadZipFile,
    zlib.error,
)


def read_arrays(path: Path, options: Options) -> Table:
    arrays = _load(path)
    name = _choose(arrays, path, options.variable)
    values = arrays.pop(name)
    if values is None or values.dtype.kind not in "biuf":
        held = "pickled objects" if values is None else f"values of type {values.dtype}"
        raise InputError(
            f"{path} holds {held}, not real numbers. Save a float array, with one file for each "
            "sequence if their lengths differ."
        )
    if values.ndim not in (2, 3) or values.size == 0:
        raise InputError(
            f"{path} holds an array of shape {values.shape}. Save it as rows × channels, or as "
            "sequences × steps × channels."
        )
    if options.transpose:
        values = values.swapaxes(-1, -2)
    *shape, width = values.shape
    single = values.dtype.kind == "f" and values.dtype.itemsize == 4
    values = values.astype(np.float32 if single else np.float64, copy=False).reshape(-1, width)
    table = Table(path, pd.DataFrame(values, columns=default_names(width), copy=False), named=False)
    if len(shape) == 2:
        table.trials = np.repeat(np.arange(shape[0]), shape[1])
    elif width > shape[0]:
        table.notes.append(
            f"has more channels ({width}) than rows ({shape[0]}). If time runs across, set "
            "transpose=."
        )
    for side in dict.fromkeys(
        options.time + options.sequence + options.domain + options.covariates
    ):
        if side in arrays:
            table.frame[side] = _per_row(arrays.pop(side), tuple(shape), f"{path}: {side!r}")
    if arrays and options.variable is None:
        table.notes.append(f"took the array {name!r} and left out {listing(arrays)}.")
    return table


def _load(path: Path) -> dict[str, np.ndarray | None]:
    """The file's arrays by name, with None for one that only unpickling could give."""
    try:
        with path.open("rb") as file:
            if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
                raise ValueError("it does not begin as NumPy's files do")
            file.seek(0)
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"": loaded}
            return {name: _member(loaded, name) for name in loaded.files}
    except MemoryError:
        raise InputError(f"{path} declares an array too large for memory. Split it.") from None
    except _DAMAGE as error:
        if "allow_pickle" in str(error):
            return {"": None}
        raise InputError(
            f"{path} is damaged, cut short or not a NumPy file ({error}). Save it again."
        ) from None


def _member(archive: np.lib.npyio.NpzFile, name: str) -> np.ndarray | None:
    try:
        return np.asarray(archive[name])
    except ValueError as error:
        if "allow_pickle" in str(error):
            return None
        raise


def _choose(arrays: dict[str, np.ndarray | None], path: Path, variable: str | None) -> str:
    if not arrays:
        raise InputError(f"{path} holds no arrays. Save it again.")
    if variable is not None and "" not in arrays:
        if variable not in arrays:
            raise InputError(f"{path} has no array {variable!r}. Choose from {listing(arrays)}.")
        return variable
    tables = [
        name
        for name, array in arrays.items()
        if array is not None and array.ndim >= 2 and array.dtype.kind in "biuf"
    ]
    if len(tables or arrays) > 1:
        raise InputError(
            f"{path} holds the arrays {listing(tables or arrays)}. Name the recording with "
            "variable=."
        )
    return next(iter(tables or arrays))


def _per_row(array: np.ndarray | None, shape: tuple[int, ...], place: str) -> np.ndarray:
    if array is None or array.dtype.kind not in "biufUSM":
        raise InputError(f"{place} is not a plain array. Save it as numbers or strings.")
    array = array.astype(str if array.dtype.kind == "S" else array.dtype.newbyteorder("="))
    if array.shape in (shape, (*shape, 1)):
        return array.ravel()
    if len(shape) == 2 and array.shape == shape[:1]:
        return np.repeat(array, shape[1])
    raise InputError(f"{place} has shape {array.shape}, but the recording needs {shape}.")
