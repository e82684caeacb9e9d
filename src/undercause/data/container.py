"""`Data`: a recording's rows, with what is known about each of them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from undercause.data import checks
from undercause.data.gaps import split_labels
from undercause.data.images import as_values, check_frames, colour_names, size_text
from undercause.data.labels import LabelIndex, label_counts
from undercause.data.mapped import chunks, floats, is_mapped, take_rows
from undercause.data.units import declared
from undercause.errors import InputError, listing

_PER_ROW = ("values", "sequences", "domains", "times", "covariates")
_CARRIED = ("notes", "read_options", "origin", "set_aside", "positions", "_angles", "_codes")


class Data:
    """Rows × channels, or a video's frames, with one entry per row in each side array.

    Attributes:
        values: float32 if given so, otherwise float64; NaN where a cell is missing. For video,
            rows × height × width × colours, where bytes stay bytes. A memory-mapped table is not
            copied, and keeps its type. A sparse one stays sparse, and gives dense rows.
        channels: The columns' names: `x0`, `x1`, … unless given or carried by a DataFrame. For
            video, the colours' names.
        named: Whether the names are the user's own. Only then are channels matched by name.
        sequences: Each row's sequence label, all 0 by default. A sequence is a run of equal labels.
        domains: Each row's domain label, or None.
        times: Each row's time stamp, or None.
        covariates: Observed side variables, rows × covariates, or None.
        covariate_names: Their names: `u0`, `u1`, … by default; empty without covariates.
        covariates_named: Whether those names are the user's own.
        notes: What reading guessed, dropped, split or found suspicious, as sentences.
        read_options: The arguments of `read` that were not at their defaults.
        origin: The input's own time, sequence and domain columns, by which results join back to it.
        set_aside: Numeric columns that reading took for no channel, such as mostly empty ones. A
            model that was fitted on one of them still finds it here.
        units: The unit of each channel or covariate that declares one, by name. As an argument it
            may also be one unit for all channels, or a list with one for each.
        positions: Where channels lie, by name: x and y on a map, or three coordinates on a head
            (right, front and up). The report draws the latents there.
    """

    def __init__(
        self,
        values: Any,
        channels: Iterable[str] | None = None,
        *,
        sequences: Any = None,
        domains: Any = None,
        times: Any = None,
        covariates: Any = None,
        covariate_names: Iterable[str] | None = None,
        notes: Iterable[str] = (),
        read_options: Mapping[str, Any] | None = None,
        origin: pd.DataFrame | None = None,
        set_aside: Mapping[str, np.ndarray] | None = None,
        units: Mapping[str, str] | Iterable[str] | None = None,
        positions: Mapping[str, Iterable[float]] | None = None,
        _angles: Iterable[str] = (),
        _codes: Mapping[str, str] | None = None,
        _finite: bool = False,
    ) -> None:
        self.values: np.ndarray = as_values(values, "X")
        (check_frames if self.is_video else checks.check_table)(self.values, "X")
        rows, width = len(self.values), self.values.shape[-1]
        if channels is None:
            channels = checks.column_names(values)
        self.named: bool = channels is not None and not self.is_video
        if channels is None and self.is_video:
            channels = colour_names(width)
        self.channels: list[str] = _names(channels, width, "x", "channel")
        if not self.is_video and not _finite:
            checks.check_finite(self.values, self.channels, "X")

        if sequences is None:
            mapped = is_mapped(self.values)
            sequences = np.broadcast_to(np.int64(0), rows) if mapped else np.zeros(rows, np.int64)
        self.sequences: np.ndarray = checks.as_labels(sequences, rows, "sequences")
        self.domains: np.ndarray | None = (
            None if domains is None else checks.as_labels(domains, rows, "domains")
        )
        self.times: np.ndarray | None = None if times is None else np.asarray(times)
        if self.times is not None and self.times.shape != (rows,):
            raise InputError(
                f"times has shape {self.times.shape}, but needs one entry per row: {rows} in all."
            )

        self.covariates: np.ndarray | None = _covariates(covariates, rows)
        if covariate_names is None:
            covariate_names = checks.column_names(covariates)
        count = 0 if self.covariates is None else self.covariates.shape[1]
        self.covariate_names: list[str] = _names(covariate_names, count, "u", "covariate")
        self.covariates_named: bool = covariate_names is not None and count > 0
        if self.covariates is not None:
            checks.check_finite(self.covariates, self.covariate_names, "covariates")

        self.notes: list[str] = [notes] if isinstance(notes, str) else list(notes)
        self.read_options: dict[str, Any] = dict(read_options or {})
        self.origin: pd.DataFrame | None = origin
        self.set_aside: dict[str, np.ndarray] = dict(set_aside or {})
        self.units: dict[str, str] = _units(units, self.channels, self._columns)
        self.positions: dict[str, list[float]] = _positions(positions, self.channels)
        # Channels whose format makes them joint angles, to which a whole turn makes no difference.
        self._angles = frozenset(_angles)
        # For domains from 0/1 columns: each label's name, by its code such as "1/0/1".
        self._codes = dict(_codes or {})

    @property
    def _columns(self) -> set[str]:
        return {*self.channels, *self.covariate_names, *self.set_aside}

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `values`."""
        return self.values.shape

    @property
    def is_video(self) -> bool:
        """Whether each row is a frame."""
        return self.values.ndim > 3

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        counts = {
            "rows": len(self),
            "frame": self.is_video and size_text(self.shape).replace(" ", ""),
            "channels": not self.is_video and len(self.channels),
            "sequences": 1 + int((self.sequences[1:] != self.sequences[:-1]).sum()),
            "domains": 0 if self.domains is None else len(label_counts(self.domains)),
            "covariates": len(self.covariate_names),
            "notes": len(self.notes),
        }
        return f"Data({', '.join(f'{name}={n}' for name, n in counts.items() if n)})"

    def to_frame(self) -> pd.DataFrame:
        """A table of `sequence`, `time`, `domain`, the covariates and the channels.

        Absent side columns are left out. One whose name a channel has gets a trailing underscore.
        """
        if self.is_video:
            raise InputError(
                f"These data are video frames of {size_text(self.shape)}, which make no table. "
                "Use .values, .sequences, .times, .domains and .covariates."
            )
        frame = pd.DataFrame(floats(self.values), columns=self.channels, copy=True)
        side = [("sequence", self.sequences), ("time", self.times), ("domain", self.domains)]
        if self.covariates is not None:
            side += zip(self.covariate_names, self.covariates.T, strict=True)
        for name, column in reversed(side):
            if column is not None:
                while name in frame.columns:
                    name += "_"
                frame.insert(0, name, column)
        return frame

    def select(self, sequences: Any = None, domains: Any = None) -> "Data":
        """The rows with these labels, in their order here. Each argument is a label or several."""
        keep = _among(self.sequences, sequences, "sequence", len(self))
        keep &= _among(self.domains, domains, "domain", len(self), self._codes)
        if not keep.any():
            raise InputError("No row has both one of these sequences and one of these domains.")
        rows = np.flatnonzero(keep)
        # Dropped rows must not let a lag jump across the place where they were.
        return self._take(rows, sequences=split_labels(self.sequences[rows], np.diff(rows) > 1))

    def _take(self, rows: np.ndarray, **changes: Any) -> "Data":
        """A new `Data` of these rows, but for the given arguments."""
        arrays: dict[str, Any] = {
            name: take_rows(array, rows)
            for name in _PER_ROW
            if name not in changes and (array := getattr(self, name)) is not None
        }
        arrays["origin"] = (
            None if self.origin is None else self.origin.iloc[rows].reset_index(drop=True)
        )
        arrays["set_aside"] = {name: column[rows] for name, column in self.set_aside.items()}
        return self._replace(**(arrays | changes))

    def _replace(self, **changes: Any) -> "Data":
        """A new `Data` that shares the arrays of this one, but for the given arguments."""
        arguments: dict[str, Any] = {
            **{name: getattr(self, name) for name in _PER_ROW + _CARRIED},
            "channels": self.channels if self.named else None,
            "covariate_names": self.covariate_names if self.covariates_named else None,
            "_finite": "values" not in changes,  # Checking again would read a mapped file again.
        }
        if "values" in changes and len(changes["values"]) != len(self):
            arguments |= {"origin": None, "set_aside": None}
        data = Data(**(arguments | changes))
        if "units" not in changes:  # Other covariates are in other units, whatever their names.
            kept = data._columns - set(self.covariate_names * ("covariate_names" in changes))
            data.units = {name: unit for name, unit in self.units.items() if name in kept}
        return data


