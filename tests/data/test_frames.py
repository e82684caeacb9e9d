import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from undercause import DataWarning, InputError
from undercause.data.alignment import align
from undercause.data.inputs import gather

X = np.random.default_rng(0).normal(size=(6, 2))
FRAME = pd.DataFrame(X, columns=["a", "b"])
HOURS = pd.date_range("2024-01-01", periods=9, freq="h").delete([4, 5, 6])
SECONDS = [0.0, 1, 2, 3, 7, 8]


@pytest.mark.parametrize(
    "source",
    [
        FRAME.set_index(HOURS),
        FRAME.set_index(HOURS.tz_localize("Asia/Tokyo")),
        FRAME.set_index(HOURS.to_period("h")),
        FRAME.set_index(pd.to_timedelta(SECONDS, "s")),
        FRAME.set_index(pd.Index(SECONDS, name="time")),
        FRAME.assign(when=HOURS),
        FRAME.assign(when=HOURS.astype(str)),
        FRAME.assign(Time=SECONDS).convert_dtypes(),
        pl.DataFrame({"a": X[:, 0], "when": HOURS.to_numpy(), "b": X[:, 1]}),
        pa.table({"a": X[:, 0], "b": X[:, 1], "time": SECONDS}),
        [FRAME.assign(when=HOURS)],
    ],
)
def test_the_time_is_no_channel_and_its_gap_starts_a_sequence(source):
    with pytest.warns(DataWarning) as caught:
        data, _ = gather(source)
    np.testing.assert_array_equal(data.values, X)
    assert data.channels == ["a", "b"]
    assert data.sequences.tolist() == ["0/1"] * 4 + ["0/2"] * 2
    assert "1 gap(s)" in str(caught[-1].message)


def test_rows_out_of_order_stay_where_they_are():
    with pytest.warns(DataWarning, match="runs backwards"):
        data, _ = gather(FRAME.set_index(pd.Index([3, 4, 5, 0, 1, 2], name="t")))
    np.testing.assert_array_equal(data.values, X)
    assert len(set(data.sequences)) == 2


def test_the_clock_may_start_again_in_each_sequence():
    index = pd.MultiIndex.from_product([["p", "q"], HOURS[:3]])
    for data, _ in (
        gather(FRAME.set_index(index)),
        gather(FRAME.set_index(index.droplevel(0)), sequences=list("pppqqq")),
    ):
        assert data.notes == []
        assert np.flatnonzero(data.sequences[1:] != data.sequences[:-1]).tolist() == [2]


def test_a_channel_that_happens_to_look_like_a_clock_still_reaches_its_model():
    data, _ = gather(FRAME.assign(T=np.arange(6.0)))
    assert data.channels == ["a", "b"]
    assert align(data, ["T", "A"], named=True)[:][:, 0].tolist() == list(range(6))


def test_nulls_are_missing_cells():
    cells = {"a": [1, None], "b": [None, True]}
    for source in (pl.DataFrame(cells), pl.LazyFrame(cells), pd.DataFrame(cells).convert_dtypes()):
        np.testing.assert_array_equal(gather(source)[0].values, [[1, np.nan], [np.nan, 1]])


def test_a_missing_stamp_is_named():
    with pytest.raises(InputError, match="row index 1: the time is missing"):
        gather(FRAME.set_index(HOURS.where(np.arange(6) != 1)))
