import numpy as np
import pandas as pd
import pytest

from undercause import InputError, read

RNG = np.random.default_rng(0)
STAMPS = pd.date_range("2024-01-31 22:30", periods=6, freq="45min", unit="us")


@pytest.fixture
def log(tmp_path):
    """Writes these columns and then a channel `a`, and reads them."""

    def log(columns, /, **options):
        frame = pd.DataFrame(columns)
        frame.assign(a=np.sin(np.arange(len(frame)))).to_csv(tmp_path / "a.csv", index=False)
        return read(tmp_path / "a.csv", **options)

    return log


def lengths(data):
    return pd.Series(data.sequences).value_counts(sort=False).tolist()


@pytest.mark.parametrize(
    "columns",
    [
        *(
            {"when": STAMPS.strftime(layout)}
            for layout in (
                "%Y-%m-%dT%H:%M:%SZ",
                "%Y/%m/%d %H:%M",
                "%d/%m/%Y %H:%M",
                "%m/%d/%y %I:%M:%S %p",
                "%d.%m.%Y %H:%M:%S,000",
                "%d-%b-%Y %H:%M",
                "%a, %B %d, %Y %H:%M",
            )
        ),
        {"when": (STAMPS + pd.Timedelta("330min")).strftime("%Y/%m/%d %H:%M+0530")},
        {"Date": STAMPS.strftime("%d/%m/%Y"), "Time": STAMPS.strftime("%H.%M.%S")},
        {"clock": STAMPS.strftime("%H:%M"), "day": STAMPS.strftime("%Y-%m-%d")},
        {"date": STAMPS.strftime("%Y%m%d"), "time": STAMPS.strftime("%H:%M:%S")},
        {name: getattr(STAMPS, name) for name in ("year", "month", "day", "hour", "minute")},
        {"timestamp": STAMPS.asi8 // 10**6},
        {"ts": STAMPS.asi8 // 10**3},
        {"Time (ns)": STAMPS.asi8 * 1000},
        {"date": np.round(STAMPS.asi8 / 86_400e6 + 25_569, 6)},
    ],
)
def test_forms_of_one_clock(log, columns):
    data = log(columns)
    assert (data.channels, lengths(data)) == (["a"], [6])
    np.testing.assert_array_equal(data.times, STAMPS.to_numpy())


def test_a_time_of_day_runs_on_past_midnight(log):
    assert log({"at": ["23:59:59", "00:00:00", "00:00:01"]}).times.tolist() == [86399, 86400, 86401]
    assert log({"at": ["00:59.5", "01:00.0"]}).times.tolist() == [59.5, 60]


def test_the_day_order_comes_from_the_rhythm_or_from_other_files(log, write):
    hours = pd.date_range("2024-02-01", periods=60, freq="h")
    assert log({"d": hours.strftime("%m/%d/%Y %H:%M")}).times[-1] == hours[-1]
    short, long = write("d,a\n01/02/2024,1\n", "p.csv"), write("d,a\n13/02/2024,2\n", "q.csv")
    data = read([short, long])
    assert data.times[0] == np.datetime64("2024-02-01")
    assert read(short, **data.read_options).times[0] == data.times[0]


@pytest.mark.parametrize("cell", ["soon", "2024-02-30", "2024-01-02 25:61", ""])
def test_a_bad_stamp_is_named(log, cell):
    with pytest.raises(InputError, match="row 2, column 'when'"):
        log({"when": ["2024-01-01", cell, "2024-01-03", "2024-01-04"]})


@pytest.mark.parametrize(
    "columns",
    [
        {"n": np.arange(30)},
        {"elapsed_s": np.cumsum(RNG.uniform(0.9, 1.1, 30))},
        {"Frame": RNG.permutation(30)},
        {"logged": 1.7e9 + np.cumsum(RNG.uniform(0.9, 1.1, 30))},
        {"": RNG.permutation(30)},
        {"No": np.arange(30), "time": np.arange(30) / 8, "day": "2024-01-31"},
    ],
)
def test_a_counter_is_no_channel(log, columns):
    data = log(columns)
    assert (data.channels, lengths(data)) == (["a"], [30])
    assert any("time" in note for note in data.notes)


def test_a_counter_can_be_kept_and_a_rising_channel_is_pointed_out(log):
    assert log({"n": np.arange(30)}, columns=["n", "a"]).channels == ["n", "a"]
    data = log({"energy": np.cumsum(RNG.exponential(size=60))})
    assert data.channels == ["energy", "a"]
    assert "'energy' only ever rises" in data.notes[0]


def test_a_counter_may_start_again_in_each_sequence(log):
    assert log({"s": np.arange(80) // 8, "n": np.arange(80) % 8}, sequence="s").channels == ["a"]


def test_a_gap_starts_a_sequence(log):
    hours = pd.date_range("2024-01-01", periods=30, freq="h").delete([10, 20, 21, 22])
    assert lengths(log({"date": hours})) == [10, 9, 7]
    assert lengths(log({"date": hours}, max_gap=3)) == [19, 7]
    assert lengths(log({"date": hours}, max_gap=np.inf)) == [26]


@pytest.mark.parametrize(
    "times",
    [
        np.arange(200) + RNG.uniform(-0.3, 0.3, 200),
        pd.Timestamp("2024-01-01") + pd.to_timedelta(np.floor(np.arange(200) * 1.05), "s"),
        np.cumsum(RNG.exponential(size=200)),
        pd.bdate_range("2024-01-01", periods=200),
        pd.date_range("2000-01-01", periods=200, freq="MS"),
    ],
)
def test_jitter_and_the_calendar_are_not_gaps(log, times):
    assert lengths(log({"time": times})) == [200]


def test_sequences_may_differ_in_their_step(log):
    data = log({"s": [1] * 40 + [2] * 15, "t": [*range(40), *range(0, 150, 10)]}, sequence="s")
    assert lengths(data) == [40, 15]


def test_repeated_and_irregular_stamps_are_reported(log):
    assert "1 row(s) repeat a time, first at row 4" in log({"time": [0, 1, 2, 2, 3, 4]}).notes[1]
    assert "irregular: 2 of 5" in log({"time": [0, 1, 2, 3.5, 4, 5]}).notes[1]


def test_the_end_of_summer_time_is_not_sorted_into_a_jumble(log):
    stamps = pd.date_range("2024-10-26 18:00", periods=60, freq="15min", tz="Europe/Berlin")
    data = log({"date": stamps.tz_localize(None)})
    np.testing.assert_allclose(data.values[:, 0], np.sin(np.arange(60)))
    assert lengths(data) == [36, 24]
    assert lengths(log({"date": stamps})) == [60]


def test_recordings_that_take_turns_are_not_one_series(log):
    columns = {"time": np.repeat(np.arange(10), 2), "site": ["p", "q"] * 10}
    with pytest.raises(InputError, match="sequence='site'"):
        log(columns)
    assert (
        lengths(log(columns, sequence="site")) == lengths(log(columns, domain="site")) == [10, 10]
    )


def test_files_of_different_rates_are_pointed_out(write):
    paths = [write("t,a\n" + "".join(f"{i * k},1\n" for i in range(9)), f"{k}.csv") for k in (1, 2)]
    assert "time step is 1 in" in read(paths).notes[-1]
