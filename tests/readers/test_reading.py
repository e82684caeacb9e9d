import json

import numpy as np
import pytest

from undercause import DataWarning, InputError, read
from undercause.data.alignment import align

TRIALS = "Trial,who,t,push,a,b,remark\n1,NA,0,1,5,-200,ok\n1,NA,1,0,6,7,ok\n2,EU,0,1,8,9,no\n"


def test_folders_and_globs_come_in_natural_order_and_lists_as_given(write, tmp_path):
    paths = [write(f"a\n{i}\n", f"run{i}.csv") for i in (10, 2, 1)]
    write("notes", "README.md")
    assert read(tmp_path).values[:, 0].tolist() == [1, 2, 10]
    assert "README.md" in read(tmp_path).notes[0]
    assert read(f"{tmp_path}/run*").sequences.tolist() == ["run1", "run2", "run10"]
    assert read(paths + paths[:1]).values[:, 0].tolist() == [10, 2, 1]


def test_files_of_one_name_stay_apart(write):
    data = read([write("a\n1\n", "p/x.csv"), write("a\n2\n", "q/x.csv")], domain="file")
    assert data.domains.tolist() == data.sequences.tolist() == ["p/x", "q/x"]


def test_files_are_matched_by_column_name(write):
    first = write("a,b\n1,2\n")
    assert read([first, write("b,a\n4,3\n", "b.csv")]).values.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match=r"c\.csv.*lacks numbers for 'b' and also has 'c'"):
        read([first, write("a,c\n1,2\n", "c.csv")])


def test_roles(write):
    path = write(TRIALS)
    data = read(path, time="t", sequence="trial", domain="who", covariates="push", missing=[-200])
    assert (data.channels, data.covariate_names) == (["a", "b"], ["push"])
    np.testing.assert_array_equal(data.values, [[5, np.nan], [6, 7], [8, 9]])
    assert (data.sequences.tolist(), data.domains.tolist()) == ([1, 1, 2], ["NA", "NA", "EU"])
    assert "'remark'" in data.notes[0]
    again = read(path, **json.loads(json.dumps(data.read_options)))
    assert again.to_frame().equals(data.to_frame())


def test_columns_and_exclude(write):
    assert read(write(TRIALS), columns=["b", "a"], sequence="Trial").channels == ["b", "a"]
    assert read(write(TRIALS), exclude=["Trial", "t", "push"]).channels == ["a", "b"]


def test_a_trial_number_shared_by_two_files_is_two_sequences(write):
    paths = [write("s,a\n1,5\n", name) for name in ("p.csv", "q.csv")]
    assert read(paths, sequence="s").sequences.tolist() == ["p/1", "q/1"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("s,t,a\np,1,2\nq,0,3\np,0,1\nq,1,4\n", {"sequence": "s", "time": "t"}),
        ("s,t,a\np,0,1\np,1,2\nq,0,3\nq,1,4\n", {"domain": "s", "time": "t"}),
        ("s,a\np,1\nq,3\np,2\nq,4\n", {"sequence": "s"}),
    ],
)
def test_each_sequence_becomes_one_run_in_time_order(write, text, options):
    data = read(write(text), **options)
    assert (data.values[:, 0].tolist(), data.sequences.tolist()) == ([1, 2, 3, 4], list("ppqq"))


def test_a_clock_is_not_a_channel_but_a_temperature_is(write):
    data = read(write("date,T\n2024-01-03,21\n2024-01-02,24\n2024-01-01,22\n"))
    assert (data.channels, data.values[:, 0].tolist()) == (["T"], [22, 24, 21])
    assert read(write("Time,a\n0.1,5\n0.2,4\n")).channels == ["a"]


def test_time_over_several_columns(write):
    data = read(write("d,h,a\n2024-01-31,14:05,1\n"), time=["d", "h"])
    assert data.times[0] == np.datetime64("2024-01-31T14:05")
    data = read(write("y,m,d,a\n2024,1,31,1\n"), time=["y", "m", "d"])
    assert data.times[0] == np.datetime64("2024-01-31")


def test_a_gap_in_time_is_noted(write):
    assert "gap(s), first after 2" in read(write("t,a\n0,1\n1,1\n2,1\n9,1\n"), time="t").notes[0]


