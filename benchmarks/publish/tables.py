"""Each published table by the name of its marker, and the problems behind them."""

import fnmatch
from functools import partial

from benchmarks import problems
from benchmarks.papers.methods import measure
from benchmarks.papers.problems import tree
from benchmarks.publish.markdown import Table
from benchmarks.speed.release import race

PROBLEMS = problems.PROBLEMS | {
    "first-release": race,
    **{f"suave-elbo-{n}": partial(measure, tree(n), "elbo", quick=False) for n in (3, 5)},
}


def _raced(label: str, figure: str, style: str) -> tuple[str, list[str]]:
    cells = [f"{{old_{figure}:{style}}}", f"{{{figure}:{style}}}"]
    return "first-release", [label, *cells, f"{{{figure} / old_{figure}:.2f}}"]


RECOVERED = ["fixed", "changing", "modular", *fnmatch.filter(PROBLEMS, "trajectories-*")]
MIXED = {"fmri": "fMRI, 6 regions, 24 people", "sachs": "Sachs, 11 proteins, 9 conditions"}
MIXED_CELLS = ["{mpc:.3f}", "{fastica_mpc:.3f}", "{skeleton_shd:.1f}", "{empty_graph_shd:.0f}"]

TABLES = {
    "tdrl-recovery": Table(
        "benchmarks.md",
        ["Problem", "MCC", "Graph F1", "Seconds", "Peak MB"],
        [
            (name, [f"`{name}`", "{mcc:.4f}", "{graph_f1:.2f}", "{seconds:.0f}", "{peak_mb:,.0f}"])
            for name in RECOVERED
        ],
        range(400, 402),
    ),
    "mixed-signals": Table(
        "benchmarks.md",
        ["Signals", "MPC", "FastICA's MPC", "Skeleton SHD", "An empty graph's"],
        [(name, [words, *MIXED_CELLS]) for name, words in MIXED.items()],
        range(400, 402),
    ),
    "first-release": Table(
        "speed.md",
        ["On `trajectories`", "First release", "Now", "Ratio"],
        [
            _raced("Seconds for a first fit", "first", ".1f"),
            _raced("Seconds for a compiled fit", "compiled", ".1f"),
            _raced("Rows a second in `counterfactual`", "rows_a_second", ",.0f"),
            _raced("MCC", "mcc", ".4f"),
        ],
        range(400, 403),
    ),
    "channels": Table(
        "speed.md",
        ["Channels", "Seconds", "Ratio", "MCC"],
        [
            ("scale-channels", ["400", "{seconds_narrow:.0f}", "1", "{mcc_narrow:.3f}"]),
            (
                "scale-channels",
                [
                    "4,000",
                    "{seconds_wide:.0f}",
                    "{seconds_wide / seconds_narrow:.1f}",
                    "{mcc_wide:.3f}",
                ],
            ),
        ],
        range(400, 401),
    ),
    "suave-elbo": Table(
        "papers.md",
        ["Latents", "MPC of `elbo`", "Worst seed", "Seconds"],
        [
            (f"suave-elbo-{n}", [str(n), "{score:.3f}", "{worst_score:.3f}", "{seconds:.0f}"])
            for n in (3, 5)
        ],
        range(410, 415),
    ),
}
