"""How a fit's time follows the cores and the latents. Every timed fit is the second of its kind."""

import os

import undercause as uc
from benchmarks.common import timed_fit
from benchmarks.speed.watching import watched_fit


def cores(seed: int) -> dict[str, float]:
    """Eight restarts with two workers, and then with all of the process held to one core."""
    truth, seconds = uc.datasets.simulate("trajectories", random_state=seed), {}
    allowed = sorted(os.sched_getaffinity(0))
    try:
        for count in (2, 1):
            for thread in os.listdir("/proc/self/task"):
                os.sched_setaffinity(int(thread), allowed[:count])
            model = uc.TDRL(6, n_restarts=8, n_jobs=count, random_state=seed)
            seconds[count] = [timed_fit(model, truth.data) for _ in range(2)][1]
    finally:
        os.sched_setaffinity(0, allowed)
    return {"one_core": seconds[1], "two_cores": seconds[2], "ratio": seconds[1] / seconds[2]}


def latents(seed: int) -> dict[str, float]:
    figures = {}
    for n in (8, 32):
        truth = uc.datasets.simulate("trajectories", random_state=seed, n_latents=n)
        uc.TDRL(n, n_restarts=3, max_steps=1, n_jobs=1, verbose=False).fit(truth.data)
        found = watched_fit(truth, seed)
        figures |= {f"{name}_{n}": found[name] for name in ("mcc", "to_goal", "seconds")}
    return figures | {"ratio": figures["seconds_32"] / figures["seconds_8"]}
