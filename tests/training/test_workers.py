"""Wherever restarts run, and however often they are stopped, the model is the same."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import jax
import joblib
import numpy as np
import pytest
from click.testing import CliRunner

import undercause as uc
from undercause.cli import commands
from undercause.training import programs, rounds
from undercause.training.progress import Progress, Stopped
from undercause.training.workers import Workers

SETTINGS = {"mixing": "linear", "n_restarts": 4, "max_steps": 2_000, "random_state": 0}
FLAGS = ["--latents", "3", "--mixing", "linear", "--restarts", "4", "--max-steps", "2000"]
JOBS = 4 + 4  # The restarts, and the halves of two splits.


def fit(data, **changes):
    return uc.TDRL(3, **SETTINGS | {"n_jobs": 1} | changes).fit(data)


@pytest.fixture(scope="module")
def x():
    options = {"n_latents": 3, "n_sequences": 1, "n_steps": 3_000, "mixing": "linear"}
    return uc.datasets.simulate(
        "trajectories", random_state=0, noise="laplace", **options
    ).data.values


@pytest.fixture(scope="module")
def local(x):
    return fit(x)


@pytest.fixture
def trained(monkeypatch):
    """The restarts that are trained in this process."""
    seen, packed = [], rounds.packed
    monkeypatch.setattr(rounds, "packed", lambda run: seen.append(run) or packed(run))
    return seen


def assert_same(model, other, x):
    np.testing.assert_allclose(model.transform(x), other.transform(x), atol=1e-6)
    np.testing.assert_allclose(model.history_["held_out"], other.history_["held_out"], atol=1e-6)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("mixing", ["linear", "auto"])
def test_two_cores_give_the_same_model(x, mixing):
    one, two = (fit(x, mixing=mixing, n_restarts=2, n_jobs=count) for count in (1, 2))
    assert_same(two, one, x)


def test_a_failure_stops_the_other_jobs():
    started, ended = [], threading.Event()

    def work(shared, job, tick):
        started.append(job)
        if job == 0:
            wait_for(lambda: 1 in started)
            raise MemoryError
        with suppress(Stopped):
            wait_for(lambda: tick(1))
        ended.set()

    with pytest.raises(MemoryError), Progress(False) as progress:
        Workers(0, 2, progress).run(work, range(9), 1, "")
    assert ended.wait(60) and len(started) <= 3


@pytest.mark.lengthy
def test_an_accelerators_batches_give_the_same_model(x, monkeypatch):
    """The batching, run on the CPU. It rounds differently, so the run is short."""
    alone, batches, run = fit(x, max_steps=100, mixing="auto"), [], programs.run

    def watched(model, arguments, batched=False):
        batches.append(len(arguments[0][0]) if batched else 1)
        return run(model, arguments, batched=batched)

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(programs, "run", watched)
    together = fit(x, max_steps=100, mixing="auto")
    assert sorted(batches[:3]) == [1, 1, 2]  # Two of the four restarts are of one family.
    np.testing.assert_allclose(together.history_["held_out"], alone.history_["held_out"], atol=1e-2)


def test_only_matching_restarts_are_reused(x, local, trained, tmp_path):
    with uc.resumable(tmp_path):
        fit(x)
        first, second, *_ = sorted(tmp_path.iterdir())
        first.unlink()
        second.write_bytes(second.read_bytes()[:999])
        trained.clear()
        assert_same(fit(x), local, x)
        assert len(trained) == 2

        fit(x, max_steps=100)
        for data, changes in [(x[1:], {}), (x, {"random_state": 1}), (x, {"max_steps": 101})]:
            trained.clear()
            fit(data, **{"max_steps": 100} | changes)
            assert len(trained) == JOBS


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_a_killed_command_goes_on_without_a_seed(x, trained, tmp_path):
    np.save(tmp_path / "x.npy", x)
    out = tmp_path / "out"
    words = ["fit", str(tmp_path / "x.npy"), "-o", str(out), *FLAGS]
    with subprocess.Popen([sys.executable, "-m", "undercause", *words]) as process:
        wait_for(lambda: any(out.glob(".restarts/*.npz")))
        process.kill()
    kept = len(list(out.glob(".restarts/*.npz")))
    result = CliRunner().invoke(commands, words, catch_exceptions=False)
    assert f"Went on from {kept} finished" in result.stderr
    assert len(trained) == JOBS - kept
    assert not (out / ".restarts").exists()
    model = uc.load(out / "model.safetensors")
    assert_same(model, fit(x, random_state=model.random_state), x)


@contextmanager
def dask_process(*words):
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", *words, *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.lengthy
def test_a_cluster_gives_the_same_model_though_a_worker_is_killed(x, local, trained, tmp_path):
    distributed = pytest.importorskip("distributed")
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    with ExitStack() as stack:
        stack.enter_context(dask_process("scheduler", "--port", str(port)))
        for _ in range(2):
            stack.enter_context(dask_process("worker", address, "--no-nanny", "--nthreads", "1"))
        client = stack.enter_context(distributed.Client(address, timeout=120))
        client.wait_for_workers(2, timeout=120)
        pids, submit, sent, killed = client.run(os.getpid), client.submit, [], []

        def submit_and_kill(task, *arguments, **options):
            """Once all restarts are under way, kill the worker that holds the data."""
            sent.append(future := submit(task, *arguments, **options))
            if len(sent) == 5:
                distributed.wait(sent[0])
                wait_for(lambda: any(client.processing().values()))
                killed.append(client.who_has([sent[0]])[sent[0].key][0])
                os.kill(pids[killed[0]], signal.SIGKILL)
            return future

        client.submit = submit_and_kill
        with joblib.parallel_config(backend="dask"):
            assert_same(fit(x, n_jobs=-1), local, x)
        assert len(sent) == 2 + JOBS  # The data once for the restarts, and once for the halves.
        assert set(client.nthreads()) == set(pids) - set(killed)

        np.save(tmp_path / "x.npy", x)
        words = ["fit", str(tmp_path / "x.npy"), "-o", str(tmp_path / "out"), "--seed", "0", *FLAGS]
        result = CliRunner().invoke(commands, [*words, "--scheduler", address])
        assert result.exit_code == 0, result.output
        assert_same(uc.load(tmp_path / "out" / "model.safetensors"), local, x)
    assert not trained


def test_a_scheduler_that_is_not_there_is_named(x, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(sys.modules["undercause.cli.fit"], "CONNECT_SECONDS", 0.2)
    np.save(tmp_path / "x.npy", x)
    words = ["fit", str(tmp_path / "x.npy"), "-o", str(tmp_path / "out")]
    result = CliRunner().invoke(commands, [*words, "--scheduler", f"127.0.0.1:{free_port()}"])
    assert result.exit_code == 2
    assert "No Dask scheduler answers" in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_to_spawn(x, tdrl):
    def child():
        with pytest.raises(uc.FitError, match="spawn"):
            fit(x)
        with pytest.raises(uc.FitError, match="spawn"):
            tdrl.adapt(x[:100], domain="new")

    (process := multiprocessing.get_context("fork").Process(target=child, daemon=True)).start()
    process.join(30)
    process.kill()
    assert process.exitcode == 0


def test_a_clusters_workers_inherit_what_was_set_in_jax():
    code = """
