"""How close found latents and graphs are to the true ones."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from undercause.errors import InputError

__all__ = ["correlations", "graph_f1", "match", "mcc", "shd"]

Method = Literal["spearman", "pearson"]


def mcc(true: Any, found: Any, method: Method = "spearman") -> float:
    """Mean absolute correlation of each true latent with its partner among the found ones.

    Both arguments are rows × latents, sequences × steps × latents, or a list of sequences.
    Rows with a NaN on either side are ignored. `found` may hold more latents than `true`.
    """
    return float(match(true, found, method)[1].mean())


def match(true: Any, found: Any, method: Method = "spearman") -> tuple[np.ndarray, np.ndarray]:
    """Pair each true latent with a found one of its own, maximising the summed correlation.

    Returns `(index, correlations)`: `found[:, index[i]]` is the partner of `true[:, i]`.
    """
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    table = correlations(true, found, method)
    if table.shape[1] < table.shape[0]:
        raise InputError(
            f"There are {table.shape[0]} true latents but only {table.shape[1]} found ones, so "
            "some have no partner. Fit more latents, or pass only the true ones to compare."
        )
    rows, index = linear_sum_assignment(table, maximize=True)
    return index, table[rows, index]


def correlations(a: Any, b: Any, method: Method = "spearman") -> np.ndarray:
    """Absolute correlation of each column of `a` with each of `b`; 0 for a constant column."""
    if method not in ("spearman", "pearson"):
        raise InputError(f"method must be 'spearman' or 'pearson', not {method!r}.")
    a, b = _rows(a), _rows(b)
    if len(a) != len(b):
        raise InputError(
            f"The two sets of latents have {len(a)} and {len(b)} rows. Pass the same rows of both."
        )
    whole = ~(np.isnan(a).any(axis=1) | np.isnan(b).any(axis=1))
    if whole.sum() < 2:
        raise InputError("A correlation needs at least 2 rows without NaN on either side.")
    a, b = a[whole], b[whole]
    if method == "spearman":
        from scipy.stats import rankdata  # Slow to import.

        a, b = rankdata(a, axis=0), rankdata(b, axis=0)
    return np.minimum(np.abs(_unit_columns(a).T @ _unit_columns(b)), 1.0)


def shd(true: ArrayLike, found: ArrayLike) -> int:
    """Structural Hamming distance: the edges to add, remove or reverse.

    Graphs are boolean `[source, target]` (same step) or `[lag, source, target]` (lag 0 is the
    same step), with the latents in the same order. Only a same-step edge can be reversed in one
    move. Lags that one graph lacks count as empty.
    """
    a, b = _graphs(true, found)
    wrong = a != b
    return int(np.triu(wrong[0] | wrong[0].T).sum() + wrong[1:].sum())


def graph_f1(true: ArrayLike, found: ArrayLike) -> float:
    """F1 score of the directed edges, for graphs as in `shd`. Two empty graphs score 1."""
    a, b = _graphs(true, found)
    total = a.sum() + b.sum()
    return float(2 * (a & b).sum() / total) if total else 1.0


def _rows(latents: Any) -> np.ndarray:
    try:
        if isinstance(latents, list | tuple) and latents and np.ndim(latents[0]) == 2:
            latents = np.concatenate(latents)
        array = np.asarray(latents, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Latents must be numbers, equally many in each row: {error}") from None
    if array.ndim not in (2, 3) or array.size == 0:
        raise InputError(
            "Latents must be rows × latents, sequences × steps × latents or a list of sequences, "
            f"but the shape is {array.shape}."
        )
    if np.isinf(array).any():
        raise InputError("The latents hold an infinite value. Set it to NaN to ignore its row.")
    return array.reshape(-1, array.shape[-1])


def _unit_columns(array: np.ndarray) -> np.ndarray:
    # Shifting by the first row makes a constant column exactly 0, which its mean may not.
    centred = array - array[0]
    centred -= centred.mean(axis=0)
    norm = np.linalg.norm(centred, axis=0)
    return centred / np.where(norm > 0, norm, 1.0)


def _graphs(true: ArrayLike, found: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    a, b = np.asarray(true, dtype=bool), np.asarray(found, dtype=bool)
    comparable = a.ndim == b.ndim and a.ndim in (2, 3) and a.shape[-2:] == b.shape[-2:]
    if not comparable or a.shape[-1] != a.shape[-2]:
        raise InputError(
            "Both graphs must be [source, target] or both [lag, source, target], over the same "
            f"latents, but their shapes are {a.shape} and {b.shape}."
        )
    if a.ndim == 2:
        return a[None], b[None]
    lags = max(len(a), len(b), 1)
    a, b = (np.pad(graph, [(0, lags - len(graph)), (0, 0), (0, 0)]) for graph in (a, b))
    return a, b
