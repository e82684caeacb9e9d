"""A table of the docs, and how it is written between its markers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from benchmarks.publish.ledger import Ledger


@dataclass(frozen=True)
class Table:
    """Each row is a problem and its cells. In a cell, `{a / b:.1f}` is an expression in the means
    of the problem's figures, and `{worst_a:.1f}` is the lowest `a` of any seed."""

    page: str
    headings: Sequence[str]
    rows: Sequence[tuple[str, Sequence[str]]]
    seeds: range

    @property
    def needs(self) -> list[tuple[str, int]]:
        return list(dict.fromkeys((name, seed) for seed in self.seeds for name, _ in self.rows))

    def text(self, ledger: Ledger) -> str:
        lines = [self.headings]
        for problem, cells in self.rows:
            found = pd.DataFrame([ledger[problem, seed].figures for seed in self.seeds])
            names = found.mean().to_dict() | found.min().add_prefix("worst_").to_dict()
            lines.append([_filled(cell, names) for cell in cells])
        rows = [f"| {' | '.join(line)} |" for line in lines]
        rows.insert(1, "|---" * len(self.headings) + "|")
        first, last = self.seeds[0], self.seeds[-1]
        seeds = f"Seed {first}" if first == last else f"Means of seeds {first} to {last}"
        commits = " and ".join(sorted({ledger[key].commit for key in self.needs}))
        return "\n".join([*rows, "", f"{seeds}, measured at commit {commits}."])


def _filled(cell: str, names: dict[str, float]) -> str:
    return re.sub(
        r"\{(.+?):(.+?)\}", lambda part: format(pd.eval(part[1], resolvers=[names]), part[2]), cell
    )


def with_table(page: str, name: str, text: str) -> str:
    before, rest = page.split(start := f"<!-- {name} -->\n")
    return f"{before}{start}\n{text}\n\n{rest[rest.index('<!-- end -->') :]}"
