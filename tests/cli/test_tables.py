import pandas as pd
import pytest

import undercause as uc
from undercause.cli.tables import write_rows
from undercause.data import mapped


@pytest.fixture(params=[1, mapped.CHUNK_CELLS], ids=["row by row", "at once"])
def written(tmp_path, monkeypatch, request):
    """Writes the channel `a` as if it were a result, and gives the file's lines."""
    monkeypatch.setattr(mapped, "CHUNK_CELLS", request.param)

    def written(*texts, **options):
        paths = [tmp_path / f"{name}.csv" for name in "pq"[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        data = uc.read(paths, **options)
        write_rows(pd.DataFrame({"z0": data.values[:, 0]}), data, tmp_path / "out")
        return (tmp_path / "out").read_text().splitlines()

    return written


def test_the_inputs_own_columns_come_back_as_they_were_typed(written):
    text = "Trial,Day,Clock,site,a\n07,31/01/2024,10:01,-1,2\n07,31/01/2024,10:00,-1,1\n"
    assert written(text, sequence="trial", domain="site") == [
        "Trial,Day,Clock,site,z0",
        "07,31/01/2024,10:00,-1,1.0",
        "07,31/01/2024,10:01,-1,2.0",
    ]


def test_labels_that_no_one_column_gives_are_added(written):
    lines = written("t,u,v,a\n0,x,y,1\n", "T,u,v,a\n0,x,z,2\n", time="t", domain=["u", "v"])
    assert lines == ["sequence,file,t,u,v,domain,z0", "p,p,0,x,y,x/y,1.0", "q,q,0,x,z,x/z,2.0"]


def test_regrouped_rows_carry_their_number(written):
    lines = written("s,a\np,1\nq,2\np,3\nq,4\n", sequence="s")
    assert lines == ["s,row,z0", "p,1,1.0", "p,3,3.0", "q,2,2.0", "q,4,4.0"]


def test_names_and_labels_do_not_become_formulas(written):
    lines = written("@who,a\n=1+1,1\n+x,2\n-2+3,3\n@y,4\n", domain="@who")
    assert [line.split(",")[1] for line in lines] == ["'@who", "'=1+1", "'+x", "'-2+3", "'@y"]
