import os
import signal
import subprocess
import sys
import warnings

import click
import pandas as pd
import pytest
from click.testing import CliRunner

from undercause import DataWarning, FitError, InputError
from undercause.cli import commands
from undercause.cli.console import Commands
from undercause.cli.outputs import staged
from undercause.cli.process import use_compilation_cache
from undercause.cli.tables import write_csv


@pytest.mark.parametrize("command", [[], *([name] for name in commands.commands)])
def test_help_imports_nothing_heavy(command):
    words = [sys.executable, "-X", "importtime", "-m", "undercause", *command, "--help"]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Usage: undercause" in result.stdout
    assert "click" in imported
    assert not imported & {"jax", "sklearn", "pandas", "numpy"}


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("Set n_latents=3, or exclude=."), 2, "Set --latents 3, or --exclude."),
        (PermissionError(13, "Permission denied", "a.csv"), 2, "a.csv: Permission denied."),
        (FitError("Every restart diverged."), 1, "Every restart diverged."),
    ],
)
def test_errors_and_warnings_become_plain_lines(error, status, message):
    def fail(**_):
        warnings.warn("Take care.", DataWarning, stacklevel=1)
        raise error

    group = Commands(
        commands=[click.Command("fit", callback=fail, params=commands.commands["fit"].params)]
    )
    result = CliRunner().invoke(group, ["fit", "a.csv", "-o", "out"], catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (status, f"note: Take care.\nerror: {message}\n")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize(
    "work",
    ["time.sleep(60)", "hashlib.pbkdf2_hmac('sha256', b'', b'', 10**9)"],
    ids=["in Python", "in native code"],
)
def test_ctrl_c_stops_at_once(work):
    code = f"""
import hashlib, signal, time
from undercause.cli import commands, main

@commands.command()
def busy():
    print(flush=True)
    {work}

signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs inherit "ignore".
main()
"""
    words = [sys.executable, "-c", code, "busy"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(timeout=0.2)
            process.send_signal(signal.SIGINT)
            _, stderr = process.communicate(timeout=10)
        finally:
            process.kill()
    assert (process.returncode, stderr.strip()) == (130, b"Interrupted.")


def test_the_cache_goes_where_it_can(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    monkeypatch.setattr(sys, "platform", "linux")
    use_compilation_cache()
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path / "undercause" / "jax")
    assert os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] == "0"

    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path / "mine")
    use_compilation_cache()
    assert (tmp_path / "mine").is_dir()

    (tmp_path / "file").touch()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(tmp_path / "file" / "below")
    use_compilation_cache()
    assert os.environ["JAX_ENABLE_COMPILATION_CACHE"] == "false"


def test_a_failed_write_keeps_the_old_results(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), staged(tmp_path, force=True) as folder:
        (folder / "a").write_text("new")
        raise OSError("The disk is full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_names_cannot_become_formulas_but_numbers_stay_numbers(tmp_path):
    write_csv(pd.DataFrame({"=a": ["+x", "@y", "z"], "b": [-1, 2, 3]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "'=a,b\n'+x,-1\n'@y,2\nz,3\n"
