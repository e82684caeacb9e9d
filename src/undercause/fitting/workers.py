"""Run independent jobs side by side."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed

from undercause.fitting.effort import Effort
from undercause.fitting.progress import Progress

T = TypeVar("T")


def run_all(
    work: Callable[..., T], shared: Any, jobs: Sequence[Any], effort: Effort, progress: Progress
) -> list[T]:
    """`work(shared, job, tick)` for each job, in the jobs' order."""
    return Parallel(n_jobs=effort.n_jobs, prefer="threads")(
        delayed(work)(shared, job, progress.tick) for job in jobs
    )
