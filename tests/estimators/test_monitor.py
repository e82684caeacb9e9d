import pickle
import tracemalloc
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import undercause as uc
from undercause.monitoring import events


def new_run(system, rows, seed=0, **fault):
    """Rows that no fit saw. From the middle on, the mechanisms have these other parts."""
    rng, z = np.random.default_rng(seed), np.zeros((1, rows + 30, 3))
    broken = replace(system.system, **fault)
    for t in range(2, rows + 30):
        own = system.system if t < 30 + rows // 2 else broken
        z[:, t] = own.step(z[:, t - 2 : t], np.zeros(1, int), rng)
    return system.mix(z[0, 30:])


def longest(monitor):
    table = monitor.events()
    return table.iloc[(table["end"] - table["start"]).argmax()]


@pytest.fixture
def faulty(plant):
    """Two sequences in different domains, with a biased sensor, a blank row and a missing cell."""
    data = plant.data.select(sequences=[0, 1])
    values = data.values.copy()
    values[100:180, 2] += values[:, 2].std()
    values[40], values[120, 0] = np.nan, np.nan
    return data._replace(values=values)


@pytest.mark.parametrize("drift", [None, 300])
def test_rows_in_any_pieces_give_what_they_give_at_once(plant_model, faulty, drift):
    whole, pieces = (plant_model.monitor(drift=drift) for _ in range(2))
    expected, rng = whole.update(faulty), np.random.default_rng(0)
    cuts = np.unique([*range(8), *range(95, 110), 250, 251, 500, *rng.integers(500, size=20)])
    found = pd.concat(pieces.update(faulty._take(np.arange(*own))) for own in pairwise(cuts))
    pd.testing.assert_frame_equal(found, expected, check_index_type=False)
    pd.testing.assert_frame_equal(pieces.events(), whole.events())
    assert np.flatnonzero(expected["alarm"].isna()).tolist() == [0, 1, 40, 41, 42, 250, 251]
    assert expected["cause"].notna().equals(expected["alarm"].fillna(False).astype(bool))


def test_an_event_has_its_rows_its_cause_and_the_channels_shares(plant_model, faulty):
    alarms = (monitor := plant_model.monitor()).update(faulty)["alarm"].fillna(False)
    event, table = longest(monitor), monitor.events()
    assert (event["start"], event["first"]) == (100, "level")
    assert 179 <= event["end"] < 225
    assert event["channels"].startswith("level")
    np.testing.assert_allclose(table.filter(like="share_").sum(axis=1), 1)
    rows = [row for own in table.itertuples() for row in range(own.start, own.end + 1)]
    assert rows == np.flatnonzero(alarms).tolist()


def test_a_covariate_is_watched_and_blamed(plant, plant_model):
    data = plant.data.select(sequences=0)
    shifted = data.covariates + 4 * (np.arange(250) >= 150)[:, None]
    assert (monitor := plant_model.monitor()).update(data, covariates=shifted)["alarm"][155:].all()
    assert longest(monitor)["first"] == longest(monitor)["channels"].split(",")[0] == "u0"


@pytest.mark.parametrize("latent", range(3))
def test_a_fault_in_one_mechanism_names_its_latent(system, tdrl, latent):
    own = uc.metrics.match(system.latents, tdrl.transform(system.data))[0][latent]
    hit, sizes = np.eye(3)[latent], system.system.sizes
    for fault in ({"offsets": 3 * sizes * hit}, {"sizes": sizes * (1 + 3 * hit)}):
        table = (monitor := tdrl.monitor()).update(new_run(system, 300, **fault))
        assert table["alarm"][150:].mean() > 0.85
        assert table["cause"][150:].mode()[0] == longest(monitor)["first"] == f"z{own}"


def test_new_normal_rows_raise_the_share_of_alarms_that_was_asked(system, tdrl):
    scores = tdrl.monitor().update(new_run(system, 20_000))["score"].dropna()
    for share in (0.05, 0.01):
        assert np.mean(scores > tdrl.monitor(share).threshold) == pytest.approx(share, rel=0.5)


def test_drift_is_followed_and_a_fault_on_top_of_it_is_not(system, tdrl):
    x = new_run(system, 8_000)
    x[:, 0] += (size := x[:, 0].std()) * np.linspace(0, 2, 8_000)
    x[6_000:, 1] += 3 * x[:, 1].std()
    fixed, following = tdrl.monitor(), tdrl.monitor(drift=200)
    assert fixed.update(x)["alarm"][4_000:6_000].mean() > 0.3
    alarms = following.update(x)["alarm"]
    assert alarms[:6_000].mean() < 0.04
    assert alarms[6_000:].mean() > 0.99
    assert following.followed["x0"] > 0.7 * size
    assert abs(following.followed["x1"]) < 0.3 * size


def test_memory_does_not_grow_with_the_rows(system, tdrl, monkeypatch):
    monkeypatch.setattr(events, "KEPT", 5)
    monitor, sizes = tdrl.monitor(), []
    tracemalloc.start()
    for _ in range(6):
        monitor.update(system.data)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[1] < len(system.data)
    with pytest.warns(uc.DataWarning, match="latest events"):
        assert len(monitor.events()) == 5


