"""Names for the conditions that come from several 0/1 columns."""

from collections.abc import Sequence

import numpy as np

ON, OFF = ("1", "true"), ("0", "false")


def indicator_names(codes: Sequence[object], columns: Sequence[str]) -> dict[str, str]:
    """A name for each label such as `1/0/1`; none unless all are of that kind.

    It is the columns that are 1, and only those of them that no other condition has, if there are
    any. So a background that most conditions share names just the one that has nothing else.
    """
    cells = [str(code).lower().split("/") for code in codes]
    if len(columns) < 2 or any(len(own) != len(columns) or set(own) - {*ON, *OFF} for own in cells):
        return {}
    marks = np.isin(cells, ON)
    own = marks & (marks.sum(axis=0) == 1)
    marks = np.where(own.any(axis=1, keepdims=True), own, marks)
    names = ["+".join(np.array(columns)[row]) or "none" for row in marks]
    return dict(zip(map(str, codes), names, strict=True)) if len(set(names)) == len(names) else {}
