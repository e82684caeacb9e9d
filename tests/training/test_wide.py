"""Of many channels only the leading axes are kept, and reflections stand for the others."""

import numpy as np
import pytest

import undercause as uc
from undercause.observations.reduction import PrincipalAxes
from undercause.training import reduction


@pytest.mark.parametrize("kept", [2, 5, 11])
def test_a_few_axes_are_completed_to_a_rotation(kept):
    axes = np.linalg.qr(np.random.default_rng(kept).normal(size=(12, kept))).Q.T
    thin = PrincipalAxes(axes, np.ones((2, 1)))
    rotation = np.vstack(thin.split(np.eye(12)))
    np.testing.assert_allclose(rotation[:kept], axes, atol=1e-12)
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(12), atol=1e-12)
    np.testing.assert_allclose(thin.join(rotation[:2], rotation[2:]), np.eye(12), atol=1e-12)


def test_a_wide_fit_finds_its_latents_and_is_saved_whole(tmp_path):
    options = {"n_latents": 3, "n_sequences": 12, "mixing": "linear", "noise": "laplace"}
    truth = uc.datasets.simulate("trajectories", random_state=0, **options)
    rng, width = np.random.default_rng(0), reduction.ALL_AXES_MOST + 88
    x = truth.data.values @ rng.normal(size=(3, width))
    data = uc.Data(x + 0.05 * x.std() * rng.normal(size=x.shape), sequences=truth.data.sequences)
    model = uc.TDRL(3, mixing="linear", random_state=0).fit(data)
    assert uc.metrics.mcc(truth.latents, model.transform(data)) > 0.98
    model.save(path := tmp_path / "wide.safetensors")
    loaded = uc.load(path)
    np.testing.assert_allclose(loaded.score_samples(data), model.score_samples(data), rtol=1e-12)
    np.testing.assert_allclose(loaded.counterfactual(data, {}), data.values)
