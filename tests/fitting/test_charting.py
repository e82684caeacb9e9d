import numpy as np
import pytest

import undercause as uc
from undercause.fitting.frames import chart_of
from undercause.fitting.progress import Progress


def charted(name, seed, **options):
    """The chart's coordinates, and the truth for the same frames."""
    truth = uc.datasets.simulate(name, random_state=seed, **options)
    chart = chart_of(truth.data, 2, 2, Progress(False))
    components = chart.pixels.flatten(truth.data.values) @ chart.basis.T
    known = chart.task.rows.values[chart.charted]
    gaps = (components**2).sum(axis=1) - 2 * known @ components.T
    return chart.places, truth.latents[gaps.argmin(axis=1)]


@pytest.mark.parametrize("seed", [0, 1])
def test_a_thin_poles_tilt_keeps_its_sign_along_the_track(seed):
    places, z = charted("cartpole", seed, n_frames=600, n_pixels=32)
    assert uc.metrics.match(z, places)[1].min() > 0.9


@pytest.mark.parametrize("seed", [402, 411])  # These spots seldom leave one corner.
def test_a_spots_chart_is_linear_in_its_place(seed):
    places, z = charted("blob", seed, n_sequences=16, n_pixels=16)
    near = np.abs((z - z.mean(axis=0)) / z.std(axis=0)).max(axis=1) < 1.5  # Wholly in the picture.
    places, z = np.column_stack([places, np.ones(len(z))])[near], z[near]
    assert ((z - places @ np.linalg.lstsq(places, z)[0]).std(axis=0) < 0.1 * z.std(axis=0)).all()
