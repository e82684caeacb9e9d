import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.optimize import approx_fprime

import undercause as uc
from undercause.cli import commands
from undercause.methods.suave.interventions import Contrasts
from undercause.methods.suave.moments import domain_moments

# a → b → c, and a → c.
WEIGHTS = np.array([[0, 0.9, -0.7], [0, 0, 0.8], [0, 0, 0]])
MIXING = np.array([[1, 0.5, 0.2], [0.3, 1, 0.6], [0.4, -0.3, 1]])
CUTS = {f"cut {name}": {i: (0, 0.6, 1.5)} for i, name in enumerate("abc")}


def experiment(conditions, seed=0, rows=1_500, mixing=MIXING):
    """A condition maps latents to the share of their parents that stays, a scale and a shift."""
    rng, parts = np.random.default_rng(seed), []
    for hits in ({}, *conditions.values()):
        kept, scale, shift = np.transpose([hits.get(i, (1, 1, 0)) for i in range(3)])
        noise = rng.normal(size=(rows, 3)) * scale + shift
        parts.append(noise @ np.linalg.inv(np.eye(3) - WEIGHTS * kept))
    z = np.concatenate(parts)
    return uc.Data(z @ mixing, domains=np.repeat(["none", *conditions], rows)), z


def fitted(data, n=3, **options):
    options = {"control": "none", "mixing": "linear", "random_state": 0} | options
    with warnings.catch_warnings(action="ignore", category=uc.FitWarning):
        return uc.SuaVE(n, **options).fit(data)


def matched(model, data, z):
    partner, correlations = uc.metrics.match(z, model.transform(data), "pearson")
    return np.array(model.latent_names_)[partner].tolist(), correlations


@pytest.fixture(scope="module")
def cut():
    data, z = experiment(CUTS)
    return data, z, fitted(data)


def test_the_gain_is_a_difference_of_divergences_and_its_slope_is_right():
    rng = np.random.default_rng(0)
    y, domains = rng.normal(size=(4, 60)) ** 3, np.arange(60) // 30
    contrasts, q = (
        Contrasts.of(domain_moments(y, domains, 2), 0, np.array([1])),
        rng.normal(size=(4, 2)),
    )
    across = np.linalg.svd(q)[0][:, 2:].T @ contrasts.whitener
    left = Contrasts.of(domain_moments(across @ y, domains, 2), 0, np.array([1])).divergences
    gain, slope = contrasts.gain_and_slope(0, q)
    assert gain == pytest.approx((contrasts.divergences - left)[0], rel=1e-5)
    numeric = approx_fprime(q.ravel(), lambda flat: contrasts.gains(flat.reshape(4, 2))[0], 1e-7)
    np.testing.assert_allclose(slope.ravel(), numeric, atol=1e-4)


def test_one_cut_of_each_latent_gives_the_latents_the_graph_and_the_targets(cut):
    data, z, model = cut
    names, correlations = matched(model, data, z)
    assert names == ["z0", "z1", "z2"] and correlations.min() > 0.995
    assert model.targets_ == dict(zip(CUTS, names, strict=True))
    assert (model.graph_.adjacency[0] == (WEIGHTS != 0)).all() and model.graph_.edges[
        "trusted"
    ].all()
    table = model.diagnosis_.latents
    assert (table["verdict"] == "identified").all() and not model.diagnosis_.advice
    assert table["assumes"].str.contains("soft").tolist() == [True, False, False]
    assert (model.diagnosis_.changes.loc["none"] == 0).all()
    assert "Targets, against the control none" in model.summary()


