import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import undercause as uc

QUICK = {"mixing": "linear", "max_steps": 100, "n_restarts": 1, "random_state": 0}


def matched_graph(truth, model):
    partner, correlations = uc.metrics.match(truth.latents, model.transform(truth.data))
    return model.graph_.adjacency[:, partner][:, :, partner], partner, correlations


def test_latents_and_graph_are_recovered(system, tdrl):
    graph, _, correlations = matched_graph(system, tdrl)
    assert correlations.min() > 0.98
    assert np.array_equal(graph, system.adjacency)
    assert tdrl.graph_.to_networkx().number_of_edges() == system.adjacency.sum()
    assert tdrl.restarts_["held_out"].iloc[0] > tdrl.history_["held_out"].max() - 0.05


def test_roles_order_the_latents(plant, plant_model):
    graph, partner, correlations = matched_graph(plant, plant_model)
    assert correlations.min() > 0.97
    assert partner.tolist() == [0, 1, 2]
    assert not graph[:, :, 2].any()
    assert list(plant_model.domain_vectors_.index) == ["east", "north", "south", "west"]


def test_latents_are_standard_and_invert(system, tdrl):
    z = tdrl.transform(system.data)
    np.testing.assert_allclose([z.mean(axis=0), z.std(axis=0) - 1], 0, atol=1e-9)
    np.testing.assert_allclose(tdrl.inverse_transform(z), system.data.values, atol=1e-8)


def test_innovations_are_standard_and_unpredictable(system, tdrl):
    noise = tdrl.innovations(system.data.values.reshape(60, 250, 3))
    assert np.isnan(noise[:, :2]).all()
    np.testing.assert_allclose(np.nanstd(noise, axis=(0, 1)), 1, atol=1e-6)
    now, before = noise[:, 3:].reshape(-1, 3), noise[:, 2:-1].reshape(-1, 3)
    assert uc.metrics.correlations(now, before).max() < 0.05


def test_the_score_is_a_density_in_the_users_units_over_all_channels(plant, plant_model):
    """Importance sampling over one row's five channels, under the mixture of domains too."""
    x, rng = plant.data.values, np.random.default_rng(0)
    spread = np.linalg.cholesky(1.5 * np.cov(x.T))
    draws = rng.normal(size=(60_000, 5))
    log_proposal = -0.5 * (draws**2).sum(1) - np.log(np.diag(spread) * np.sqrt(2 * np.pi)).sum()
    windows = np.repeat(x[None, :3], len(draws), axis=0)
    windows[:, 2] = x.mean(axis=0) + draws @ spread.T
    for domains in (["north"] * len(draws), None):
        scores = plant_model.score_samples(
            windows, domains=domains, covariates=np.zeros((len(draws), 3, 1))
        )
        assert np.exp(scores[:, 2] - log_proposal).mean() == pytest.approx(1, abs=0.05)


def test_an_unknown_domain_warns_and_uses_the_mixture(plant, plant_model):
    data = plant.data.select(sequences=0)
    each = [plant_model.score_samples(data, domains=[d] * 250) for d in plant_model.domains_]
    with pytest.warns(uc.DataWarning, match="'moon'"):
        mixed = plant_model.score_samples(data, domains=["moon"] * 250)
    np.testing.assert_allclose(mixed, np.log(np.exp(each).mean(axis=0)))


def test_loadings_are_the_slopes_of_a_linear_mixing(plant, plant_model):
    x, z = plant.data.values, plant_model.transform(plant.data)
    slopes = np.linalg.lstsq(z, (x - x.mean(axis=0)) / x.std(axis=0))[0].T
    np.testing.assert_allclose(plant_model.loadings_, slopes, atol=0.01)
    assert list(plant_model.loadings_.index) == plant.data.channels


def test_every_layout_gives_the_same_rows(system, tdrl):
    x = system.data.values[:750]
    z = tdrl.transform(x)
    scores = tdrl.score_samples(x, sequences=np.arange(750) // 250)
    np.testing.assert_allclose(tdrl.transform(x.reshape(3, 250, 3)).reshape(-1, 3), z)
    np.testing.assert_allclose(tdrl.score_samples(x.reshape(3, 250, 3)).ravel(), scores)
    pieces = [x[:1], x[1:40], x[40:]]
    back = tdrl.inverse_transform(tdrl.transform(pieces))
    assert [len(piece) for piece in back] == [1, 39, 710]
    assert np.isnan(tdrl.score_samples(pieces)[0]).all()


def test_a_covariate_that_drives_a_latent_is_used():
    rng = np.random.default_rng(0)
    push = rng.normal(size=3000)
    x = 0.1 * rng.laplace(size=(3000, 2))
    x[1:, 0] += push[:-1]
    without = uc.TDRL(2, **QUICK).fit(x).score(x)
    model = uc.TDRL(2, **QUICK | {"max_steps": 600}).fit(x, covariates=push)
    assert model.score(x, covariates=push) > without + 1.5
    with pytest.raises(uc.InputError, match="covariates"):
        model.score(x)


def test_without_mixing_the_channels_are_the_variables():
    truth = uc.datasets.simulate(
        "trajectories", random_state=0, n_latents=3, n_sequences=30, mixing="none"
    )
    frame = pd.DataFrame(truth.data.values, columns=["rain", "soil", "crop"])
    model = uc.TDRL(mixing="none", random_state=0).fit(frame, sequences=truth.data.sequences)
    np.testing.assert_allclose(model.transform(frame), (frame - frame.mean()) / frame.std(ddof=0))
    assert set(model.graph_.edges["source"]) == set(frame.columns)
    assert np.array_equal(model.graph_.adjacency, truth.adjacency)


@pytest.mark.lengthy
def test_a_curved_surface_in_many_channels_is_followed():
    truth = uc.datasets.simulate(
        "trajectories", random_state=0, n_latents=3, n_sequences=60, mixing="wide"
    )
    model = uc.TDRL(3, n_restarts=1, random_state=0).fit(truth.data)
    z, clean = model.transform(truth.data), truth.mix(truth.latents)
    assert uc.metrics.mcc(truth.latents, z) > 0.97
    assert np.mean((model.inverse_transform(z) - clean) ** 2) < 0.003 * clean.var(axis=0).mean()


def test_the_seed_decides_the_model_and_the_cores_do_not(system):
    def fit(**settings):
        settings = QUICK | {"n_restarts": 3} | settings
        return uc.TDRL(3, **settings).fit_transform(system.data)

    assert np.array_equal(fit(n_jobs=1), fit(n_jobs=2))
    assert not np.array_equal(fit(), fit(random_state=1))


def test_scikit_learn_conventions(system, tdrl):
    x = system.data.values[:2000]
    assert clone(tdrl).get_params() == tdrl.get_params()
    assert np.array_equal(pickle.loads(pickle.dumps(tdrl)).transform(x), tdrl.transform(x))
    with sklearn.config_context(enable_metadata_routing=True):
        sequences = np.arange(2000) // 250
        pipeline = make_pipeline(uc.TDRL(3, **QUICK)).set_output(transform="pandas")
        assert list(pipeline.fit_transform(x, sequences=sequences)) == ["z0", "z1", "z2"]
        routed = pipeline.score(x, sequences=sequences)
    assert routed == pipeline[0].score(x, sequences=sequences) != pipeline[0].score(x)
