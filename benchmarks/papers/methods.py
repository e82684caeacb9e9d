"""The methods that the tables compare, and how one of them is fitted and scored."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import undercause as uc
from benchmarks.papers import graphs, theory
from benchmarks.papers.problems import Problem

QUICK_STEPS = 100


@dataclass(frozen=True)
class Method:
    """A class of `uc.baselines` by name, or else the paper's own estimator."""

    baseline: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    needs_domains: bool = False
    then_pc: bool = False


METHODS = {
    "default": Method(),
    "elbo": Method(options={"method": "elbo"}),
    "rotation": Method(),  # Not a fit: the true latents, turned.
    "vae": Method("VAE"),
    "beta-vae": Method("BetaVAE", {"beta": 4}),
    "beta-vae-pc": Method("BetaVAE", {"beta": 4}, then_pc=True),
    "beta-vae-25": Method("BetaVAE", {"beta": 25}),
    "beta-vae-50": Method("BetaVAE", {"beta": 50}),
    "ivae": Method("IVAE", needs_domains=True),
    "slowvae": Method("SlowVAE"),
    "leap": Method("LEAP"),
    "tcl": Method("TCL", needs_domains=True),
    "pcl": Method("PCL"),
    "gcl": Method("GCL"),
    "causalvae": Method("CausalVAE"),
}


def measure(problem: Problem, name: str, seed: int, quick: bool) -> dict[str, Any]:
    """One cell's figures. The fit is given the data and the number of latents, and no more."""
    truth, method = problem.draw(seed), METHODS[name]
    if name == "rotation":
        return theory.rotation_figures(truth, seed)
    model = _estimator(problem, name, truth.latents.shape[1], seed, quick)
    start = time.process_time()
    try:
        model.fit(truth.data)
    except uc.InputError as error:
        # Any other refusal is a fault, and must not be saved as if it were a result.
        if method.needs_domains and truth.data.domains is None:
            return {"not_applicable": str(error)}
        raise
    figures: dict[str, Any] = {"seconds": time.process_time() - start}

    latents = np.asarray(model.transform(truth.data))
    correlation = "spearman" if problem.temporal else "pearson"
    partner, correlations = uc.metrics.match(truth.latents, latents, correlation)
    figures["score"] = correlations.mean()
    figures |= {f"z{number}": value for number, value in enumerate(correlations, start=1)}
    if name == "default":
        figures["identified"] = (model.diagnosis_.latents["verdict"] == "identified").sum()
    if not problem.temporal and (found := _same_step_graph(model, method, latents)) is not None:
        figures |= graphs.distances(truth.adjacency[0], found[partner][:, partner])
    return figures


def _estimator(problem: Problem, name: str, n_latents: int, seed: int, quick: bool) -> Any:
    method = METHODS[name]
    options = method.options | {"random_state": seed, "verbose": False}
    if quick:
        options["max_steps"] = QUICK_STEPS
    if method.baseline:
        if not problem.temporal:
            options["networks"] = "suave"
        return getattr(uc.baselines, method.baseline)(n_latents, **options)
    options["n_jobs"] = 1  # So that this process's CPU time is the whole cost.
    if quick:
        options |= {"n_restarts": 1} | ({"mixing": "linear"} if name == "default" else {})
    if name == "elbo" and problem.source == "modular":
        options |= {"n_changing": 2, "n_observation": 1}  # The paper's model is told these.
    return (uc.TDRL if problem.temporal else uc.SuaVE)(n_latents, **options)


def _same_step_graph(model: Any, method: Method, latents: np.ndarray) -> np.ndarray | None:
    if method.then_pc:
        return graphs.pc_skeleton(latents)
    if method.baseline == "CausalVAE":
        return np.asarray(model.adjacency_, dtype=bool)
    return None if method.baseline else model.graph_.adjacency[0]
