"""What the docs' figures are measured on: each problem, and its seeds."""

import fnmatch
from collections.abc import Sequence
from functools import partial
from typing import Any

from benchmarks import problems, trust
from benchmarks.papers.methods import METHODS, measure
from benchmarks.papers.problems import Problem, tree
from benchmarks.papers.tables import TABLES
from benchmarks.speed import races, release

# Each of the papers' problems, with its methods in any table.
PAPERS: dict[str, tuple[Problem, list[str]]] = {}
for table in TABLES.values():
    for row in table.rows:
        PAPERS.setdefault(row.problem.name, (row.problem, []))[1].extend(table.methods)


def _baselines(problem: Problem, methods: list[str], seed: int) -> dict[str, Any]:
    """Together, since most take less time than a new process."""
    names = dict.fromkeys(name for name in methods if METHODS[name].baseline)
    return {name: measure(problem, name, seed, quick=False) for name in names}


PROBLEMS = problems.PROBLEMS | {
    "first-release": release.race,
    "trust": trust.measure,
    **{
        f"speed-{problem}-{runner}": partial(races.run, problem, runner)
        for problem, runners in races.RACES.items()
        for runner in runners
    },
    **{
        f"{method}.{name}": partial(measure, problem, method, quick=False)
        for name, (problem, methods) in PAPERS.items()
        for method in methods
        if not METHODS[method].baseline
    },
    **{
        f"baselines.{name}": partial(_baselines, problem, methods)
        for name, (problem, methods) in PAPERS.items()
        if any(METHODS[method].baseline for method in methods)
    },
}

ON_TWO_CORES = ("first-release", "scale-cores")

# Patterns, with the first seed and the number of seeds. Those under 400 were used for tuning.
SEEDS = [
    ("first-release", 400, 8),
    ("foetal-* blink light-tunnel head-direction", 400, 3),
    ("phone-* mocap6", 400, 5),
    ("fixed changing modular", 410, 3),
    ("trajectories-* fmri sachs like-* verdicts-* use-adaptation", 400, 2),
    ("trust", 240, 40),
    ("trees-reference-*-[2345] trees-covariate-skewed-*", 400, 3),
    ("trees-reference-paper-10 trees-none-skewed-[35]", 400, 3),
    ("trees-10-domains default.*changing_weights=False* default.*first_edge*", 410, 10),
    ("oversampled rhythms gaussian over-sized null-* edge-strengths", 400, 8),
    ("same-step", 400, 24),
    ("noisy-* missing counts interventions-*", 400, 5),
    ("noisy-8 noisy-30 noisy-tanh missing counts cartpole-noise", 700, 5),
    ("regimes nctrl cartpole-noise", 420, 5),
    ("one-regime", 420, 10),
    ("blob cartpole-gravity cartpole-mass", 420, 3),
    ("wild tunnel-experiment sachs-targets walking-* use-intervals-effects forecast-*", 400, 1),
    ("faults-pump faults-plant*", 400, 1),
    ("faults-paper faults-skewed faults-wide", 411, 2),
    ("advice-*", 402, 1),
    ("priors-*", 400, 5),
    ("priors-*-paper-10", 400, 20),
    ("scale-*", 400, 1),
    (f"elbo.{tree(3).name} elbo.{tree(5).name}", 410, 5),
    ("danube feedback-* linear-speed speed-*", 400, 1),
    ("default.trees* default.changing,* elbo.*", 410, 3),
    ("default.trajectories* default.linear rotation.* baselines.*", 410, 1),
]


def seeds_by_problem() -> dict[str, Sequence[int]]:
    found: dict[str, set[int]] = {}
    for patterns, first, count in SEEDS:
        for pattern in patterns.split():
            for name in fnmatch.filter(PROBLEMS, pattern):
                found.setdefault(name, set()).update(range(first, first + count))
    return {name: sorted(seeds) for name, seeds in found.items()}
