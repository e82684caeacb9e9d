"""Frames as a file: an array, an animation or a strip."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from undercause.report.strips import as_bytes, enlarged, tiled

FRAME_ENDINGS = (".npy", ".gif", ".png")
_MILLISECONDS = 100
_IN_A_ROW = 10


def write_frames(frames: np.ndarray, pixel_range: Sequence[float], path: Path) -> None:
    """An array keeps the values. Pictures show `pixel_range` from black to white."""
    ending = path.suffix.lower()
    if ending == ".npy":
        with path.open("wb") as file:
            np.save(file, frames.astype(np.float32))
        return
    shown = enlarged(as_bytes(frames, pixel_range))
    if ending == ".png":
        rows = [shown[start : start + _IN_A_ROW] for start in range(0, len(shown), _IN_A_ROW)]
        Image.fromarray(tiled(rows)).save(path)
    else:
        first, *rest = map(Image.fromarray, shown)
        first.save(path, save_all=True, append_images=rest, duration=_MILLISECONDS, loop=0)
