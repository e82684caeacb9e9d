"""`method="elbo"`: the papers' objectives against oracles, and the whole interface on top."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy import stats

import undercause as uc
from undercause.data.windows import Rows
from undercause.methods.elbo import papers
from undercause.methods.elbo.model import evidence
from undercause.training.loop import Task
from undercause.training.prepare import prepare


def some_rows(n, domains, count=60):
    rng = np.random.default_rng(0)
    return Rows(rng.normal(size=(count, n)), np.empty((count, 0)), np.arange(count) % domains)


def test_the_inverse_transitions_have_the_diagonal_jacobian_of_autodiff():
    rows, rng = some_rows(3, 2), np.random.default_rng(0)
    prior = papers.transitions(2, np.array([1, 1, 0]), np.array([0, 1, 1]), rows, rng)
    window = rows.windows(np.array([9]), 2)
    traced = jax.tree.map(jax.numpy.asarray, prior)
    slopes = jax.jit(jax.jacobian(lambda v: traced.noise(window._replace(values=v))[0][:, 0]))(
        window.values
    )[..., 0]
    expected = np.diag(np.exp(prior.noise(window)[1][:, 0]))
    np.testing.assert_allclose(np.abs(slopes[:, 0]), expected, atol=1e-6)
    assert np.abs(slopes[:, 1:]).any(axis=(1, 2)).tolist() == [True, True, False]
    elsewhere = prior.noise(window._replace(domains=1 - window.domains))[0]
    assert (elsewhere != prior.noise(window)[0])[:, 0].tolist() == [False, True, True]


def test_the_triangular_divergence_is_that_of_two_gaussians(jostle):
    rows, rng, count = some_rows(3, 2), np.random.default_rng(0), 200_000
    bound = papers.suave_elbo(3, np.ones(2), papers.suave_paper(3), rows, 0.01, rng)
    bound = jostle(bound, size=0.1)
    windows = rows.windows(np.full(count, 7), 0)
    found = bound.terms(windows, rng.normal(size=(1, 3, count)))[1].mean()

    def gaussian(weights, noise_mean, log_scale):
        spread = np.linalg.inv(np.eye(3) - weights.table[..., 1])
        return spread @ noise_mean, spread * np.exp(2 * log_scale) @ spread.T

    mean, log_variance = np.split(bound.posterior.network(rows.values[7, :, None])[:, 0], 2)
    log_scale = log_variance / 2 + bound.posterior.log_scales.table[:, 1]
    q = gaussian(bound.posterior.weights, mean, log_scale)[1]
    centre, log_variance = np.split(bound.prior.network.table[:, 1], 2)
    centre, p = gaussian(bound.prior.weights, centre, log_variance / 2)
    cross = stats.multivariate_normal(centre, p).logpdf(mean) - np.trace(np.linalg.solve(p, q)) / 2
    assert found == pytest.approx(-stats.multivariate_normal(mean, q).entropy() - cross, abs=0.02)


def test_the_evidence_is_a_gaussian_likelihood_at_its_best_variance():
    errors = np.random.default_rng(0).normal(0, 0.3, (4, 500))
    expected = stats.norm(0, np.sqrt(np.mean(errors**2))).logpdf(errors).sum(axis=0) - 2
    np.testing.assert_allclose(evidence((errors**2).sum(axis=0), np.full(500, 2), 4), expected)


@pytest.fixture(scope="module")
def temporal(plant):
    return uc.TDRL(3, method="elbo", max_steps=600, random_state=0).fit(plant.data), plant


@pytest.fixture(scope="module")
def triangular(cells):
    return uc.SuaVE(3, method="elbo", max_steps=4_000, random_state=0).fit(cells.data), cells


@pytest.mark.parametrize("kind", ["temporal", "triangular"])
def test_the_interface_is_kept(kind, request, tmp_path):
    model, truth = request.getfixturevalue(kind)
    data, x = truth.data, truth.data.values
    z = model.transform(data)
    np.testing.assert_allclose([z.mean(axis=0), z.std(axis=0) - 1], 0, atol=1e-6)
    assert (np.std(model.inverse_transform(z) - x, axis=0) < 0.3 * x.std(axis=0)).all()
    assert model.restarts_["held_out"].is_monotonic_decreasing
    assert "held-out bound" in " ".join(model.summary().split())

    model.save(tmp_path / "model.safetensors")
    again = uc.load(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(again.transform(data), z)
    assert again.score(data) == model.score(data)
    some = data.select(domains=model.domains_[1])._take(np.arange(100))
    moved = model.counterfactual(some, {"z0": 1.0})
    assert abs(model.transform(moved)[:, 0].mean() - 1) < 0.3
    assert model.sample(5, covariates=None if data.covariates is None else np.zeros(5)).shape == (
        5,
        x.shape[1],
    )
    assert model.faults(data)["alarm"].mean() < 0.05


def test_tdrl_tries_each_beta(temporal):
    assert sorted(temporal[0].restarts_["beta"]) == sorted(papers.TDRL.betas)


def test_suave_keeps_its_order_and_claims_nothing(triangular, tmp_path):
    model, truth = triangular
    assert model.graph_.adjacency.any()
    assert not np.tril(model.graph_.adjacency[0]).any()
    assert "identified" not in set(model.diagnosis_.latents["verdict"])
    assert len(model.adapt(truth.data.values[:300], domain="new").weights_) == 31
    empty = uc.SuaVE(3, method="elbo", min_strength=99, max_steps=50, n_restarts=1).fit(truth.data)
    assert empty.graph_.edges.empty


def test_training_stops_after_epochs_without_gain(cells, monkeypatch):
    prepared, rng = prepare(cells.data, 0), np.random.default_rng(0)
    task = Task(prepared.rows, prepared.split.train[:999], prepared.split.validation, 0, draws=3)
    paper = dataclasses.replace(papers.suave_paper(3), patience=10)
    bound = papers.suave_elbo(3, np.ones(30), paper, task.rows, 0.01, rng)
    scores = iter([1.0, 3.0, *[2.0] * 99])
    monkeypatch.setattr(papers, "on_held_out", lambda *_: np.array([next(scores)]))
    run = paper.train(bound, task, 9_000, rng, int)
    assert [step for step, *_ in run.curve] == list(
        range(100, 301 + 100 * (paper.patience - 1), 100)
    )
    assert run.scores == [3.0]


def test_no_mixing_leaves_nothing_to_learn(system):
    with pytest.raises(uc.InputError, match="nothing to learn"):
        uc.TDRL(method="elbo", mixing="none").fit(system.data)
