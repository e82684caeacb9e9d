import networkx as nx
import numpy as np
import pandas as pd
import pytest

import undercause as uc


@pytest.fixture(params=["tdrl", "plant_model", "suave"])
def model_and_data(request):
    truth = {"tdrl": "system", "plant_model": "plant", "suave": "cells"}[request.param]
    return request.getfixturevalue(request.param), request.getfixturevalue(truth).data


def test_an_empty_intervention_returns_the_input(model_and_data):
    model, data = model_and_data
    for do in ({}, None, {"z0": np.nan}):
        assert np.array_equal(model.counterfactual(data, do), data.values)


def test_only_descendants_move_and_noise_is_kept(model_and_data):
    model, data = model_and_data
    data = data._take(np.arange(1000))
    graph, before = model.graph_.to_networkx(), model.transform(data)
    for held, name in enumerate(model.latent_names_):
        changed = data._replace(values=model.counterfactual(data, {name: 0.5}))
        after = model.transform(changed)
        np.testing.assert_allclose(after[:, held], 0.5, atol=1e-6)
        moved = np.array(model.latent_names_)[np.abs(after - before).max(axis=0) > 1e-6]
        assert set(moved) == nx.descendants(graph, name) | {name}
        gaps = np.delete(model.innovations(changed) - model.innovations(data), held, axis=1)
        assert np.nanquantile(np.abs(gaps), 0.98) < 1e-5  # The rest met the edge of the range.


def test_a_counterfactual_matches_the_simulators(cells, suave):
    z = suave.transform(cells.data)
    slope, offset = np.polyfit(z[:, 0], cells.latents[:, 0], 1)
    weights, true = cells.system.weights[cells.data.domains], cells.latents.copy()
    shift = offset + 0.3 * slope - true[:, 0]
    true += shift[:, None] * np.linalg.inv(np.eye(3) - weights)[:, 0]
    found = suave.counterfactual(cells.data, {"z0": 0.3}) - cells.data.values
    assert np.corrcoef(found.ravel(), (cells.mix(true) - cells.data.values).ravel())[0, 1] > 0.99


def test_a_counterfactual_keeps_the_columns_and_the_time_before_it(plant, plant_model):
    part = plant.data.select(sequences=0)
    frame = pd.DataFrame(part.values, columns=part.channels).iloc[:, ::-1]
    do = {"z0": np.where(np.arange(250) == 100, 2.0, np.nan)}
    changed = plant_model.counterfactual(
        frame, do, domains=part.domains, covariates=part.covariates
    )
    assert np.array_equal(changed[:100], frame[:100])
    np.testing.assert_allclose(changed[:, ::-1], plant_model.counterfactual(part, do))
    assert not np.allclose(changed[101], frame.iloc[101])


def test_samples_look_like_the_data_and_stay_finite(system, tdrl, cells, suave):
    for real, drawn in (
        (system.data.values, tdrl.sample(10_000, random_state=0)),
        (cells.data.select(domains=7).values, suave.sample(5_000, domain=7, random_state=0)),
    ):
        gaps = np.quantile(drawn, [0.1, 0.5, 0.9], axis=0) - np.quantile(
            real, [0.1, 0.5, 0.9], axis=0
        )
        assert np.abs(gaps / real.std(axis=0)).max() < 0.3
    held = suave.transform(suave.sample(50, do={"z1": 1.5}, random_state=0))
    np.testing.assert_allclose(held[:, 1], 1.5)


def test_forecast_intervals_cover_the_future(system, tdrl):
    inside = []
    for seed, run in enumerate(system.data.values.reshape(120, 125, 3)):
        low, high = tdrl.forecast(run[:100], 5, random_state=seed).quantile([0.05, 0.95])
        inside.append((low <= run[100:105]) & (run[100:105] <= high))
    assert 0.85 < np.mean(inside) < 0.95


