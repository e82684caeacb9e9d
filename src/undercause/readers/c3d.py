"""C3D motion capture: the markers' coordinates."""

import struct
from pathlib import Path

import numpy as np
import pandas as pd

from undercause.data.limits import check_limit
from undercause.errors import InputError
from undercause.readers.libraries import parsing, require
from undercause.readers.options import Options
from undercause.readers.table import Table, distinct

_BLOCK, _KEY, _DEC, _MIPS = 512, 0x50, 85, 86
# Programs store what they compute as further points, and list those under these parameters.
_COMPUTED = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS")


def read_c3d(path: Path, options: Options) -> Table:
    ezc3d = require("ezc3d", "c3d", path)
    with parsing(path, "a C3D file"):
        _check_size(path)
        file = ezc3d.c3d(str(path))
        about, header = file["parameters"]["POINT"], file["header"]["points"]
        points = np.array(file["data"]["points"][:3])  # Axes × markers × frames.
        points[:, file["data"]["meta_points"]["residuals"][0] < 0] = np.nan
        # A parameter holds at most 255 labels; more go on in LABELS2, LABELS3, …
        keys = ["LABELS", *(f"LABELS{i}" for i in range(2, 2 + points.shape[1] // 255))]
        labels = [label for key in keys if key in about for label in about[key]["value"]]
        computed = {name for key in _COMPUTED if key in about for name in about[key]["value"]}
        analogs = file["data"]["analogs"].shape[1]
    count, frames = points.shape[1:]
    if not count:
        raise InputError(f"{path} has no markers. Export its analog signals as a table instead.")
    labels = distinct((labels + [""] * count)[:count])
    notes = [f"left out {analogs} analog signal(s)."] if analogs else []
    keep = [i for i, label in enumerate(labels) if options.columns or label not in computed]
    if len(keep) < count:
        notes.append(f"left out {count - len(keep)} computed point(s), such as angles and forces.")
    names = [f"{labels[i]}_{axis}" for i in keep for axis in "xyz"]
    frame = pd.DataFrame(points[:, keep].T.reshape(frames, len(names)), columns=names)
    rate = header["frame_rate"] if header["frame_rate"] > 0 else 1
    times = ((header["first_frame"] + np.arange(frames)) / rate).round(9)
    return Table(path, frame, times=times, notes=notes)


def _check_size(path: Path) -> None:
    """The library reads on past the end of a file that is cut short."""
    size = path.stat().st_size
    check_limit("unpacked bytes", size, path)
    with path.open("rb") as file:
        header = file.read(_BLOCK)
        if len(header) < _BLOCK or header[1] != _KEY or not header[0]:
            raise ValueError("it does not begin as they do")
        file.seek(_BLOCK * (header[0] - 1))
        processor = file.read(4)[3]
    order = ">" if processor == _MIPS else "<"
    markers, analogs, first, last = struct.unpack_from(f"{order}4H", header, 2)
    (start,) = struct.unpack_from(f"{order}H", header, 16)
    # A negative scale means floats. Each processor keeps the sign in another byte.
    floats = header[{_DEC: 13, _MIPS: 12}.get(processor, 15)] >= 0x80
    frames = last - first + 1
    if size < _BLOCK * (start - 1) + frames * (4 * markers + analogs) * (4 if floats else 2):
        raise ValueError(f"it is too short for its {frames} frames")
