"""Skeletons and Markov equivalence classes, and the distances between them.

Graphs are boolean `[source, target]`. An undirected edge is set in both directions.
"""

import numpy as np

import undercause as uc

PC_LEVEL = 0.05


def skeleton(graph: np.ndarray) -> np.ndarray:
    return graph | graph.T


def cpdag(graph: np.ndarray) -> np.ndarray:
    """Keep an edge's direction only where all Markov-equivalent DAGs agree on it.

    A fit may give a graph that is not a DAG. Its two-way edges then count as undirected.
    """
    linked, arrows = skeleton(graph), graph & ~graph.T
    apart = ~linked & ~np.eye(len(graph), dtype=bool)
    # An arrow belongs to a collider if its target has another parent, apart from its source.
    fixed = arrows & (apart @ arrows)
    while True:
        loose = linked & ~skeleton(fixed)
        forced = (edge for edge in np.argwhere(loose) if _forced(*edge, fixed, loose, apart))
        if (edge := next(forced, None)) is None:
            return fixed | loose
        fixed[tuple(edge)] = True


def _forced(a: int, b: int, fixed: np.ndarray, loose: np.ndarray, apart: np.ndarray) -> bool:
    """Whether b → a would make a new collider or a cycle: Meek's first three rules."""
    between = loose[a] & fixed[:, b]
    return bool(
        (fixed[:, a] & apart[:, b]).any()
        or (fixed[a] & fixed[:, b]).any()
        or apart[between][:, between].any()
    )


def distances(true: np.ndarray, found: np.ndarray) -> dict[str, int]:
    return {
        "skeleton_shd": uc.metrics.shd(skeleton(true), skeleton(found)),
        "dag_shd": uc.metrics.shd(true, found),
        "cpdag_shd": uc.metrics.shd(cpdag(true), cpdag(found)),
    }


def pc_skeleton(latents: np.ndarray) -> np.ndarray:
    """The PC algorithm with Fisher's z test, on the rows of all domains together."""
    from causallearn.search.ConstraintBased.PC import pc

    found = pc(np.asarray(latents, dtype=float), PC_LEVEL, "fisherz", show_progress=False)
    return skeleton(found.G.graph != 0)
