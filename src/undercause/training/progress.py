"""One progress bar for a whole fit, which also tells its threads when to stop."""

import sys
from collections.abc import Callable
from threading import Event, Lock

from tqdm import tqdm

Tick = Callable[[int], None]  # Hears of finished steps, and may raise to stop the work.


class Stopped(Exception):
    """The fit that this thread works for has ended."""


class Progress:
    def __init__(self, verbose: bool | str) -> None:
        if verbose == "auto":
            verbose = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._bar = tqdm(total=0, desc="preparing", unit="step", disable=not verbose, smoothing=0.1)
        self._ended, self._lock = Event(), Lock()

    def plan(self, stage: str, steps: int = 0) -> None:
        with self._lock:
            self._bar.total += steps
        self._bar.set_description(stage)

    def tick(self, steps: int) -> None:
        if self._ended.is_set():
            raise Stopped
        with self._lock:
            self._bar.update(steps)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._bar.close()
