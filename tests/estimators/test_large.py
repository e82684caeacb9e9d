"""Long recordings: a fit takes stretches of them, and every result is worked out in chunks."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest

import undercause as uc
from undercause.data import mapped, subsample
from undercause.data.mapped import is_mapped
from undercause.inference.domains import likeliest_domains, log_likelihoods, terms_of
from undercause.model.stream import Stream


@pytest.fixture
def awkward(plant):
    """Breaks of every kind, unknown domains, and channels that are far off, shuffled or spare."""
    data, rng = plant.data._take(np.arange(1_000)), np.random.default_rng(0)
    values = np.column_stack([data.values[:, ::-1], np.ones(len(data))])
    values[rng.choice(len(data), 12), 2] = np.nan
    values[[20, 700], 0] += 30
    domains = np.repeat(["up", "east", "down", "up"], [410, 77, 13, 500])
    return data._replace(values=values, channels=[*data.channels[::-1], "spare"], domains=domains)


def warned(call, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return call(*arguments), sorted(str(warning.message) for warning in caught)


@pytest.mark.parametrize("member", ["transform", "score", "score_samples", "innovations", "faults"])
def test_chunks_change_neither_results_nor_warnings(plant_model, awkward, monkeypatch, member):
    whole, expected = warned(getattr(plant_model, member), awkward)
    monkeypatch.setattr(mapped, "CHUNK_CELLS", 6 * 25)
    result, messages = warned(getattr(plant_model, member), awkward)
    assert messages == expected
    assert len(set(messages)) == len(messages) == 2 + (member != "transform")
    if member == "faults":
        pd.testing.assert_frame_equal(result, whole, rtol=1e-9)
    else:
        np.testing.assert_allclose(result, whole, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("rows", [1, 7])
def test_a_stream_has_the_windows_and_domains_of_the_whole(plant_model, awkward, monkeypatch, rows):
    model, data = plant_model._fitted(), awkward._take(np.arange(380, 560))
    _, _, whole, runs, ends, _ = Stream(model, data).whole()
    monkeypatch.setattr(mapped, "CHUNK_CELLS", 6 * rows)
    scores = plant_model.score_samples(data)
    np.testing.assert_array_equal(np.flatnonzero(~np.isnan(scores)), ends)
    np.testing.assert_allclose(scores[ends], terms_of(model, whole, ends).total, rtol=1e-9)
    unknown = ends[whole.domains[ends] < 0]
    expected = log_likelihoods(model, whole, unknown, runs[unknown]).argmax(axis=1)[runs[unknown]]
    np.testing.assert_array_equal(likeliest_domains(Stream(model, data))[unknown], expected)


def test_an_overflow_is_named_by_its_row_in_the_recording(tdrl, system, monkeypatch):
    values = system.data.values[:100].copy()
    values[77] = 1e300
    monkeypatch.setattr(mapped, "CHUNK_CELLS", 30)
    with pytest.raises(uc.InputError, match="Row 77 "):
        tdrl.score_samples(values)


def test_results_of_a_mapped_file_stay_out_of_memory(plant_model, plant, monkeypatch, tmp_path):
    np.save(tmp_path / "x.npy", np.tile(plant.data.values, (8, 1)).astype(np.float32))
    values = np.load(tmp_path / "x.npy", mmap_mode="r")
    side = {"covariates": np.zeros(len(values)), "domains": np.full(len(values), "east")}
    monkeypatch.setattr(mapped, "CHUNK_CELLS", 2**13)
    monkeypatch.setattr(mapped, "LARGE_BYTES", 2**16)
    tracemalloc.start()
    z = plant_model.transform(values)
    results = [z, plant_model.inverse_transform(z), plant_model.innovations(values, **side)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes  # Half of what one copy as float64 would take.
    assert all(map(is_mapped, results))
    loaded = plant_model.transform(np.array(values))
    assert not is_mapped(loaded)
    np.testing.assert_array_equal(z, loaded)
    np.testing.assert_array_equal(results[1], plant_model.inverse_transform(loaded))


def test_a_long_recording_is_fitted_on_stretches(plant, monkeypatch, tmp_path):
    monkeypatch.setattr(subsample, "ROWS_MOST", 6_000)
    monkeypatch.setattr(subsample, "ROWS_FEWEST", 1)
    np.save(tmp_path / "x.npy", (plant.data.values * 50).astype(np.int16))
    data = plant.data._replace(values=np.load(tmp_path / "x.npy", mmap_mode="r"))
    model = uc.TDRL(3, mixing="linear", n_restarts=1, max_steps=20, random_state=0).fit(data)
    assert "Used 6,000 of 12,000 rows" in model.summary()
    assert "12,000 rows in 48 sequences and 4 domains" in model.summary()
    z = model.transform(data)
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=0.1)
    np.testing.assert_allclose(z.std(axis=0), 1, atol=0.1)
