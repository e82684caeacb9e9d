"""Run independent jobs side by side: on this machine's cores, on its GPU, or on a Dask cluster."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import jax
import joblib
from joblib.parallel import BACKENDS, get_active_backend
from threadpoolctl import threadpool_limits

from undercause.errors import FitError
from undercause.forks import check_not_forked
from undercause.training.programs import in_step
from undercause.training.progress import Progress, Tick
from undercause.training.resume import Arrays, current_cache

Work = Callable[[Any, Any, Tick], Arrays]
T = TypeVar("T")


class Workers:
    """Jobs that share one large value, which goes to a cluster only once.

    A job is `work(shared, job, tick)`. It draws its own random numbers and gives plain arrays, so
    its result is the same wherever it runs, and can be kept on disk.
    """

    def __init__(self, shared: Any, n_jobs: int | None, progress: Progress) -> None:
        self.shared, self.n_jobs, self.progress = shared, n_jobs, progress
        self._sent: Any = None

    def run(self, work: Work, jobs: Sequence[Any], steps: int, stage: str) -> list[Arrays]:
        """The results in the jobs' order. Each job takes about `steps` steps."""
        check_not_forked()
        cache = current_cache.get()
        keys = [cache.key(work, self._fingerprint, job) for job in jobs] if cache else []
        results: list[Arrays | None]
        results = [cache.get(key) for key in keys] if cache else [None] * len(jobs)
        left = [place for place, result in enumerate(results) if result is None]
        self.progress.plan(stage, steps * len(left))
        for place, result in self._finished(work, {place: jobs[place] for place in left}, steps):
            results[place] = result
            if cache:
                cache.put(keys[place], result)
        return [result for result in results if result is not None]

    @cached_property
    def _fingerprint(self) -> str:
        return joblib.hash(self.shared, "sha1", coerce_mmap=True)

    def _finished(
        self, work: Work, jobs: dict[int, Any], steps: int
    ) -> Iterator[tuple[int, Arrays]]:
        backend, tick = get_active_backend()[0], self.progress.tick
        if not jobs:
            return
        if isinstance(backend, BACKENDS.get("dask", ())) and self.n_jobs != 1:
            for finished in self._on_cluster(backend.client, work, jobs):
                tick(steps)
                yield finished
        elif jax.default_backend() != "cpu":
            yield from in_step(lambda job: work(self.shared, job, tick), jobs)
        elif _cores(self.n_jobs) == 1:
            yield from ((place, work(self.shared, job, tick)) for place, job in jobs.items())
        else:
            yield from self._in_threads(work, jobs)

    def _in_threads(self, work: Work, jobs: dict[int, Any]) -> Iterator[tuple[int, Arrays]]:
        """Compiled steps release the interpreter, and threads compile each program only once."""
        pool = threads(self.n_jobs)
        try:
            tick = self.progress.tick
            places = {pool.submit(work, self.shared, job, tick): k for k, job in jobs.items()}
            yield from ((places[done], done.result()) for done in as_completed(places))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # The running stop at their next tick.

    def _on_cluster(
        self, client: Any, work: Work, jobs: dict[int, Any]
    ) -> Iterator[tuple[int, Arrays]]:
        import distributed
        from distributed.client import ClosedClientError

        owner, waiting, futures = _Owner.here(), iter(jobs.items()), []

        def submit(count: int) -> list[Any]:
            parcels = (_Parcel((owner, work, *job)) for job in islice(waiting, count))
            futures.extend(more := [client.submit(p, self._sent, pure=False) for p in parcels])
            return more

        try:
            if self._sent is None:
                # As a task, it stays with the scheduler. Scattered, it would die with its worker.
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    self._sent = client.submit(_Parcel(self.shared), pure=False)
            running = distributed.as_completed(
                submit(self.n_jobs if self.n_jobs and self.n_jobs > 0 else len(jobs))
            )
            for future in running:
                yield future.result()
                running.update(submit(1))
        except (CancelledError, ClosedClientError, distributed.KilledWorker, OSError) as error:
            killed = isinstance(error, distributed.KilledWorker)
            lost = "workers that ran a restart" if killed else "scheduler"
            raise FitError(f"Lost the Dask {lost}. Start the cluster again, and rerun.") from None
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.cancel(futures)


class _Owner(NamedTuple):
    """The process that asked for a job, and what it has set in JAX."""

    pid: int
    config: dict[str, Any]

    @classmethod
    def here(cls) -> "_Owner":
        config = {
            name: value
            for name, value in jax.config.values.items()
            if isinstance(value, str | int | float) and value != ""
            if "cache" not in name and "dump" not in name  # Workers have their own folders.
        }
        return cls(os.getpid(), config)

    def configure(self) -> None:
        if os.getpid() != self.pid:
            for name, value in jax.config.values.items():
                if self.config.get(name, value) != value:
                    jax.config.update(name, self.config[name])


class _Parcel:
    """A value as a task, since Dask would take its tuples apart in search of other tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __call__(self, shared: "_Parcel | None" = None) -> Any:
        if shared is None:
            return self
        owner, work, place, job = self.content
        owner.configure()
        with threadpool_limits(1):
            return place, work(shared.content, job, lambda steps: None)


def threads(n_jobs: int | None) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(n_jobs))


@contextmanager
def meanwhile(work: Callable[[], T], n_jobs: int | None) -> Iterator[Callable[[], T]]:
    """Gives a way to ask for the work's result. If there are cores to spare, it begins at once."""
    if _cores(n_jobs) == 1:
        yield work
        return
    pool = ThreadPoolExecutor(1)
    try:
        yield pool.submit(work).result
    finally:
        pool.shutdown(wait=False)


def _cores(n_jobs: int | None) -> int:
    count = n_jobs or 1
    return count if count > 0 else max(joblib.cpu_count() + 1 + count, 1)
