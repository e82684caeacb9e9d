"""Frames in NPY and NPZ files. An archive's other arrays may say more about each frame."""

import warnings
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from undercause.data.checks import folded
from undercause.data.images import as_pixels, check_frame_shape, check_frames
from undercause.data.limits import frame_budget
from undercause.data.mapped import end_to_end
from undercause.errors import InputError, listing
from undercause.readers.libraries import parsing
from undercause.readers.table import Table
from undercause.readers.variables import add_sides
from undercause.readers.video.store import SKIPPED, Clip, FrameStore

Headers = dict[str, tuple[tuple[int, ...], np.dtype]]

_MAGIC = b"\x93NUMPY"


def frame_arrays(path: Path, variable: str | None) -> list[str]:
    """The names of the arrays of frames that `variable` may mean; "" in an NPY file."""
    if path.suffix.lower() not in (".npy", ".npz"):
        return []
    return [
        name
        for name, (shape, _) in _headers(path).items()
        if len(shape) >= 4 and (not name or variable is None or folded(name) == folded(variable))
    ]


def read_frame_array(path: Path, store: FrameStore) -> tuple[Clip, list[str]]:
    """The clip, and the names of the arrays that could serve as columns."""
    options, headers = store.options, _headers(path)
    name, *others = frame_arrays(path, options.variable)
    if others:
        raise InputError(
            f"{path} holds the arrays {listing([name, *others])}. Name the frames with variable=."
        )
    shape, dtype = headers[name]
    check_frame_shape(shape, str(path))
    if dtype.kind not in "biuf":
        raise InputError(f"{path} holds {dtype} values. Save the frames as bytes or as floats.")
    sides = [key for key, (own, kind) in headers.items() if len(own) < 4 and not kind.hasobject]
    size = sum(np.prod(headers[n][0], dtype=float) * headers[n][1].itemsize for n in (name, *sides))
    if name and size > frame_budget():
        raise InputError(
            f"{path} unpacks to {size / 2**30:,.1f} GiB, over half of the memory. Save the frames "
            "as an NPY file, which resize= can shrink frame by frame."
        )
    with parsing(path, "a NumPy file"):
        if name:
            with np.load(path, allow_pickle=False) as archive:
                frames, variables = archive[name], {key: [archive[key]] for key in sides}
        else:
            frames, variables = np.load(path, mmap_mode="r", allow_pickle=False), {}

    sequences = np.asarray(frames if frames.ndim == 5 else frames[None])
    count, steps = sequences.shape[:2]
    if store.can_map(sequences):
        rows = as_pixels(end_to_end(sequences), str(path))
        check_frames(rows, str(path))
        places = store.map(rows)
    else:
        places = _copy(sequences, path, store)
    table = Table(path, pd.DataFrame(index=range(count * steps)))
    table.trials = np.repeat(np.arange(count), steps) if count > 1 else None
    add_sides(table, variables, [steps] * count, options)
    return Clip(table, places), sides


def _copy(sequences: np.ndarray, path: Path, store: FrameStore) -> np.ndarray:
    """Put the frames in the store, and give their places."""
    (count, steps), dtype = sequences.shape[:2], sequences.dtype
    # One type for the whole array, though a dark frame alone would fit in bytes.
    whole = dtype.kind in "iu"
    ends = np.array([sequences.min(), sequences.max()]) if whole else np.zeros(1, dtype)
    kind = as_pixels(ends, str(path)).dtype
    places = np.full((count, steps), SKIPPED)
    for i, sequence in enumerate(sequences):
        source = f"{path}, sequence {i}" if count > 1 else str(path)
        if sequence.dtype.kind == "f":
            check_frames(sequence, source)
        for step in range(0, steps, store.options.downsample):
            frame, left = sequence[step].astype(kind, copy=False), (count - i) * steps - step - 1
            places[i, step] = store.add(frame, source, left=left, exact=True)
    return places.ravel()


def _headers(path: Path) -> Headers:
    """Each array's shape and type, without loading any. Empty if the file is not NumPy's."""
    with parsing(path, "a NumPy file"), path.open("rb") as file:
        if header := _header(file):
            return {"": header}
        if not zipfile.is_zipfile(file):
            return {}
        with zipfile.ZipFile(file) as archive:
            headers = {}
            for member in archive.namelist():
                with archive.open(member) as stream:
                    if header := _header(stream):
                        headers[member.removesuffix(".npy")] = header
            return headers


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype] | None:
    start = file.read(len(_MAGIC) + 2)
    if start[:-1] not in (_MAGIC + b"\1", _MAGIC + b"\2"):  # Version 3 is for record arrays.
        return None
    npy = np.lib.format
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A damaged header is parsed as Python, with its warnings.
        shape, _, dtype = (
            npy.read_array_header_1_0 if start[-2] == 1 else npy.read_array_header_2_0
        )(file)
    return shape, dtype
