"""What all pictures share: colours, safe labels, and the way onto a page."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from undercause.readers.paths import natural_key

# Okabe and Ito's colours, which stay apart under every common colour blindness.
BLUE, SKY, RED = "#0072B2", "#56B4E9", "#D55E00"
INK, GREY, PALE = "#1f2933", "#69737d", "#eef1f4"
_BANDS = ("#E69F00", SKY, "#009E73", "#F0E442", "#CC79A7", RED, BLUE, "#999999")
_MORE_BANDS = ("#882255", "#999933", "#332288", "#000000")  # Paul Tol's.
TEXT, SMALL = 9, 8  # points
PANEL, WIDE = 4.4, 9.4  # inches: half and all of the page
LETTER = 0.068  # inches: the mean width of a small letter

_STYLE = {
    "svg.fonttype": "none",  # The browser has fonts for scripts that matplotlib's lack.
    "svg.hashsalt": "undercause",  # The same model gives the same file.
    "font.sans-serif": ["DejaVu Sans"],
}
_POINT = re.compile(r"^[ML] [-\d.]+ [-\d.]+ $", re.MULTILINE)


@dataclass(frozen=True)
class Chart:
    """How to draw a picture on one pair of axes, and the size in inches that suits it."""

    draw: Callable[[Axes], None]
    width: float
    height: float
    title: str


def band_colour(number: int) -> str:
    return (colours := _BANDS + _MORE_BANDS)[number % len(colours)]


def labels(names: Iterable[object], most: int = 22) -> list[str]:
    """Users' names, cut to length, as text that matplotlib will not take for a formula."""
    return [text.replace("$", r"\$") for text in shortened(names, most)]


def shortened(names: Iterable[object], most: int) -> list[str]:
    """Each name on one line. Long ones lose what all begin and end with, and then their middle."""
    texts = ["".join(c if c.isprintable() else " " for c in str(name)) for name in names]
    if len(set(texts)) > 1 and max(map(len, texts)) > most:
        if (head := _shared_words(texts)) > 8:
            texts = ["…" + text[head:] for text in texts]
        if (tail := _shared_words([text[::-1] for text in texts])) > 8:
            texts = [text[:-tail] + "…" for text in texts]
    half = most // 2
    return [t if len(t) <= most else f"{t[:half]}…{t[len(t) + half + 1 - most :]}" for t in texts]


def _shared_words(texts: list[str]) -> int:
    """The length of the whole words that all these texts begin with."""
    first, last = min(texts), max(texts)
    same = next((i for i, letter in enumerate(first) if letter != last[i]), len(first))
    return len(re.sub(r"[^\W_]*$", "", first[:same]))


def in_natural_order(names: list[Any]) -> list[int]:
    """The places of these domains when day2 comes before day10."""
    if not all(isinstance(name, str) for name in names):
        return list(range(len(names)))
    return sorted(range(len(names)), key=lambda place: natural_key(names[place]))


def room(texts: Iterable[str]) -> float:
    """The inches that the longest of these labels takes."""
    return LETTER * max(map(len, texts), default=0)


def tidy(ax: Axes, x: str = "", y: str = "", spines: Iterable[str] = ("left", "bottom")) -> None:
    for side, spine in ax.spines.items():
        spine.set(visible=side in spines, color=GREY)
    ax.tick_params(which="both", labelsize=SMALL, color=GREY)
    for axis, text in ((ax.xaxis, x), (ax.yaxis, y)):
        axis.set_label_text(text, fontsize=TEXT)
        axis.get_offset_text().set_fontsize(SMALL)


@contextmanager
def own_figure(width: float, height: float) -> Iterator[Figure]:
    """A figure that pyplot does not know of, and that the user's style does not reach."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Figure((width, height), layout="constrained")


def as_uri(chart: Chart, width: float | None = None) -> str:
    """The chart as an SVG image in a data URI."""
    text = io.StringIO()
    with own_figure(width or chart.width, chart.height) as figure:
        chart.draw(figure.add_subplot())
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", dpi=192, metadata=unsigned)
    # A tenth of a point is finer than any screen, and halves the size of a trace.
    svg = _POINT.sub(lambda line: re.sub(r"(\.\d)\d+", r"\1", line[0]), text.getvalue())
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
