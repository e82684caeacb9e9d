import inspect
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import undercause as uc
from undercause.cli import commands

QUICK = ["--max-steps", 100, "--restarts", 1, "--seed", 0, "--jobs", 1]


def run(*words):
    return CliRunner().invoke(commands, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    rng = np.random.default_rng(0)
    z = rng.laplace(size=(600, 2))
    for t in range(1, 600):
        z[t] += [0.8 * z[t - 1, 0], 0.6 * z[t - 1, 0]]
    frame = pd.DataFrame(z @ [[1, 0.5], [-0.4, 1]], columns=["a", "b"])
    frame = frame.assign(tick=range(600), who=np.repeat(["=ann", "bo"], 300), remark="fine")
    path = tmp_path_factory.mktemp("cli") / "recording.csv"
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def fitted(recording):
    out = recording.parent / "new" / "out"
    flags = ["--latents", 2, "--time", "tick", "--domain", "who"]
    result = run("fit", recording, "-o", out, *flags, *QUICK)
    assert result.exit_code == 0, result.stderr
    return out, result


def test_fit_writes_its_results(fitted):
    out, result = fitted
    assert {path.name for path in out.iterdir()} == {
        "model.safetensors",
        "latents.csv",
        "edges.csv",
        "graph.graphml",
        "graph.dot",
        "report.html",
    }
    latents = pd.read_csv(out / "latents.csv")
    assert list(latents) == ["sequence", "tick", "who", "z0", "z1"]
    assert latents["tick"].tolist() == list(range(600))
    assert set(latents["who"]) == {"'=ann", "bo"}
    assert np.isfinite(latents[["z0", "z1"]]).all(axis=None)
    assert {"source", "target", "lag"} <= set(pd.read_csv(out / "edges.csv"))
    assert "z0" in result.stdout
    assert result.stderr.count("left out the text column(s) 'remark'") == 1


def test_transform_remembers_how_to_read(fitted, recording, tmp_path):
    result = run("transform", fitted[0] / "model.safetensors", recording, "-o", tmp_path / "z.csv")
    assert result.exit_code == 0, result.stderr
    expected = pd.read_csv(fitted[0] / "latents.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "z.csv"), expected, atol=1e-5)


def test_a_flag_clears_a_remembered_option(fitted, recording, tmp_path):
    pd.read_csv(recording).drop(columns="who").to_csv(tmp_path / "new.csv", index=False)
    words = ["transform", fitted[0], tmp_path / "new.csv", "-o", tmp_path / "z.csv"]
    refused = run(*words)
    assert refused.exit_code == 2
    assert "--domain '' clears it" in refused.stderr
    assert run(*words, "--domain", "").exit_code == 0
    assert "who" not in pd.read_csv(tmp_path / "z.csv")


def test_transform_refuses_a_foreign_model(recording, tmp_path):
    result = run("transform", recording, recording, "-o", tmp_path / "z.csv")
    assert result.exit_code == 2
    assert not list(tmp_path.iterdir())


def test_outputs_are_checked_before_anything_is_read(tmp_path):
    (tmp_path / "empty.csv").touch()
    (tmp_path / "edges.csv").write_text("mine")
    assert "--force" in run("fit", tmp_path / "empty.csv", "-o", tmp_path).stderr
    assert "Cannot write" in run("fit", tmp_path / "empty.csv", "-o", tmp_path / "edges.csv").stderr
    assert "also an input" in run("fit", tmp_path / "edges.csv", "-o", tmp_path, "--force").stderr
    assert (tmp_path / "edges.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--domain", "whom"], "no column 'whom', which --domain asks for"),
        (["--latents", "few"], "neither a whole number"),
        (["absent.csv"], "absent.csv does not exist"),
    ],
)
def test_bad_input_gives_status_2_and_leaves_nothing(recording, tmp_path, flags, message):
    result = run("fit", recording, "-o", tmp_path / "out", *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("function", ["read", "TDRL"])
def test_every_argument_has_a_flag(function):
    arguments = set(inspect.signature(getattr(uc, function)).parameters) - {"paths"}
    assert arguments <= {param.name for param in commands.commands["fit"].params}


def test_simulate_writes_data_and_truth(tmp_path):
    words = ["simulate", "trajectories", "-o", tmp_path, "--set", "n_sequences=6"]
    assert run(*words).exit_code == 0
    truth = uc.datasets.simulate("trajectories", random_state=0, n_sequences=6)
    side = {"sequence": "sequence", "domain": None if truth.data.domains is None else "domain"}
    np.testing.assert_allclose(uc.read(tmp_path, **side).values, truth.data.values, rtol=1e-6)
    latents = pd.read_csv(tmp_path / "truth" / "latents.csv").filter(regex=r"^z\d")
    np.testing.assert_allclose(latents, truth.latents, rtol=1e-6)
    assert len(pd.read_csv(tmp_path / "truth" / "edges.csv")) == truth.adjacency.sum()
    assert run(*words).exit_code == 2
    assert run(*words, "--force").exit_code == 0


def test_the_command_that_simulate_prints_runs(tmp_path):
    options = ["--set", "n_sequences=6", "--set", "n_latents=2"]
    printed = run("simulate", "trajectories", "-o", tmp_path / "my data", *options).stdout
    result = run(*shlex.split(printed)[1:], *QUICK)
    assert result.exit_code == 0, result.stderr
    assert (tmp_path / "my data" / "fit" / "model.safetensors").exists()


def test_simulate_sends_same_step_problems_to_suave(tmp_path):
    options = ("--set", "anchor=reference", "--set", "n_rows=20")
    printed = run("simulate", "trees", *options, "-o", tmp_path).stdout
    assert "--model suave --reference 0" in printed
    assert "--domain domain" in printed


def test_simulate_names_what_is_wrong(tmp_path):
    assert "'trajectories'" in run("simulate", "nonsense", "-o", tmp_path).stderr
    assert run("simulate", "trajectories", "-o", tmp_path, "--set", "colour=red").exit_code == 2


def test_demo_prints_the_recovery():
    result = run("demo", *QUICK)
    assert result.exit_code == 0, result.stderr
    assert "MCC" in result.stdout
    assert "graph F1" in result.stdout
