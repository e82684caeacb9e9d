from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.signal import resample_poly
from sklearn.metrics import adjusted_rand_score

import undercause as uc
from undercause.cli import commands
from undercause.data import mapped
from undercause.methods.suave.domains import in_segments

STAY = 0.98


def switching(seed, sequences=12, steps=400, count=2):
    """a drives b in regime 0 alone, and in regime 1 the noise of c is three times as large."""
    rng = np.random.default_rng(seed)
    z = rng.laplace(size=(sequences, steps, 3))
    moves = rng.random((sequences, steps)) > STAY
    regimes = (rng.integers(2, size=(sequences, 1)) + moves.cumsum(axis=1)) % count
    z[..., 2] *= 1 + 2 * regimes
    for t in range(1, steps):
        z[:, t] += 0.6 * z[:, t - 1]
        z[:, t, 1] += 0.8 * z[:, t - 1, 0] * (regimes[:, t] == 0)
    return SimpleNamespace(
        z=z, regimes=regimes, x=z @ [[1, 0.5, 0.2], [0.3, 1, 0.6], [0.4, -0.3, 1]]
    )


@pytest.fixture(scope="module")
def truth():
    return switching(0)


@pytest.fixture(scope="module")
def model(truth):
    return uc.TDRL(3, lags=1, mixing="linear", regimes="auto", random_state=0).fit(truth.x)


@pytest.fixture(scope="module")
def loud(model, truth):
    """The model's number for the true regime 1."""
    return int(model.predict_regimes(truth.x)[truth.regimes == 1].mean().round())


@pytest.fixture(scope="module")
def names(model, truth):
    z = (part.reshape(-1, 3) for part in (truth.z, model.transform(truth.x)))
    return np.array(model.latent_names_)[uc.metrics.match(*z)[0]]


def test_the_regimes_their_number_and_their_chain_are_found(model, names):
    new = switching(1)
    found, chances = model.predict_regimes(new.x), model.regime_probabilities(new.x)
    assert model.n_regimes_ == 2 and model.regime_evidence_["held_out"][2] > 0.1
    assert found.dtype.kind == "i" and found.shape == new.regimes.shape
    assert adjusted_rand_score(new.regimes.ravel(), found.ravel()) > 0.8
    np.testing.assert_allclose(chances.sum(axis=-1), 1)
    assert (chances.argmax(axis=-1) == found).all()
    np.testing.assert_allclose(np.diag(model.regime_transitions_), STAY, atol=0.008)
    assert (model.regimes_["reliability"] > 0.9).all()
    assert model._fitted().regimes.chain.weight > 0.7
    assert "2 of 2 regimes repeat" in model.summary() and "and 1 domain;" in model.summary()


def test_each_regime_has_its_own_graph_and_the_changes_are_placed(model, names, loud):
    def pairs(graph):
        return set(map(tuple, graph.edges.query("source != target")[["source", "target"]].values))

    a, b, c = names
    assert pairs(model.graph_) == pairs(model.regime_graphs_[1 - loud]) == {(a, b)}
    assert pairs(model.regime_graphs_[loud]) == set()
    assert model.graph_.edges.query("changes")["target"].tolist() == [b]
    changes = model.diagnosis_.changes
    assert changes.index.tolist() == ["regime 0", "regime 1"]
    assert (changes[a] < 0.1).all() and (changes[[b, c]] > 0.3).all(axis=None)


def test_a_recording_without_regimes_has_one():
    x = switching(2, 8, count=1).x
    model = uc.TDRL(3, lags=1, mixing="linear", regimes="auto", random_state=0).fit(x)
    plain = uc.TDRL(3, lags=1, mixing="linear", random_state=0).fit(x)
    assert model.n_regimes_ == plain.n_regimes_ == 1 and "Chose regimes=1" in model.summary()
    assert model.score(x) == plain.score(x)
    assert not model.predict_regimes(x).any() and model.regime_transitions_.tolist() == [[1]]


@pytest.mark.lengthy
def test_the_rows_within_a_step_are_not_taken_for_a_regime():
    x = resample_poly(switching(2, 4, count=1).x, 8, 1, axis=1, padtype="line")
    model = uc.TDRL(3, stride=8, mixing="linear", regimes="auto", random_state=0).fit(x)
    assert model.n_regimes_ == 1


def test_the_score_is_a_density_that_reads_only_the_past(model, truth):
    x = truth.x[0, :60]
    scores = model.score_samples(x)
    np.testing.assert_allclose(model.score_samples(x[:40]), scores[:40])
    pd.testing.assert_frame_equal(model.faults(x[:40]), model.faults(x)[:40])
    # Importance sampling of the next row, from a wide Student-t.
    rng, spread = np.random.default_rng(0), 3.0
    steps = rng.standard_t(3, (4_000, 3))
    proposal = (np.log(2 / np.pi / np.sqrt(3) / spread) - 2 * np.log1p(steps**2 / 3)).sum(axis=1)
    futures = np.tile(x[:6], (len(steps), 1, 1))
    futures[:, -1] = 0.6 * x[4] + spread * steps
    assert np.exp(model.score_samples(futures)[:, -1] - proposal).mean() == pytest.approx(
        1, abs=0.1
    )


