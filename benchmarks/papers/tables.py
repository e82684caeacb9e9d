"""Each table's rows, methods and measures, with the figures that were published."""

import fnmatch
from dataclasses import dataclass, field, replace
from typing import Self

from benchmarks.papers.problems import Problem, tree


@dataclass(frozen=True)
class Row:
    name: str
    problem: Problem
    published: dict[str, str] = field(default_factory=dict)  # By measure.
    in_quick_runs: bool = True


@dataclass(frozen=True)
class Table:
    """`measures` maps the name of a saved figure to its heading."""

    title: str
    rows: tuple[Row, ...]
    methods: tuple[str, ...]
    measures: dict[str, str]

    def narrowed(self, methods: list[str], patterns: list[str]) -> Self:
        """Only these methods, and the rows that match a pattern. An empty list keeps all."""
        rows = [r for r in self.rows if any(fnmatch.fnmatch(r.name, p) for p in patterns or ["*"])]
        kept = [method for method in self.methods if method in (methods or self.methods)]
        return replace(self, rows=tuple(rows), methods=tuple(kept))

    def shrunk(self) -> Self:
        rows = [replace(r, problem=r.problem.shrunk()) for r in self.rows if r.in_quick_runs]
        title = f"{self.title} (quick: shrunk problems, not to be compared with the paper)"
        return replace(self, title=title, rows=tuple(rows))


OURS = ("default", "elbo")
TDRL_METHODS = (*OURS, "vae", "beta-vae", "ivae", "slowvae", "leap", "tcl", "pcl", "gcl")
SUAVE_METHODS = (*OURS, "vae", "beta-vae", "ivae", "causalvae")
MCC, MPC = {"score": "MCC"}, {"score": "MPC"}
SKELETON, CPDAG = {"skeleton_shd": "Skeleton SHD"}, {"cpdag_shd": "CPDAG SHD"}

TABLES = {
    "tdrl": Table(
        "TDRL's three problems; the published figures are from the authors' notebooks",
        (
            Row("fixed", Problem("fixed"), {"score": "0.959"}),
            Row("changing", Problem("changing"), {"score": "0.947"}),
            Row(
                "changing-two-weights",
                Problem("changing", {"changing_weights": "two"}),
                {"score": "0.947"},
                in_quick_runs=False,
            ),
            Row("modular", Problem("modular"), {"score": "0.993"}),
        ),
        TDRL_METHODS,
        MCC,
    ),
    "theory": Table(
        "TDRL's Proposition S1 (gaussian), Corollary S1 (heterogeneous) and Corollary S2",
        (
            Row("gaussian", Problem("trajectories", {"noise": "gaussian"})),
            Row("heterogeneous", Problem("trajectories", {"noise": "scaled"})),
            Row("generalised-normal", Problem("linear")),
        ),
        ("rotation", "default"),
        MCC
        | {
            "likelihood_lost": "Likelihood lost against the truth, nats a row",
            "dependence": "Correlation of squared noises",
            "true_dependence": "The same for the true latents",
            "identified": "Latents called identified",
        },
    ),
    "domains": Table(
        "SuaVE's Figure 5a: 2 latents",
        tuple(
            Row(f"{count}-domains", tree(2, count), {"score": "about 0.96"}, count == 10)
            for count in (10, 20, 30, 40, 50)
        ),
        SUAVE_METHODS,
        MPC,
    ),
    "latents": Table(
        "SuaVE's Figure 5b and 5c: 30 domains",
        (
            Row("2-latents", tree(2), {"score": "about 0.96"}, in_quick_runs=False),
            Row("3-latents", tree(3), {"score": "0.95", "cpdag_shd": "0.6"}),
            Row("4-latents", tree(4), in_quick_runs=False),
            Row("5-latents", tree(5), in_quick_runs=False),
        ),
        SUAVE_METHODS,
        MPC | SKELETON | {"dag_shd": "DAG SHD"} | CPDAG,
    ),
    "assumptions": Table(
        "SuaVE's Table 1: violated assumptions",
        (
            Row("uniform", tree(noise="uniform"), {"score": "0.83"}),
            Row("laplace", tree(noise="laplace"), {"score": "0.83"}),
            Row("gamma", tree(noise="gamma"), {"score": "0.82"}),
            Row("unchanged-weights", tree(changing_weights=False), {"score": "0.85"}),
            Row("violated-v", tree(shifted_weights=True), {"score": "0.87"}),
            Row("matching", tree(), {"score": "0.95"}),
        ),
        SUAVE_METHODS,
        MPC,
    ),
    "partial": Table(
        "SuaVE's A.7: only some weights change",
        (
            Row("change-1", tree(changing_weights="first_edge")),
            Row("change-2", tree(changing_weights="in_turn"), {"cpdag_shd": "1.0"}),
        ),
        SUAVE_METHODS,
        MPC | {f"z{i}": f"Correlation of z{i}" for i in (1, 2, 3)} | CPDAG,
    ),
    "independent": Table(
        "SuaVE's A.8: latents that are independent in each domain",
        tuple(Row(f"{n}-latents", tree(n, edges=False), {}, n == 3) for n in (2, 3, 4, 5)),
        SUAVE_METHODS,
        MPC,
    ),
    "fmri": Table(
        "SuaVE's Figure 6, on substitute recordings and against the textbook loop",
        (Row("fmri", Problem("fmri"), {"skeleton_shd": "5.0; β-VAE, PC 5.8; CausalVAE 9.0"}),),
        (*OURS, "vae", "beta-vae-pc", "beta-vae-25", "beta-vae-50", "ivae", "causalvae"),
        MPC | SKELETON,
    ),
}
