"""Every benchmark runs here in small, so that none can rot. The figures mean nothing."""

import json
import os
import pickle
import re
import sys
from functools import partial, partialmethod
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter

import undercause as uc
from benchmarks import __main__ as command
from benchmarks import (
    forecasts,
    imperfect,
    mixed_recordings,
    networks,
    noisy,
    priors,
    recordings,
    regimes,
    runner,
    trust,
    trust_problems,
    use,
)
from benchmarks.peers import sobi
from benchmarks.problems import PROBLEMS
from benchmarks.speed import peers, races
from undercause.methods.tdrl import edges

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small")]

QUICK = {"max_steps": 1, "n_restarts": 1, "mixing": "linear"}
# The most that a simulator is asked for.
SIZES = {
    "fixed": {"n_windows": 300, "n_latents": 6},  # As in trajectories, to share their programs.
    "changing": {"n_windows": 300},
    "modular": {"n_windows": 300},
    "trajectories": {"n_sequences": 4},
    "trees": {"n_rows": 40, "n_domains": 9},
    "blob": {"n_sequences": 4, "n_steps": 100, "n_pixels": 16},
    "cartpole": {"n_frames": 80, "n_pixels": 16},
}

SHARE, SIGNED, POSITIVE, ANY = (0, 1), (-1, 1), (1e-9, np.inf), (-np.inf, np.inf)
COUNT, AT_MOST_ONE = (0, np.inf), (-np.inf, 1)
TIMED = {"seconds": POSITIVE}
FRAMES = TIMED | {"mcc worst_latent": SHARE, "identified": (0, 3), "rebuilt": AT_MOST_ONE}
MIXED = TIMED | {"mpc fastica_mpc": SHARE, "skeleton_shd": COUNT, "empty_graph_shd": POSITIVE}
FORECASTS = TIMED | {
    "ratio_1 ratio_12 ratio_30 mse var_mse": POSITIVE,
    "coverage coverage_1 coverage_12 coverage_30": SHARE,
}
PLANT = TIMED | {
    " ".join(
        f"{who}_{k}" for who in ("detected", "mahalanobis") for k in (1, 4, 10, 11, 16, 19)
    ): SHARE,
    "detected alarmed": (0.97, 1),
    "mahalanobis": (0.9, 0.97),
    "false_alarms": (0, 0.03),
    "rank_1 rank_4": (1, 3),
    "row_ms": POSITIVE,
}