def test_alarms_keep_their_rate_across_switches(model):
    assert 0.03 < model.faults(switching(3).x, false_alarms=0.05)["alarm"].mean() < 0.07


def test_chunks_and_gaps_change_nothing_else(model, truth, monkeypatch):
    x = truth.x[:2].copy()
    x[0, 100:103] = np.nan
    whole = model.score_samples(x), model.regime_probabilities(x)
    monkeypatch.setattr(mapped, "CHUNK_CELLS", 3 * 37)
    assert len(list(mapped.slices(800, 3))) > 20
    np.testing.assert_allclose(model.score_samples(x), whole[0])
    np.testing.assert_allclose(model.regime_probabilities(x), whole[1])
    assert np.isfinite(whole[1]).all()
    np.testing.assert_allclose(model.regime_probabilities(x[1]), whole[1][1])
    assert model.predict_regimes(x[0, :1]).shape == (1,)


def test_samples_and_forecasts_switch_unless_a_regime_is_named(model, truth, names, loud):
    found = model.predict_regimes(model.sample(4_000, random_state=0))
    assert 30 < np.count_nonzero(np.diff(found)) < 110
    for label in (loud, f"regime {loud}", f"Regime_{loud}"):
        sample = model.sample(300, domain=label, random_state=0)
        assert (model.predict_regimes(sample) == loud).mean() > 0.95

    def spread(**options):
        history = model.sample(200, domain=1 - loud, random_state=1)
        z = model.forecast(history, 150, n_samples=1_000, random_state=0, **options).latents
        return z[..., model.latent_names_.index(names[2])].std(axis=0)

    free, quiet, noisy = spread(), spread(domain=1 - loud), spread(domain=loud)
    assert free[0] < 0.6 * noisy[0]
    assert 1.7 * quiet[-20:].mean() < free[-20:].mean() < 0.9 * noisy[-20:].mean()
    with pytest.raises(uc.InputError, match="no regime 2"):
        model.sample(5, domain="regime 2")


def test_labels_that_name_regimes_hold_them_and_lags_cross_a_switch(model, truth, loud):
    x, labels = truth.x[0], np.where(truth.regimes[0], loud, 1 - loud)
    assert (model.predict_regimes(x, domains=1 - labels) == 1 - labels).all()
    assert np.isnan(model.score_samples(x, domains=labels)).sum() == 1
    assert model.score(x, domains=labels) > model.score(x) > model.score(x, domains=1 - labels)


def test_a_counterfactual_acts_through_each_rows_own_regime(model, truth, names, loud):
    x = truth.x[0]
    change = model.transform(model.counterfactual(x, {names[0]: 1.0})) - model.transform(x)
    moved, found = np.abs(change[:, model.latent_names_.index(names[1])]), model.predict_regimes(x)
    settled = pd.Series(found).rolling(10).mean().to_numpy()
    assert moved[settled == loud].mean() < 0.2 * moved[settled == 1 - loud].mean()


@pytest.mark.parametrize("mixing", ["linear", pytest.param("auto", marks=pytest.mark.lengthy)])
def test_regimes_are_shared_by_people_who_differ(truth, mixing):
    people = np.repeat(["Ann", "Bob"], 6)
    x = np.where((people == "Bob")[:, None, None], 1.6 * truth.x + 8, truth.x)
    model = uc.TDRL(3, lags=1, mixing=mixing, regimes=2, random_state=0).fit(x, domains=people)
    found = model.predict_regimes(x, domains=people)
    assert adjusted_rand_score(truth.regimes.ravel(), found.ravel()) > 0.8
    assert model.domains_ == ["Ann", "Bob"]
    assert model.diagnosis_.changes.index.tolist() == ["regime 0", "regime 1", "Ann", "Bob"]
    sample = model.sample(300, domain="Bob, regime 1", random_state=0)
    assert sample.mean() > 6
    assert model.predict_regimes(sample, domains=["Bob"] * 300).mean() > 0.9

    new = switching(4, 3)
    other = model.adapt(1.3 * new.x[:2] + 4, domain="Cy")
    found = other.predict_regimes(1.3 * new.x[2] + 4, domains=["Cy"] * 400)
    assert adjusted_rand_score(new.regimes[2], found) > 0.6
    assert other.diagnosis_.changes.index[-1] == "Cy"


