from itertools import permutations

import numpy as np
import pytest
from scipy.stats import spearmanr

from undercause import InputError
from undercause.metrics import correlations, graph_f1, match, mcc, shd

Z = np.random.default_rng(0).normal(size=(120, 3))


def test_mcc_ignores_order_sign_and_monotone_maps():
    found = -np.exp(Z[:, [2, 0, 1]])
    assert mcc(Z, found) == pytest.approx(1)
    assert mcc(Z, found, method="pearson") < 0.95
    assert match(Z, found)[0].tolist() == [1, 2, 0]


def test_mcc_equals_the_best_pairing_by_brute_force():
    found = np.round(Z @ np.random.default_rng(1).normal(size=(3, 4)))  # Rounding makes ties.
    table = np.abs(spearmanr(Z, found).statistic[:3, 3:])
    best = max(table[range(3), pairing].mean() for pairing in permutations(range(4), 3))
    assert mcc(Z, found) == pytest.approx(best)


def test_layouts_agree_and_nan_rows_are_ignored():
    found = Z.copy()
    found[5] = [np.nan, 99, 99]
    assert mcc(Z.reshape(4, 30, 3), [found[:50], found[50:]], "pearson") == pytest.approx(1)


@pytest.mark.parametrize("method", ["spearman", "pearson"])
def test_a_constant_column_correlates_with_nothing(method):
    assert not correlations(Z, np.full((120, 1), 0.1), method).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Z, Z[:, :2]), "only 2"),
        ((Z, Z[:9]), "120 and 9 rows"),
        ((Z, Z, "kendall"), "method"),
        ((Z, Z * np.nan), "at least 2 rows"),
        ((Z[:, 0], Z), "shape"),
    ],
)
def test_bad_latents_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        mcc(*arguments)


def test_only_a_same_step_edge_can_be_reversed_in_one_move():
    edge, none = np.array([[0, 1], [0, 0]]), np.zeros((2, 2))
    assert shd(edge, edge) == 0
    assert shd(edge, edge.T) == shd(edge, none) == shd(none, edge) == 1
    assert shd([edge, none], [edge.T, none]) == 1
    assert shd([none, edge], [none, edge.T]) == 2
    assert shd([none, edge], [none, edge, np.eye(2)]) == 2


def test_graph_f1():
    assert graph_f1([[1, 1], [0, 0]], [[1, 0], [1, 1]]) == pytest.approx(0.4)
    assert graph_f1(np.zeros((2, 2)), np.zeros((2, 2))) == 1
    with pytest.raises(InputError, match="shapes"):
        graph_f1(np.eye(2), np.eye(3))