# One problem for each function behind PROBLEMS, with the range of each of its figures.
SIMULATED = {
    "trajectories-paper-scaled": TIMED | {"mcc worst_latent graph_f1": SHARE, "restarts": (1, 2)},
    "trees-reference-paper-2": TIMED | {"mpc worst_latent": SHARE, "shd": (0, 2)},
    "same-step": TIMED
    | {"mcc fastica_mcc pair_f1": SHARE, "right_and_sure wrongly_oriented": COUNT},
    "missing": TIMED | {"mcc ceiling row_mcc fastica_mcc pair_f1": SHARE, "filled_rmse": POSITIVE},
    "wild": {"mcc clean_mcc": SHARE, "all_named": (1, 1)},
    "noisy-trees": TIMED | {"mpc ceiling fastica_mpc": SHARE, "shd": COUNT},
    "scale-noisy": {"fit_seconds_400x8 smooth_seconds_400x8 smooth_mb_400x8": POSITIVE},
    "regimes": TIMED | {"score hmm": SIGNED, "mcc accuracy": SHARE, "pairs_false": (0, 10)},
    "interventions-skewed": TIMED | {"mpc fastica_mpc ranked_first": SHARE, "shd": COUNT},
    "like-people": {"level noise mechanism": (0, 0.35), "coverage welch": SHARE},
    "priors-even-paper-10": {"mpc without_orthogonality without_flat_top": SHARE},
    "one-regime": TIMED | {"regimes": (1, 12)},
    "scale-regimes": {"fit_1000 predict_2000 predict_mb_2000": POSITIVE},
    "null-400": {"edges held_out_losses": (0, 0.2)},
    "edge-strengths": TIMED | {"found_0.025 found_0.5 false_pairs": SHARE},
    "blob": FRAMES,
    "cartpole-gravity": FRAMES
    | {"rank_correlation in_order_15 in_order_55": SHARE, "pole_contrast placed_15 placed_55": ANY},
    "convolutional-elbo": FRAMES | {"identified": (0, 8)},
    "scale-memory": {
        "read_seconds fit_seconds transform_seconds own_peak_mb file_mb": POSITIVE,
        "mcc": SHARE,
    },
    "scale-rows": {"seconds_1000 seconds_1100 worst_ratio": POSITIVE, "mcc_1000 mcc_1100": SHARE},
    "scale-channels": {"seconds_narrow seconds_wide": POSITIVE, "mcc_narrow mcc_wide": SHARE},
    "scale-cores": {"one_core two_cores ratio": POSITIVE},
    "scale-latents": {"mcc_8 mcc_32": SHARE, "seconds_8 seconds_32 ratio": POSITIVE},
    "use-intervals-effects": TIMED | {"coverage_90": SHARE, "effect_correlation": SIGNED},
    "faults-paper": TIMED | {"false_alarms named_noise earliest_sensor alarmed_offset": SHARE},
    "advice-one-lag-linear": TIMED | {"sound_before advised sound_after": SHARE},
    "use-adaptation": TIMED | {"gap gap_closed": ANY},
}
REAL = {
    "light-tunnel": TIMED | {"score reliability fastica picard sobi": SHARE},
    "linear-speed": TIMED | {"picard_seconds ratio": POSITIVE},
    "mocap6": TIMED | {"score hmm reliability": SIGNED, "regimes": (12, 12)},
    "tunnel-experiment": TIMED
    | {
        "score supervised": (0.757, 1),
        "gains_noted gains_flagged": (2, 2),
        "others_flagged": (0, 0),
    },
    "sachs-targets": TIMED | {"first first_of_channels shift_first": (2, 6)},
    "danube": TIMED | {"score partial reversed": SHARE},
    "feedback-1-together": TIMED
    | {"score pcmci partial reversed": SHARE, "pcmci_seconds": POSITIVE},
    "fmri": MIXED,
    "sachs": MIXED,
    "walking-likelihood": TIMED | {"ridge_var 3_latents 8_latents": ANY},
    "walking-agreement": TIMED | {"trials_1_to_8 all_trials": SHARE},
    "verdicts-walking": TIMED | {"identified partial unidentified": (0, 8)},
    "forecast-walking": FORECASTS | {"worst_12 worst_30 least_coverage most_coverage": SHARE},
    "forecast-transformer": FORECASTS,
    "faults-pump": TIMED
    | {"auc": (0.8, 1), "autoregression mahalanobis alarmed": SHARE, "false_alarms": (0, 0.15)},
    "faults-plant": PLANT,
}
ARGUMENTS = {
    "scale-memory": {"n_rows": 1_000} | QUICK,  # It fits in a process that no patch reaches.
    "scale-regimes": {"sizes": (4,)},
    "like-people": {"draws": 4},
    "null-400": {"fits": 2},
    "noisy-trees": {"n_latents": 2},
    "scale-noisy": {"sizes": ((4, 8),)},
    "scale-channels": {"widths": (8, 20)},
    "scale-rows": {"sizes": (1_000, 1_100)},
}
OTHER_SIZES = {
    "use-intervals-effects": {"trajectories": {}},  # It counts on its own.
    "use-adaptation": {"trajectories": {"n_sequences": 60, "n_steps": 40}},
}
LINUX_ONLY = ("scale-memory", "scale-cores")


