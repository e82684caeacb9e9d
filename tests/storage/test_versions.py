"""Models saved in each format version, on simulated data. These files must never be remade."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import undercause as uc
from undercause.storage.file import FORMAT_VERSION


@pytest.mark.parametrize(
    ("version", "name"),
    [
        *product(range(1, FORMAT_VERSION + 1), ("tdrl", "suave")),
        *product([2], ("sources", "noisy", "counts", "regimes")),
    ],
)
def test_a_saved_model_still_opens_whole(version, name):
    folder = Path(__file__).parent / f"version_{version}"
    model = uc.load(folder / f"{name}.safetensors")
    expected = json.loads((folder / "expected.json").read_text())[name]
    x, side = np.array(expected["values"]), {k: expected[k] for k in ("domains", "covariates")}
    np.testing.assert_allclose(model.transform(x), expected["latents"], atol=1e-8)
    smoothed = expected.get("smoothed", expected["latents"])
    np.testing.assert_allclose(model.smooth(x, **side), smoothed, atol=1e-8)
    assert model.score(x, **side) == pytest.approx(expected["score"])
    if "regimes" in expected:
        np.testing.assert_allclose(model.regime_probabilities(x, **side), expected["regimes"])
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


def outputs(name):
    """What a model of version 1 gives, by name. `outputs.json` has the first release's answers."""
    folder = Path(__file__).parent / "version_1"
    model = uc.load(folder / f"{name}.safetensors")
    inputs = "expected.json" if name in ("tdrl", "suave") else "autoencoders.json"
    given = json.loads((folder / inputs).read_text())[name]
    x, u = np.array(given["values"]), given.get("covariates")
    domain = model.domains_[-1] if model.domains_ else None
    omitted = {"covariates": u}
    side = omitted | {"domains": None if domain is None else [domain] * len(x)}
    do, seeded = {"z0": 0.5}, {"covariates": u, "random_state": 0}

    found = {
        "get_params": model.get_params(),
        "names": [model.latent_names_, model.domains_, model.lags_, model.n_features_in_],
        "notes_": model.notes_,
        "edges": model.graph_.edges,
        "diagnosis_.latents": model.diagnosis_.latents,
        "diagnosis_.changes": model.diagnosis_.changes,
        "inverse_transform": model.inverse_transform(model.transform(x)),
        "sample": model.sample(4, **seeded),
        "sample in a domain": model.sample(4, domain=domain, **seeded),
        "sample under do": model.sample(4, do=do, **seeded),
        "sample in a domain under do": model.sample(4, domain=domain, do=do, **seeded),
    }
    for table in ("loadings_", "restarts_", "history_", "domain_vectors_", "weights_", "noise_"):
        if hasattr(model, table):
            found[table] = getattr(model, table)
    for case, sides in {"": side, " without a domain": omitted}.items():
        found[f"score_samples{case}"] = model.score_samples(x, **sides)
        found[f"innovations{case}"] = model.innovations(x, **sides)
        found[f"counterfactual{case}"] = model.counterfactual(x, do, **sides)
        found[f"faults{case}"] = model.faults(x, **sides)
    if name == "suave":
        found["weights_at"] = model.weights_at([-0.5, 0.0, 0.3])
    if model.lags_:
        ahead = seeded | {"covariates": u and u + u[:2], "n_samples": 3}
        for case, options in {
            "": {},
            " in a domain under do": {"domain": domain, "do": do},
        }.items():
            future = model.forecast(x, 2, **ahead, **options)
            found[f"forecast{case}"] = future.samples
            found[f"forecast's latents{case}"] = future.latents
            found[f"forecast's quantile{case}"] = future.quantile(0.9)
    return {key: plain(value) for key, value in found.items()}


def plain(value):
    if isinstance(value, pd.DataFrame):
        return {"index": plain(value.index)} | {str(c): plain(value[c]) for c in value.columns}
    return value.tolist() if hasattr(value, "tolist") else value


def assert_kept(found, expected, tolerance, place):
    """Columns and arguments may be added, so only the expected keys are compared."""
    if isinstance(expected, dict):
        assert expected.keys() <= found.keys(), place
        for key, value in expected.items():
            assert_kept(found[key], value, tolerance, f"{place}, {key}")
    elif isinstance(expected, list) and any(isinstance(v, float | list) for v in expected):
        try:
            numbers = np.array(expected, dtype=float)
        except ValueError:  # Text, or lists of unlike lengths.
            assert len(found) == len(expected), place
            for pair in zip(found, expected, strict=True):
                assert_kept(*pair, tolerance, place)
        else:
            size = np.abs(numbers[np.isfinite(numbers)]).max(initial=1)
            np.testing.assert_allclose(
                np.array(found, float), numbers, 0, tolerance * size, err_msg=place, strict=True
            )
    else:
        assert found == expected or (pd.isna(found) and pd.isna(expected)), place


# Single precision rounds differently on other processors, and video's networks run in it.
@pytest.mark.parametrize(
    ("name", "tolerance"), [("tdrl", 1e-5), ("suave", 1e-5), ("elbo", 1e-4), ("video", 1e-3)]
)
def test_a_saved_model_gives_the_outputs_that_it_gave(name, tolerance):
    expected = json.loads((Path(__file__).parent / "version_1" / "outputs.json").read_text())
    found = outputs(name)
    if name == "elbo":  # The second half of its samples wrongly mirrored the first's residuals.
        for each in (found, expected[name]):
            each.update({key: each[key][:2] for key in each if key.startswith("sample")})
    assert_kept(found, expected[name], tolerance, name)


def test_a_saved_model_still_monitors_forecasts_and_advises():
    folder = Path(__file__).parent / "version_2"
    model = uc.load(folder / "monitored.safetensors")
    expected = json.loads((folder / "monitored.json").read_text())
    x = np.array(expected["values"])
    np.testing.assert_allclose(
        model.monitor().update(x)["score"][2:], expected["scores"], atol=1e-8
    )
    found = model.forecast(x, 3, random_state=0)
    np.testing.assert_allclose(found.mean, expected["mean"], atol=1e-8)
    np.testing.assert_allclose(found.quantile(0.95), expected["high"], atol=1e-8)
    assert [step.settings for step in model.diagnosis_.advice] == expected["advice"]
    assert model._findings.recording.positions["b"] == [1, 0]
