"""Effects within a step, the sparsest of tied answers, and what the user knows beforehand."""

import networkx
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import undercause as uc
from benchmarks import imperfect, networks
from undercause.cli import commands

NONE, LINEAR = {"mixing": "none", "random_state": 0}, {"mixing": "linear", "random_state": 0}


def run(within, lagged, noise):
    """Both are `[source, target]`, and the noise is rows × variables."""
    z, spread = noise.copy(), np.linalg.inv(np.eye(noise.shape[1]) - within)
    for t in range(len(z)):
        z[t] = (z[t] + (t > 0) * z[t - 1] @ lagged) @ spread
    return z


def cross(model, columns=("source", "target", "lag"), least=0):
    """One in twenty discoveries may be false, and those have the `least` strength."""
    edges = model.graph_.edges.query(f"source != target and strength >= {least}")
    return set(edges[list(columns)].itertuples(index=False))


@pytest.fixture(scope="module")
def chain():
    """c acts on b, and b on a, within a step. The dose acts on c, and the weather on nothing."""
    rng = np.random.default_rng(0)
    noise, u = rng.laplace(size=(4_000, 3)), rng.normal(size=(4_000, 2))
    noise[1:, 2] += u[:-1, 0]
    z = run(np.array([[0, 0, 0], [-0.7, 0, 0], [0, 0.8, 0]]), 0.5 * np.eye(3), noise)
    return uc.Data(z, list("abc"), covariates=u, covariate_names=["dose", "weather"])


@pytest.fixture(scope="module")
def model(chain):
    return uc.TDRL(**NONE).fit(chain)


def test_edges_within_a_step_have_their_direction_and_sign_and_covariates_are_sources(model):
    found = cross(model, ("source", "target", "lag", "sign", "oriented", "trusted"), 0.005)
    assert found == {
        ("c", "b", 0, 1, True, True),
        ("b", "a", 0, -1, True, True),
        ("dose", "c", 1, 1, True, True),
    }
    assert model.graph_.adjacency.shape == (3, 3, 3) and model.graph_.adjacency.sum() in (5, 6)
    assert set(model.graph_.to_networkx()) == {"a", "b", "c", "dose"}
    assert "1 from covariates" in " ".join(model.summary().split())


