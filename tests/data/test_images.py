import numpy as np
import pytest

import undercause as uc
from undercause.data.alignment import align
from undercause.data.inputs import gather

CLIPS = np.random.default_rng(0).integers(0, 256, (2, 5, 6, 8, 3), dtype=np.uint8)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_frames_are_not_copied(dtype):
    clips = CLIPS.astype(dtype)
    for X in (clips, clips[0], [clips[0]]):
        data, _ = gather(X)
        assert data.is_video and data.values.dtype == dtype and np.shares_memory(data.values, clips)
    assert (data.channels, data.named) == (["red", "green", "blue"], False)


@pytest.mark.parametrize(
    ("frames", "dtype"),
    [
        (CLIPS[0] > 9, np.uint8),
        (CLIPS[0].astype(np.int64), np.uint8),
        (CLIPS[0].astype(np.uint16) * 200, np.float32),
        (CLIPS[0].astype(np.float16), np.float32),
        (CLIPS[0].astype(np.int64) + 2**30, np.float64),
    ],
)
def test_other_types_take_the_least_room_that_keeps_their_values(frames, dtype):
    values = uc.Data(frames).values
    assert values.dtype == dtype and (values == frames).all()


def test_sequences_of_frames_take_the_side_arguments_of_tables():
    for X in (CLIPS, list(CLIPS)):
        data, layout = gather(X, domains=["a", "b"], covariates=np.ones((2, 5)))
        assert repr(data) == "Data(rows=10, frame=6×8×3, sequences=2, domains=2, covariates=1)"
        np.testing.assert_array_equal(layout.restore(data.values), CLIPS)
        np.testing.assert_array_equal(data.select(domains="b").values, CLIPS[1])
    assert gather([CLIPS[0], CLIPS[1, :2]])[1].lengths == (5, 2)
    assert gather(list(CLIPS[0]))[1].kind == "rows"


def test_a_masked_or_nan_pixel_is_missing():
    data = uc.Data(np.ma.masked_equal(CLIPS[0], CLIPS[0, 0, 0, 0, 0]))
    assert data.values.dtype == np.float32 and np.isnan(data.values[0, 0, 0, 0])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([CLIPS[0], CLIPS[1, :, :5]], r"X\[1\] has frames of 5 × 8 × 3, but X\[0\] has 6 × 8 × 3"),
        ([CLIPS[0, 0], CLIPS[0, 0, :5]], "5 × 8 × 3, but"),
        ([CLIPS[0], CLIPS[1, 0]], "must be steps × height"),
        (np.moveaxis(CLIPS, -1, -3), "moveaxis"),
        (np.zeros((2, 9, 32, 32)), "need a colour axis"),
        (CLIPS[None], "too many axes"),
        (CLIPS[:, :0], "no pixels"),
        (np.full((2, 6, 6, 1), np.inf), "infinity"),
    ],
)
def test_bad_frames_are_refused(X, message):
    with pytest.raises(uc.InputError, match=message):
        gather(X)


def test_frames_make_no_table():
    data = uc.Data(CLIPS[0])
    with pytest.raises(uc.InputError, match="make no table"):
        data.to_frame()
    with pytest.raises(uc.InputError, match="channels, not frames"):
        align(data, ["a", "b", "c"], named=False)
