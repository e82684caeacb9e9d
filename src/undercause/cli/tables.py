"""Results as CSV files that join back to the input and are safe to open in a spreadsheet."""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
import pandas as pd

from undercause.data.checks import folded
from undercause.data.container import Data
from undercause.data.mapped import slices
from undercause.data.missing import census

if TYPE_CHECKING:
    from undercause.estimators.base import Estimator

_TEXT_CELLS = 8  # As text, a cell takes the room of about so many numbers.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_PACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_NEGATIVE = re.compile(r"-\d+(?:\.\d+)?", re.ASCII)


def write_rows(
    results: pd.DataFrame, data: Data, path: Path, *, lone_sequence: bool = True
) -> None:
    """Write a result for each row of `data`, after the columns that join it to the input."""
    parts = slices(len(results), _TEXT_CELLS * results.shape[1])
    write_parts((results.iloc[part] for part in parts), data, path, lone_sequence)


def write_parts(
    parts: Iterable[pd.DataFrame], data: Data, path: Path, lone_sequence: bool = True
) -> None:
    """`write_rows`, for results that come a chunk of rows at a time."""
    side, start = _side_columns(data), 0
    if not lone_sequence:  # A recording gains no labels that were only made up on reading.
        own = () if data.origin is None else data.origin.columns
        several = data.origin is None and len(set(data.sequences)) > 1
        side = {
            n: c for n, c in side.items() if n in own or several or not n.startswith("sequence")
        }
    with _opened(path) as file:
        for part in parts:
            frame, rows = part.reset_index(drop=True), slice(start, start + len(part))
            for position, (name, column) in enumerate(side.items()):
                while name in frame.columns:
                    name += "_"
                cells: Any = column.array if isinstance(column, pd.Series) else column
                frame.insert(position, name, cells[rows])
            _append(frame, file, path, header=not start)
            start = rows.stop


def _side_columns(data: Data) -> dict[str, Any]:
    """The input's own columns, and the library's labels where no one column gives them."""
    own = {} if data.origin is None else {str(n): c for n, c in data.origin.items()}
    before, after = {}, {}
    if not _is_among(data.sequences, own, "sequence", data):
        before["sequence_" if "sequence" in own else "sequence"] = data.sequences
    if data.origin is None and data.times is not None:
        after["time"] = data.times
    if data.domains is not None and not _is_among(data.domains, own, "domain", data):
        after["domain_" if "domain" in own else "domain"] = data.domains
    return before | own | after


def _is_among(labels: np.ndarray, own: dict[str, pd.Series], role: str, data: Data) -> bool:
    source = data.read_options.get(role)
    if not isinstance(source, str) or source == "file":
        return False
    columns = [column for name, column in own.items() if folded(name) == folded(source)]
    return any(np.array_equal(pd.factorize(c)[0], pd.factorize(labels)[0]) for c in columns)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    with _opened(path) as file:
        _append(frame, file, path, header=True)


@contextmanager
def appending(path: Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    """A writer whose rows reach the file at once, so that a run that is killed keeps them."""
    files: list[TextIO] = []
    with ExitStack() as stack:

        def write(frame: pd.DataFrame) -> None:
            if first := not files:  # Only now, so that bad input leaves an earlier file as it was.
                path.parent.mkdir(parents=True, exist_ok=True)
                files.append(stack.enter_context(_opened(path)))
            _append(frame, files[0], path, header=first)
            files[0].flush()

        yield write


def _opened(path: Path) -> TextIO:
    """Packed, if the name ends so."""
    return _PACKERS.get(path.suffix.lower(), open)(path, "wt", encoding="utf-8", newline="")


def _append(frame: pd.DataFrame, file: TextIO, path: Path, *, header: bool) -> None:
    frame = frame.copy(deep=False)
    for name in frame.columns:
        if frame[name].dtype.kind in "OU":
            codes, cells = pd.factorize(frame[name])
            frame[name] = np.array([*map(_cell, cells), None], dtype=object)[codes]
    names = [_as_text(str(name)) for name in frame.columns]
    separator = "\t" if {".tsv", ".tab"} & {end.lower() for end in path.suffixes[-2:]} else ","
    frame.to_csv(file, sep=separator, index=False, header=header and names, lineterminator="\n")


def _cell(cell: Any) -> Any:
    # A label such as -1 is no formula, and must stay as it is to join back.
    return _as_text(cell) if isinstance(cell, str) and not _NEGATIVE.fullmatch(cell) else cell


def _as_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def write_latents(model: "Estimator", data: Data, path: Path) -> None:
    """As CSV, or as a bare array of rows × latents if the name ends in .npy."""
    z = model.transform(data)
    if path.suffix.lower() == ".npy":
        with path.open("wb") as file:
            np.save(file, z)
    else:
        write_rows(pd.DataFrame(z, columns=model.latent_names_, copy=False), data, path)


def has_smoothed(model: "Estimator", data: Data) -> bool:
    """Whether the smoothed latents differ from those of single rows."""
    holes = not data.is_video and bool(census(data.values).missing.any())
    return holes or model.sensors_ != "exact"


def write_smoothed(model: "Estimator", data: Data, path: Path) -> None:
    z = model.smooth(data)
    write_rows(pd.DataFrame(z, columns=model.latent_names_, copy=False), data, path)


def write_regimes(model: Any, data: Data, path: Path) -> None:
    table = pd.DataFrame(chances := model.regime_probabilities(data)).add_prefix("probability_")
    table.insert(0, "regime", chances.argmax(axis=1))
    write_rows(table.round(6), data, path)


def write_regime_edges(model: Any, path: Path) -> None:
    tables = dict(enumerate(graph.edges for graph in model.regime_graphs_))
    write_csv(pd.concat(tables, names=["regime"]).reset_index(0), path)


def write_fit(model: "Estimator", data: Data, folder: Path) -> None:
    model.save(folder / "model.safetensors", overwrite=True)
    write_latents(model, data, folder / "latents.csv")
    write_csv(model.graph_.edges, folder / "edges.csv")
