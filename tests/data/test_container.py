import numpy as np
import pandas as pd
import pytest

from undercause import Data, InputError

X = np.arange(12.0).reshape(6, 2)


def test_defaults():
    data = Data(X.astype(int))
    assert (len(data), data.channels, data.named) == (6, ["x0", "x1"], False)
    assert data.values.dtype == np.float64
    assert data.sequences.tolist() == [0] * 6
    assert data.domains is data.times is data.covariates is None
    np.testing.assert_array_equal(np.asarray(data), X)


def test_float32_is_not_copied():
    values = X.astype(np.float32)
    assert Data(values).values is values


def test_nullable_and_masked_cells_become_nan():
    frame = pd.DataFrame({"a": pd.array([1, None], dtype="Int64"), "b": [True, False]})
    np.testing.assert_array_equal(Data(frame).values, [[1, 1], [np.nan, 0]])
    assert np.isnan(Data(np.ma.masked_equal(X, 3)).values).sum() == 1


def test_to_frame_keeps_a_channel_named_like_a_side_column():
    frame = Data(
        X, ["time", "b"], times=range(6), domains=list("aaabbb"), covariates=X[:, 0]
    ).to_frame()
    assert list(frame) == ["sequence", "time_", "domain", "u0", "time", "b"]
    np.testing.assert_array_equal(frame["time"], X[:, 0])


def test_select():
    data = Data(X, sequences=[1, 1, 2, 2, 3, 3], domains=list("aaaabb"), covariates=-X)
    chosen = data.select(sequences=[2, 3], domains="a")
    np.testing.assert_array_equal(chosen.values, X[2:4])
    np.testing.assert_array_equal(chosen.covariates, -X[2:4])
    assert not chosen.named
    with pytest.raises(InputError, match="no domain 'c'"):
        data.select(domains="c")


def test_select_does_not_join_rows_across_those_it_drops():
    data = Data(X, sequences=list("ssssst"), domains=list("aabaaa"))
    assert data.select(domains="a").sequences.tolist() == ["s/1", "s/1", "s/2", "s/2", "t"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"channels": ["a"]}, "2 channels but 1 names"),
        ({"channels": ["a", "a"]}, "named 'a'"),
        ({"domains": [0, 1]}, "one label per row"),
        ({"domains": [*"aaaaa", np.nan]}, "no label for row index 5"),
        ({"sequences": np.linspace(0, 1, 6)}, "fractions"),
        ({"times": [0]}, "one entry per row"),
        ({"covariates": X[:3]}, "6 rows"),
        ({"covariates": np.full(6, np.inf)}, "infinity"),
    ],
)
def test_bad_side_arrays_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Data(X, **arguments)
