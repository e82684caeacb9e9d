import numpy as np
import pytest

import undercause as uc


@pytest.fixture(scope="module")
def blob():
    return uc.datasets.simulate("blob", random_state=0, n_sequences=24, n_pixels=16)


@pytest.fixture(scope="module")
def model(blob):
    return uc.TDRL(mixing="linear", n_restarts=2, max_steps=600, random_state=0).fit(blob.data)


def test_the_latents_and_their_number_are_found(blob, model):
    assert model.n_latents_ == 2
    frames = blob.data.values.reshape(24, 250, 16, 16, 1)
    z = model.transform(frames)
    assert z.shape == (24, 250, 2)
    assert uc.metrics.mcc(blob.latents, z) > 0.97
    assert np.abs(model.inverse_transform(z) - frames).mean() < 2
    assert model.loadings_.shape == (256, 2)


def test_questions_are_answered_in_frames(blob, model):
    frames = blob.data.values[:30]
    future = model.forecast(frames, 4, n_samples=10, random_state=0)
    assert future.mean.shape == future.quantile(0.9).shape == (4, 16, 16, 1)
    inside = (np.abs(future.latents) < 2).all(axis=-1)  # Further out the spot leaves the picture.
    read_back = model.transform(future.samples)
    assert np.quantile(np.abs(read_back - future.latents)[inside], 0.95) < 0.1
    assert model.sample(3, random_state=0).shape == (3, 16, 16, 1)

    held = np.r_[np.full(20, np.nan), np.full(10, 1.0)]
    other = model.counterfactual(frames, {"z0": held})
    np.testing.assert_array_equal(other[:20], frames[:20])
    np.testing.assert_allclose(model.transform(other)[20:, 0], 1, atol=0.1)


def test_a_frame_with_a_nan_is_a_missing_row(blob, model):
    frames = blob.data.values[:9].astype(np.float32)
    frames[4, 0, 0] = np.nan
    z = model.transform(frames)
    assert np.flatnonzero(np.isnan(z).any(axis=1)).tolist() == [4]
    np.testing.assert_allclose(z[:4], model.transform(blob.data.values[:4]), atol=1e-5)
    assert np.flatnonzero(~np.isnan(model.score_samples(frames))).tolist() == [2, 3, 7, 8]


def test_a_saved_model_gives_the_same_frames(blob, model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    again, frames = uc.load(tmp_path / "model.safetensors"), blob.data.values[:50]
    z = model.transform(frames)
    np.testing.assert_array_equal(again.transform(frames), z)
    np.testing.assert_array_equal(again.inverse_transform(z), model.inverse_transform(z))
    assert again.summary() == model.summary()


@pytest.mark.parametrize("shape", [(5, 16, 17, 1), (5, 16, 16, 3), (5, 256)])
def test_other_frames_are_refused(model, shape):
    with pytest.raises(uc.InputError, match="fitted on frames of 16 × 16 × 1"):
        model.transform(np.zeros(shape, np.uint8))


def test_what_cannot_be_fitted_is_named(blob):
    with pytest.raises(uc.InputError, match="Every frame is the same"):
        uc.TDRL(2).fit(np.repeat(blob.data.values[:1], 99, axis=0))
    with pytest.raises(uc.InputError, match="cannot determine 9 latent"):
        uc.TDRL(9).fit(blob.data.values[:40])
    with pytest.raises(uc.InputError, match="each pixel a latent"):
        uc.TDRL(2, mixing="none").fit(blob.data)


@pytest.mark.lengthy
def test_suave_takes_frames_of_any_size(blob):
    cells = uc.datasets.simulate("trees", random_state=0, n_latents=2, n_rows=100, mixing="none")
    frames = blob.mix(0.5 * cells.latents / cells.latents.std(axis=0))
    frames = frames.repeat(7, axis=2)  # Wider than the networks' frames.
    suave = uc.SuaVE(2, mixing="linear", max_steps=300, random_state=0)
    z = suave.fit_transform(frames, domains=cells.data.domains)
    assert np.abs(suave.inverse_transform(z) - frames).mean() < 3
    fitted = np.linalg.lstsq(z, cells.latents - cells.latents.mean(axis=0))[0]
    assert uc.metrics.mcc(cells.latents, z @ fitted, "pearson") > 0.95


@pytest.mark.lengthy
def test_the_papers_convolutions_learn_and_are_saved(blob, tmp_path):
    frames = blob.data.values[:24]
    fits = [
        uc.TDRL(1, lags=1, method="elbo", max_steps=steps, random_state=0).fit(frames)
        for steps in (1, 6)
    ]
    assert fits[1].restarts_["held_out"].iloc[0] > fits[0].restarts_["held_out"].iloc[0] + 100
    fits[1].save(tmp_path / "model.safetensors")
    again = uc.load(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(z := again.transform(frames), fits[1].transform(frames))
    assert again.inverse_transform(z).shape == frames.shape
