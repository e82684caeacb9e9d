"""Change one frame's size or colours. Bytes stay bytes."""

from functools import lru_cache
from typing import Any

import numpy as np

_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)  # ITU-R BT.601


def resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Each new pixel is the mean of the area that it covers, so that nothing thin is skipped."""
    if frame.shape[:2] == size:
        return frame
    result = frame.astype(np.result_type(frame.dtype, np.float32), order="C", copy=False)
    for new in size:
        old, other, colours = result.shape
        result = _overlaps(old, new) @ result.reshape(old, -1)
        result = result.reshape(new, other, colours).swapaxes(0, 1)
    return _like(frame, result)


def greyed(frame: np.ndarray) -> np.ndarray:
    """The brightness of red, green and blue, or the mean of any other colours."""
    colours = frame.shape[-1]
    if colours == 1:
        return frame
    weights = _LUMA if colours == 3 else np.full(colours, 1 / colours, dtype=np.float32)
    return _like(frame, (frame @ weights)[..., None])


def looks_grey(frame: np.ndarray) -> bool:
    return all(np.array_equal(frame[..., 0], frame[..., j]) for j in range(1, frame.shape[-1]))


def on_backdrop(frame: np.ndarray) -> np.ndarray:
    """Bytes whose last colour is opacity, laid over mid-grey so that black and white both show."""
    colours, opacity = frame[..., :-1], frame[..., -1:]
    if opacity.min() == 255:
        return colours
    return _like(frame, 128 + (colours - np.float32(128)) * (opacity / np.float32(255)))


def _like(frame: np.ndarray, result: np.ndarray) -> np.ndarray:
    return (result.round() if frame.dtype == np.uint8 else result).astype(frame.dtype)


@lru_cache(maxsize=16)
def _overlaps(old: int, new: int) -> Any:
    """New × old: the share of each new pixel that each old one fills."""
    from scipy.sparse import csr_array  # Slow to import.

    edges = np.union1d(np.arange(old + 1) * new, np.arange(new + 1) * old)
    shares = (np.diff(edges) / old).astype(np.float32)
    return csr_array((shares, (edges[:-1] // old, edges[:-1] // new)), shape=(new, old))
