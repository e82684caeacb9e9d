import base64
import copy
import html
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import sklearn
from matplotlib import pyplot
from sklearn.exceptions import NotFittedError

import undercause as uc
from undercause.diagnostics.verdicts import COMMON_DOUBTS
from undercause.report.subject import latents_of
from undercause.report.words import headline


def pictures(text):
    """The texts in each picture of a page."""
    found = re.findall(r"data:image/svg\+xml;base64,([\w+/=]+)", text)
    return [set(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for svg in found]


def test_the_page_opens_with_the_verdicts_and_goes_on_in_order(pages, plant_model):
    text = html.unescape(pages["tdrl"].read_text("utf-8"))
    assert re.search("<h1>(.*)</h1>", text)[1] == headline(plant_model._findings)
    sections = re.findall(r'<(?:header|section) id="(\w+)"', text)
    assert sections == [
        "verdicts",
        "meaning",
        "latents",
        "graph",
        "alarms",
        "forecast",
        "changes",
        "checks",
        "notes",
    ]
    assert "The latents over time" in text
    strongest = plant_model.loadings_["z0"].idxmax()
    assert f"<td>{strongest}</td><td>{plant_model.loadings_['z0'].max():+.2f}</td>" in text


def test_each_reason_is_told_once_and_no_jargon_is(pages, plant_model):
    known = [*plant_model._method_type.doubts.values(), *COMMON_DOUBTS.values()]
    reasons, text = plant_model.diagnosis_.latents["reason"], pages["tdrl"].read_text("utf-8")
    for shown in (html.unescape(text), " ".join(plant_model.summary().split())):
        assert [shown.count(d.seen) for d in known] == [
            any(d.seen in r for r in reasons) for d in known
        ]
        assert not re.search(
            r"\b(nats|leftover|hinge|encoder)\b", re.sub(r'"data:[^"]*"', "", shown)
        )


def test_suave_is_shown_by_domain_with_names_as_plain_text(pages):
    text = pages["suave"].read_text("utf-8")
    assert re.search("The (latents|channels) in each domain", text)
    assert "over time" not in text
    assert "<script" not in text
    assert {r"$\frac{$ a$", "温度 _x", "<i>$3^$"} <= set().union(*pictures(text))


@pytest.mark.lengthy
def test_a_million_rows_make_a_small_page_that_shows_a_spike(tmp_path, tdrl, system):
    rows = np.resize(system.data.values, (1_000_000, 3))
    rows[654_321] = tdrl.inverse_transform([[42.0, 0, 0]])
    tdrl.report(tmp_path / "long.html", rows)
    assert (tmp_path / "long.html").stat().st_size < 600_000
    text = (tmp_path / "long.html").read_text("utf-8")
    assert " 42.0" in set().union(*pictures(text))
    assert "one domain" in text


@pytest.mark.parametrize("rows", [np.ones((1, 3)), np.full((50, 3), np.nan)], ids=["one", "empty"])
def test_rows_too_few_to_check_still_give_a_page(tmp_path, tdrl, rows):
    tdrl.report(tmp_path / "page.html", rows)
    assert "Too few of these rows" in (tmp_path / "page.html").read_text("utf-8")


def test_a_warning_on_the_rows_is_on_the_page_too(tmp_path, suave, awkward):
    with pytest.warns(uc.DataWarning, match="does not know") as caught:
        suave.report(tmp_path / "page.html", awkward, domains=["new"] * len(awkward))
    assert [warning.filename for warning in caught] == [__file__]
    assert str(caught[0].message) in html.unescape((tmp_path / "page.html").read_text("utf-8"))


@pytest.mark.filterwarnings("error")
def test_a_saved_model_gives_the_same_page_whatever_the_style(tmp_path, suave, awkward, pages):
    suave.save(tmp_path / "model.safetensors")
    figures = pyplot.get_fignums()
    with matplotlib.rc_context({"font.size": 30, "axes.facecolor": "black", "text.usetex": True}):
        before = repr(dict.items(matplotlib.rcParams))  # Plain reading would choose a back end.
        uc.load(tmp_path / "model.safetensors").report(tmp_path / "page.html", awkward)
        assert repr(dict.items(matplotlib.rcParams)) == before
    assert pyplot.get_fignums() == figures
    assert (tmp_path / "page.html").read_bytes() == pages["suave"].read_bytes()


def test_a_refused_report_leaves_the_old_file(tmp_path, tdrl, system):
    path = tmp_path / "page.html"
    path.write_text("old")
    for arguments, message in [
        ((path, np.ones((9, 7))), "7"),
        ((tmp_path, system.data), "is a folder"),
        ((tmp_path / "absent" / "page.html", system.data), "does not exist"),
        ((system.data, path), "name first"),
    ]:
        with pytest.raises(uc.InputError, match=message):
            tdrl.report(*arguments)
    with pytest.raises(NotFittedError):
        uc.TDRL().report(path, system.data)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("page.html", "old")]


def test_a_notebook_shows_a_fitted_model_as_its_verdicts_and_graph(suave):
    bundle = suave._repr_mimebundle_(include=None, exclude=None)
    assert bundle == {"text/plain": repr(suave), "text/html": suave._repr_html_()}
    assert headline(suave._findings) in bundle["text/html"]
    assert "&lt;script&gt;" in bundle["text/html"]
    assert "<script" not in bundle["text/html"]
    assert len(pictures(bundle["text/html"])) == 1


def test_a_notebook_otherwise_keeps_the_view_of_scikit_learn(suave):
    assert "sk-container" in uc.TDRL()._repr_html_()
    assert "sk-container" in uc.TDRL()._repr_mimebundle_()["text/html"]
    with sklearn.config_context(display="text"):
        assert not hasattr(suave, "_repr_html_")
        assert list(suave._repr_mimebundle_()) == ["text/plain"]


def test_pandas_output_does_not_disturb_the_pictures(tdrl, system):
    framed = copy.deepcopy(tdrl).set_output(transform="pandas")
    np.testing.assert_array_equal(latents_of(framed, system.data), tdrl.transform(system.data))
