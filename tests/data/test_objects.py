"""The objects and files of MNE, AnnData and xarray."""

import sys

import anndata
import edfio
import mne
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

import undercause as uc
from undercause.data.inputs import gather, like_input

mne.set_log_level("error")
NAMES = ["Fp1", "Fp2", "Cz", "Oz", "Pz", "EOG", "STI"]
VALUES = np.random.default_rng(0).normal(size=(400, 7)) * 1e-5


@pytest.fixture
def raw():
    info = mne.create_info(NAMES, 100.0, ["eeg"] * 5 + ["eog", "stim"])
    info["bads"] = ["Pz"]
    raw = mne.io.RawArray(VALUES.T.copy(), info, first_samp=250).set_montage("biosemi64")
    return raw.set_annotations(mne.Annotations([0.5, 2, 3], [1, 1, 0.5], ["rest", "task", "BAD_x"]))


@pytest.fixture
def sea():
    days = pd.date_range("2020", periods=40)
    coords = {"lat": [10.0, 20.0], "lon": [0.0, 2.5, 5.0], "time": days}
    cells = VALUES[:40, :6].T.reshape(2, 3, 40)
    return xr.DataArray(cells, coords, ("lat", "lon", "time"), "sst", {"units": "K"})


def doubled(source, **side):
    data, layout = gather(source, **side)
    return like_input(source, data, layout, 2 * data.values[:])


def test_a_raw_brings_its_names_units_times_positions_and_conditions(raw, tmp_path):
    raw.save(tmp_path / "a_raw.fif", fmt="double")
    from_file = uc.read(tmp_path / "a_raw.fif", domain="annotations")
    for data in (gather(raw, domains="annotations")[0], from_file):
        assert data.channels == list(data.positions) == NAMES[:4]
        assert data.units["Cz"] == "V"
        assert data.times[100] == 1
        assert data.positions["Fp1"][1] > 0 > data.positions["Oz"][1]
        assert data.domains[[49, 50, 149, 150, 200]].tolist() == [
            "none",
            "rest",
            "rest",
            "none",
            "task",
        ]
        np.testing.assert_allclose(data.values[:300], VALUES[:300, :4])
    assert np.flatnonzero(np.isnan(from_file.values[:, 0])).tolist() == list(range(300, 350))
    assert uc.read(tmp_path / "a_raw.fif", covariates="eog").covariate_names == ["EOG"]


def test_a_raw_comes_back_as_a_raw_with_all_else_kept(raw):
    found = doubled(raw)
    np.testing.assert_array_equal(found.get_data().T, VALUES * [2, 2, 2, 2, 1, 1, 1])
    np.testing.assert_array_equal(raw.get_data().T, VALUES)
    assert (found.info["bads"], len(found.annotations)) == (["Pz"], 3)


def test_a_fit_leaves_out_what_is_annotated_as_bad_and_splits_at_a_join(raw):
    joined = mne.concatenate_raws([raw.copy(), raw.copy()])
    assert np.bincount(gather(joined)[0].sequences).tolist() == [400, 400]
    model = uc.TDRL(mixing="none", random_state=0).fit(raw)
    assert any("Left out 50 of 400 rows" in note for note in model.notes_)
    assert np.isfinite(model.transform(raw)).all()
    assert model.monitor().update(raw)["score"].count() == 398


def test_epochs_are_sequences_whose_events_are_domains(raw, tmp_path):
    events = np.array([[260, 0, 1], [330, 0, 2], [400, 0, 1]])
    table = pd.DataFrame({"dose": [1.0, 2.0, 3.0]})
    epochs = mne.Epochs(raw, events, {"left": 1, "right": 2}, 0, 0.19, None, metadata=table)
    data, layout = gather(epochs, covariates="dose")
    assert layout.restore(data.values).shape == (60, 4)
    assert data.domains[::20].tolist() == ["left", "right", "left"]
    assert data.covariates[::20, 0].tolist() == [1, 2, 3]
    assert gather(epochs, domains=["a", "b", "b"])[0].domains[::20].tolist() == ["a", "b", "b"]
    np.testing.assert_array_equal(data.values[20:40], VALUES[80:100, :4])
    np.testing.assert_array_equal(doubled(epochs).get_data()[1, 2], 2 * VALUES[80:100, 2])
    epochs.save(tmp_path / "a-epo.fif")
    assert len(set(uc.read(tmp_path / "a-epo.fif", domain="event").sequences)) == 3


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_names_its_genes_and_lends_its_columns(kind, tmp_path):
    obs = pd.DataFrame({"drug": pd.Categorical(["a", "b"] * 200)}, [f"c{i}" for i in range(400)])
    cells = anndata.AnnData(kind(VALUES), obs, pd.DataFrame(index=NAMES))
    cells.layers["twice"] = 2 * cells.X
    cells.write_h5ad(path := tmp_path / "cells.h5ad")
    for data in (gather(cells, domains="drug")[0], uc.read(path, domain="drug")):
        assert (data.channels, data.domains[:2].tolist()) == (NAMES, ["a", "b"])
        np.testing.assert_array_equal(data.values[:], VALUES)
    assert data.origin["cell"][1] == "c1"
    twice = uc.read(path, variable="twice", columns=["Oz", "Cz"])
    np.testing.assert_array_equal(twice.values, 2 * VALUES[:, [3, 2]])
    assert type(found := doubled(cells).X) is type(cells.X)
    assert found[3, 2] == 2 * VALUES[3, 2]
    for ask in (lambda: gather(cells, domains="dose"), lambda: uc.read(path, domain="dose")):
        with pytest.raises(uc.InputError, match="Choose from 'drug'"):
            ask()


