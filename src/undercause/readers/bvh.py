"""Biovision motion capture: a tree of joints that names the channels, then a line per frame."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from undercause.errors import InputError
from undercause.readers.angles import unwrap
from undercause.readers.options import Options
from undercause.readers.table import Table, distinct
from undercause.readers.text import read_utf8

_MOTION = re.compile(
    r"^[ \t]*MOTION\s+Frames\s*:\s*(\d{1,12})\s+Frame\s+Time\s*:\s*(\d*\.?\d+(?:e-?\d\d?)?)[ \t]*$",
    re.IGNORECASE | re.MULTILINE | re.ASCII,
)


def read_bvh(path: Path, options: Options) -> Table:
    raw, notes = read_utf8(path, options.encoding)
    text = raw.decode()
    motion = _MOTION.search(text)
    if motion is None or not text.lstrip().upper().startswith("HIERARCHY"):
        raise InputError(
            f"{path} lacks the HIERARCHY, or the MOTION with its Frames and Frame Time. Check that "
            "this is a whole BVH file."
        )
    names = _channels(text[: motion.start()], path)
    first_line = text.count("\n", 0, motion.end()) + 1
    rows = [
        _frame(words, len(names), f"{path}, line {line}")
        for line, content in enumerate(text[motion.end() :].split("\n"), start=first_line)
        if (words := content.split())
    ]
    if len(rows) != int(motion[1]):
        raise InputError(
            f"{path} holds {len(rows)} frames, but says it has {motion[1]}. It may be cut short: "
            "export it again, or correct the Frames line."
        )
    values = np.reshape(rows, (len(rows), len(names)))[options.skip_rows :]
    times = np.arange(len(rows))[options.skip_rows :] * (float(motion[2]) or 1)
    angles = [j for j, name in enumerate(names) if "rotation" in name.lower().rpartition("_")[2]]
    posed = _starts_at_rest(values[:, angles])
    if posed:
        notes.append(
            "the first frame looks like a rest pose, not motion. Set skip_rows=1 to drop it."
        )
    notes += unwrap(values[int(posed) :], names, angles, 360)
    return Table(path, pd.DataFrame(values, columns=names), times=times.round(9), notes=notes)


def _channels(hierarchy: str, path: Path) -> list[str]:
    names: list[str] = []
    joint = ""
    for line, content in enumerate(hierarchy.split("\n"), start=1):
        keyword, *rest = content.replace("{", " ").split() or [""]
        if keyword.upper() in ("ROOT", "JOINT"):
            joint = " ".join(rest)
        elif keyword.upper() == "CHANNELS":
            if not joint or rest[:1] != [str(len(rest) - 1)]:
                raise InputError(
                    f"{path}, line {line}: CHANNELS must follow a joint, with a count and as many "
                    "names. Correct the line, or export the file again."
                )
            names += [f"{joint}_{axis}" for axis in rest[1:]]
    return distinct(names)


def _frame(words: list[str], width: int, place: str) -> np.ndarray:
    if len(words) != width:
        raise InputError(
            f"{place}: found {len(words)} values, but the joints have {width} channels. The file "
            "may be cut short: export it again."
        )
    try:
        return np.array(words, dtype=np.float64)
    except ValueError as error:
        raise InputError(f"{place}: {str(error)[:80]}. Correct the line.") from None


def _starts_at_rest(angles: np.ndarray) -> bool:
    """Converters often put the skeleton's own pose first: nearly all zero, unlike what follows."""
    if len(angles) < 3 or not angles.size:
        return False
    zeros = (angles[:3] == 0).mean(axis=1)
    return bool(zeros[0] > 0.75 and zeros[1:].max() < 0.5)