def _names(names: Iterable[str] | None, count: int, prefix: str, what: str) -> list[str]:
    if names is None:
        return [f"{prefix}{i}" for i in range(count)]
    return checks.as_names(names, count, what)


def _units(units: Any, channels: list[str], columns: set[str]) -> dict[str, str]:
    if units is None:
        return {}
    if not hasattr(units, "items"):
        single = isinstance(units, str) or not isinstance(units, Iterable)
        each = [units] * len(channels) if single else list(units)
        if len(each) != len(channels):
            raise InputError(
                f"units has {len(each)} entries, but X has {len(channels)} channels. Give one for "
                "each, one for all, or a mapping from names to units."
            )
        units = dict(zip(channels, each, strict=True))
    if unknown := [name for name, _ in units.items() if str(name) not in columns]:
        raise InputError(
            f"units names {listing(unknown)}, which is no channel or covariate. Choose from "
            f"{listing(channels)}."
        )
    if odd := [unit for _, unit in units.items() if not isinstance(unit, str | None)]:
        raise InputError(f"units holds {odd[0]!r}, which is no unit. Give text, such as 'mV'.")
    return {str(name): own for name, unit in units.items() if (own := declared(unit or ""))}


def _positions(given: Any, channels: list[str]) -> dict[str, list[float]]:
    if given is None or not len(given):
        return {}
    if not isinstance(given, Mapping):
        raise InputError("positions must map channels to their coordinates, as in {'a': (0, 1)}.")
    places = checks.as_numbers(list(given.values()), "positions")
    if places.shape[1:] not in ((2,), (3,)) or not np.isfinite(places).all():
        raise InputError("positions needs two finite coordinates for each channel, or three.")
    known = dict(zip(map(str, given), places.tolist(), strict=True))
    return {name: known[name] for name in channels if name in known}