def test_downsampling_keeps_slow_signals_in_place_and_removes_fast_ones(tmp_path):
    t = np.arange(801)
    values = np.column_stack([np.sin(t / 40), np.sin(t * np.pi / 2), np.full(801, 7.1)])
    values[[400, 601], 0] = np.nan
    np.save(tmp_path / "a.npy", np.stack([values, values + 100]))
    first = read(tmp_path / "a.npy", downsample=4).select(sequences=0).values
    np.testing.assert_allclose(first[:, 0], values[::4, 0], atol=0.01)
    assert (first[:, 2] == 7.1).all()
    np.save(tmp_path / "b.npy", np.cos(t * np.pi / 2)[:, None])  # Every 4th value is 1.
    assert np.abs(read(tmp_path / "b.npy", downsample=4).values[10:-10]).max() < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sequence": "trail"}, "no column 'trail'.*Did you mean 'Trial'"),
        ({"time": "t"}, "comes round again.*sequence="),
        ({"time": "remark"}, "row 1.*not a time"),
        ({"columns": "remark"}, "'ok' is not a number"),
        ({"columns": "a", "domain": "a"}, "no other role"),
        ({"downsample": 0}, "1 or more"),
        ({"downsample": 9}, "smaller factor"),
        ({"exclude": [None]}, "takes a name"),
    ],
)
def test_bad_options(write, options, message):
    with pytest.raises(InputError, match=message):
        read(write(TRIALS), **options)


def test_bad_paths(write, tmp_path):
    cases = [
        (tmp_path / "no.csv", "does not exist"),
        (tmp_path / "*.csv", "No file matches"),
        (write("x", "a.doc"), "not of a format"),
        (tmp_path, "has no file"),
        ([], "empty"),
        (np.zeros((2, 2)), "already in memory"),
    ]
    for paths, message in cases:
        with pytest.raises(InputError, match=message):
            read(paths)


def test_names_match_in_any_case_and_spacing_or_by_pattern(write):
    paths = [write("Flow rate,p1,p2\n1,2,3\n"), write("P2,FLOW_RATE ,p1,note\n6,4,5,7\n", "b.csv")]
    assert read(paths, exclude="note").values.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert read(paths, exclude=["p*", " NOTE"]).channels == ["Flow rate"]
    with pytest.raises(InputError, match="no column 'nite'"):
        read(paths, exclude="nite")


def test_a_mostly_empty_channel_is_set_aside_where_a_model_can_find_it(write):
    full, sparse = write("1,2\n3,4\n5,6\n"), write("1,\n3,4\n5,\n7,\n", "b.csv")
    data = read(sparse)
    assert data.channels == ["x0"]
    assert "Left out 'x1': mostly or wholly empty" in data.notes[-1]
    np.testing.assert_array_equal(
        align(data, ["x0", "x1"], named=False)[:][:, 1], [np.nan, 4, np.nan, np.nan]
    )
    with pytest.warns(DataWarning, match="Ignored"):
        assert align(read(full), data.channels, named=data.named)[:].tolist() == [[1], [3], [5]]
    assert read(sparse, columns=["x0", "x1"]).channels == ["x0", "x1"]


def test_a_column_that_is_empty_in_one_file_does_not_make_the_files_disagree(write):
    paths = [write("a,b,say\n1,2,hi\n3,4,ho\n"), write("a,b,say\n5,,\n", "b.csv")]
    data = read(paths)
    np.testing.assert_array_equal(data.values, [[1, 2], [3, 4], [5, np.nan]])
    assert f"first in {paths[1].name}" in data.notes[-1]
    assert read(paths[::-1]).channels == ["a", "b"]


def test_a_sequence_of_one_row_survives_downsampling(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).normal(size=(12, 2)))
    np.save(tmp_path / "b.npy", [[3.0, 4.0]])
    assert read(tmp_path, downsample=2).values[-1].tolist() == [3, 4]


def test_a_channel_that_one_file_lacks_is_missing_there_unless_it_may_be_renamed(write):
    whole, lacking = write("a,b,c\n1,2,3\n4,5,6\n"), write("c,a\n9,7\n", "b.csv")
    for paths in ([whole, lacking], [lacking, whole]):
        data = read(paths)
        assert np.argwhere(np.isnan(data.values))[:, 1].tolist() == [data.channels.index("b")]
        assert np.nansum(data.values[:, data.channels.index("c")]) == 18
        assert any("b.csv" in note and "lacks numbers for 'b'" in note for note in data.notes)
    with pytest.raises(InputError, match="lacks numbers for 'b' and also has 'd'"):
        read([whole, write("a,d,c\n7,8,9\n", "c.csv")])
