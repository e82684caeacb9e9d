"""Run the real recordings beside their peers, and write the tables of docs/scoreboard.md."""

import re
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd

from benchmarks.problems import PROBLEMS
from benchmarks.runner import results

PAGE = Path(__file__).parents[1] / "docs" / "scoreboard.md"


class Board(NamedTuple):
    """`rows` name problems. `rivals` and `others` name their figures, of which the highest rival
    wins. The values are the words for the table."""

    rows: dict[str, str]
    rivals: dict[str, str]
    others: dict[str, str]
    seeds: int = 3


BOARDS = {
    "sources": Board(
        {
            "foetal-r01": "Foetal beats, r01 (F1)",
            "foetal-r04": "Foetal beats, r04 (F1)",
            "foetal-r01-context": "r01, `context=3`, 12 latents",
            "foetal-r04-context": "r04, `context=3`, 12 latents",
            "blink": "EEG blink (correlation)",
            "light-tunnel": "Light tunnel (MPC)",
            "head-direction": "Head direction (R²)",
        },
        {"score": "undercause", "fastica": "FastICA", "picard": "Picard", "sobi": "SOBI"},
        {"reliability": "Reliability"},
    ),
    "regimes": Board(
        {"phone-1": "Phone, person 1", "phone-2": "Phone, person 2", "mocap6": "Exercises"},
        {"score": "undercause", "hmm": "Gaussian HMM"},
        {"reliability": "Mean reliability"},
        seeds=5,
    ),
    "graphs": Board(
        {
            "danube": "Danube",
            "feedback-1-together": "Feedback network 1, 20 runs together",
            "feedback-4-together": "Feedback network 4, 20 runs together",
            "feedback-1-apart": "Network 1, each run alone",
            "feedback-4-apart": "Network 4, each run alone",
        },
        {"score": "undercause", "pcmci": "PCMCI+", "partial": "Partial correlations"},
        {"reversed": "Share reversed", "pcmci_seconds": "PCMCI+'s seconds"},
        seeds=1,  # Nothing in these fits is random.
    ),
}


def table(board: Board, seeds: range, fresh: bool) -> str:
    """Markdown, with the means over the seeds and each row's best in bold."""
    head = ["Recording", *board.rivals.values(), *board.others.values(), "Seconds"]
    lines = [head, ["---"] * len(head)]
    for name, words in board.rows.items():
        means = pd.DataFrame(results(name, PROBLEMS[name], seeds, fresh)).mean(numeric_only=True)
        rivals = [round(means[figure], 3) for figure in board.rivals]
        cells = [f"**{v:.3f}**" if v == np.nanmax(rivals) else f"{v:.3f}" for v in rivals]
        others = [f"{means[figure]:.2f}" for figure in board.others]
        cells = [cell.replace("nan", "not run") for cell in (*cells, *others)]
        lines.append([words, *cells, f"{means['seconds']:.1f}"])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


@click.command()
@click.argument("boards", nargs=-1, type=click.Choice(list(BOARDS)))
@click.option("--seeds", type=int, help="How many seeds to run, if not the board's own number.")
@click.option("--fresh", is_flag=True, help="Run again what has a saved result.")
@click.option("--page", type=Path, default=PAGE, help="The page whose tables are rewritten.")
def main(boards: tuple[str, ...], seeds: int | None, fresh: bool, page: Path) -> None:
    """Run these boards, or all. Each result is saved as it comes, so a stopped run resumes."""
    for name in boards or BOARDS:
        click.echo(
            text := table(BOARDS[name], range(400, 400 + (seeds or BOARDS[name].seeds)), fresh)
        )
        marks = (f"<!-- {name} -->\n", "<!-- end -->")
        pieces = re.split(f"{marks[0]}.*?{marks[1]}", page.read_text("utf-8"), flags=re.DOTALL)
        if len(pieces) != 2:
            raise click.ClickException(f"{page} needs one place between {marks}.")
        page.write_text(f"{marks[0]}{text}\n{marks[1]}".join(pieces), "utf-8")


if __name__ == "__main__":
    main()
