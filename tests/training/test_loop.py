import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import undercause as uc
from undercause.methods.tdrl import fallback
from undercause.training import rounds
from undercause.training.settings import FitSettings


@pytest.fixture
def compilations():
    events = []

    def listen(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


def test_restarts_and_lengths_share_their_compilations(compilations, monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(fallback, "_passes", lambda search: True)
    settings = {"lags": 5, "max_steps": 50, "same_step": False}  # A shape of this test's own.
    uc.TDRL(2, n_restarts=3, **settings).fit([rng.normal(size=(n, 2)) for n in (90, 131, 207)])
    assert len(compilations) == 2 + 1  # The first two families of encoders, and the refit.
    model = uc.TDRL(2, n_restarts=5, **settings).fit([rng.normal(size=(n, 2)) for n in (333, 71)])
    for rows in (9, 10, 5000):
        model.score(rng.normal(size=(rows, 2)))
    assert len(compilations) == 3 + 1


def test_a_linear_fit_compiles_nothing(compilations, plant):
    model = uc.TDRL(3, lags=3, mixing="linear").fit(plant.data)
    model.adapt(plant.data.select(domains="east"), domain="new").score(plant.data)
    assert compilations == []


def poison(monkeypatch, which):
    """Give the first `which` restarts a singular start, whose log-determinant is not finite."""
    new_flow, started = rounds.new_flow, []

    def singular(family, n, rng):
        started.append(family)
        flow = new_flow(family, n, rng)
        return type(flow)(
            flow.layers, type(flow.unmixing)(flow.unmixing.matrix * (len(started) > which))
        )

    monkeypatch.setattr(rounds, "new_flow", singular)
    return uc.TDRL(3, n_restarts=3, max_steps=100, n_jobs=1, random_state=0)


def test_a_diverged_restart_is_dropped_with_a_note(system, monkeypatch):
    monkeypatch.setattr(fallback, "_passes", lambda search: True)  # So short a fit would not.
    with pytest.warns(uc.FitWarning, match="Restart 0 .* diverged"):
        model = poison(monkeypatch, 1).fit(system.data)
    assert sorted(model.restarts_.index) == [1, 2]
    assert "diverged" in model.summary()
    assert np.isfinite(model.transform(system.data)).all()


def test_the_error_says_when_all_restarts_diverge(system, monkeypatch):
    with pytest.raises(uc.FitError, match="All 3 restarts diverged"):
        poison(monkeypatch, 3).fit(system.data)


def test_ctrl_c_stops_a_fit_and_its_threads():
    code = """
import time, numpy as np, undercause as uc
try:
    uc.TDRL(2, max_steps=10**7, verbose=True).fit(np.random.rand(999, 2))
except KeyboardInterrupt:
    time.sleep(1)
    before = time.process_time()
    time.sleep(1)
    print(time.process_time() - before)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        seen = b""
        while b"00/30000000" not in seen:
            seen += (more := process.stderr.read1())
            assert more, seen.decode()
        process.send_signal(signal.SIGINT)
        start = time.monotonic()
        busy = float(process.communicate(timeout=60)[0])
    assert time.monotonic() - start < 10
    assert process.returncode == 0
    assert busy < 0.2


@pytest.mark.parametrize("seed", [0, 7, 2**40])
def test_a_fits_streams_differ_from_each_other_and_from_a_simulators(seed):
    ours = [FitSettings(seed=seed).rng(*purpose) for purpose in [(), (0,), (0, 0), (1,), (1, 0)]]
    theirs = [np.random.default_rng(seed), *np.random.default_rng(seed).spawn(2)]
    assert len({rng.random() for rng in ours + theirs}) == len(ours + theirs)