@pytest.mark.parametrize(
    ("conditions", "hit"),
    [
        ({f"{i}": {i: (0, 0.5, 0)} for i in range(3)}, [[0], [1], [2]]),
        (CUTS | {"dose": {1: (0, 0.6, 3)}, "like": {}}, [[0], [1], [2], [1], []]),
        (CUTS | {"cut a": {0: (1, 2, 0)}}, [[0], [1], [2]]),
        (CUTS | {"soft": {2: (1, 1, 2)}}, [[0], [1], [2], [2]]),
        (CUTS | {"both": {0: (0, 0.5, -1.5), 2: (0, 0.6, 2)}}, [[0], [1], [2], [0, 2]]),
        (
            {"a": {0: (0, 0.6, 2)}, "c": {2: (0, 0.6, 2)}, "bc": {1: (0, 0.5, 2), 2: (0, 0.6, -1)}},
            [[0], [2], [1, 2]],
        ),
    ],
    ids=[
        "no shift",
        "doses and a like condition",
        "a scale",
        "a soft dose",
        "two targets",
        "only in a pair",
    ],
)
def test_other_designs(conditions, hit):
    data, z = experiment(conditions, 1)
    model = fitted(data)
    names, correlations = matched(model, data, z)
    assert correlations.min() > 0.98
    for label, own in zip(conditions, hit, strict=True):
        own = tuple(sorted(names[i] for i in own))
        assert model.targets_[label] == (own[0] if len(own) == 1 else own or None)


def test_a_soft_intervention_gives_the_noise_and_says_so():
    data, z = experiment(CUTS | {"cut c": {2: (1, 1, 2)}})
    model = fitted(data)
    name = model.targets_["cut c"]
    found = model.transform(data)[:1_500, model.latent_names_.index(name)]
    assert abs(np.corrcoef(found, (z - z @ WEIGHTS)[:1_500, 2])[0, 1]) > 0.99
    assert "latent's noise" in model.diagnosis_.latents["assumes"][name]


def test_a_latent_that_nothing_hits_is_unidentified_and_is_advised_next():
    data, z = experiment({key: CUTS[key] for key in ("cut a", "cut c")})
    model = fitted(data, targets={"cut c": "gene"})
    table, correlations = model.diagnosis_.latents, matched(model, data, z)[1]
    (left,) = set(table.index) - set(model.targets_.values())
    assert model.targets_["cut c"] == "gene" and correlations[[0, 2]].min() > 0.99
    assert table["verdict"].eq("identified").tolist() == (table.index != left).tolist()
    assert table["doubts"][left] == "not hit"
    assert (
        f"Intervene next on {left}"
        in str(model.diagnosis_.advice[0])
        in " ".join(model.summary().split())
    )


def test_a_pair_that_is_only_hit_together_is_not_identified():
    conditions = {"a": {0: (0, 0.6, 2)}, "bc": {1: (0, 0.4, 2), 2: (0, 0.4, -2)}}
    model = fitted(experiment(conditions)[0], targets={"bc": ["b", "c"]})
    assert (model.diagnosis_.latents["verdict"][["b", "c"]] != "identified").all()
    assert "alone" in model.diagnosis_.advice[0].text


def test_named_targets_are_saved_and_can_be_held_and_constrained(cut, tmp_path):
    data = cut[0]
    targets = {"cut c": "c", "cut a": "z1"}
    model = fitted(data, targets=targets, forbidden=[("z1", "c")])
    assert model.latent_names_ == ["z1", "z1_", "c"] and not model.graph_.adjacency[0, 0, 2]
    model.save(tmp_path / "m.safetensors")
    again = uc.load(tmp_path / "m.safetensors")
    assert again.targets_ == model.targets_ and again.get_params() == model.get_params() | {
        "forbidden": [("z1", "c")]
    }
    held = again.sample(5, domain="none", do={"c": 1.0}, random_state=0)
    np.testing.assert_allclose(again.transform(held)[:, 2], 1)


def test_measured_variables_get_their_order_and_targets():
    data, _ = experiment(CUTS | {"cut b": {1: (1, 1, 1.5)}}, mixing=np.eye(3)[::-1])
    model = fitted(data, "auto", mixing="none")
    assert model.latent_names_ == ["x2", "x1", "x0"]
    assert model.targets_ == dict(zip(CUTS, model.latent_names_, strict=True))


