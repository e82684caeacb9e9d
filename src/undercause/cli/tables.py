"""Results as CSV files that join back to the input and are safe to open in a spreadsheet."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from undercause.data.container import Data

if TYPE_CHECKING:
    from undercause.estimators.tdrl import TDRL

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    frame = frame.copy(deep=False)
    for name in frame.columns:
        if frame[name].dtype.kind in "OU":
            frame[name] = frame[name].map(_as_text)
    header = [_as_text(str(name)) for name in frame.columns]
    frame.to_csv(path, index=False, header=header, lineterminator="\n")


def _as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def latents_table(model: "TDRL", data: Data) -> pd.DataFrame:
    """A row of latents for each row of `data`, after its sequence, time and domain."""
    frame = pd.DataFrame(model.transform(data), columns=model.latent_names_)
    side = {"sequence": data.sequences, "time": data.times, "domain": data.domains}
    for position, (role, column) in enumerate((r, c) for r, c in side.items() if c is not None):
        source = data.read_options.get(role)
        name = source if isinstance(source, str) and source != "file" else role
        while name in frame.columns:
            name += "_"
        frame.insert(position, name, column)
    return frame


def write_fit(model: "TDRL", data: Data, folder: Path) -> None:
    model.save(folder / "model.safetensors", overwrite=True)
    write_csv(latents_table(model, data), folder / "latents.csv")
    write_csv(model.graph_.edges, folder / "edges.csv")
