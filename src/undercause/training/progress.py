"""One progress bar for a whole fit, which also tells its threads when to stop."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from tempfile import NamedTemporaryFile
from threading import Event, Lock, Thread
from typing import NamedTuple

import numpy as np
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


class Tally(NamedTuple):
    """The steps that each job has taken, in a mapped file that its process shares."""

    steps: np.ndarray

    def add(self, job: int, steps: int) -> None:
        self.steps[job] += steps


@contextmanager
def relayed(tick: Tick, jobs: int, folder: str) -> Iterator[Tally]:
    """Tell `tick`, five times a second, of what other processes add to the tally."""
    with NamedTemporaryFile(dir=folder, delete=False) as file:
        tally, ended = Tally(np.memmap(file.name, np.int64, "w+", shape=jobs)), Event()

    def relay() -> None:
        told, last = 0, False
        with suppress(Stopped):
            while not last:
                last = ended.wait(0.2)
                tick(more := int(tally.steps.sum()) - told)
                told += more

    (thread := Thread(target=relay, daemon=True)).start()
    try:
        yield tally
    finally:
        ended.set()
        thread.join()
