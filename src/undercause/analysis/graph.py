"""The causal graph among the latents."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    import networkx


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """The accepted `edges` among the `latents`, whose lags are at most `lags`."""

    latents: tuple[str, ...]
    lags: int
    edges: pd.DataFrame

    @property
    def adjacency(self) -> np.ndarray:
        """Boolean `[lag, source, target]`; lag 0 is the same step."""
        names = pd.Index(self.latents)
        source, target = (names.get_indexer(pd.Index(self.edges[c])) for c in ("source", "target"))
        adjacency = np.zeros((self.lags + 1, len(names), len(names)), dtype=bool)
        adjacency[self.edges["lag"].to_numpy(int), source, target] = True
        return adjacency

    def to_networkx(self) -> "networkx.MultiDiGraph":
        """A node for each latent, and an edge keyed by its lag for each row of `edges`."""
        import networkx

        graph = networkx.MultiDiGraph()
        graph.add_nodes_from(self.latents)
        graph.add_edges_from(
            (row.pop("source"), row.pop("target"), row["lag"], row)
            for row in self.edges.to_dict("records")
        )
        return graph

    def __repr__(self) -> str:
        return f"Graph({len(self.latents)} latents, {len(self.edges)} edges)"


def graph_of(names: tuple[str, ...], accepted: np.ndarray, **columns: np.ndarray) -> Graph:
    """A graph from arrays `[lag, source, target]`, with the strongest edges first."""
    lag, source, target = np.nonzero(accepted)
    labels = np.array(names)
    edges = pd.DataFrame(
        {"source": labels[source], "target": labels[target], "lag": lag}
        | {name: np.broadcast_to(c, accepted.shape)[accepted] for name, c in columns.items()}
    )
    edges = edges.sort_values("strength", ascending=False, kind="stable", ignore_index=True)
    return Graph(names, len(accepted) - 1, edges)