def test_queries_follow_them_at_once_and_only_downwards(chain, model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    model, some = uc.load(tmp_path / "model.safetensors"), chain._take(np.arange(50))
    size, held = chain.values.std(axis=0), np.full(50, np.nan)
    held[20] = model.transform(some)[20, 2] + 1 / size[2]
    change = model.counterfactual(some, {"c": held}) - some.values
    np.testing.assert_allclose(change[19:21], [[0, 0, 0], [-0.56, 0.8, 1]], atol=0.06)
    assert not (model.counterfactual(some, {"a": 2.0}) - some.values)[:, 1:].any()

    ahead = {"covariates": chain.covariates[:51], "random_state": 0}
    low, high = (model.forecast(some, 1, do={"b": k / size[1]}, **ahead).mean[0] for k in (0, 1))
    np.testing.assert_allclose(high - low, [-0.7, 1, 0], atol=0.06)
    drawn = model.sample(4_000, covariates=chain.covariates, random_state=0)
    np.testing.assert_allclose(np.corrcoef(drawn.T), np.corrcoef(chain.values.T), atol=0.04)


def test_the_report_draws_a_covariate(chain, model, tmp_path):
    model.report(tmp_path / "report.html", chain)
    assert "<td>dose</td><td>c</td>" in (tmp_path / "report.html").read_text()


def test_the_papers_assumption_can_be_asked_for(chain):
    model = uc.TDRL(same_step=False, **NONE).fit(chain)
    assert not model.graph_.adjacency[0].any()
    assert model.diagnosis_.latents["doubts"].str.contains("same step").any()


@pytest.mark.parametrize(
    ("case", "oriented"),
    [
        ("Gaussian chain", False),
        ("collider", True),
        ("heavy tails", True),
        ("own pasts", True),
        ("domains", True),
    ],
)
@pytest.mark.parametrize("columns", [[0, 1, 2], [2, 1, 0]])
def test_a_direction_is_settled_only_by_evidence(case, oriented, columns):
    """A chance edge can hide a direction, or seem to show one, so one draw in five may differ."""
    assert sum(settles(case, columns, seed) == oriented for seed in range(5)) >= 4


def settles(case, columns, seed):
    rng, within = np.random.default_rng(seed), np.array([[0, 0.8, 0], [0, 0, 0.8], [0, 0, 0]])
    noise = (rng.laplace if case == "heavy tails" else rng.normal)(size=(6_000, 3))
    domains = np.arange(6_000) // 1_000 * (case == "domains")
    noise *= np.exp(0.7 * rng.normal(size=(6, 3)) * (case == "domains"))[domains]
    within = np.array([[0, 0.8, 0], [0, 0, 0], [0, 0.8, 0]]) if case == "collider" else within
    z = pd.DataFrame(
        run(within, np.diag([0.7, -0.5, 0.4]) * (case == "own pasts"), noise), columns=list("abc")
    )
    model = uc.TDRL(**NONE).fit(z.iloc[:, columns], domains=domains)
    edges = model.graph_.edges.query("lag == 0 and strength > 0.005")
    assert len(edges) == 2 and not (edges["trusted"] & ~edges["oriented"]).any()
    assert networkx.is_directed_acyclic_graph(networkx.DiGraph(model.graph_.adjacency[0]))
    if edges["oriented"].all():
        assert set(zip(edges["source"], edges["target"], strict=True)) == {
            ("abc"[s], "abc"[t]) for s, t in np.argwhere(within)
        }
    else:
        assert "--" in model.summary() and 'dir="none"' in model.graph_.to_dot()
    return edges["oriented"].mean()


def test_edges_into_the_ends_of_an_open_edge_are_not_trusted():
    noise = np.random.default_rng(0).normal(size=(4_000, 3))
    noise[1:, 1:] += noise[:-1, :1] * [0.8, 0.5]
    noise[:, 2] += 0.7 * noise[:, 1]
    edges = uc.TDRL(**NONE).fit(noise).graph_.edges.query("strength > 0.01")
    assert not edges.query("lag == 0")["oriented"].item()
    assert len(edges) == 3 and not edges["trusted"].any()


def test_weak_edges_among_measured_variables_are_found():
    found = networks.edge_strengths(0)
    assert found["found_0.05"] == found["found_0.5"] == 1 and found["false_pairs"] < 0.1


def test_an_effect_of_two_parents_together_is_found():
    z = np.random.default_rng(0).normal(size=(3_000, 4))
    z[1:, 3] += z[:-1, 0] * z[:-1, 1]
    assert cross(uc.TDRL(**NONE).fit(z)) == {("x0", "x3", 1), ("x1", "x3", 1)}


def test_knowledge_removes_adds_and_turns_edges(chain):
    model = uc.TDRL(forbidden=[("c", "*"), ("d*", "*")], required=[("weather", "a")], **NONE).fit(
        chain
    )
    edges = model.graph_.edges.set_index(["source", "target"]).sort_index()
    assert ("b", "c") in edges.index and ("c", "c") in edges.index
    assert not {("c", "b"), ("c", "a"), ("dose", "c")} & set(edges.index)
    assert edges.loc[[("weather", "a")], "p_value"].item() > 0.01
    assert not edges.loc[[("weather", "a")], "trusted"].item()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"forbidden": [("a", "q")]}, "forbidden= names 'q'"),
        ({"required": [("a", "dose")]}, "required= names 'dose'"),
        ({"required": [("a", "b")], "forbidden": [("a", "*")]}, "both in forbidden="),
        ({"required": [("a", "b", "c")]}, "pairs of names"),
        ({"required": "ab"}, "pairs of names"),
        ({"same_step": "yes"}, "True or False"),
        ({"forbidden": [("a", "b")], "mixing": "linear"}, "only with mixing='none'"),
    ],
)
def test_knowledge_that_cannot_hold_is_refused(chain, options, words):
    with pytest.raises(uc.InputError, match=words):
        uc.TDRL(**NONE | options).fit(chain)


def test_the_flags_reach_the_saved_model(chain, tmp_path):
    chain.to_frame().to_csv(tmp_path / "a.csv", index=False)
    flags = (
        "--mixing none --columns a,b,c --no-same-step --forbidden c,* --required a,b --required a,c"
    )
    result = CliRunner().invoke(
        commands, ["fit", str(tmp_path / "a.csv"), "-o", str(tmp_path / "o"), *flags.split()]
    )
    assert result.exit_code == 0, result.output
    model = uc.load(tmp_path / "o" / "model.safetensors")
    assert model.same_step is False and {("a", "b"), ("a", "c")} <= cross(
        model, ("source", "target")
    )
    assert "c" not in {source for source, *_ in cross(model)}


def test_too_few_rows_trust_no_edge(chain):
    edges = uc.TDRL(**NONE).fit(chain._take(np.arange(300))).graph_.edges
    assert len(edges) >= 5 and not edges["trusted"].any()


