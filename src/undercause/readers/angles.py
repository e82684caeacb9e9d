"""Joint angles that wrap around."""

import numpy as np

from undercause.errors import listing


def unwrap(values: np.ndarray, names: list[str], angles: list[int], turn: float) -> list[str]:
    """Take the jumps of a whole `turn` out of these columns, in place. Gives notes."""
    wrapped, flipped = [], []
    for j in angles:
        known = np.isfinite(values[:, j])
        steps = np.diff(values[known, j].clip(-1e12, 1e12))
        turns = np.round(steps / turn)
        if turns.any():
            values[np.flatnonzero(known)[1:], j] -= turn * np.cumsum(turns)
            wrapped.append(names[j])
        if (np.abs(steps - turn * turns) > 0.4 * turn).any():
            flipped.append(names[j])
    notes = [f"unwrapped {listing(wrapped)}, which jumped by a whole turn."] if wrapped else []
    if flipped:
        notes.append(
            f"the angle(s) {listing(flipped)} flip by about half a turn between frames, which no "
            "joint does. Consider leaving them out with exclude=."
        )
    return notes
