"""Run independent jobs side by side: on this machine's cores, on its GPU, or on a Dask cluster."""

import multiprocessing
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import islice
from multiprocessing.util import Finalize
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import jax
import joblib
from joblib.externals.loky import get_reusable_executor
from joblib.parallel import BACKENDS, get_active_backend
from threadpoolctl import threadpool_limits

from undercause.errors import FitError
from undercause.forks import check_not_forked
from undercause.training.programs import in_step
from undercause.training.progress import Progress, Tally, Tick, relayed
from undercause.training.resume import Arrays, current_cache

Work = Callable[[Any, Any, Tick], Arrays]

FEWEST_STEPS = 2_000  # Less work than this is done sooner than a process can start.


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
        elif self._cores > 1 and len(jobs) > 1 and steps * len(jobs) >= FEWEST_STEPS:
            with relayed(tick, max(jobs) + 1, _programs().name) as tally:
                yield from self._in_processes(work, jobs, tally)
        else:
            yield from ((place, work(self.shared, job, tick)) for place, job in jobs.items())

    @property
    def _cores(self) -> int:
        return joblib.effective_n_jobs(self.n_jobs)

    def _in_processes(
        self, work: Work, jobs: dict[int, Any], tally: Tally
    ) -> Iterator[tuple[int, Arrays]]:
        """Processes, since within one JAX runs a device's programs in turn."""
        owner = _Owner.here()
        options = {"return_as": "generator_unordered", "batch_size": 1, "max_nbytes": None}
        if not get_active_backend()[0].supports_return_generator:
            options = {}
        return joblib.Parallel(self._cores, **options)(
            joblib.delayed(_in_worker)(
                owner, _programs().name, work, self.shared, place, job, partial(tally.add, place)
            )
            for place, job in jobs.items()
        )

    def _on_cluster(
        self, client: Any, work: Work, jobs: dict[int, Any]
    ) -> Iterator[tuple[int, Arrays]]:
        from distributed import KilledWorker, as_completed
        from distributed.client import ClosedClientError

        # The cluster's machines have folders of their own.
        owner, waiting, futures = _Owner.here(without=("cache", "dump")), iter(jobs.items()), []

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
            running = as_completed(
                submit(self.n_jobs if self.n_jobs and self.n_jobs > 0 else len(jobs))
            )
            for future in running:
                yield future.result()
                running.update(submit(1))
        except (CancelledError, ClosedClientError, KilledWorker, OSError) as error:
            lost = "workers that ran a restart" if isinstance(error, KilledWorker) else "scheduler"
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
    def here(cls, without: tuple[str, ...] = ()) -> "_Owner":
        config = {
            name: value
            for name, value in jax.config.values.items()
            if isinstance(value, str | int | float) and value != ""
            if not any(word in name for word in without)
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
        return _perform(work, shared.content, place, job, lambda steps: None)


def _perform(work: Work, shared: Any, place: int, job: Any, tick: Tick) -> tuple[int, Arrays]:
    with threadpool_limits(1):
        return place, work(shared, job, tick)


@cache
def _programs() -> TemporaryDirectory:
    """Where workers leave compiled programs for each other, until this process ends."""
    folder = TemporaryDirectory(prefix="undercause-", ignore_cleanup_errors=True)
    if multiprocessing.parent_process() is not None:
        # Such a process skips the usual exit handlers, and would wait minutes for idle workers.
        Finalize(None, _dismiss, (folder,), exitpriority=100)
    return folder


def _dismiss(folder: TemporaryDirectory) -> None:
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)
    folder.cleanup()


def _in_worker(owner: _Owner, programs: str, *task: Any) -> tuple[int, Arrays]:
    if "jax_compilation_cache_dir" not in owner.config:
        own = {
            "jax_compilation_cache_dir": programs,
            "jax_persistent_cache_min_compile_time_secs": 0,
        }
        owner = owner._replace(config=owner.config | own)
    owner.configure()
    if os.getppid() == owner.pid and os.environ.get("UNDERCAUSE_OWNER") != str(owner.pid):
        # XLA reads the first when it starts. Its threads would only spin on the others' cores.
        os.environ.update(PJRT_NPROC="1", UNDERCAUSE_OWNER=str(owner.pid))
        threading.Thread(target=_end_with, args=(owner.pid,), daemon=True).start()
    return _perform(*task)


def _end_with(owner: int) -> None:
    """A killed fit must not leave its workers training."""
    while os.getppid() == owner:
        time.sleep(0.2)
    os._exit(1)


def threads(n_jobs: int | None) -> ThreadPoolExecutor:
    """For the stages after training, which are mostly NumPy's and so can overlap."""
    count = n_jobs or 1
    return ThreadPoolExecutor(count if count > 0 else max(joblib.cpu_count() + 1 + count, 1))
