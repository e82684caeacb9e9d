import numpy as np
import pytest

import undercause as uc
from undercause.diagnostics import residuals, significance

LINEAR = {"mixing": "linear", "random_state": 0}


def simulate(**options):
    options = {"n_latents": 3, "n_sequences": 80, "mixing": "linear"} | options
    return uc.datasets.simulate("trajectories", random_state=2, **options)


def test_a_well_posed_fit_is_identified_and_says_so_first(tdrl):
    assert set(tdrl.diagnosis_.latents["verdict"]) == {"identified"}
    assert tdrl.graph_.edges["trusted"].all()
    assert tdrl.summary().startswith("Verdict: Every latent is identified")


def test_two_gaussian_latents_rest_on_sparsity_and_are_never_identified():
    truth = simulate(noise=["gaussian", "gaussian", "laplace"])
    model = uc.TDRL(3, **LINEAR).fit(truth.data)
    partner, correlations = uc.metrics.match(truth.latents, model.transform(truth.data))
    table = model.diagnosis_.latents.iloc[partner]
    assert (table["verdict"] == "identified").tolist() == [False, False, True]
    assert table["assumes"].str.contains("sparsest").tolist() == [True, True, False]
    assert correlations.min() > 0.99
    edges = model.graph_.edges
    assert edges["trusted"].equals((edges[["source", "target"]] == table.index[2]).all(axis=1))


def test_shuffled_time_has_no_signal_and_no_edges():
    values = np.random.default_rng(0).permutation(simulate(noise="laplace").data.values)
    model = uc.TDRL(3, **LINEAR).fit(values)
    assert set(model.diagnosis_.latents["doubts"]) == {"no signal"}
    assert model.graph_.edges.empty


def test_one_restart_confirms_nothing():
    model = uc.TDRL(3, n_restarts=1, **LINEAR).fit(simulate(noise="laplace").data)
    assert set(model.diagnosis_.latents["verdict"]) == {"partial"}


def test_roles_and_changing_edges_are_those_of_the_simulator(plant, plant_model):
    assert tuple(plant_model.diagnosis_.latents["role"]) == plant.roles
    edges = plant_model.graph_.edges
    assert set(edges["target"][edges["changes"]]) == {"z1"}
    moves = plant_model.diagnosis_.changes.mean()
    assert moves["z0"] < 0.2 * min(moves["z1"], moves["z2"])


def test_missing_lags_are_named_and_found():
    data = simulate(noise="laplace", lags=3).data
    short = uc.TDRL(3, lags=2, **LINEAR).fit(data)
    assert short.diagnosis_.advice[0].settings == {"lags": 3}
    model = uc.TDRL(3, lags="auto", **LINEAR).fit(data)
    assert model.lags_ == 3
    assert model.lag_evidence_["matters"].tolist() == [True, True, True, False]


@pytest.mark.parametrize("mixing", ["wide", "skewed"])
def test_the_number_of_latents_is_found(mixing):
    model = uc.TDRL(max_steps=1, n_restarts=1, **LINEAR).fit(simulate(mixing=mixing).data)
    assert model.n_latents_ == 3
    assert "Chose n_latents=3" in model.summary()


def test_a_spare_latent_is_unidentified_and_spoils_nothing(plant):
    model = uc.TDRL(4, **LINEAR).fit(plant.data)
    partner, correlations = uc.metrics.match(plant.latents, model.transform(plant.data))
    assert correlations.min() > 0.97
    assert model.diagnosis_.latents["verdict"].iloc[6 - partner.sum()] == "unidentified"


def test_p_values_hold_their_level_on_dependent_rows():
    rng = np.random.default_rng(0)
    p_values = significance.mean_and_p(np.repeat(rng.normal(size=(2000, 200)), 10, axis=1))[1]
    assert np.mean(p_values < 0.05) == pytest.approx(0.05, abs=0.015)


def test_each_misfit_sees_its_own_fault_only():
    rng, ends, runs = np.random.default_rng(0), np.arange(6000), np.zeros(6000, int)
    u = rng.normal(size=(5, 6000))
    u[1] = (u[0] + u[1]) / np.sqrt(2)
    u[2, 3:] += u[2, :-3].copy()
    u[3] *= np.repeat([0.4, 1.6] * 10, 300)
    u = residuals.normal_scores(u)
    assert np.flatnonzero(residuals.same_step_dependence(u)[0] > residuals.MISFIT).tolist() == [
        0,
        1,
    ]
    assert (residuals.serial_dependence(u, ends, runs, 2) > residuals.MISFIT)[
        [0, 2, 4]
    ].tolist() == [0, 1, 0]
    assert np.flatnonzero(residuals.slow_dependence(u, ends, runs) > residuals.MISFIT).tolist() == [
        3
    ]
