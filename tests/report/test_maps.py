from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import undercause as uc
from undercause.report import maps

ANGLES = np.linspace(0, 2 * np.pi, 4, endpoint=False)  # Right, front, left and back.
RING = np.column_stack([np.cos(ANGLES), np.sin(ANGLES), np.zeros(4)])


def panels(chart):
    chart.draw(ax := Figure().add_subplot())
    return ax.child_axes


@pytest.mark.parametrize("places", [np.vstack([RING, [0, 0, 1]]) * 0.09 + 0.04, RING[:, :2]])
def test_a_map_is_reddest_where_the_latent_shows(plant_model, places):
    findings, names = plant_model._findings, plant_model.loadings_.index
    loadings = pd.DataFrame(np.eye(5, 3), names, plant_model.latent_names_)
    recording = replace(findings.recording, positions=dict(zip(names, places, strict=False)))
    placed = replace(findings, recording=recording, loadings=loadings)
    found = panels(maps.maps(placed, plant_model._fitted().observation.channels))
    for panel, direction in zip(found, RING[:3, :2], strict=True):
        image = np.ma.filled(panel.images[0].get_array(), 0).clip(0)
        middle = (image * np.indices(image.shape)[::-1]).sum(axis=(1, 2)) / image.sum()
        assert (middle / len(image) - 0.5) @ direction > 0.25


def test_a_spectrum_names_the_rhythm():
    times = np.arange(5_000) / 200
    wave = np.sin(2 * np.pi * 12.5 * times) + np.random.default_rng(0).normal(size=5_000)
    latents, data = pd.DataFrame({"z0": wave}), uc.Data(wave[:, None], times=times)
    assert panels(maps.spectra(latents, data, ()))[0].texts[0].get_text() == "12.5"
    assert maps.spectra(latents, uc.Data(wave[:, None]), ()) is None
