import numpy as np
import pytest

import undercause as uc

QUICK = {"mixing": "linear", "random_state": 0}


def linear_trees(**options):
    return uc.datasets.simulate("trees", **{"random_state": 0, "mixing": "linear"} | options)


def true_weights(truth, model):
    """The simulator's weights on the scale, and with the signs, of the model's latents."""
    z = model.transform(truth.data)
    scale = truth.latents.std(axis=0) * np.sign((z * truth.latents).mean(axis=0))
    return truth.system.weights * scale[:, None] / scale


def test_latents_come_in_causal_order_with_their_graph_and_weights(cells, suave):
    partner, correlations = uc.metrics.match(cells.latents, suave.transform(cells.data), "pearson")
    assert partner.tolist() == [0, 1, 2]
    assert correlations.min() > 0.99
    assert np.array_equal(suave.graph_.adjacency, cells.adjacency)
    assert suave.graph_.edges[["changes", "trusted"]].all(axis=None)
    assert np.abs(suave.weights_ - true_weights(cells, suave)).mean() < 0.02
    assert not suave.weights_[0].any()
    variances = cells.system.variances / cells.latents.var(axis=0)
    assert np.median(np.abs(np.log(suave.noise_["variance"] / variances))) < 0.1


@pytest.mark.lengthy
def test_covariates_anchor_the_weights_with_or_without_labels():
    truth = linear_trees(anchor="covariate")
    x, u = truth.data.values, truth.data.covariates
    model = uc.SuaVE(3, **QUICK).fit(x, covariates=u)
    assert uc.metrics.mcc(truth.latents, model.transform(x), "pearson") > 0.995
    assert np.abs(model.weights_at(u[::1000]) - true_weights(truth, model)).max() < 0.1
    np.testing.assert_allclose(model.weights_at(0.0), np.zeros((3, 3)), atol=1e-8)
    labelled = uc.SuaVE(3, **QUICK).fit(truth.data)
    assert labelled.score(truth.data) == pytest.approx(model.score(x, covariates=u), abs=0.02)


@pytest.mark.lengthy
def test_a_covariate_that_differs_in_every_row_is_binned():
    rng = np.random.default_rng(0)
    u = rng.random(9000)
    z = rng.normal(size=(9000, 2)) * np.exp(0.5 * np.sin(np.outer(u, [9, 16]) + 1))
    z += np.cos(np.outer(u, [12, 20]))
    z[:, 1] += 2 * u * z[:, 0]
    x = z @ np.array([[1, 0.6], [-0.4, 1]])
    model = uc.SuaVE(2, **QUICK).fit(x, covariates=u)
    assert "30 bins" in " ".join(model.notes_)
    assert uc.metrics.mcc(z, model.transform(x), "pearson") > 0.99


@pytest.mark.lengthy
def test_without_an_anchor_a_childless_latent_is_only_partial():
    truth = linear_trees()
    diagnosis = uc.SuaVE(3, **QUICK).fit(truth.data).diagnosis_
    assert diagnosis.latents["verdict"].iloc[-1] != "identified"
    assert "reference domain" in str(diagnosis.advice)


def test_shuffled_labels_identify_nothing(cells):
    labels = np.random.default_rng(0).permutation(cells.data.domains)
    model = uc.SuaVE(3, reference=0, **QUICK).fit(cells.data.values, domains=labels)
    assert set(model.diagnosis_.latents["verdict"]) == {"unidentified"}
    assert not model.graph_.edges["trusted"].any()
    assert "too much alike" in " ".join(model.notes_)


@pytest.mark.lengthy
def test_few_and_small_domains_are_named():
    data = linear_trees(anchor="reference", n_domains=6).data
    model = uc.SuaVE(3, reference="0", **QUICK).fit(data.values[:-995], domains=data.domains[:-995])
    notes = " ".join(model.notes_)
    assert "at least 7 (2n + 1)" in notes
    assert "'5' have too few rows" in notes
    assert "identified" not in set(model.diagnosis_.latents["verdict"])
    assert np.isfinite(model.weights_).all()


def test_given_variables_are_put_in_causal_order():
    truth = linear_trees(mixing="none")
    data = uc.Data(truth.latents[:, [2, 0, 1]], ["c", "a", "b"], domains=truth.data.domains)
    model = uc.SuaVE(mixing="none", random_state=0).fit(data)
    assert model.latent_names_ == ["a", "b", "c"]
    assert np.array_equal(model.graph_.adjacency, truth.adjacency)


@pytest.mark.parametrize(
    ("labels", "reference", "message"),
    [
        (None, None, "no labels"),
        (["only"] * 600, None, "one domain 'only'"),
        (["a", "b"] * 300, "c", "reference='c' is not a domain"),
        (["a"] * 300 + ["b"] * 295 + ["c"] * 5, "c", "reference domain 'c' has too few rows"),
    ],
)
def test_unusable_domains_are_refused(cells, labels, reference, message):
    with pytest.raises(uc.InputError, match=message):
        uc.SuaVE(3, reference=reference).fit(cells.data.values[:600], domains=labels)


@pytest.mark.lengthy
def test_skewed_noise_does_not_bend_the_latents():
    truth = uc.datasets.simulate("trees", random_state=1, noise="gamma")
    model = uc.SuaVE(3, n_restarts=1, random_state=0).fit(truth.data)
    assert uc.metrics.mcc(truth.latents, model.transform(truth.data), "pearson") > 0.96
