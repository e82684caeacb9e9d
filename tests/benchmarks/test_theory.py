import numpy as np
import pytest
from scipy import stats

from benchmarks.papers import theory
from benchmarks.papers.tables import TABLES

PROBLEMS = {row.name: row.problem for row in TABLES["theory"].rows}


def test_with_additive_gaussian_noise_a_rotation_is_as_good_as_the_truth():
    figures = theory.rotation_figures(PROBLEMS["gaussian"].draw(0), 0)
    assert figures["score"] < 0.9
    assert abs(figures["likelihood_lost"]) < 0.003
    assert figures["dependence"] < 0.007


@pytest.mark.parametrize("row", ["heterogeneous", "generalised-normal"])
def test_under_either_corollary_a_rotation_loses(row):
    truth = PROBLEMS[row].draw(0)
    figures = theory.rotation_figures(truth, 0)
    assert figures["likelihood_lost"] > 0.1
    assert figures["dependence"] > 0.02 > 0.007 > figures["true_dependence"]
    if row == "generalised-normal":  # At worst, each turned noise is Gaussian.
        law = stats.gennorm(4)
        assert figures["likelihood_lost"] < 6 * (stats.norm(0, law.std()).entropy() - law.entropy())


def test_the_linear_system_is_stable_with_its_stated_graph_and_noise():
    truth = theory.linear_trajectories(1)
    z = truth.latents.reshape(200, 250, 6)
    past = np.concatenate([z[:, 1:-1], z[:, :-2]], axis=-1).reshape(-1, 12)
    now = z[:, 2:].reshape(-1, 6)
    weights = np.linalg.lstsq(past, now)[0]
    assert np.array_equal(np.abs(weights.reshape(2, 6, 6)) > 0.05, truth.adjacency[1:])
    assert z[:, -50:].std() == pytest.approx(z[:, :50].std(), rel=0.15)
    kurtosis = stats.gennorm(4).stats("k")
    assert stats.kurtosis(now - past @ weights) == pytest.approx([kurtosis] * 6, abs=0.05)
