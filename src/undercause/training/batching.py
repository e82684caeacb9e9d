"""Train several restarts in one compiled call, which keeps an accelerator busy.

Each restart runs the ordinary loop in a thread of its own. When all have asked for their next
steps, those with the same shapes take them together.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

import jax
import numpy as np

from undercause.training import programs

T = TypeVar("T")

MOST_AT_ONCE = 16

_local = threading.local()


def advance(model: Any, arguments: tuple[Any, ...]) -> Any:
    """One call's steps, together with the other restarts' if this thread is one of several."""
    meeting = getattr(_local, "meeting", None)
    return programs.run(model, arguments) if meeting is None else meeting.join(model, arguments)


class _Meeting:
    def __init__(self, members: int) -> None:
        self.members, self.lock = members, threading.Lock()
        self.waiting: list[tuple[Any, tuple[Any, ...], Future]] = []

    def join(self, model: Any, arguments: tuple[Any, ...]) -> Any:
        answer: Future = Future()
        with self.lock:
            self.waiting.append((model, arguments, answer))
            self._serve()
        return answer.result()

    def leave(self) -> None:
        with self.lock:
            self.members -= 1
            self._serve()

    def _serve(self) -> None:
        if len(self.waiting) < self.members:
            return
        groups: dict[Any, list[Any]] = {}
        for request in self.waiting:
            groups.setdefault(programs.signature(*request[:2]), []).append(request)
        self.waiting = []
        for group in groups.values():
            models, arguments, answers = zip(*group, strict=True)
            try:
                stacked = jax.tree.map(lambda *parts: np.stack(parts), *arguments)
                results = jax.device_get(programs.run(models[0], stacked, batched=True))
            except Exception as error:  # Each member raises it, or it would wait for ever.
                for answer in answers:
                    answer.set_exception(error)
                continue
            for place, answer in enumerate(answers):
                answer.set_result(jax.tree.map(lambda part, i=place: part[i], results))


def in_step(work: Callable[[Any], T], jobs: dict[int, Any]) -> Iterator[tuple[int, T]]:
    """Each job's key and result, as they finish."""

    def member(meeting: _Meeting, key: int) -> tuple[int, T]:
        _local.meeting = meeting
        try:
            return key, work(jobs[key])
        finally:
            meeting.leave()

    for start in range(0, len(jobs), MOST_AT_ONCE):
        keys = list(jobs)[start : start + MOST_AT_ONCE]
        pool, meeting = ThreadPoolExecutor(len(keys)), _Meeting(len(keys))
        futures = [pool.submit(member, meeting, key) for key in keys]
        pool.shutdown(wait=False)  # After Ctrl-C, the members stop at their next tick.
        yield from (future.result() for future in as_completed(futures))
