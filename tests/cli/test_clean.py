"""The cleaning job, from Python and from the command line."""

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter

import undercause as uc
from undercause.cli import commands

mne.set_log_level("error")
NAMES, RATE, ROWS = ["Fp1", "Fp2", "Cz", "Oz", "EOG"], 100, 6_000


def run(*arguments):
    return CliRunner().invoke(commands, [str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def head():
    """In microvolts: the recording, and what it would be without the blinks."""
    rng = np.random.default_rng(0)
    brain = lfilter([1], [1, -0.7], rng.laplace(size=(ROWS, 3)), axis=0) @ rng.normal(size=(3, 4))
    pushes = 40 * (rng.random(ROWS) < 0.01) + rng.normal(size=ROWS)
    blink = lfilter([1], [1, -0.9], pushes)
    clean = np.column_stack([np.add(brain, [100, -50, 0, 20]), blink + rng.normal(size=ROWS)])
    return clean + np.outer(blink - blink.mean(), [1, 0.9, 0.3, 0.05, 0]), clean


@pytest.fixture(scope="module")
def folder(head, tmp_path_factory):
    folder = tmp_path_factory.mktemp("eeg")
    signals = [
        edfio.EdfSignal(own, RATE, label=name, physical_dimension="uV")
        for name, own in zip(NAMES, head[0].T, strict=True)
    ]
    signals.append(edfio.EdfSignal(np.arange(60.0), 1, label="pulse"))
    edfio.Edf(signals, annotations=[edfio.EdfAnnotation(3, 2, "task")]).write(folder / "a.edf")
    raw = mne.io.read_raw(folder / "a.edf", exclude=["pulse"], preload=True)
    raw.set_channel_types({"EOG": "eog"}).set_montage("biosemi64").save(folder / "a_raw.fif")
    table = pd.DataFrame(head[0], columns=[f"{name}" for name in NAMES])
    table.set_index(pd.Index(np.arange(ROWS) / RATE, name="time")).to_csv(folder / "a.csv")
    data = uc.read(folder / "a.edf", exclude="EOG", highpass=0.1, downsample=2)
    uc.TDRL(4, mixing="linear", random_state=0).fit(data).save(folder / "model.safetensors")
    return folder


@pytest.fixture
def model(folder):
    return uc.load(folder / "model.safetensors")


def microvolts(path):
    if path.suffix == ".csv":
        values = pd.read_csv(path)[NAMES].to_numpy()
        return values * 1e6 if np.abs(values).max() < 1 else values
    return 1e6 * mne.io.read_raw(path).get_data(NAMES).T


@pytest.mark.parametrize("out", ["b.edf", "b_raw.fif", "b.csv"])
@pytest.mark.parametrize("source", ["a.edf", "a_raw.fif", "a.csv"])
def test_the_blink_goes_and_all_else_stays(folder, head, source, out, tmp_path):
    if source == "a.csv" and out != "b.csv":  # Its numbers have no unit.
        assert run("clean", folder, folder / source, "-o", tmp_path / out).exit_code == 0
        np.testing.assert_allclose(microvolts(tmp_path / out) / 1e6, head[0], atol=0.01)
        return
    result = run("clean", folder, folder / source, "--like", "eog", "-o", tmp_path / out)
    assert result.exit_code == 0, result.output
    left = microvolts(tmp_path / out) - head[1]
    assert np.abs(left).mean(axis=0).max() < 0.05 * (head[0] - head[1])[:, 0].std()
    assert np.abs(left[:, 4]).max() < 0.01
    if out != "b.csv":
        raw = mne.io.read_raw(tmp_path / out)
        assert (raw.info["sfreq"], list(raw.annotations.description)) == (RATE, ["task"])


def test_removing_nothing_returns_the_input(folder, model, head, tmp_path):
    assert run("clean", folder, folder / "a.edf", "-o", tmp_path / "b.edf").exit_code == 0
    assert (tmp_path / "b.edf").read_bytes() == (folder / "a.edf").read_bytes()
    assert run("clean", folder, folder / "a.csv", "-o", tmp_path / "b.csv").exit_code == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "b.csv"), pd.read_csv(folder / "a.csv"))
    table = pd.read_csv(folder / "a.csv")
    pd.testing.assert_frame_equal(model.remove(table, []), table, check_exact=True)


def test_what_cannot_be_cleaned_says_why(folder, tmp_path):
    common = ("clean", folder, folder / "a.edf", "-o")
    assert "no latent 'z9'" in run(*common, tmp_path / "b.edf", "--remove", "z0,z9").stderr
    assert "no signal 'ECG'" in run(*common, tmp_path / "b.edf", "--like", "ECG").stderr
    assert "cannot be saved as .mat" in run(*common, tmp_path / "b.mat").stderr
    assert "also an input" in run(*common, folder / "a.edf", "--force").stderr
    assert not list(tmp_path.iterdir())


def test_removing_a_latent_zeroes_it_and_leaves_the_others_and_the_rest(
    plant, plant_model, tdrl, system
):
    for model, data in ((plant_model, plant.data), (tdrl, system.data)):
        data = data._take(np.arange(500))
        cleaned, z = model.remove(data, ["z1"]), model.transform(data)
        np.testing.assert_allclose(after := model.transform(cleaned), z * [1, 0, 1], atol=1e-6)
        rest = data.values - model.inverse_transform(z)
        np.testing.assert_allclose(cleaned.values - model.inverse_transform(after), rest, atol=1e-4)


def test_correlations_are_pearsons_over_the_rows_that_are_known(folder, model, head):
    raw = mne.io.read_raw(folder / "a_raw.fif", preload=True)
    z, eye = model.transform(raw), np.where(np.arange(ROWS) < 100, np.nan, head[0][:, 4])
    expected = np.corrcoef(eye[100:], z[100:].T)[0, 1:]
    for signals in (eye, {"eye": eye}, pd.Series(eye), pd.DataFrame({"eye": eye}), eye[:, None]):
        np.testing.assert_allclose(model.correlate(raw, signals).iloc[0], expected)
    assert model.correlate(raw, ["EOG", "Cz"]).abs().max(axis=1)["EOG"] > 0.98
    with pytest.raises(uc.InputError, match="one for each of 6,000"):
        model.correlate(raw, eye[1:])


def test_a_new_name_is_used_everywhere_and_the_old_model_keeps_its_own(tdrl, system, tmp_path):
    tdrl.rename({"z1": "blink", "z0": "z1"}).save(tmp_path / "model")
    model, x = uc.load(tmp_path / "model"), system.data.values[:250]
    assert (model.latent_names_, tdrl.latent_names_[0]) == (["z1", "blink", "z2"], "z0")
    assert list(model.loadings_) == list(model.diagnosis_.latents.index) == model.latent_names_
    assert np.array_equal(model.graph_.adjacency, tdrl.graph_.adjacency)
    assert np.array_equal(model.counterfactual(x, {"blink": 1}), tdrl.counterfactual(x, {"z1": 1}))
    assert "z0" not in model.summary() + model.graph_.to_dot()
    for names, message in (
        ({"z0": "z1"}, "two"),
        ({"z7": "a"}, "no latent"),
        ({"z0": ""}, "new names"),
    ):
        with pytest.raises(uc.InputError, match=message):
            tdrl.rename(names)
