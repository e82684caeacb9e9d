"""The SuaVE paper's problems (A.6): linear same-step effects whose weights differ by domain."""

from dataclasses import dataclass

import numpy as np

from undercause.data.container import Data
from undercause.datasets.mixings import observe
from undercause.datasets.simulation import Simulation
from undercause.errors import InputError

PAPER_EDGES = ((0, 1), (1, 2), (1, 3), (3, 4))
ANCHORS = ("none", "reference", "covariate")


@dataclass(frozen=True)
class Mechanisms:
    """In each domain, `z = z @ weights + noise`, with these noise means and variances."""

    weights: np.ndarray  # [domain, source, target]
    means: np.ndarray  # [domain, latent]
    variances: np.ndarray  # [domain, latent]


def trees(
    rng: np.random.Generator,
    *,
    n_latents: int = 3,
    n_domains: int | None = None,
    n_rows: int = 1_000,
    mixing: str = "paper",
    anchor: str = "none",
    edges: bool = True,
    changing_weights: bool = True,
) -> Simulation:
    """Simulate `n_rows` in each domain: on the paper's tree, or past 5 latents a random graph.

    With `anchor="reference"`, domain 0 has no edges. With `anchor="covariate"`, each domain has a
    value of a covariate, and the weights are smooth functions of it that vanish at zero.
    """
    if anchor not in ANCHORS:
        raise InputError(f"Unknown anchor {anchor!r}. Choose from: {', '.join(ANCHORS)}.")
    n, count = n_latents, n_domains or (30 if n_latents <= 5 else 80)
    graph = _graph(n, rng) & edges
    weights = graph * rng.uniform(0.1, 2, (count if changing_weights else 1, n, n))
    weights = np.broadcast_to(weights, (count, n, n)).copy()
    u = rng.uniform(0, 1, count)
    if anchor == "reference":
        weights[0] = 0
    if anchor == "covariate":
        slope, wave, rate = (rng.uniform(a, b, (n, n)) for a, b in ((0.5, 2), (-1, 1), (2, 5)))
        weights = graph * (slope * u[:, None, None] + wave * np.sin(rate * u[:, None, None]))
    system = Mechanisms(weights, rng.uniform(-2, 2, (count, n)), rng.uniform(0.01, 3, (count, n)))

    noise = rng.normal(size=(count, n_rows, n)) * np.sqrt(system.variances[:, None])
    latents = ((noise + system.means[:, None]) @ np.linalg.inv(np.eye(n) - weights)).reshape(-1, n)
    x, mix = observe(latents, mixing, rng)
    domains = np.repeat(np.arange(count), n_rows)
    data = Data(x, domains=domains, covariates=u[domains] if anchor == "covariate" else None)
    return Simulation(data, latents, graph[None], ("changing",) * n, mix, system)


def _graph(n: int, rng: np.random.Generator) -> np.ndarray:
    graph = np.zeros((n, n), dtype=bool)
    pairs = PAPER_EDGES[: n - 1] if n <= 5 else rng.permutation(np.argwhere(np.tri(n, k=-1).T))[:n]
    for source, target in pairs:
        graph[source, target] = True
    return graph
