"""Acclaim motion capture: each frame is its number, then a line of values for each bone.

Channels are named by bone and position on the line (`lfemur_0`). Axis names are in the separate
skeleton file, and using them would give one recording different names with and without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from undercause.errors import InputError, listing
from undercause.readers.angles import unwrap
from undercause.readers.options import Options
from undercause.readers.table import Table, distinct
from undercause.readers.text import read_utf8


@dataclass
class _Frame:
    number: int
    line: int
    bones: dict[str, list[float]] = field(default_factory=dict)


def read_amc(path: Path, options: Options) -> Table:
    raw, notes = read_utf8(path, options.encoding)
    text = raw.decode()
    widths: dict[str, int] = {}
    rows, numbers = [], []
    for frame in _frames(text, path):
        own = {bone: len(values) for bone, values in frame.bones.items()}
        widths = widths or own
        if own != widths or not own:
            odd = [bone for bone in widths | own if own.get(bone) != widths.get(bone)]
            cause = f"differs from the first in the bone(s) {listing(odd)}" if own else "is empty"
            raise InputError(
                f"{path}, line {frame.line}: frame {frame.number} {cause}. The file may be cut "
                "short: remove that frame, or export the file again."
            )
        rows.append(np.array([value for bone in widths for value in frame.bones[bone]]))
        numbers.append(frame.number)
    names = distinct(f"{bone}_{i}" for bone, width in widths.items() for i in range(width))
    values = np.reshape(rows, (len(rows), len(names)))[options.skip_rows :]
    # The root's line starts with its position; all else is angles.
    angles = [j for j, name in enumerate(names) if name not in ("root_0", "root_1", "root_2")]
    notes += unwrap(values, names, angles, 2 * np.pi if ":RADIANS" in text.upper() else 360)
    times = np.array(numbers[options.skip_rows :])
    return Table(path, pd.DataFrame(values, columns=names), times=times, notes=notes)


def _frames(text: str, path: Path) -> Iterator[_Frame]:
    frame = None
    for line, content in enumerate(text.split("\n"), start=1):
        words = content.split()
        if not words or words[0][0] in "#:":
            continue
        if len(words) == 1 and words[0].isdecimal() and len(words[0]) < 16:
            if frame is not None:
                yield frame
            frame = _Frame(int(words[0]), line)
            continue
        place = f"{path}, line {line}"
        if frame is None:
            raise InputError(
                f"{place}: expected a frame number, but found {content[:40]!r}. Check that this "
                "is an AMC motion file."
            )
        if words[0] in frame.bones:
            raise InputError(
                f"{place}: frame {frame.number} has the bone {words[0]!r} twice. Check for a "
                "missing frame number above this line."
            )
        try:
            frame.bones[words[0]] = [float(word) for word in words[1:]]
        except ValueError:
            raise InputError(
                f"{place}: the values of {words[0]!r} are not all numbers: {content[:80]!r}. "
                "Correct the line, or export the file again."
            ) from None
    if frame is not None:
        yield frame
