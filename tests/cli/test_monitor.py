import io
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from undercause.cli import commands
from undercause.readers import live


def run(*arguments, text=None):
    return CliRunner().invoke(commands, ["monitor", *map(str, arguments)], input=text)


@pytest.fixture
def model(tdrl, tmp_path):
    tdrl.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.fixture
def frame(system):
    frame = pd.DataFrame(system.data.values[:250].round(4), columns=["x0", "x1", "x2"])
    frame.loc[150:, "x1"] += 20
    return frame.set_index(pd.date_range("2024-01-01", periods=250, freq="h", name="time"))


FORMS = {
    "plain": lambda frame: frame.to_csv(),
    "european": lambda frame: frame.to_csv(sep=";", decimal=",", lineterminator="\r\n"),
    "marked": lambda frame: "\ufeff" + frame.iloc[:, ::-1].to_csv(sep="\t", lineterminator="\r"),
    "quoted": lambda frame: "# a remark\n" + frame.assign(note="a, b").to_csv(quoting=1).strip(),
    "bare": lambda frame: frame.to_csv(sep=" ", header=False, index=False),
    "repeated header": lambda frame: frame[:99].to_csv() + "\n" + frame[99:].to_csv(),
}


@pytest.mark.parametrize("form", FORMS)
def test_standard_input_gives_the_events_of_the_library(
    model, tdrl, frame, tmp_path, form, monkeypatch
):
    monkeypatch.setattr(live, "BYTES", 700)
    (monitor := tdrl.monitor()).update(frame)
    result = run(model, "-", "-o", tmp_path / "events.csv", text=FORMS[form](frame).encode())
    found, expected = pd.read_csv(tmp_path / "events.csv"), monitor.events()
    assert "Alarm since row 150" in result.stdout
    assert found["first"].tolist() == expected["first"].tolist()
    numbers = ["start", "end", "peak", "share_x1"]
    np.testing.assert_allclose(found[numbers], expected[numbers], atol=1e-9)


def test_a_file_gives_events_with_their_times(model, frame, tmp_path):
    frame.to_csv(tmp_path / "run.csv")
    result = run(model, tmp_path / "run.csv", "-o", tmp_path / "events.csv")
    assert "from row 150 (2024-01-07 06:00:00) to row 249" in result.stdout
    assert pd.read_csv(tmp_path / "events.csv")["start_time"].iloc[-1] == "2024-01-07 06:00:00"
    assert "--force" in run(model, tmp_path / "run.csv", "-o", tmp_path / "events.csv").stderr


def test_a_glitch_is_noted_and_the_monitor_goes_on(model, frame):
    lines = frame.to_csv().splitlines()
    lines[20], lines[30] = lines[20][:25], "2024-01-02,0.1,oops,0.1"
    result = run(model, "-", text="\n".join(lines))
    assert "lines without 4 cells" in result.stderr
    assert "'x1' that are no numbers" in result.stderr
    assert "row 150" in result.stdout


def test_a_stream_that_cannot_be_read_says_why(model, frame, tmp_path):
    result = run(model, "-", "-o", tmp_path / "e.csv", text=frame.drop(columns="x2").to_csv())
    assert "lacks the column(s) 'x2'" in result.stderr
    assert not (tmp_path / "e.csv").exists()
    assert "--highpass needs the whole" in run(model, "-", "--highpass", 1, text="").stderr
    assert run(model, "-", "-o", tmp_path / "none.csv", text="").exit_code == 0
    assert pd.read_csv(tmp_path / "none.csv").empty


def test_lines_are_whole_however_the_bytes_arrive(monkeypatch):
    monkeypatch.setattr(live, "BYTES", 3)
    lines = [line for own in live.arriving_lines(io.BytesIO(b"a,b\r\n1,22\n3,4")) for line in own]
    assert list(filter(None, lines)) == [b"a,b", b"1,22", b"3,4"]


@pytest.mark.slow
def test_an_alarm_is_told_while_the_pipe_is_open_and_kept_after_an_interrupt(
    model, frame, tmp_path
):
    code = (  # A background job inherits that interrupts are ignored.
        "import signal, undercause.cli; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "undercause.cli.main()"
    )
    command = [sys.executable, "-c", code, "monitor", model, "-", "-o", tmp_path / "e.csv"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        process.stdin.write(frame[140:160].to_csv())
        process.stdin.flush()
        assert any(line.startswith("Alarm since row 10") for line in process.stdout)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert pd.read_csv(tmp_path / "e.csv")["end"].iloc[-1] == 19
