import numpy as np
import pytest

import undercause as uc

simulate = uc.datasets.simulate


def test_a_seed_gives_one_problem():
    a, b, c = (simulate("modular", random_state=s, n_windows=20) for s in (0, 0, 1))
    assert np.array_equal(a.data.values, b.data.values)
    assert not np.allclose(a.data.values, c.data.values)
    assert a.roles == ("fixed",) * 6 + ("changing",) * 2 + ("observation",)
    assert np.array_equal(a.mix(a.latents), a.data.values)


def test_regression_on_the_true_latents_finds_the_stated_graph():
    truth = simulate("trajectories", random_state=3, noise="laplace")
    z = truth.latents.reshape(200, 250, 6)
    past = np.tanh(np.concatenate([z[:, 1:-1], z[:, :-2]], axis=-1)).reshape(-1, 12)
    weights = np.linalg.lstsq(past, z[:, 2:].reshape(-1, 6))[0].reshape(2, 6, 6)
    assert np.array_equal(np.abs(weights) > 0.2, truth.adjacency[1:])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fixd", {}, "Choose from"),
        ("fixed", {"rows": 3}, "no option 'rows'"),
        ("fixed", {"n_windows": 0}, "at least 1"),
        ("trajectories", {"mixing": "x"}, "Unknown mixing"),
    ],
)
def test_bad_requests_are_named(name, options, message):
    with pytest.raises(uc.InputError, match=message):
        simulate(name, **options)


def test_the_authors_changing_problem_redraws_two_weights():
    options = {"n_windows": 4_000, "n_domains": 4, "changing_weights": "two"}
    truth = simulate("changing", random_state=0, **options)
    z = truth.latents.reshape(4, -1, 3, 8)
    slopes = np.array([np.linalg.lstsq(own[:, 0], own[:, 2])[0] for own in z])
    varying = np.argsort(-slopes.std(axis=0), axis=None)[:2]
    assert {divmod(int(place), 8) for place in varying} == {(1, 2), (3, 4)}
    assert [i for i, role in enumerate(truth.roles) if role == "changing"] == [2, 4]
    with pytest.raises(uc.InputError, match="'lag' or 'two'"):
        simulate("changing", changing_weights="three")
