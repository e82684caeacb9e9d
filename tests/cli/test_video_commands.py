"""Each command on video, and the pictures of the one small fit that they share."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from PIL import Image

import undercause as uc
from undercause.cli import commands
from undercause.cli.flags import NAMES, read_files

QUICK = ["--max-steps", 50, "--restarts", 1, "--mixing", "linear", "--seed", 0, "--jobs", 1]


def run(*words, status=0):
    result = CliRunner().invoke(commands, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """A folder with the frames, a table of a covariate, and a fit; and the flags that read them."""
    folder = tmp_path_factory.mktemp("video")
    truth = uc.datasets.simulate("blob", random_state=0, n_sequences=6, n_steps=100, n_pixels=24)
    np.save(folder / "blob.npy", truth.data.values.reshape(6, 100, 24, 24, 1))
    push = np.random.default_rng(0).normal(size=600)
    pd.DataFrame({"push": push}).to_csv(folder / "log.csv", index=False)
    files = [folder / "blob.npy", "--frame-table", folder / "log.csv"]
    flags = ["--resize", "12x16", "--covariates", "push", "--latents", 2, *QUICK]
    result = run("fit", *files, *flags, "-o", folder / "fit")
    assert "600 frames of 12 x 16 grey pixels" in result.stdout
    assert "channels that" not in result.stdout
    return folder, files


def test_simulated_video_is_read_back_exactly(tmp_path):
    settings = {"n_frames": 20, "n_pixels": 16}
    words = [word for name, n in settings.items() for word in ("--set", f"{name}={n}")]
    fit = shlex.split(run("simulate", "cartpole", "-o", tmp_path, *words).stdout)
    flags = commands.commands["fit"].make_context("fit", fit[2:]).params
    data = read_files(flags["files"], {name: flags[name] for name in NAMES})
    truth = uc.datasets.simulate("cartpole", random_state=0, **settings).data
    for name in ("values", "sequences", "covariates"):
        np.testing.assert_array_equal(getattr(data, name), getattr(truth, name))
    assert list(map(str, data.domains)) == list(map(str, truth.domains))
    assert len(pd.read_csv(tmp_path / "truth/latents.csv")) == len(data)


def test_inspect_gives_size_count_and_rate(tmp_path):
    first, *rest = (Image.new("RGB", (8, 6), (step, 0, 90)) for step in range(5))
    first.save(path := tmp_path / "a.gif", save_all=True, append_images=rest, duration=50)
    text = run("inspect", path).stdout
    assert re.match(r"Frames +5\nFrame size +6 high, 8 wide, colour\nFrame rate +20\n", text)
    facts = json.loads(run("inspect", path, "--json", "--resize", 4, "--grey").stdout)
    assert facts["frame_shape"] == [4, 4, 1]
    assert "48x64" in run("inspect", path, "--resize", "big", status=2).stderr


def test_a_model_reads_other_frames_as_it_read_its_own(video, tmp_path):
    folder, files = video
    for command in ("transform", "score"):
        run(command, folder / "fit", *files, "-o", tmp_path / f"{command}.csv")
    again = pd.read_csv(tmp_path / "transform.csv")
    assert list(again) == ["sequence", "frame", "z0", "z1"]
    pd.testing.assert_frame_equal(again, pd.read_csv(folder / "fit/latents.csv"), atol=1e-4)
    result = run("transform", folder / "fit", files[0], "-o", tmp_path / "z.csv", status=2)
    assert "--frame-table" in result.stderr


def test_forecast_goes_by_the_ending(video, tmp_path):
    folder, files = video
    words = ["forecast", folder / "fit", *files, "--steps", 12, "--samples", 5]
    assert "--ahead" in run(*words, "-o", tmp_path / "a.npy", status=2).stderr
    assert ".gif" in run(*words, "-o", tmp_path / "a.mp4", status=2).stderr
    for ending in ("npy", "gif", "png", "csv"):
        run(*words, "--ahead", folder / "log.csv", "-o", tmp_path / f"a.{ending}")
    assert uc.read(tmp_path / "a.npy").shape == (12, 12, 16, 1)
    assert uc.read(tmp_path / "a.gif").shape == (12, 96, 128, 1)
    assert uc.read(tmp_path / "a.png").shape[2] > 1280
    assert {"z0", "z1_q95"} < set(pd.read_csv(tmp_path / "a.csv"))


def test_frames_take_the_place_of_channels_in_pictures(video):
    folder, _ = video
    page = (folder / "fit/report.html").read_text()
    assert page.count("data:image/png") == 4 * 7 and "these channels" not in page
    model = uc.load(folder / "fit/model.safetensors")
    assert "Main channels" not in model._repr_html_()
    data = uc.read(folder / "blob.npy", resize=(12, 16))
    for plot, X, rows in [
        (uc.plot.sweeps, None, ["z0", "z1"]),
        (uc.plot.sweeps, data, ["z0", "z1"]),
        (uc.plot.reconstructions, data, ["real", "rebuilt"]),
    ]:
        ax = plot(model, X, ax=Figure().add_subplot())
        assert [label.get_text() for label in ax.get_yticklabels()] == rows
    with pytest.raises(uc.InputError, match=r"plot\.sweeps"):
        uc.plot.loadings(model)
