from collections import defaultdict
from itertools import combinations, product

import numpy as np
import pytest

from benchmarks.papers import graphs


def all_dags(n):
    pairs = list(combinations(range(n), 2))
    for directions in product((0, 1, -1), repeat=len(pairs)):
        graph = np.zeros((n, n), dtype=bool)
        for pair, direction in zip(pairs, directions, strict=True):
            if direction:
                graph[pair[::direction]] = True
        if not np.linalg.matrix_power(graph, n).any():
            yield graph


def test_a_cpdag_is_the_union_of_its_markov_equivalence_class():
    classes = defaultdict(list)
    for dag in all_dags(4):
        linked = dag | dag.T
        colliders = frozenset(
            (a, b, child)
            for child in range(4)
            for a, b in combinations(np.flatnonzero(dag[:, child]), 2)
            if not linked[a, b]
        )
        classes[linked.tobytes(), colliders].append(dag)
    assert (sum(map(len, classes.values())), len(classes)) == (543, 185)
    for members in classes.values():
        for dag in members:
            assert np.array_equal(graphs.cpdag(dag), np.any(members, axis=0))


def test_the_three_distances_see_different_faults():
    chain = np.eye(3, k=1, dtype=bool)
    collider = np.array([[0, 1, 0], [0, 0, 0], [0, 1, 0]], dtype=bool)
    assert list(graphs.distances(chain, chain.T).values()) == [0, 2, 0]
    assert list(graphs.distances(chain, collider).values()) == [0, 1, 2]
    assert list(graphs.distances(chain, ~np.eye(3, dtype=bool)).values()) == [1, 3, 1]


def test_pc_finds_a_chain():
    pytest.importorskip("causallearn")
    z = np.random.default_rng(0).normal(size=(2_000, 3)).cumsum(axis=1)
    assert np.array_equal(graphs.pc_skeleton(z), graphs.skeleton(np.eye(3, k=1, dtype=bool)))