def test_a_saved_or_adapted_model_keeps_its_regimes(model, truth, tmp_path):
    model.save(tmp_path / "model.safetensors")
    again, x = uc.load(tmp_path / "model.safetensors"), truth.x[0]
    np.testing.assert_array_equal(again.regime_probabilities(x), model.regime_probabilities(x))
    pd.testing.assert_frame_equal(again.regimes_, model.regimes_)
    assert again.summary() == model.summary()
    other = model.adapt(x, domain="new")
    assert other.diagnosis_.changes.index.tolist() == ["regime 0", "regime 1", "training", "new"]
    assert other.score(x, domains=["new"] * len(x)) > model.score(x) - 0.05


def test_the_command_writes_the_regimes_and_reports_them(truth, tmp_path):
    np.savetxt(tmp_path / "x.csv", truth.x[:4].reshape(-1, 3), delimiter=",")
    words = ["fit", str(tmp_path / "x.csv"), "-o", str(tmp_path), "--mixing", "none", "--lags", "1"]
    assert CliRunner().invoke(commands, [*words, "--regimes", "2", "--seed", "0"]).exit_code == 0
    table = pd.read_csv(tmp_path / "regimes.csv")
    assert adjusted_rand_score(truth.regimes[:4].ravel(), table["regime"]) > 0.7
    np.testing.assert_allclose(table[["probability_0", "probability_1"]].sum(axis=1), 1, atol=1e-5)
    assert set(pd.read_csv(tmp_path / "regime_edges.csv")["regime"]) == {0, 1}
    assert "Which regime follows which" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regimes": 0}, "at least 1"),
        ({"regimes": True}, "whole number"),
        ({"regimes": 41}, "over the limit"),
        ({"regimes": 30}, "needs at least 600 usable rows"),
        ({"regimes": 2, "method": "elbo"}, "cannot be combined with method='elbo'"),
    ],
)
def test_what_cannot_work_is_refused(truth, options, message):
    with pytest.raises(uc.InputError, match=message):
        uc.TDRL(3, **options).fit(truth.x[0])


@pytest.mark.lengthy
@pytest.mark.parametrize(
    "options",
    [{"sensors": "noisy"}, {"stride": 2}, {"context": 1}, {"n_latents": 1}, {"regimes": 9}],
)
def test_regimes_work_beside_other_settings(truth, options):
    rng = np.random.default_rng(0)
    x = truth.x @ rng.normal(size=(3, 8)) + 0.2 * rng.normal(size=(12, 400, 8))
    u = rng.normal(size=(12, 400, 1))
    settings = {"n_latents": 3, "mixing": "linear", "regimes": 2, "random_state": 0} | options
    model = uc.TDRL(**settings).fit(x, covariates=u)
    found = model.predict_regimes(x, covariates=u)
    assert adjusted_rand_score(truth.regimes.ravel(), found.ravel()) > 0.15
    assert np.isfinite(model.score(x, covariates=u))
    assert np.isfinite(model.sample(400, covariates=u[0], random_state=0)).all()
    assert model.faults(x, covariates=u)["alarm"].mean() < 0.03


def test_segments_cut_each_recording_and_run_on_across_a_gap():
    x, pieces = np.zeros((12, 1)), np.repeat([0, 1], [4, 8])
    assert (
        in_segments(uc.Data(x, sequences=pieces), 2).domains.tolist()
        == [0, 0, 1, 1] + [0] * 4 + [1] * 4
    )
    timed = uc.Data(x, sequences=pieces, times=np.arange(12) + 50 * pieces)
    assert in_segments(timed, 3).domains.tolist() == [0] * 4 + [1] * 4 + [2] * 4
    labelled = in_segments(uc.Data(x, domains=np.array(["a", "b"])[pieces]), 2)
    assert labelled.domains.tolist() == ["a/0"] * 2 + ["a/1"] * 2 + ["b/0"] * 4 + ["b/1"] * 4


@pytest.mark.lengthy
def test_suave_follows_one_drifting_recording():
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 12_000)
    z = rng.normal(size=(len(time), 2)) * np.exp(0.6 * np.sin(np.outer(time, [9, 23])))
    z[:, 1] += 2 * np.maximum(time - 1 / 12, 0) * z[:, 0]
    x = z @ [[1, 0.6], [-0.4, 1]]
    model = uc.SuaVE(2, segments=12, reference=0, mixing="linear", random_state=0).fit(x)
    assert model.domains_ == list(range(12)) and "into 12 segments" in model.summary()
    assert uc.metrics.mcc(z, model.transform(x)) > 0.98
    assert (np.diff(np.abs(model.weights_[::2, 0, 1])) > 0).all()
    with pytest.raises(uc.InputError, match="segments=1"):
        uc.SuaVE(2, segments=1).fit(x)


def test_regimes_can_be_compared(model, truth, names, loud):
    with pytest.warns(uc.FitWarning, match="too small"):
        table = model.compare(truth.x, f"regime {1 - loud}").set_index(["variable", "aspect"])
    assert table["change"][names[2], "noise"] == pytest.approx(np.log(3), abs=0.1)
    assert table["rank"][names[0], "level"] == 3