def _covariates(covariates: Any, rows: int) -> np.ndarray | None:
    if covariates is None:
        return None
    array = checks.as_numbers(covariates, "covariates")
    if array.ndim not in (1, 2) or len(array) != rows:
        raise InputError(
            f"covariates has shape {array.shape}, but needs one row for each of X's {rows} rows."
        )
    return array.reshape(rows, -1) if array.size else None


def _among(
    labels: np.ndarray | None,
    wanted: Any,
    what: str,
    rows: int,
    codes: Mapping[str, str] | None = None,
) -> np.ndarray:
    if wanted is None:
        return np.ones(rows, dtype=bool)
    if labels is None:
        raise InputError(f"These data have no {what}s to select from. Read them with {what}=.")
    single = isinstance(wanted, str | bytes) or not isinstance(wanted, Iterable)
    asked = [wanted] if single else list(wanted)
    distinct = np.sort(list(label_counts(labels)))
    places = list(map(LabelIndex(distinct.tolist(), codes).find, asked))
    if unknown := [label for label, place in zip(asked, places, strict=True) if place is None]:
        raise InputError(f"There is no {what} {listing(unknown)}. Choose from {listing(distinct)}.")
    chosen = distinct[np.array(places, int)]
    return np.concatenate([np.isin(labels[part], chosen) for part in chunks(labels)])
