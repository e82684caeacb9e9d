"""Numbers as they are typed: either decimal mark, thousands marks, and words for a gap."""

import re
import unicodedata
from collections.abc import Iterable

from undercause.data.dates import stamp_kind

EMPTY = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "-nan", "null", "NULL", "None", "#N/A")
# Less plain ways to say so, which earn a note.
ODD_EMPTY = frozenset(
    ("-", "--", "---", "–", "—", "?", ".", "missing", "nil", "n.a.", "n.a", "nd", "n.d.", "\\n")
) | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv", "1.#qnan", "-1.#ind"}
_ALL_EMPTY = ODD_EMPTY | {word.casefold() for word in EMPTY} | {"<na>", "nat"}
_LONGEST = 500  # The largest float, written out in full, has 309 digits.
_WORDS = {"true": 1.0, "false": 0.0, "inf": float("inf"), "infinity": float("inf")}
_PLAIN = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_POINTED = re.compile(r"-?\d+\.(?:\d\d?|\d{4,})", re.ASCII)  # The usual case, for speed.
_GROUPED = {
    mark: re.compile(
        rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+{indian}|(?=[{mark}]\d))"
        rf"(?:[{mark}]\d*)?(?:[ed][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other, indian in ((".", ",", r"|[1-9]\d?(?:,\d\d)+,\d{3}"), (",", ".", ""))
}


def is_empty(cell: str) -> bool:
    return cell.strip().casefold() in _ALL_EMPTY


def to_number(cell: str, decimal: str) -> float | None:
    """The cell's value with this decimal mark; None if it is no number that way."""
    if len(cell) > _LONGEST:
        return None
    if decimal == "." and _PLAIN.fullmatch(cell):
        return float(cell)
    text = unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-").replace("–", "-")
    sign = 1
    if text[:1] + text[-1:] == "()":
        sign, text = -1, text[1:-1]
    elif text.endswith("-"):
        sign, text = -1, text[:-1]
    elif text.startswith(("-", "+")):
        sign, text = -1 if text[0] == "-" else 1, text[1:]
    if text in _WORDS:
        return sign * _WORDS[text]
    if not _GROUPED[decimal].fullmatch(text):
        return None
    text = re.sub(rf"[^-+\de{decimal}]", "", text.replace("d", "e"))
    return sign * float(text.replace(",", "."))


def is_number(cell: str) -> bool:
    return to_number(cell, ".") is not None or to_number(cell, ",") is not None


def is_value(cell: str) -> bool:
    """Whether the cell holds a number, a date or a time, as opposed to a word."""
    return is_number(cell) or stamp_kind(cell) is not None or split_unit(cell) is not None


def split_unit(cell: str) -> tuple[str, str] | None:
    """The number and the unit of a cell such as `12.5 kg`, `40%` or `$3`."""
    if match := re.fullmatch(r"(-?)([$€£¥])\s?(\S+)", cell):
        number, unit = match[1] + match[3], match[2]
    elif match := re.fullmatch(r"(.{0,40}\d)\s?([%‰$€£]|°[CF]?|(?<=\s)[^\W\d][\w/]{0,5})", cell):
        number, unit = match[1], match[2]
    else:
        return None
    return (number, unit) if is_number(number) else None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark under which more of the cells are numbers. `1,234` is one under both."""
    votes = sum(
        1
        if _POINTED.fullmatch(cell)
        else (to_number(cell, ".") is not None) - (to_number(cell, ",") is not None)
        for cell in cells
        if "." in cell or "," in cell
    )
    return "." if votes > 0 else "," if votes < 0 else None