import distributed, jax, joblib
from undercause.training.progress import Progress
from undercause.training.workers import Workers

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_default_matmul_precision", "float32")
work = lambda *_: (jax.config.jax_platforms, jax.config.jax_default_matmul_precision)
with distributed.Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
    with joblib.parallel_config(backend="dask"):
        print(set(Workers(0, 2, Progress(False)).run(work, [1, 2], 1, "")))
"""
    pytest.importorskip("distributed")
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120
    )
    assert result.stdout == "{('cpu', 'float32')}\n", result.stderr


@pytest.mark.lengthy
def test_the_users_strict_settings_change_nothing(x, cells):
    def both():
        suave = uc.SuaVE(2, mixing="linear", random_state=0, n_jobs=1)
        suave.fit(cells.data.values[:3_600, :2], domains=cells.data.domains[:3_600])
        return fit(x, lags=3, max_steps=20).transform(x), suave.weights_

    with (
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
        jax.transfer_guard("disallow"),
        jax.enable_x64(),
    ):
        strict = both()
    for ours, theirs in zip(strict, both(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_cluster_runs_no_more_than_n_jobs_at_once():
    distributed = pytest.importorskip("distributed")

    def work(shared, job, tick):
        start = time.monotonic()
        time.sleep(0.3)
        return start, time.monotonic()

    options = {"processes": False, "threads_per_worker": 6, "dashboard_address": None}
    with distributed.Client(n_workers=1, **options), joblib.parallel_config(backend="dask"):
        for n_jobs, most in ((2, 2), (-1, 6)):
            spans = Workers(0, n_jobs, Progress(False)).run(work, range(6), 1, "")
            assert max(sum(a <= start < b for a, b in spans) for start, _ in spans) == most


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.lengthy
def test_a_lost_scheduler_gets_a_plain_message(x, tmp_path):
    pytest.importorskip("distributed")
    np.save(tmp_path / "x.npy", x)
    words = ["fit", tmp_path / "x.npy", "-o", tmp_path / "out", "--verbose", *FLAGS]
    with dask_process("scheduler", "--port", str(port := free_port())) as scheduler:
        command = [sys.executable, "-m", "undercause", *words, "--scheduler", f"127.0.0.1:{port}"]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
            seen = b""
            while b"training" not in seen:
                seen += (more := process.stderr.read1())
                assert more, seen.decode()
            scheduler.kill()
            seen += process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert b"error: Lost the Dask scheduler" in seen
    assert b"Traceback" not in seen


def test_the_bar_moves_while_workers_are_still_training():
    heard, both = [], threading.Barrier(2, timeout=60)

    def work(shared, job, tick):
        tick(1_000)
        both.wait()
        return {"heard": sum(heard)}

    with Progress(False) as progress:
        progress.tick = heard.append
        assert Workers(0, 2, progress).run(work, [0, 1], 2_000, "") == [{"heard": 2_000}] * 2
