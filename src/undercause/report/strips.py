"""Frames as bytes that can be shown, and side by side as one picture."""

from collections.abc import Sequence

import numpy as np

SHOWN_PIXELS = 128  # Along a frame's longer side, at least.
_GAP_SHARE = 0.05


def as_bytes(frames: np.ndarray, pixel_range: Sequence[float]) -> np.ndarray:
    """Red, green and blue, with `pixel_range` running from black to white."""
    low, high = pixel_range
    if frames.shape[-1] != 3:
        frames = np.repeat(frames.mean(axis=-1, keepdims=True), 3, axis=-1)
    shares = (np.nan_to_num(frames.astype(np.float64), nan=low) - low) / ((high - low) or 1.0)
    return (255 * shares.clip(0, 1)).round().astype(np.uint8)


def enlarged(frames: np.ndarray) -> np.ndarray:
    """Small frames with each pixel repeated, since a viewer would blur them."""
    times = max(1, SHOWN_PIXELS // max(frames.shape[-3:-1]))
    return frames.repeat(times, axis=-3).repeat(times, axis=-2)


def tiled(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of frames on white, each in a thin grey border so that a white one shows too."""
    count, height, width, _ = rows[0].shape
    gap = 2 + max(1, round(_GAP_SHARE * max(height, width)))
    sheet = np.full((len(rows), height + gap, count, width + gap, 3), 255, dtype=np.uint8)
    for i, frames in enumerate(rows):
        sheet[i, : height + 2, : len(frames), : width + 2] = 170
        sheet[i, 1 : height + 1, : len(frames), 1 : width + 1] = frames.swapaxes(0, 1)
    whole = sheet.reshape(len(rows) * (height + gap), count * (width + gap), 3)
    return whole[: 2 - gap, : 2 - gap]