def test_a_change_of_gain_is_a_misfit_and_a_faint_latent_is_found():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(3, 7)) * [[1], [0.1], [1]]
    data, z = experiment(CUTS | {"gain": {}}, mixing=mixing)
    x = data.values + rng.normal(size=(len(z), 2)) @ rng.normal(size=(2, 7))
    x += 0.005 * rng.normal(size=x.shape)
    x[data.domains == "gain", 4] *= 0.3
    data, usual = uc.Data(x, domains=data.domains), data.domains != "gain"
    model = fitted(data)
    assert uc.metrics.mcc(z[usual], model.transform(x[usual]), "pearson") > 0.98
    assert model.targets_["gain"] is None
    assert any("'gain' is a misfit" in note and "'x4'" in note for note in model.notes_)
    with pytest.warns(uc.DataWarning, match="'gain' are a misfit"):
        assert set(model.compare(data).query("misfit")["domain"]) == {"gain"}


@pytest.mark.lengthy
def test_a_curved_mixing_gets_a_nonlinear_encoder():
    data, z = experiment(CUTS)
    x = np.where(data.values > 0, data.values, 0.25 * data.values) @ MIXING.T
    model = fitted(uc.Data(x, domains=data.domains), mixing="auto")
    assert uc.metrics.mcc(z, model.transform(x), "pearson") > 0.98


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "blank"}, "control='blank' is not a domain"),
        ({"targets": {"drug": "a"}}, "'drug' is not a domain"),
        ({"targets": {"none": "a"}}, "names the control"),
        ({"targets": ["a"]}, "must map domains to names"),
        ({"targets": {"cut a": 0}}, "must map domains to names"),
        ({"targets": {"cut a": list("pqrs")}}, "names 4 latents"),
        ({"targets": {"cut a": "q"}, "mixing": "none"}, "must name channels"),
        ({"targets": {"cut a": "a"}, "control": None}, "needs control="),
        ({"reference": "cut a"}, "cannot be combined with reference="),
        ({"method": "elbo"}, "cannot be combined with method='elbo'"),
    ],
)
def test_what_cannot_work_is_refused(cut, options, message):
    with pytest.raises(uc.InputError, match=message):
        fitted(cut[0], **options)


def test_conditions_from_indicator_columns_have_names_and_keep_their_codes(cut, tmp_path):
    table, labels = pd.DataFrame(cut[0].values, columns=list("pqr")), cut[0].domains
    table = table.assign(serum=1, **{f"{x}_off": (labels == f"cut {x}").astype(int) for x in "abc"})
    table.to_csv(tmp_path / "all.csv", index=False)
    table[labels == "cut b"].to_csv(tmp_path / "one.csv", index=False)
    columns = ["serum", "a_off", "b_off", "c_off"]
    data, one = (uc.read(tmp_path / name, domain=columns) for name in ("all.csv", "one.csv"))
    assert pd.unique(data.domains).tolist() == ["serum", "a_off", "b_off", "c_off"]
    assert set(data.select(domains="1/0/1/0").domains) == {"b_off"}
    model = fitted(data, control="1/0/0/0")
    assert set(one.domains) == {"serum+b_off"}
    assert model.score(one) == pytest.approx(model.score(data.select(domains="b_off")))
    # A model of the first release knows only the codes.
    codes = table[columns].astype(str).agg("/".join, axis=1)
    old = fitted(uc.Data(table[list("pqr")], domains=codes), control="1/0/0/0")
    assert old.score(data) == pytest.approx(old.score(table[list("pqr")], domains=codes))
    assert set(old.compare(data)["domain"]) == {"a_off", "b_off", "c_off"}

    def run(*words):
        result = CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    flags = ["--model", "suave", "--mixing", "linear", "--control", "serum", "--targets", "b_off=b"]
    run("fit", tmp_path / "all.csv", "--domain", ",".join(columns), *flags, "-o", tmp_path / "out")
    printed = run("compare", tmp_path / "out", tmp_path / "all.csv", "-o", tmp_path / "table.csv")
    assert "b_off: b is first" in printed
    assert len(pd.read_csv(tmp_path / "table.csv")) == 27
    assert "Differences from <b>serum</b>" in (tmp_path / "out/report.html").read_text("utf-8")
