"""Stretches that advance side by side must end where a plain loop over the rows does."""

import numpy as np
import pytest

from undercause.data import mapped
from undercause.data.windows import Rows, first_rows, window_ends
from undercause.model import recurrence
from undercause.model.recurrence import Recurrence

MAPS = {
    "forgets": lambda last, older: 0.6 * np.tanh(last) - 0.2 * older,
    "never forgets": lambda last, older: last,
    "oscillates": lambda last, older: 1.9 * last - older,
}


@pytest.mark.parametrize("name", MAPS)
@pytest.mark.parametrize("stride", [1, 3])
def test_the_solution_is_that_of_a_loop(name, stride):
    rng, runs = np.random.default_rng(0), np.repeat([0, 1, 2], [900, 5, 300])
    rows = Rows(np.zeros((len(runs), 1)), np.empty((len(runs), 0)), 0 * runs, stride)
    rows = rows._replace(starts=first_rows(runs))
    ends = window_ends(runs, 2 * stride)
    pushes = rng.normal(size=(len(runs), 1)) * (rng.random((len(runs), 1)) < 0.05)

    def step(values, at):
        return MAPS[name](values[at - stride], values[at - 2 * stride]) + pushes[at]

    expected, found = np.zeros_like(pushes), np.zeros_like(pushes)
    for end in ends:
        expected[end] = step(expected, end)
    Recurrence(rows, ends, 2).solve(lambda at: step(found, at), found, pushes[:, 0] != 0)
    assert np.abs(expected).max() > 1
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::undercause.FitWarning")
@pytest.mark.parametrize("change", ["chunks", "one row at a time"])
def test_a_counterfactual_is_the_same_however_it_is_cut(plant, plant_model, monkeypatch, change):
    data, model = plant.data.select(sequences=[0, 1, 2]), plant_model
    busiest = model.graph_.latents[model.graph_.adjacency.sum(axis=(0, 2)).argmax()]
    do = {busiest: np.where(np.arange(len(data)) % 40 < 20, 1.0, np.nan)}
    whole = model.counterfactual(data, do)
    if change == "chunks":
        monkeypatch.setattr(mapped, "CHUNK_CELLS", 5 * 37)
    else:
        monkeypatch.setattr(recurrence, "SHORTEST", len(data))
    assert not np.allclose(whole[21], data.values[21])
    np.testing.assert_allclose(model.counterfactual(data, do), whole, atol=1e-5)
