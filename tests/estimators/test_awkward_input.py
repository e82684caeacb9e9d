import numpy as np
import pandas as pd
import pytest

import undercause as uc

QUICK = {"mixing": "linear", "max_steps": 100, "n_restarts": 1, "random_state": 0}


@pytest.fixture
def frame(system):
    return pd.DataFrame(system.data.values[:1000].copy(), columns=["a", "b", "c"])


def test_constant_and_duplicate_channels_are_noted_and_rebuilt(frame):
    dust = 1e-15 * np.random.default_rng(0).normal(size=len(frame))
    wide = frame.assign(flat=7.1, dust=dust, mirror=3 - 2 * frame["b"])
    model = uc.TDRL(3, **QUICK).fit(wide)
    notes = " ".join(model.notes_)
    assert "'flat', 'dust': constant" in notes
    assert "'mirror': a duplicate of 'b'" in notes
    np.testing.assert_allclose(model.inverse_transform(model.transform(wide)), wide, atol=1e-8)
    assert model.score(wide) == pytest.approx(uc.TDRL(3, **QUICK).fit(frame).score(frame), abs=0.05)


def test_missing_rows_are_left_out_and_come_back_as_nan(frame):
    frame.loc[[10, 500], "b"] = np.nan
    model = uc.TDRL(3, **QUICK).fit(frame)
    assert "2 of 1,000 rows" in " ".join(model.notes_)
    assert np.flatnonzero(np.isnan(model.transform(frame)).any(axis=1)).tolist() == [10, 500]
    unscored = np.flatnonzero(np.isnan(model.score_samples(frame)))
    assert unscored.tolist() == [0, 1, 10, 11, 12, 500, 501, 502]


@pytest.mark.parametrize("unit", [1e-150, 1e-14, 1e150])
def test_units_do_not_matter(frame, unit):
    plain, scaled = (uc.TDRL(3, **QUICK).fit_transform(frame * k) for k in (1, unit))
    assert uc.metrics.mcc(plain, scaled) > 0.999


def test_a_stuck_or_dependent_channel_keeps_the_score_finite(frame):
    frame = frame.assign(total=frame["a"] + frame["b"], stuck=frame["c"].clip(upper=0))
    assert -20 < uc.TDRL(3, **QUICK).fit(frame).score(frame) < 30


def test_columns_are_matched_by_name(frame):
    model = uc.TDRL(3, **QUICK).fit(frame)
    assert np.array_equal(model.transform(frame[["c", "a", "b"]]), model.transform(frame))
    with pytest.raises(uc.InputError, match="'b'"):
        model.transform(frame.rename(columns={"b": "B2"}))
    with pytest.raises(uc.InputError, match="2 features"):
        model.transform(frame.to_numpy()[:, :2])
    with pytest.raises(uc.InputError, match="not 3 latents"):
        model.inverse_transform(np.zeros((4, 2)))


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda f: f[:6], {}, "Too few rows"),
        (lambda f: f.assign(c=f["a"] - f["b"]), {}, "rank, 2"),
        (lambda f: f * 0, {}, "Every channel is constant"),
        (lambda f: f * np.nan, {}, "missing"),
        (lambda f: f, {"n_latents": 4}, "at most 3"),
        (lambda f: f, {"n_latents": 2.5}, "whole number"),
        (lambda f: f, {"lags": 0}, "lags=0"),
        (lambda f: f, {"mixing": "deep"}, "Choose from"),
        (lambda f: f, {"n_changing": 2, "n_observation": 2}, "more than the 3 latents"),
        (lambda f: f, {"n_latents": 2, "mixing": "none"}, "each of the 3"),
    ],
)
def test_refusals_name_the_cause(frame, change, settings, message):
    with pytest.raises(uc.InputError, match=message):
        uc.TDRL(**{"n_latents": 3} | QUICK | settings).fit(change(frame))


@pytest.mark.parametrize(("rows", "channels", "n"), [(12, 1, 1), (30, 40, 2), (60, 400, 2)])
def test_tiny_and_very_wide_data_fit_with_a_note(rows, channels, n):
    x = np.random.default_rng(0).normal(size=(rows, channels))
    model = uc.TDRL(n, **QUICK).fit(x)
    assert "very few" in " ".join(model.notes_)
    assert np.isfinite(model.score(x))
