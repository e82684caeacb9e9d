"""Runs of alarms, gathered as the rows arrive."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mode
from typing import Any

import numpy as np

from undercause.monitoring.scoring import Scores

OPENING = 5  # The rows of an event that say what moved first.
KEPT = 10_000


@dataclass
class Event:
    """Its first and last row, with their times; its first rows' causes; and its summed moves."""

    start: int
    end: int
    times: list[Any]
    peak: float = 0.0
    causes: list[int] = field(default_factory=list)
    moves: Any = 0.0

    @property
    def first(self) -> int:
        return mode(self.causes)

    @property
    def shares(self) -> np.ndarray:
        moves = np.maximum(self.moves, 0)
        return moves / moves.sum() if moves.any() else np.full(len(moves), 1 / len(moves))


@dataclass
class Events:
    """Only the latest are kept, so that memory stays bounded."""

    kept: deque[Event] = field(default_factory=lambda: deque(maxlen=KEPT))
    count: int = 0

    def add(self, scores: Scores, alarms: np.ndarray, first: int, times: Sequence[Any]) -> None:
        """`first` numbers the first of these rows."""
        edges = np.flatnonzero(np.diff(alarms, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            if not self.kept or self.kept[-1].end != first + start - 1:
                self.kept.append(Event(first + start, first + start, [times[start]] * 2))
                self.count += 1
            event = self.kept[-1]
            event.end, event.times[1] = first + stop - 1, times[stop - 1]
            event.peak = max(event.peak, float(scores.score[start:stop].max()))
            event.causes += scores.cause[start:stop][: OPENING - len(event.causes)].tolist()
            event.moves += scores.moves[start:stop].sum(axis=0)
