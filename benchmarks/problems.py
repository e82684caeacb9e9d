"""Every benchmark by name. Each takes a seed and gives its figures."""

from collections.abc import Callable
from functools import partial

from benchmarks import recovery, walking

PROBLEMS: dict[str, Callable[[int], dict[str, float]]] = {
    **{name: partial(recovery.temporal, name) for name in ("fixed", "changing", "modular")},
    **{
        f"trajectories-{mixing}-{noise}": partial(
            recovery.temporal, "trajectories", mixing=mixing, noise=noise
        )
        for mixing in ("paper", "skewed", "smooth", "wide")
        for noise in ("scaled", "laplace")
    },
    "walking-likelihood": walking.likelihood,
    "walking-agreement": walking.agreement,
}
