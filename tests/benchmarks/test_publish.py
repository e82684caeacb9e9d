"""The docs' figures are those that the results file gives."""

import os
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.publish import __main__ as command
from benchmarks.publish import ledger, pages, plan
from benchmarks.speed import plot, release
from benchmarks.speed.watching import up_to_a_linear_map

SCOREBOARD = ledger.ROOT / "docs" / "scoreboard.md"


def test_the_pages_show_what_the_results_file_holds():
    written = pages.written(pages.names_for(ledger.read()))
    marked = [ledger.ROOT / "README.md", *(ledger.ROOT / "docs").rglob("*.md")]
    assert set(written) == {path for path in marked if "<!-- end -->" in path.read_text("utf-8")}
    for path, text in written.items():
        assert path.read_text("utf-8") == text, "Run python -m benchmarks.publish --no-measure"
        assert " nan " not in text


def test_each_table_stands_apart_and_has_even_rows():
    for text in pages.written(pages.names_for(ledger.read())).values():
        for block in "".join(part for _, part in pages.MARKED.findall(text)).split("\n\n"):
            if "|---" in block:
                assert len({line.count("|") for line in block.strip().splitlines()}) == 1, block


def test_the_results_are_planned_and_of_one_source():
    known = ledger.read()
    assert set(known) <= {
        (p, seed) for p, seeds in plan.seeds_by_problem().items() for seed in seeds
    }
    assert len({entry.source for entry in known.values()}) == 1


def test_the_races_are_drawn(tmp_path):
    figures = {name: entry.figures for (name, _), entry in ledger.read().items()}
    plot.draw(figures, path := tmp_path / "speed.png")
    assert path.read_bytes().startswith(b"\x89PNG")


def test_only_marked_parts_are_rewritten():
    page = "A\n<!-- b -->\nold\n<!-- end -->\nC"
    assert pages.with_parts(page, {"b": "new"}) == page.replace("old", "\nnew\n")
    with pytest.raises(ValueError, match="'b', 'd'"):
        pages.with_parts(page, {"d": "new"})


def test_a_part_that_lacks_a_result_says_so():
    known = ledger.read()
    del known["blink", 401]
    parts = dict(pages.MARKED.findall(pages.written(pages.names_for(known))[SCOREBOARD]))
    assert parts["sources"].strip() == pages.UNMEASURED and "| Phone" in parts["regimes"]


@pytest.mark.skipif(sys.platform != "linux", reason="pins threads to cores")
def test_only_what_this_source_has_not_given_is_measured(tmp_path, monkeypatch):
    (file := tmp_path / "results.jsonl").touch()
    measured, code = [], ["abc", "source"]

    def results(name, problem, seeds, fresh):
        if name == "fixed":
            raise SystemExit("fixed failed.")
        measured.extend(seeds)
        return [{"cores": len(os.sched_getaffinity(0)), "a": seed / 3} for seed in seeds]

    monkeypatch.setattr(ledger, "FILE", file)
    monkeypatch.setattr(ledger, "checked_out", lambda: code)
    monkeypatch.setattr(command, "results", results)

    def publish(count):
        monkeypatch.setattr(plan, "SEEDS", [("fixed blob", 1, count)])
        assert "fixed failed" in CliRunner().invoke(command.main).output
        return [entry.commit for entry in ledger.read().values()]

    assert publish(1) == ["abc"]
    code[0] = "def"
    assert publish(2) == ["abc", "def"]
    code[1] = "another source"
    assert publish(2) == ["def", "def"]
    assert measured == [1, 2, 1, 2]
    assert ledger.read()["blob", 1].figures == {"cores": 1, "a": 0.333333}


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
