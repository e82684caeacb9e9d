"""Put a folder's pictures in order, by the numbers in their names."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from undercause.errors import InputError, listing
from undercause.readers.paths import natural_key

_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?)")
_SHORTEST_SERIES = 3


@dataclass(frozen=True)
class Order:
    files: list[Path]
    numbers: np.ndarray | None  # None if the names give an order but no count.
    series: np.ndarray | None  # What tells the runs apart, as in left_01.png and right_01.png.
    notes: list[str]


def number_pictures(files: list[Path]) -> Order:
    files = sorted(files, key=lambda path: (natural_key(path.name), path))
    pieces = {path: parts for path in files if len(parts := _NUMBER.split(path.stem)) > 1}
    unnumbered = Order(files, None, None, ["took the pictures in the order of their names."])
    if len(files) == 1:
        return Order(files, None, None, [])
    if 2 * len(pieces) <= len(files):
        return unnumbered
    strays = [path.name for path in files if path not in pieces]
    notes = [f"left out {listing(strays)}, which is not numbered."] if strays else []

    at = _counter(list(pieces.values()))
    runs: dict[str, list[tuple[float, Path]]] = {}
    for path, parts in pieces.items():
        name = "".join(parts[:at] + parts[at + 1 :]).strip("_-. ")
        runs.setdefault(name, []).append((float(parts[at]), path))
    if len(runs) > 1 and len(pieces) < _SHORTEST_SERIES * len(runs):
        return Order(list(pieces), None, None, notes + unnumbered.notes)
    for run in runs.values():
        run.sort()
        for (number, path), (following, twin) in pairwise(run):
            if number == following:
                raise InputError(
                    f"{path} and {twin.name} have the same number. Keep one of them, or choose "
                    f"with a glob such as '*{path.suffix}'."
                )
    series = None
    if len(runs) > 1:
        series = np.repeat(list(runs), [len(run) for run in runs.values()])
        notes.append(f"holds pictures named {listing(runs, 4)}. Each kind is a sequence.")
    numbers, paths = zip(*(item for run in runs.values() for item in run), strict=True)
    whole = all(number.is_integer() and number < 2**53 for number in numbers)
    return Order(list(paths), np.array(numbers, np.int64 if whole else np.float64), series, notes)


def is_count(numbers: np.ndarray) -> bool:
    """Whether the numbers mostly rise by one fixed step, as opposed to being a wobbly clock."""
    steps = np.diff(numbers)
    steps = steps[steps > 0]
    return len(steps) > 0 and bool(np.isclose(steps, steps.min(), rtol=1e-3).mean() >= 0.5)


def _counter(names: list[list[str]]) -> int:
    """Which piece counts the frames, from the end: the last number that takes many values."""
    places = range(-2, -min(map(len, names)), -2)
    counts = [len({parts[at] for parts in names}) for at in places]
    enough = min(max(counts), _SHORTEST_SERIES + 1)
    return next(at for at, count in zip(places, counts, strict=True) if count >= enough)
