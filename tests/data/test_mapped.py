import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from undercause import Data, InputError
from undercause.data import checks, mapped
from undercause.data.inputs import gather
from undercause.data.mapped import allocate, is_mapped


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(mapped, "CHUNK_CELLS", 2**12)
    monkeypatch.setattr(mapped, "LARGE_BYTES", 2**12)


@pytest.fixture
def saved(tmp_path):
    def saved(array):
        np.save(tmp_path / "x.npy", array)
        return np.load(tmp_path / "x.npy", mmap_mode="r")

    return saved


@pytest.mark.parametrize("dtype", ["i2", "u1", "f2", "f4", ">f8"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(40_000, 8), (40, 1_000, 8), (400, 20, 20, 2)])
def test_a_mapped_array_is_never_held_whole(saved, dtype, order, shape):
    values = saved(np.random.default_rng(0).integers(100, size=shape).astype(dtype, order=order))
    tracemalloc.start()
    data, layout = gather(values, domains=np.array(["a", "b"]).repeat(len(values) // 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4 + 4 * len(values)
    np.testing.assert_array_equal(layout.restore(data.values), values)
    if len(shape) == 2 or (order == "C" and (len(shape) == 3 or dtype in ("u1", "f4"))):
        assert np.may_share_memory(data.values, values)


def test_a_list_and_a_selection_of_mapped_rows_stay_out_of_memory(saved):
    values = saved(np.arange(9_000).reshape(-1, 3))
    data = gather([values[:1_000], values[1_000:]], domains=["a", "b"])[0].select(domains="b")
    assert is_mapped(data.values)
    np.testing.assert_array_equal(data.values, values[1_000:])
    assert not is_mapped(values.copy())


def test_an_infinity_is_found_in_a_later_chunk(saved):
    with pytest.raises(InputError, match="row index 9000, column 'x0'"):
        Data(saved(np.r_[np.zeros(9_000), np.inf][:, None]))


@pytest.mark.parametrize("form", [list, pd.Series, pd.Categorical])
@pytest.mark.parametrize("labels", [["north", "east"], [3, 4.0], [1, "b"]])
def test_very_many_labels_mean_what_few_do(monkeypatch, form, labels):
    given = form(labels * 700)
    expected = checks.as_labels(given, 1_400, "domains")
    monkeypatch.setattr(checks, "_MANY_LABELS", 10)
    np.testing.assert_array_equal(checks.as_labels(given, 1_400, "domains"), expected, strict=True)
    with pytest.raises(InputError, match="no label for row index 1400"):
        checks.as_labels(form([*labels * 700, None]), 1_401, "domains")


def test_a_temporary_file_has_no_name_and_its_failure_has_a_remedy(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    array = allocate((10_000,))
    assert is_mapped(array)
    assert not list(tmp_path.iterdir())
    tmp_path.rmdir()
    with pytest.raises(InputError, match="TMPDIR"):
        allocate((10_000,))
