import json
import os

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import undercause as uc


@pytest.fixture
def saved(plant_model, tmp_path):
    plant_model.save(path := tmp_path / "model.safetensors")
    return path


@pytest.mark.parametrize(
    ("model", "truth"), [("tdrl", "system"), ("plant_model", "plant"), ("suave", "cells")]
)
def test_a_loaded_model_is_identical(model, truth, request, tmp_path):
    model, data = request.getfixturevalue(model), request.getfixturevalue(truth).data
    model.save(tmp_path / "m")
    loaded = uc.load(tmp_path / "m")
    for method in ("transform", "score_samples", "innovations"):
        np.testing.assert_array_equal(getattr(loaded, method)(data), getattr(model, method)(data))
    assert loaded.get_params() == model.get_params()
    assert loaded.summary() == model.summary()
    assert vars(loaded).keys() == vars(model).keys()
    pd.testing.assert_frame_equal(loaded.graph_.edges, model.graph_.edges)
    for name, table in vars(model).items():
        if isinstance(table, pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(loaded, name), table)


def test_a_truncated_or_altered_file_is_refused(saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    for length in (0, 5, 100, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(uc.InputError, match="truncated"):
            uc.load(saved)
    for place in rng.integers(len(whole), size=100):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(uc.InputError):
            uc.load(saved)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [(None, "not an undercause"), ({"undercause": json.dumps({"format_version": 99})}, "Upgrade")],
)
def test_a_foreign_or_newer_file_is_refused(tmp_path, metadata, message):
    safetensors.numpy.save_file({"w": np.ones(3)}, tmp_path / "m", metadata)
    with pytest.raises(uc.InputError, match=message):
        uc.load(tmp_path / "m")


def test_a_failed_save_keeps_the_old_file(saved, tdrl, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    before = saved.read_bytes()
    with pytest.raises(uc.InputError, match="exists already"):
        tdrl.save(saved, overwrite=False)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        tdrl.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
