"""The tutorials' scripts, with every fit cut short."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import undercause as uc
from undercause.estimators.base import Estimator

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def fit(self, data, whole=Estimator.fit):
        if isinstance(data, uc.Data) and data.times is not None:
            data = data._take(range(min(len(data), 8_000)))
        return whole(self.set_params(mixing="linear", n_restarts=1, n_jobs=1), data)

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(Estimator, "fit", fit)
        monkeypatch.setattr(Estimator, "report", lambda *_: None)  # Pages have tests of their own.
        monkeypatch.setitem(matplotlib.rcParams, "backend", "agg")
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
        matplotlib.pyplot.close("all")
        page = name.replace("_", "-")
        assert (tmp_path / f"{page}.png").exists()
        assert f"examples/{name}.py" in (ROOT / "docs" / "tutorials" / f"{page}.md").read_text()
        return capsys.readouterr().out

    return run


def test_clean_eeg(run, real_data):
    output = run("clean_eeg", real_data / "eeg_blinks")
    before, after = map(int, re.findall(r"(\d+) µV", output))
    assert after < before / 3


def test_find_heartbeat(run, real_data):
    output = run("find_heartbeat", real_data / "foetal_ecg")
    assert 120 < int(re.search(r"about (\d+) times", output)[1]) < 135


def test_find_behaviours(run, real_data):
    output = run("find_behaviours", real_data / "phone_activity")
    lying, standing = (
        np.array(re.search(rf"^{name}(.*)", output, re.MULTILINE)[1].split(), int)
        for name in ("lying", "standing")
    )
    assert np.minimum(lying, standing).sum() < 0.05 * lying.sum()


def test_analyse_experiment_needs_no_download(run):
    output = run("analyse_experiment")
    assert len(re.findall(r"^(\w+)_strong +\1 +1\.\d", output, re.MULTILINE)) == 3


def test_monitor_plant(run, real_data):
    output = run("monitor_plant", real_data / "tennessee_eastman")
    before, after = map(int, re.findall(r"(\d+)%", output))
    assert before <= 3
    assert after >= 95
    assert "XMV10" in output