def test_one_row_may_come_in_any_form(plant, plant_model):
    data = plant.data._take(np.arange(6))
    frame = data.to_frame()[data.channels[::-1]].assign(remark="ok")
    frame.insert(0, "when", pd.date_range("2024", periods=6))
    expected = plant_model.monitor().update(data)["score"]
    forms = (data.values, data.values.tolist(), frame.to_dict("records"))
    for rows in (*forms, [frame.iloc[i] for i in range(6)], [frame[i : i + 1] for i in range(6)]):
        monitor = plant_model.monitor()
        pairs = zip(rows, data.covariates, strict=True)
        found = pd.concat(monitor.update(x, covariates=u, domains="north") for x, u in pairs)
        np.testing.assert_allclose(found["score"], expected)


def test_a_monitor_survives_absurd_rows_saving_and_pickling(system, tdrl, tmp_path):
    x = new_run(system, 400)
    x[50, 1] = 1e300
    expected = tdrl.monitor().update(x)
    assert expected["alarm"][50]
    assert np.isfinite(expected["score"][2:]).all()
    assert expected["alarm"][110:].mean() < 0.1
    tdrl.save(tmp_path / "model")
    (monitor := uc.load(tmp_path / "model").monitor()).update(x[:200])
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(monitor)).update(x[200:]), expected[200:]
    )


def test_rows_without_time_need_no_history(cells, suave):
    data = cells.data.select(domains=3)
    assert suave.monitor().update(data)["alarm"].mean(skipna=False) < 0.05
    assert suave.monitor().update(data._replace(values=data.values + 30))["alarm"].all()


def test_what_cannot_be_monitored_says_why(tdrl, system):
    for arguments in ({"false_alarms": 0}, {"false_alarms": "1%"}, {"drift": 3}):
        with pytest.raises(uc.InputError, match=next(iter(arguments))):
            tdrl.monitor(**arguments)
    with pytest.raises(uc.InputError, match="2 features"):
        tdrl.monitor().update([1.0, 2.0])
    with pytest.warns(uc.DataWarning, match="use monitor"):
        tdrl.faults(system.data.values[:1])
    old = next((Path(__file__).parents[1] / "storage" / "version_1").glob("*.safetensors"))
    with pytest.raises(uc.InputError, match="version 1"):
        uc.load(old).monitor()


@pytest.fixture(scope="module")
def daily():
    """A cycle of 24 rows in much noise, which two lags cannot see; a constant; and a copy."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(24, 3))[np.arange(6_000) % 24] + 0.6 * rng.normal(size=(6_000, 3))
    x = np.column_stack([x, np.full(6_000, 5.0), x[:, 0]])
    with pytest.warns(uc.FitWarning):
        return uc.TDRL(mixing="none", stride=1, random_state=0).fit(x[:4_000]), x[4_000:]


def test_a_constant_channel_or_a_copy_that_moves_raises_an_alarm(daily):
    model, x = daily
    for column in (3, 4):
        moved = x[:100] + 0.1 * np.outer(np.arange(100) >= 50, np.eye(5)[column])
        table = model.monitor().update(moved)
        assert table["alarm"][50:].all()
        assert table["cause"][50] in ({"x3"} if column == 3 else {"x0", "x4"})


def test_a_forecast_uses_a_long_history_and_is_as_good_as_it_says(daily):
    (model, x), errors, inside = daily, {10: [], 500: []}, {10: [], 500: []}
    for start in range(500, 1_900, 35):
        for rows in errors:
            found = model.forecast(x[start - rows : start], 30, n_samples=100, random_state=start)
            low, high = found.quantile([0.05, 0.95])[..., :3]
            errors[rows].append(found.mean[:, :3] - (future := x[start : start + 30, :3]))
            inside[rows].append((low < future) & (future < high))
    short, long = (np.sqrt(np.mean(np.square(own))) for own in errors.values())
    assert long < 0.68 < 0.9 < short  # The noise alone is 0.6.
    assert all(0.86 < np.mean(own) < 0.94 for own in inside.values())
    claimed = model.forecast_skill_.loc[12]
    measured = np.sqrt(np.mean(np.square(errors[500] / x[:, :3].std(axis=0))))
    assert claimed["forecast"] == pytest.approx(measured, rel=0.1)
    assert claimed["forecast"] < 0.75 * claimed["autoregression"] < claimed["persistence"]
    assert f"{claimed['forecast']:.3f}" in model.summary()


def test_do_changes_a_blended_forecast_by_its_effect_alone(daily):
    model, x = daily
    do = {"x1": np.where(np.arange(8) < 4, np.nan, 1.0)}
    with pytest.warns(uc.FitWarning):
        held, free = (model.forecast(x, 8, do=own, random_state=0) for own in (do, None))
    assert np.array_equal(held.samples[:, :4], free.samples[:, :4])
    assert np.ptp(held.samples[:, 4:, 1]) < 1e-9
    np.testing.assert_allclose(model.transform(held.samples), held.latents, atol=1e-9)


def test_a_model_that_fits_keeps_its_own_forecasts(tdrl):
    assert (tdrl.forecast_skill_["causal"][:2] > 0.7).all()