def test_a_grids_cells_are_channels_whatever_the_order_of_its_dimensions(sea, tmp_path):
    sea.to_netcdf(tmp_path / "sea.nc")
    sources = (sea, sea.transpose("time", ...), sea.to_dataset())
    for data in (*(gather(own)[0] for own in sources), uc.read(tmp_path / "sea.nc")):
        assert data.channels[4] == "lat=20 lon=2.5"
        assert (data.positions[data.channels[4]], data.units[data.channels[4]]) == ([2.5, 20], "K")
        assert data.times[1] == np.datetime64("2020-01-02")
        np.testing.assert_array_equal(data.values, VALUES[:40, :6])
    for source in sources:
        xr.testing.assert_equal(doubled(source), 2 * source)


def test_a_datasets_variables_are_channels_unless_they_are_named_otherwise():
    columns = {name: ("time", VALUES[:, j]) for j, name in enumerate(["flow", "heat", "valve"])}
    plant = xr.Dataset(columns | {"mode": ("time", ["a"] * 400), "depth": ("well", [1.0, 2.0])})
    data = gather(plant, domains="mode", covariates="valve")[0]
    assert (data.channels, data.covariate_names, data.domains[0]) == (
        ["flow", "heat"],
        ["valve"],
        "a",
    )
    assert "'depth'" in data.notes[0]


def test_an_array_without_labels_is_taken_as_a_plain_one_is():
    for shape in ((400, 7), (4, 100, 7)):
        data, layout = gather(xr.DataArray(VALUES.reshape(shape)))
        assert not data.named
        np.testing.assert_array_equal(layout.restore(data.values), VALUES.reshape(shape))
    across = xr.DataArray(VALUES.T, {"channel": NAMES}, ("channel", "sample"))
    assert gather(across)[0].channels == NAMES


def test_an_edf_files_annotations_give_the_domains(tmp_path):
    signals = [edfio.EdfSignal(1e6 * VALUES[:, j], 100, label=NAMES[j]) for j in range(2)]
    marks = [edfio.EdfAnnotation(1, None, "awake"), edfio.EdfAnnotation(2.5, None, "asleep")]
    edfio.Edf(signals, annotations=marks).write(tmp_path / "a.edf")
    found = uc.read(tmp_path / "a.edf", domain="annotations").domains
    assert found[[99, 100, 249, 250, 399]].tolist() == [
        "none",
        "awake",
        "awake",
        "asleep",
        "asleep",
    ]
    edfio.Edf(signals).write(tmp_path / "b.edf")
    with pytest.raises(uc.InputError, match="no annotations"):
        uc.read(tmp_path / "b.edf", domain="annotations")


@pytest.mark.parametrize(
    ("ending", "library"),
    [(".fif", "mne"), (".vhdr", "mne"), (".set", "mne"), (".h5ad", "anndata"), (".nc", "xarray")],
)
def test_a_damaged_file_or_a_missing_library_is_named(ending, library, tmp_path, monkeypatch):
    (path := tmp_path / f"a{ending}").write_bytes(b"not what it says" * 20)
    with pytest.raises(uc.InputError, match=path.name):
        uc.read(path)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(uc.InputError, match=rf"undercause\[{library}\]"):
        uc.read(path)


@pytest.mark.parametrize(
    ("name", "shape", "placed"),
    [
        ("formats/test.vhdr", (7900, 32), 0),
        ("formats/test_ctf_comp_raw.fif", (241, 338), 270),
        ("formats/10x_pbmc68k_reduced.h5ad", (700, 765), 0),
        ("formats/sst_ndjfm_anom.nc", (50, 450), 450),
        ("formats/markers.trc", (93, 153), 0),
        ("formats/inverse_kin.mot", (88, 25), 0),
        ("eeg_blinks/eeglab_data.set", (30504, 32), 32),
    ],
)
def test_other_peoples_files_are_read(real_data, name, shape, placed):
    data = uc.read(real_data / name)
    assert data.shape == shape
    assert len(data.positions) >= placed
    assert str(real_data) not in " ".join(data.notes)
