import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

import undercause as uc
from undercause.diagnostics.intervals import error_of_difference

ROWS = 2_000


def chain(seed, shift=0.0, scale=1.0, weight=0.8, rows=ROWS):
    """a → b → c over time, with a bend in the last. The arguments change the mechanism of b."""
    z = np.random.default_rng(seed).laplace(size=(rows, 3)) * [1, scale, 1] + [0, shift, 0]
    for t in range(1, rows):
        z[t] += 0.5 * z[t - 1] + [0, weight * z[t - 1, 0], 1.5 * np.logaddexp(0, z[t - 1, 1])]
    return z


def pair(**change):
    values = np.vstack([chain(1), chain(2, **change)])
    return uc.Data(values, list("abc"), domains=np.repeat(["before", "after"], ROWS))


@pytest.fixture(scope="module")
def model():
    return uc.TDRL(mixing="none", lags=1, random_state=0).fit(
        uc.Data(chain(0, rows=6_000), list("abc"))
    )


@pytest.mark.parametrize("on", ["latents", "channels"])
@pytest.mark.parametrize(
    ("change", "aspect", "through", "truth"),
    [
        ({"shift": 0.7}, "mechanism", "", 0.7),
        ({"scale": 1.5}, "noise", "", np.log(1.5)),
        ({"weight": 0.3}, "mechanism", "a at lag 1", -0.5),
    ],
)
def test_what_was_hit_ranks_before_what_follows_it(model, on, change, aspect, through, truth):
    table = model.compare(pair(**change), "before", on=on).set_index(["variable", "aspect"])
    row = table.loc["b", aspect]
    assert (row["rank"], row["through"], row["domain"]) == (1, through, "after")
    assert row["q_value"] < 1e-3 and np.sign(row["change"]) == np.sign(truth)
    if on == "channels":
        assert row["low"] < truth < row["high"]
    assert (table.query("aspect != 'level' and variable != 'b'")["q_value"] > 0.05).all()
    if "shift" in change:
        assert table["q_value"]["c", "level"] < 0.01


def test_levels_are_differences_of_means_and_gaps_cost_only_their_cells(model):
    data = pair(shift=0.7)
    data.values[5::50, 0] = np.nan
    table = model.compare(data, "after", on="channels").query("aspect == 'level'")
    means = data.to_frame().groupby("domain")[list("abc")].mean()
    np.testing.assert_allclose(
        table["change"], (means.loc["before"] - means.loc["after"])[table["variable"]]
    )
    assert model.compare(data, "after")["change"].notna().all()


def test_too_few_rows_and_a_constant_give_no_finding(model):
    values = np.vstack([chain(1), chain(2)[:4]])
    values[:, 0] = 7
    data = uc.Data(values, list("abc"), domains=np.repeat([0, 1], [ROWS, 4]))
    table = model.compare(data, 0, on="channels")
    assert table.query("aspect != 'level'")["change"].isna().all()
    assert table.query("variable == 'a' and aspect == 'level'")["p_value"].item() == 1


def errors(series, sequences):
    terms = [
        s * (y - y.mean(axis=1, keepdims=True)) / y.shape[1]
        for s, y in zip((-1, 1), series, strict=True)
    ]
    variance, freedom = error_of_difference(terms, sequences)
    change = series[1].mean(axis=1) - series[0].mean(axis=1)
    return 2 * stats.t.sf(np.abs(change) / np.sqrt(variance), freedom)


@pytest.mark.parametrize(("memory", "white"), [(0, 0), (0.9, 0), (0.99, 0), (0.99, 3)])
def test_the_level_of_the_test_holds_on_slow_series(memory, white):
    rng = np.random.default_rng(0)
    series = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(2, 1_000, 2_000)))
    series = series[..., 500:] + white * rng.normal(size=(2, 1_000, 1_500))
    assert 0.003 < (errors(list(series), [np.zeros(1_500), np.ones(1_500)]) < 0.05).mean() < 0.075


def test_sequences_are_the_replicates_as_in_students_tests():
    rng, people = np.random.default_rng(0), np.arange(6).repeat(20)
    series = list(rng.normal(size=(2, 4, 120)) + rng.normal(size=(4, 6))[:, people])
    means = [own.reshape(4, 6, 20).mean(axis=2) for own in series]
    welch = stats.ttest_ind(*means, axis=1, equal_var=False).pvalue
    np.testing.assert_allclose(errors(series, [people, people + 6]), welch)
    np.testing.assert_allclose(
        errors(series, [people, people]), stats.ttest_rel(*means, axis=1).pvalue
    )
    # One person against several, as in Crawford and Howell's test.
    t = (means[1][:, 0] - means[0].mean(axis=1)) / (means[0].std(axis=1, ddof=1) * np.sqrt(7 / 6))
    alone = errors([series[0], series[1][:, :20]], [people, np.full(20, 9)])
    np.testing.assert_allclose(alone, 2 * stats.t.sf(np.abs(t), 5))


def test_latents_that_are_not_identified_are_said_to_be():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(1_000, 2)), np.arange(1_000) // 500
    model = uc.TDRL(2, mixing="linear", random_state=0).fit(x)
    with pytest.warns(uc.FitWarning, match="ranks need not point to what was hit"):
        model.compare(x, 0, domains=labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs one label as its baseline"),
        ({"baseline": "during"}, "not among the labels"),
        ({"baseline": "after", "on": "pixels"}, "latents, channels"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_refused(model, options, message):
    with pytest.raises(uc.InputError, match=message):
        model.compare(pair(), **options)
