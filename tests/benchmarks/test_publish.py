"""The docs' tables are those that the results file gives."""

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.publish import __main__ as command
from benchmarks.publish import ledger
from benchmarks.publish.markdown import Table, with_table
from benchmarks.publish.tables import PROBLEMS, TABLES
from benchmarks.speed import release
from benchmarks.speed.watching import up_to_a_linear_map

TABLE = Table(
    "page.md", ["Ratio", "Worst"], [("toy", ["{a / b:.2f}", "{worst_a:,.0f}"])], range(1, 3)
)


@pytest.mark.parametrize("name", TABLES)
def test_a_page_shows_what_the_results_file_holds(name):
    page = (ledger.ROOT / "docs" / TABLES[name].page).read_text("utf-8")
    assert with_table(page, name, TABLES[name].text(ledger.read())) == page
    assert {problem for problem, _ in TABLES[name].needs} <= set(PROBLEMS)


def test_only_what_this_source_has_not_given_is_measured(tmp_path, monkeypatch):
    (tmp_path / "docs").mkdir()
    (page := tmp_path / "docs" / "page.md").write_text("A\n<!-- channels -->\nold\n<!-- end -->\nB")
    (file := tmp_path / "results.jsonl").touch()
    measured, code = [], ["abc", "source"]

    def results(name, problem, seeds, fresh):
        measured.extend(seeds)
        return [{"a": 1_000 * seeds[0], "b": 2_000}]

    monkeypatch.setattr(ledger, "ROOT", tmp_path)
    monkeypatch.setattr(ledger, "FILE", file)
    monkeypatch.setattr(ledger, "checked_out", lambda: code)
    monkeypatch.setattr(command, "results", results)
    monkeypatch.setitem(TABLES, "channels", TABLE)
    monkeypatch.setitem(PROBLEMS, "toy", None)

    def publish(*words):
        CliRunner().invoke(command.main, ["channels", *words], catch_exceptions=False)
        return page.read_text()

    assert "old" in publish("--seed", "2")
    code[0] = "def"
    assert publish() == (
        "A\n<!-- channels -->\n\n| Ratio | Worst |\n|---|---|\n| 0.75 | 1,000 |\n\n"
        "Means of seeds 1 to 2, measured at commit abc and def.\n\n<!-- end -->\nB"
    )
    code[1] = "another source"
    assert "at commit def." in publish()
    assert measured == [2, 1, 1, 2]


def test_a_linear_map_forgives_a_blend_but_not_noise():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(2_000, 4))
    assert up_to_a_linear_map(z, z @ rng.normal(size=(4, 4)) + 3) > 0.999
    assert up_to_a_linear_map(z, rng.normal(size=(2_000, 400))) < 0.1


@pytest.mark.lengthy
def test_a_lap_runs_in_a_process_of_its_own():
    settings = {"max_steps": 100, "n_restarts": 1, "mixing": "linear"}
    figures = release.lap(ledger.ROOT / "src", 0, {"n_sequences": 4}, settings)
    assert min(figures.values()) > 0 and figures["mcc"] <= 1
    assert set(figures) == {"first", "compiled", "rows_a_second", "mcc"}
