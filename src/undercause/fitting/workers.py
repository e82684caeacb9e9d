"""Run independent jobs side by side."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed

from undercause.fitting.progress import Progress

T = TypeVar("T")


def run_all(
    work: Callable[..., T], shared: Any, jobs: Sequence[Any], n_jobs: int | None, progress: Progress
) -> list[T]:
    """`work(shared, job, tick)` for each job, in the jobs' order."""
    return Parallel(n_jobs=n_jobs, prefer="threads")(
        delayed(work)(shared, job, progress.tick) for job in jobs
    )