def test_a_forecast_under_intervention_follows_the_graph(plant, plant_model):
    history = plant.data.select(sequences=0)
    settings = {"covariates": np.zeros(258), "n_samples": 20, "random_state": 0}
    free, held = (plant_model.forecast(history, 8, do=do, **settings) for do in (None, {"z0": 2}))
    assert held.samples.shape == (20, 8, 5)
    assert (held.latents[..., 0] == 2).all()
    assert np.array_equal(held.latents[..., 2], free.latents[..., 2])
    np.testing.assert_allclose(plant_model.transform(held.samples), held.latents, atol=1e-6)


def test_holding_a_latent_that_is_not_identified_warns(system):
    model = uc.TDRL(3, mixing="linear", n_restarts=1, max_steps=100).fit(system.data)
    with pytest.warns(uc.FitWarning, match="'z1' is not identified"):
        model.sample(5, do={"z1": 1})


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m, x: m.sample(5, do={"z9": 1}), "no latent 'z9'"),
        (lambda m, x: m.sample(5, do={"z0": [1, 2]}), "each of 5"),
        (lambda m, x: m.sample(5, do={"z0": np.inf}), "standard deviations"),
        (lambda m, x: m.forecast(x[:1], 3), "last 2 row"),
        (lambda m, x: m.forecast(x, 0), "steps=0"),
        (lambda m, x: m.adapt(x[:5], domain="new"), "Too few rows"),
        (lambda m, x: m.faults(x, false_alarms=2), "between 0 and 1"),
    ],
)
def test_bad_questions_are_named(system, tdrl, ask, message):
    with pytest.raises(uc.InputError, match=message):
        ask(tdrl, system.data.values[:50])


@pytest.mark.parametrize("estimator", ["TDRL", "SuaVE"])
def test_adapting_learns_the_new_domain_and_nothing_else(estimator, plant, tmp_path):
    if estimator == "TDRL":
        data, model, new = plant.data, uc.TDRL(3), "west"
    else:
        data = uc.datasets.simulate(
            "trees", random_state=0, mixing="linear", anchor="reference"
        ).data
        model, new = uc.SuaVE(3, reference=0), 29
    old, own = data.select(domains=set(data.domains) - {new}), data.select(domains=new)
    model.set_params(mixing="linear", random_state=0).fit(old)
    scores = model.score_samples(old)
    model.adapt(own._take(np.arange(200)), domain=new).save(tmp_path / "m")
    adapted, rest = uc.load(tmp_path / "m"), own._take(np.arange(250, len(own)))
    assert adapted.domains_ == [*model.domains_, new]
    assert adapted.score(rest) > model.score(rest) + 0.2
    np.testing.assert_array_equal(adapted.score_samples(old), scores)
    np.testing.assert_array_equal(model.score_samples(old), scores)
    with pytest.raises(uc.InputError, match="knows the domain"):
        adapted.adapt(own, domain=new)


def test_a_broken_sensor_raises_an_alarm_and_is_named(plant, plant_model):
    values = plant.data.values.copy()
    values[1100, 3] += 2 * values[:, 3].std()
    table = plant_model.faults(plant.data._replace(values=values))
    assert table["alarm"].mean() == pytest.approx(0.01, abs=0.008)  # From 17 held-out alarms.
    assert table.loc[1100, "alarm"]
    assert table.loc[1100, "latent"] == "leftover"
    assert "load" in table.loc[1100, "channels"]
    np.testing.assert_array_equal(
        table["surprise"][:1000], -plant_model.score_samples(plant.data)[:1000]
    )


def test_a_kick_to_a_latent_is_blamed_on_it(system, tdrl):
    z = tdrl.transform(system.data.values[:250])
    z[100, 1] += 6 * -np.sign(z[100, 1])
    assert tdrl.faults(tdrl.inverse_transform(z)).loc[100, ["alarm", "latent"]].tolist() == [
        1,
        "z1",
    ]


def test_data_far_outside_the_training_range_warn(system, tdrl):
    with pytest.warns(uc.DataWarning, match="'x1': far outside"):
        tdrl.transform(system.data.values[:9] + np.array([0, 50, 0]))
