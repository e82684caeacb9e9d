"""Seeded searches for a dialect that is misread, and for damage that is not an InputError."""

import io
from contextlib import suppress

import edfio
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from undercause import InputError, read

SEEDED = settings(
    max_examples=80,
    derandomize=True,
    database=None,
    deadline=10_000,
    suppress_health_check=list(HealthCheck),
)
NAMES = ["flow", "Größe", "µV", "p_1", "Level(m)", "x", "T", "=sum"]
DATES = ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M"]


@SEEDED
@given(st.data())
def test_a_table_in_any_dialect_reads_back_equal(tmp_path, data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    rows, width = pick(4, 9, 40, 400), pick(2, 3, 7)
    values = np.round(rng.normal(size=(rows, width)) * 10.0 ** rng.integers(0, 7, width), 2)
    names = rng.permutation(NAMES)[:width].tolist()
    if "T" in names:  # Four values may rise by chance, and would then pass for a clock.
        values[:4, names.index("T")] = [3, 1, 4, 2]
    if pick(False, True):
        values[rng.integers(rows), rng.integers(width)] = np.nan

    separator = pick(",", ", ", ";", "\t", "|", " ", "    ")
    spaces = separator.strip(" ") == ""
    decimal, quoted = pick(".", ","), pick(False, True)
    thousands = pick("", "," if decimal == "." else ".", "'")
    gap = pick("NA", "NaN", "null", "-", "NA" if spaces else "")
    marks = str.maketrans({",": thousands, ".": decimal})
    grid = [[gap if np.isnan(v) else f"{v:,.2f}".translate(marks) for v in row] for row in values]

    header, lead = pick(True, True, False), pick(None, "index", "date")
    stamps = pd.date_range("2024-03-25", periods=rows, freq="h")
    top = [names] * header + [["[kg]"] * width] * (header and pick(False, True))
    if header and lead == "index" and not spaces:
        top, grid = [["", *row] for row in top], [[str(i), *row] for i, row in enumerate(grid)]
    elif header and lead == "date" and not spaces:
        top = [["" if i else "when", *row] for i, row in enumerate(top)]
        grid = [[day, *row] for day, row in zip(stamps.strftime(pick(*DATES)), grid, strict=True)]
    else:
        lead = None
    end = pick("", separator)
    lines = [
        separator.join(f'"{c}"' if quoted or separator[0] in c else c for c in row) + end
        for row in top + grid
    ]
    if pick(False, True):
        lines.insert(len(top) + 2, pick("", "  ", separator * (len(grid[0]) - 1)))
    title = pick([], ["Results of the second pump test in May, 2024", ""], ["# by: Kim", "# v2"])
    text = pick("\n", "\r\n", "\r").join(title + lines + [""] * pick(0, 1, 3))
    (tmp_path / "a.txt").write_bytes(text.encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252")))

    result = read(tmp_path / "a.txt")
    np.testing.assert_allclose(result.values, values, rtol=1e-14)
    assert result.channels == (names if header else [f"x{i}" for i in range(width)])
    assert lead != "date" or (result.times == stamps).all()


@pytest.fixture(scope="module")
def whole(bvh):
    values = np.random.default_rng(0).normal(size=(20, 2)).round(3)
    frame = pd.DataFrame(values, index=pd.date_range("2024-01-13", periods=20, freq="h"))
    frame = frame.set_axis(["a", "b"], axis=1).assign(who="Kim, jr")
    npy, npz = io.BytesIO(), io.BytesIO()
    np.save(npy, values)
    np.savez_compressed(npz, x=values, t=np.arange(20))
    edf = edfio.Edf([edfio.EdfSignal(values[:, 0], 5, label="a")], annotations=[])
    texts = {
        "csv": frame.to_csv(),
        "tsv": frame.to_csv(sep=";", decimal=",", date_format="%d/%m/%Y %H:%M"),
        "txt": frame[["a", "b"]].to_string(index=False),
        "amc": ":DEGREES\n"
        + "".join(f"{i}\nroot 1 {a}\nknee {b}\n" for i, (a, b) in enumerate(values)),
        "bvh": bvh,
    }
    return {ending: text.encode() for ending, text in texts.items()} | {
        "npy": npy.getvalue(),
        "npz": npz.getvalue(),
        "edf": edf.to_bytes().replace(b"EDF+C", b"EDF+D"),
        "bdf": edfio.Bdf([edfio.BdfSignal(values[:, 0], 5, label="a")]).to_bytes(),
    }


JUNK = st.sampled_from(
    [
        b"",
        b"\n",
        b'"',
        b",",
        b";",
        b" ",
        b"-",
        b"#",
        b"\0",
        b"0",
        b"9" * 30,
        b"1e999",
        b"nan",
        b"\xff",
    ]
)
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 30), JUNK | st.binary(max_size=4)), max_size=4
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("ending", ["csv", "tsv", "txt", "amc", "bvh", "npy", "npz", "edf", "bdf"])
@SEEDED
@given(edits=EDITS, kept=st.just(1.0) | st.floats(0, 1), in_place=st.booleans())
def test_damage_gives_data_or_an_input_error(tmp_path, whole, ending, edits, kept, in_place):
    raw = bytearray(whole[ending])
    for share, length, junk in edits:
        start = int(share * len(raw))
        raw[start : start + (len(junk) if in_place else length)] = junk
    (tmp_path / f"a.{ending}").write_bytes(raw[: int(kept * len(raw))])
    with suppress(InputError):
        data = read(tmp_path / f"a.{ending}")
        assert len(data) == len(data.sequences) > 0
        assert not np.isinf(data.values).any()


@pytest.mark.parametrize("ending", ["edf", "bdf", "npy", "npz"])
def test_a_binary_file_cut_anywhere_is_refused(tmp_path, whole, ending):
    path = tmp_path / f"a.{ending}"
    for size in range(0, len(whole[ending]), 3):
        path.write_bytes(whole[ending][:size])
        with pytest.raises(InputError, match=path.name):
            read(path)