def test_a_check_that_could_not_run_is_no_pass(chain):
    table = (
        uc.TDRL(**NONE).fit(chain._replace(sequences=np.arange(len(chain)) // 3)).diagnosis_.latents
    )
    assert (table["verdict"] == "partial").all() and table["doubts"].str.contains("unchecked").all()


def test_gaussian_rhythms_are_parted_by_an_assumption_that_is_named():
    truth = imperfect.rhythms(np.random.default_rng(0))
    model = uc.TDRL(6, **LINEAR).fit(truth.channels)
    table = model.diagnosis_.latents
    assert uc.metrics.mcc(truth.latents, model.transform(truth.channels)) > 0.99
    assert len(cross(model)) <= 1 and not model.graph_.edges["trusted"].any()
    assert (table["verdict"] == "partial").all() and table["assumes"].str.contains("sparsest").all()


def test_latents_with_the_same_dynamics_stay_unidentified():
    rng = np.random.default_rng(0)
    x = run(np.zeros((3, 3)), 0.7 * np.eye(3), rng.normal(size=(8_000, 3))) @ rng.normal(
        size=(3, 3)
    )
    table = uc.TDRL(3, **LINEAR).fit(x).diagnosis_.latents
    assert (table["verdict"] == "unidentified").all()
    assert table["assumes"].str.contains("equally sparse").all()


@pytest.mark.parametrize("has_child", [True, False])
def test_a_same_step_effect_on_a_hidden_latent_is_found_if_it_has_a_child_and_else_named(has_child):
    rng, within, lagged = np.random.default_rng(0), np.zeros((3, 3)), np.diag([0.5, 0.6, 0.4])
    within[0, 1], lagged[1, 2] = 0.8, 0.5 * has_child
    z = run(within, lagged, rng.laplace(size=(15_000, 3)))
    model = uc.TDRL(3, **LINEAR).fit(x := z @ rng.normal(size=(3, 3)))
    partner, correlations = uc.metrics.match(z, model.transform(x))
    assumes = model.diagnosis_.latents["assumes"].iloc[partner]
    assert assumes.iloc[0] == "" and (assumes.iloc[1] == "") == has_child
    assert (correlations[1] > 0.99) == has_child and (assumes[correlations < 0.99] != "").all()
    assert model.graph_.adjacency[0][partner[0], partner[1]] == has_child


@pytest.mark.slow
@pytest.mark.lengthy
def test_a_dense_graph_is_not_made_sparse_by_force():
    truth = uc.datasets.simulate("fixed", n_windows=20_000, n_latents=4, random_state=0)
    model = uc.TDRL(4, random_state=0).fit(truth.data)
    assert uc.metrics.mcc(truth.latents, model.transform(truth.data)) > 0.99
    assert not model.graph_.adjacency[0].any()


@pytest.mark.slow
@pytest.mark.lengthy
def test_a_nonlinear_mixture_with_same_step_effects_is_undone():
    """Two graphs are nearly as sparse here, so a fit may take the other, but must then doubt it."""
    truth, undone = imperfect.same_step(np.random.default_rng(5)), 0
    for seed in range(3):
        model = uc.TDRL(5, random_state=seed).fit(truth.channels)
        partner, correlations = uc.metrics.match(truth.latents, model.transform(truth.channels))
        verdicts = model.diagnosis_.latents["verdict"].iloc[partner]
        assert (correlations[verdicts == "identified"] > 0.98).all()
        if correlations.min() > 0.98:
            undone += 1
            assert np.array_equal(model.graph_.adjacency[0][partner][:, partner], truth.edges[0])
        z, one = model.transform(truth.channels[0]), truth.channels[0]
        np.testing.assert_allclose(model.counterfactual(one, {"z0": z[:, 0]}), one, atol=1e-4)
    assert undone >= 2


@pytest.fixture(scope="module")
def cells():
    truth = uc.datasets.simulate(
        "trees", n_latents=3, n_rows=300, anchor="reference", random_state=0
    )
    return uc.Data(truth.latents, list("abc"), domains=truth.data.domains), truth.adjacency[0]


QUICK = NONE | {"n_restarts": 1, "max_steps": 1}


@pytest.mark.lengthy
def test_suaves_edges_are_oriented_by_independent_changes_if_the_domains_suffice(cells):
    data, graph = cells
    model = uc.SuaVE(reference=0, **QUICK).fit(data)
    true = {("abc"[s], "abc"[t], 0, True) for s, t in np.argwhere(graph)}
    assert cross(model, ("source", "target", "delay", "oriented")) == true
    assert not any("reference" in note for note in model.notes_)
    few = uc.SuaVE(**QUICK).fit(data.select(domains=range(1, 6))).graph_.edges
    assert len(few) and not few["trusted"].any()


def test_suave_takes_knowledge_and_points_out_a_false_reference(cells):
    data, graph = cells
    source, target = ("abc"[k] for k in np.argwhere(graph)[0])
    with pytest.warns(uc.FitWarning, match="plainly depend on each other"):
        model = uc.SuaVE(reference=3, forbidden=[(source, target)], **QUICK).fit(data)
    assert (target, source, 0) in cross(model)
    assert model.diagnosis_.latents["doubts"].str.contains("reference").any()
    with pytest.raises(uc.InputError, match="no cycle"):
        uc.SuaVE(required=[("a", "b"), ("b", "a")], **QUICK).fit(data)


def test_the_danubes_links_are_found(real_data):
    data, true = networks.danube_network()
    model = uc.TDRL(**NONE).fit(data._take(np.arange(6_000)))
    assert imperfect.pair_f1(true, model.graph_.adjacency.any(axis=0)) > 0.7
