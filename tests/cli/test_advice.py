import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter

import undercause as uc
from undercause.cli import commands
from undercause.diagnostics.advice import Advice, refit
from undercause.methods.advice import advised


@pytest.fixture(scope="module")
def echoes():
    """Three linearly mixed latents that each remember three steps."""
    rng = np.random.default_rng(0)
    own = [lfilter([1], [1, -a, 0, -0.45], rng.laplace(size=6_000)) for a in (0.1, 0.3, -0.3)]
    return pd.DataFrame(np.transpose(own) @ rng.normal(size=(3, 3)), columns=["a", "b c", "d"])


def test_the_command_that_is_advised_runs_and_mends_the_fit(echoes, tmp_path):
    echoes.assign(spare=1).to_csv(path := tmp_path / "my data.csv", index=False)
    words = ["fit", str(path), "-o", str(tmp_path / "out"), "--mixing", "linear", "--lags", "1"]
    first = CliRunner().invoke(commands, [*words, "--exclude", "spare", "--seed", "0"]).stdout
    order = [first.index(title) for title in ("What was found", "What can be", "What to do next")]
    assert order == sorted(order)
    assert str(tmp_path) not in first.partition("\nNotes")[2]
    command = next(line for line in first.splitlines() if line.lstrip().startswith("undercause"))
    assert "--lags 3" in command
    second = CliRunner().invoke(commands, shlex.split(command)[1:]).stdout
    assert second.startswith("Verdict: Every latent is identified")
    assert "undercause fit" not in second


def test_the_python_that_is_advised_runs_and_mends_the_fit(echoes):
    model = uc.TDRL(2, lags=3, mixing="linear", random_state=0).fit(echoes)
    assert model.diagnosis_.advice[0].settings == {"n_latents": 3}
    code = next(line for line in model.summary().splitlines() if "uc.TDRL(" in line)
    mended = eval(code.strip(), {"uc": uc, "data": echoes})
    assert (mended.lags_, repr(mended.diagnosis_)) == (3, "Diagnosis(3 identified)")
    assert mended.diagnosis_.advice == ()


def test_steps_do_not_conflict(tdrl):
    steps = [
        refit("", lags=3),
        refit("", lags=4),
        Advice("", estimator="SuaVE"),
        refit("", stride=2),
    ]
    bare = replace(tdrl._findings, diagnosis=replace(tdrl.diagnosis_, advice=()))
    found = advised(bare, steps, {}).diagnosis.advice
    assert [step.settings for step in found] == [{"lags": 3}, {"stride": 2}]
    assert advised(bare, steps[2:], {}).diagnosis.advice == (steps[2],)


def test_measured_channels_are_not_called_latents_and_no_empty_graph_is_drawn(tmp_path):
    x = lfilter([1], [1, -0.5], np.random.default_rng(0).laplace(size=(2_000, 4)), axis=0)
    data = uc.Data(x, list("abcd"), times=np.arange(2_000) / 50)
    model = uc.TDRL(mixing="none", random_state=0).fit(data)
    model.report(tmp_path / "page.html", data)
    page = (tmp_path / "page.html").read_text()
    assert "latent" not in model.summary()
    assert 'alt="The causal graph"' not in page
    assert 'alt="Spectra' in page
