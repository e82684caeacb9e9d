"""The compiled part of the loop: many steps in one call, and on an accelerator many restarts."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import cache, partial
from threading import Lock
from typing import Any, TypeVar

import jax
import numpy as np

from undercause.data.windows import Rows, windows_of
from undercause.forks import check_not_forked
from undercause.nn.arrays import Array, to_device
from undercause.training import optimiser

# Each shortens the compilation, and leaves the steps as fast. The older emitters halve it.
CPU_OPTIONS = {"xla_backend_optimization_level": 1, "xla_cpu_parallel_codegen_split_count": 1}
if jax.__version_info__ < (0, 11):
    CPU_OPTIONS["xla_cpu_use_fusion_emitters"] = False
T = TypeVar("T")

MOST_AT_ONCE = 16

_local = threading.local()


def _advance(like: Any, carry: Any, constants: Any, plan: Any) -> tuple[Any, Array]:
    def loss(vector: Array, rows: Any, draws: Array) -> Array:
        extra = (draws,) if draws.size else ()
        return -optimiser.unpack(vector, like).score(windows_of(Rows(*rows)), *extra).mean()

    def step(carry: Any, entry: Any) -> tuple[Any, Array]:
        (vector, state), (rows, draws, rate) = carry, entry
        value, gradient = jax.value_and_grad(loss)(vector, rows, draws)
        return optimiser.step(vector, gradient, state, rate, *constants), -value

    # Accelerators would otherwise round products, which log-determinants cannot afford.
    with jax.default_matmul_precision("highest"):
        if len(plan[-1]) == 1:  # No loop at all, in which convolutions would crawl.
            carry, score = step(carry, jax.tree.map(lambda part: part[0], plan))
            return carry, score[None]
        return jax.lax.scan(step, carry, plan)


_programs: dict[Any, Any] = {}
_locks: dict[Any, Lock] = {}


@contextmanager
def own_settings(*, x64: bool = False) -> Iterator[None]:
    """Run JAX as our programs were written for it, whatever the user has set for their own."""
    check_not_forked()
    with (
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard("allow"),
        jax.debug_nans(False),  # A restart may diverge, and is then dropped.
        jax.debug_infs(False),
        jax.enable_x64(x64),
    ):
        yield


@cache
def jitted(function: Callable) -> Any:
    """Call this when the function is needed, since asking for the back end starts JAX."""
    options = CPU_OPTIONS if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=options)


def signature(model: Any, arguments: tuple[Any, ...]) -> Any:
    leaves, structure = jax.tree.flatten((model, arguments))
    return structure, tuple(leaf.shape for leaf in leaves)


def run(model: Any, arguments: tuple[Any, ...], *, batched: bool = False) -> Any:
    """Take the steps. Threads that need the same program wait for one compilation."""
    key, arguments = (batched, signature(model, arguments)), to_device(arguments)
    with _locks.setdefault(key, Lock()):
        if key not in _programs:
            advance = jax.vmap(partial(_advance, model)) if batched else partial(_advance, model)
            _programs[key] = jitted(advance).lower(*arguments).compile()
    return _programs[key](*arguments)


def advance(model: Any, arguments: tuple[Any, ...]) -> Any:
    """One call's steps, together with the other restarts' if this thread is one of several."""
    meeting = getattr(_local, "meeting", None)
    return run(model, arguments) if meeting is None else meeting.join(model, arguments)


class _Meeting:
    """Each restart runs the ordinary loop in a thread of its own. When all have asked for their
    next steps, those with the same shapes take them together."""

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
            groups.setdefault(signature(*request[:2]), []).append(request)
        self.waiting = []
        for group in groups.values():
            models, arguments, answers = zip(*group, strict=True)
            try:
                stacked = jax.tree.map(lambda *parts: np.stack(parts), *arguments)
                results = jax.device_get(run(models[0], stacked, batched=True))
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
