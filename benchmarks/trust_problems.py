"""Small problems drawn at random: half well-posed, half hard or impossible."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import undercause as uc
from benchmarks import mixed_recordings

WELL_POSED = ("trajectories",) * 3 + ("domains",) * 2 + ("no edges", "reference")
WELL_POSED += ("reference", "covariate", "covariate", "trajectories", "no same-step edges")
IMPOSSIBLE = ("gaussian", "shuffled time", "shuffled domains")
HARD = ("some gaussian", "few domains", "constant weights", "no anchor", "same-step effects")
HARD += ("few lags", "few rows", "fmri suave", "fmri tdrl")
KINDS = tuple(kind for pair in zip(WELL_POSED, IMPOSSIBLE + HARD, strict=True) for kind in pair)
FOR_SUAVE = ("reference", "covariate", "no same-step edges", "shuffled domains", "few domains")
FOR_SUAVE += ("constant weights", "no anchor")


@dataclass
class Drawn:
    kind: str
    estimator: Any
    data: uc.Data
    latents: np.ndarray
    adjacency: np.ndarray | None = None
    roles: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)


def draw(seed: int) -> Drawn:
    """Kinds are taken in turn, so that any 24 consecutive seeds cover them all."""
    kind, rng = KINDS[seed % len(KINDS)], np.random.default_rng([seed, 1])
    if kind.startswith("fmri"):
        regions = mixed_recordings.fmri_regions()
        estimator = (uc.SuaVE if kind == "fmri suave" else uc.TDRL)(6, random_state=seed)
        return Drawn(kind, estimator, mixed_recordings.hidden(regions, seed), regions.values)
    n = int(rng.integers(2, 9))
    rows = int(rng.integers(20_000, 50_001))
    if kind not in WELL_POSED:
        rows = int(
            np.exp(rng.uniform(*np.log((500, 2_500) if kind == "few rows" else (2_500, 50_000))))
        )
    return (_for_suave if kind in FOR_SUAVE else _for_tdrl)(kind, n, rows, seed, rng)


def _for_tdrl(kind: str, n: int, rows: int, seed: int, rng: np.random.Generator) -> Drawn:
    n = max(n, 3) if kind in ("domains", "some gaussian") else n
    noise = str(rng.choice(["scaled", "laplace"]))
    mixing = str(rng.choice(["paper", "skewed", "smooth", "wide"]))
    options = {"n_latents": n, "n_sequences": -(-rows // 250), "mixing": mixing, "noise": noise}
    options |= {
        "domains": {"n_domains": 8, "n_changing": n // 3, "n_observation": int(rng.integers(2))},
        "no edges": {"cross_edges": 0},
        "gaussian": {"noise": "gaussian"},
        "some gaussian": {"noise": ["gaussian"] * 2 + [noise] * (n - 2)},
        "same-step effects": {"same_step_edges": max(1, n // 3)},
        "few lags": {"lags": 4},
    }.get(kind, {})
    truth = uc.datasets.simulate("trajectories", random_state=seed, **options)
    data, latents = truth.data, truth.latents
    if kind == "shuffled time":
        order = rng.permutation(len(data))
        data, latents = uc.Data(data.values[order], sequences=data.sequences), latents[order]
    estimator = uc.TDRL(n, random_state=seed)
    return Drawn(kind, estimator, data, latents, truth.adjacency, truth.roles, options)


def _for_suave(kind: str, n: int, rows: int, seed: int, rng: np.random.Generator) -> Drawn:
    count = int(rng.integers(3, 2 * n + 1)) if kind == "few domains" else max(30, 6 * n)
    anchors = {"covariate": "covariate", "no anchor": "none", "constant weights": "none"}
    options = {
        "n_latents": n,
        "n_domains": count,
        "n_rows": -(-rows // count),
        "mixing": str(rng.choice(["paper", "skewed", "smooth", "wide"])),
        "anchor": anchors.get(kind, "reference"),
        "edges": kind != "no same-step edges",
        "changing_weights": kind != "constant weights",
    }
    truth = uc.datasets.simulate("trees", random_state=seed, **options)
    data = truth.data
    if kind == "shuffled domains":
        data = uc.Data(data.values, domains=rng.permutation(data.domains))
    reference = 0 if options["anchor"] == "reference" else None
    estimator = uc.SuaVE(n, reference=reference, random_state=seed)
    return Drawn(kind, estimator, data, truth.latents, truth.adjacency, truth.roles, options)
