"""Models saved in each format version, on simulated data. These files must never be remade."""

import json
from pathlib import Path

import numpy as np
import pytest

import undercause as uc
from undercause.storage.file import FORMAT_VERSION


@pytest.mark.parametrize("name", ["tdrl", "suave"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_saved_model_still_opens_whole(version, name):
    folder = Path(__file__).parent / f"version_{version}"
    model = uc.load(folder / f"{name}.safetensors")
    expected = json.loads((folder / "expected.json").read_text())[name]
    x, side = np.array(expected["values"]), {k: expected[k] for k in ("domains", "covariates")}
    np.testing.assert_allclose(model.transform(x), expected["latents"], atol=1e-8)
    assert model.score(x, **side) == pytest.approx(expected["score"])
    assert model.graph_.adjacency.sum() == expected["edges"]
    assert model.diagnosis_.latents["verdict"].tolist() == expected["verdicts"]
    assert model.summary().startswith("Verdict")
    assert model.faults(x, **side)["surprise"].mean() == pytest.approx(-expected["score"])
    assert np.isfinite(model.sample(4, covariates=side["covariates"], random_state=0)).all()


@pytest.mark.parametrize("name", ["video", "elbo"])
def test_a_saved_autoencoder_still_opens_whole(name):
    folder = Path(__file__).parent / "version_1"
    model = uc.load(folder / f"{name}.safetensors")
    expected = json.loads((folder / "autoencoders.json").read_text())[name]
    x = np.array(expected["values"])
    np.testing.assert_allclose(z := model.transform(x), expected["latents"], atol=1e-4)
    np.testing.assert_allclose(model.inverse_transform(z[:1]), expected["rebuilt"], atol=1e-2)
    assert model.score(x) == pytest.approx(expected["score"], abs=1e-3)
    assert model.summary().startswith("Verdict")