@pytest.fixture
def small(monkeypatch):
    """Shrink the simulators and cut every fit short. Gives the sizes, for a test to change."""
    sizes, simulate = dict(SIZES), uc.datasets.simulate

    def shrunk(name, **options):
        capped = {key: min(most, options.get(key, most)) for key, most in sizes[name].items()}
        return simulate(name, **options | capped)

    def two_signals(truth, reference, seed, recover=mixed_recordings._recover):
        """SuaVE's search for an unmixing takes no fewer steps for `max_steps`."""
        pair = uc.Data(truth.values[:, :2], sequences=truth.sequences, domains=truth.domains)
        return recover(pair, reference[:2, :2], seed)

    monkeypatch.setattr(uc.datasets, "simulate", shrunk)
    monkeypatch.setattr(mixed_recordings, "_recover", two_signals)
    for estimator in (uc.TDRL, uc.SuaVE):

        def fit(self, *arguments, whole=estimator.fit, **side):
            n = 3 if self.n_latents == "auto" else self.n_latents
            quick = {"n_latents": n} | QUICK if self.mixing != "none" else {}
            return whole(self.set_params(n_jobs=1, **quick), *arguments, **side)

        monkeypatch.setattr(estimator, "fit", fit)
    for module in (imperfect, noisy):
        monkeypatch.setattr(
            module,
            "base_process",
            lambda rng, *_, whole=module.base_process, **more: whole(rng, 4, 100, **more),
        )
    for name, simulator in regimes.SIMULATORS.items():
        monkeypatch.setitem(
            regimes.SIMULATORS, name, partial(simulator, sequences={"nctrl": 200}.get(name, 4))
        )
    monkeypatch.setattr(networks, "RUNS", 2)
    monkeypatch.setattr(edges, "MEASURED_ROWS", 2_000)
    monkeypatch.setattr(recordings, "TIMED_ROWS", 1_000)
    monkeypatch.setattr(use, "ORIGINS", 2)
    for name, value in {"MONTH": 40, "LOOK_BACK": 50, "PAIRS": ((9, 11),), "STRIDE": 40}.items():
        monkeypatch.setattr(forecasts, name, value)
    monkeypatch.setattr(uc.TDRL, "forecast", partialmethod(uc.TDRL.forecast, n_samples=10))
    monkeypatch.setattr(peers, "CEBRA_ITERATIONS", 20)
    # Benchmarks have a process to themselves. These settings would outlast a test.
    monkeypatch.setattr(os, "sched_setaffinity", lambda *_: None, raising=False)
    caching = jax.config.jax_enable_compilation_cache
    yield sizes
    jax.config.update("jax_enable_compilation_cache", caching)


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """Where results go."""
    for module in (runner, trust):
        monkeypatch.setattr(module, "RESULTS", tmp_path)
    return tmp_path


@pytest.fixture
def run(monkeypatch, folder):
    """Run a command, with its measurements in this process, where they are small."""

    def process(target, args):
        copied = pickle.loads(pickle.dumps(args))  # As they must reach a real process.
        return SimpleNamespace(start=lambda: target(*copied), join=lambda: None, exitcode=0)

    context = SimpleNamespace(Process=process)
    monkeypatch.setattr(runner, "multiprocessing", SimpleNamespace(get_context=lambda _: context))

    def run(main, *words, status=0):
        with mock.patch.dict(os.environ):
            result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout

    return run


def assert_within(figures, ranges):
    for names, (low, high) in ranges.items():
        for name in names.split():
            assert np.isfinite(figures[name]) and low <= figures[name] <= high, (name, figures)


def marked(names):
    lengthy = ("priors-even-paper-10", "one-regime", "scale-regimes", "mocap6")
    lengthy += ("faults-pump", "forecast-transformer", "sachs-targets", "tunnel-experiment")
    lengthy += (
        "fmri",
        "sachs",
        "danube",
        "linear-speed",
        "walking-agreement",
        "walking-likelihood",
    )
    lengthy += ("convolutional-elbo", "scale-latents", "scale-memory")
    return [pytest.param(name, marks=[pytest.mark.lengthy] * (name in lengthy)) for name in names]


def function_of(name):
    return getattr(PROBLEMS[name], "func", PROBLEMS[name])


def test_every_function_behind_a_problem_is_run_here():
    covered = {function_of(name) for name in SIMULATED | REAL}
    assert [name for name in PROBLEMS if function_of(name) not in covered] == []


@pytest.mark.parametrize("name", marked(SIMULATED))
def test_a_simulated_problem_gives_its_figures(name, small, monkeypatch):
    if (
        name == "convolutional-elbo"
    ):  # The paper's convolutions take a minute however few the frames.
        monkeypatch.setitem(QUICK, "method", "likelihood")
    if name in LINUX_ONLY and sys.platform != "linux":
        pytest.skip("reads /proc, which only Linux has")
    small |= OTHER_SIZES.get(name, {})
    assert_within(PROBLEMS[name](0, **ARGUMENTS.get(name, {})), SIMULATED[name])


@pytest.mark.parametrize("name", marked(REAL))
def test_a_real_problem_gives_its_figures(name, real_data):
    if name.startswith("feedback"):
        pytest.importorskip("tigramite", reason="needs a peer: pip install tigramite")
    assert_within(PROBLEMS[name](0), REAL[name])


class Reached(Exception):
    pass


@pytest.mark.parametrize("name", [name for name in PROBLEMS if name not in SIMULATED | REAL])
def test_each_other_variant_gets_as_far_as_its_fit(name, monkeypatch, request):
    if function_of(name) in map(function_of, REAL):
        request.getfixturevalue("real_data")

    def fit(self, data):
        raise Reached(data)

    for estimator in (uc.TDRL, uc.SuaVE):
        monkeypatch.setattr(estimator, "fit", fit)
    monkeypatch.setattr(priors, "filled", lambda prepared, *_: fit(None, prepared.data))
    with pytest.raises(Reached) as stop:
        PROBLEMS[name](0)
    assert np.prod(stop.value.args[0].shape[:-1]) >= 100


