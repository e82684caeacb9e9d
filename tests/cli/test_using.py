import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import undercause as uc
from undercause.cli import commands
from undercause.data import mapped


def run(*arguments):
    return CliRunner().invoke(commands, [str(argument) for argument in arguments])


@pytest.fixture
def files(system, tdrl, tmp_path):
    tdrl.save(tmp_path / "model.safetensors")
    frame = pd.DataFrame(system.data.values[:250], columns=["x0", "x1", "x2"])
    frame.insert(0, "time", pd.date_range("2024-01-01", periods=250, freq="h"))
    frame.to_csv(tmp_path / "run.csv", index=False)
    return tmp_path / "model.safetensors", tmp_path / "run.csv"


def test_transform_writes_an_array_if_the_name_asks_for_one(files, system, tdrl, tmp_path):
    assert run("transform", *files, "-o", tmp_path / "z.npy").exit_code == 0
    np.testing.assert_allclose(np.load(tmp_path / "z.npy"), tdrl.transform(system.data)[:250])


def test_score_writes_surprise_beside_the_time(files, system, tdrl, tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "CHUNK_CELLS", 200)
    result = run("score", *files, "-o", tmp_path / "out.csv")
    assert "of 248 scored rows raise an alarm" in result.stdout
    table = pd.read_csv(tmp_path / "out.csv")
    assert {"time", "alarm", "latent", "channels"} <= set(table)
    np.testing.assert_allclose(table["surprise"], -tdrl.score_samples(system.data.values[:250]))


def test_forecast_continues_the_clock(files, system, tdrl, tmp_path):
    assert (
        run("forecast", *files, "--steps", 4, "--do", "z1=1.5", "-o", tmp_path / "f").exit_code == 0
    )
    table = pd.read_csv(tmp_path / "f")
    expected = tdrl.forecast(system.data.values[:250], 4, do={"z1": 1.5}, random_state=0)
    np.testing.assert_allclose(table[["x0", "x1", "x2"]], expected.mean)
    assert table["time"][0] == "2024-01-11 10:00:00"
    assert (table["x0_q05"] < table["x0_q95"]).all()
    assert run("forecast", *files, "--steps", 4, "--do", "z1", "-o", tmp_path / "g").exit_code == 2


def test_adapt_saves_a_model_that_knows_the_domain(files, tmp_path):
    assert run("adapt", *files, "--as-domain", "june", "-o", tmp_path / "new").exit_code == 0
    assert uc.load(tmp_path / "new").domains_ == ["training", "june"]
    result = run("score", tmp_path / "new", files[1], "--as-domain", "may", "-o", tmp_path / "s")
    assert "does not know the domain(s) 'may'" in result.stderr


@pytest.mark.lengthy
def test_fit_takes_suave_and_its_reference(tmp_path):
    truth = uc.datasets.simulate("trees", random_state=0, mixing="linear", anchor="reference")
    frame = pd.DataFrame(truth.data.values, columns=["a", "b", "c"]).assign(dish=truth.data.domains)
    frame.to_csv(tmp_path / "cells.csv", index=False)
    common = ("fit", tmp_path / "cells.csv", "--model", "suave", "--domain", "dish", "-o", tmp_path)
    assert "--lags does not apply" in run(*common, "--lags", 3).stderr
    result = run(*common, "--reference", 0, "--mixing", "linear", "--seed", 0)
    assert result.stdout.startswith("Verdict: Every latent is identified (3 of 3)")
    assert pd.read_csv(tmp_path / "edges.csv")["lag"].tolist() == [0, 0]


@pytest.mark.parametrize("name", ["x.edf", "x.XLSX", "x.parquet", "x.mat.gz", "x.pdf", "x.mp4"])
@pytest.mark.parametrize("command", ["transform", "score", "report", "forecast --steps 2"])
def test_a_name_that_promises_another_format_is_refused(files, tmp_path, command, name):
    result = run(*command.split(), *files, "-o", tmp_path / name)
    assert (result.exit_code, (tmp_path / name).exists()) == (2, False)
    assert "End the name in" in result.stderr


def test_a_tsv_name_gets_tabs(files, tmp_path):
    assert run("transform", *files, "-o", tmp_path / "z.tsv.gz").exit_code == 0
    assert pd.read_table(tmp_path / "z.tsv.gz").columns[-3:].tolist() == ["z0", "z1", "z2"]


def test_a_monthly_forecast_lands_on_the_first_of_each_month(files, tmp_path):
    months = pd.date_range(end="2025-01-01", periods=250, freq="MS")
    pd.read_csv(files[1]).assign(time=months).to_csv(files[1], index=False)
    assert run("forecast", *files, "--steps", 2, "-o", tmp_path / "f.csv").exit_code == 0
    assert pd.read_csv(tmp_path / "f.csv")["time"].tolist() == ["2025-02-01", "2025-03-01"]


def test_a_full_disk_names_the_file(files, tdrl, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_csv", full)
    monkeypatch.setattr("os.fsync", full)
    for command, name in (("transform", "z.csv"), ("score", "s.csv"), ("report", "r.html")):
        result = run(command, *files, "-o", tmp_path / name)
        assert f"error: {tmp_path / name}: No space left" in result.stderr
    with pytest.raises(OSError, match=r"No space.*mine\.safetensors"):
        tdrl.save(tmp_path / "mine.safetensors")