def test_the_command_prints_a_table_and_resumes(run, folder):
    name = "trees-reference-paper-2"
    header, *_, row = run(command.main, "trees-ref*-paper-2", "--seeds", 1).splitlines()
    assert header.split() == ["mpc", "worst_latent", "shd", "seconds", "peak_mb"]
    saved = json.loads((path := folder / f"{name}.400.json").read_text())
    assert row.split()[:2] == [name, f"{saved['mpc']:.4f}"]
    path.write_text(json.dumps(saved | {"mpc": 0.1234}))
    assert "0.1234" in run(command.main, name, "--seeds", 1, "--each")
    assert "0.1234" not in run(command.main, name, "--seeds", 1, "--fresh")
    run(command.main, "no-such-problem", status=2)


def test_sobi_separates_gaussian_rhythms():
    rng = np.random.default_rng(0)
    z = np.column_stack([lfilter([1], [1, a, 0.9], rng.normal(size=4_000)) for a in (-1.7, -1, 0)])
    assert uc.metrics.mcc(z, sobi(z @ rng.normal(size=(3, 3)), 3, 0)) > 0.99


def test_a_problem_is_measured_in_a_process_of_its_own(folder, monkeypatch):
    monkeypatch.setenv("UNDERCAUSE_RESULTS", str(folder))
    problem = partial(dict.get, {7: {"mcc": 0.5}})
    (figures,) = runner.results("given", problem, [7], fresh=False)
    assert_within(figures, {"mcc": (0.5, 0.5), "peak_mb": POSITIVE})
    with pytest.raises(SystemExit, match="given failed"):
        runner.results("given", problem, [8], fresh=False)


@pytest.mark.parametrize("kind", dict.fromkeys(trust_problems.KINDS))
def test_trust_draws_each_kind(kind, small, request):
    small |= {"trajectories": {"n_sequences": 8}, "trees": {"n_rows": 40}}
    if kind.startswith("fmri"):
        request.getfixturevalue("real_data")
    problem = trust_problems.draw(trust_problems.KINDS.index(kind))
    assert problem.kind == kind
    assert problem.latents.shape == (len(problem.data), problem.estimator.n_latents)
    assert np.isfinite(problem.data.values).all()


@pytest.mark.lengthy
def test_trust_compares_the_diagnosis_with_the_truth(run, folder):
    first = 2746  # Few latents, and a well-posed problem for each estimator.
    page = run(trust.main, "--seeds", 3, "--first-seed", first)
    saved = [json.loads((folder / f"trust.{first + k}.json").read_text()) for k in range(3)]
    assert [problem["kind"] for problem in saved] == ["no edges", "constant weights", "reference"]
    shares = {
        name: (int(count), int(total))
        for name, count, total in re.findall(r"(.+?) +(\d+) of +(\d+)", page)
    }
    assert len(shares) == 8 and all(count <= total for count, total in shares.values())
    assert shares["Numbers of latents that are right"][1] == 2
    assert shares["Roles that are right"][1] == 5
    assert shares["True edges that are found"][1] == saved[2]["true"] > 0


PEERS = {
    "CEBRA-Time": "cebra",
    "FastICA, PCMCI": "tigramite",
    "FastICA on residuals, PCMCI": "tigramite",
}
RACED = TIMED | {"mcc": SHARE}


@pytest.mark.lengthy
@pytest.mark.parametrize("name", [name for name in races.RUNNERS if name not in PEERS])
def test_a_fit_is_watched(name, monkeypatch):
    monkeypatch.setitem(QUICK, "mixing", "auto")  # A linear fit has no checkpoints.
    figures = races.run("trajectories", name, 0)
    if name == "step":
        assert_within(figures, {"step_ms machine_gflops share": POSITIVE})
    else:
        assert_within(figures, RACED | {"false_edges": SHARE})
        assert len(figures["curve"]) > 1, "no checkpoint was seen during the fit"


@pytest.mark.parametrize("name", PEERS)
def test_a_peer_races(name):
    pytest.importorskip(PEERS[name], reason=f"needs a peer: pip install {PEERS[name]}")
    figures = races.run("trajectories", name, 0)
    assert_within(figures, RACED)
    assert figures["curve"][-1] == (figures["seconds"], figures["mcc"])
