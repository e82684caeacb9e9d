"""Write a recording again with some signals changed, as EDF, FIF or a table.

Where the format stays, the file's own library edits it, so that all else in it stays too.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from undercause.cli.console import show_notes
from undercause.cli.tables import write_rows
from undercause.data.container import Data
from undercause.data.gaps import time_steps
from undercause.data.objects.labelled import Mark
from undercause.data.objects.signals import from_mne, marks_of
from undercause.data.units import factor
from undercause.errors import InputError
from undercause.readers.edf import annotations_of, open_edf
from undercause.readers.libraries import require
from undercause.readers.objects import MNE_ENDINGS, open_mne
from undercause.readers.table import distinct

Changes = Mapping[str, np.ndarray]  # What is to be added to each signal, in its own unit.
EDF_DIGITS = 8


@dataclass(frozen=True)
class Recording:
    """`data` has every signal of the file, and `signals` is MNE's object if that reads it."""

    path: Path
    data: Data
    signals: Any = None

    @classmethod
    def of(cls, path: Path, read: Callable[..., Data]) -> "Recording":
        as_fitted = read(highpass=0.0)
        if path.suffix.lower() in MNE_ENDINGS:
            data = from_mne(signals := open_mne(path)).data(as_fitted.domains)
            names = as_fitted.covariate_names or None
            return cls(
                path, data._replace(covariates=as_fitted.covariates, covariate_names=names), signals
            )
        try:
            whole = read(highpass=0.0, columns=("",), exclude=("",))
        except InputError:  # The fit may have left out what cannot be read.
            return cls(path, as_fitted)
        has = {*whole.channels, *whole.set_aside}.issuperset(as_fitted.channels)
        return cls(path, whole if has and len(whole) == len(as_fitted) else as_fitted)

    @property
    def is_edf(self) -> bool:
        return self.path.suffix.lower() in (".edf", ".bdf")

    def table(self, changes: Changes) -> pd.DataFrame:
        data, origin = self.data, () if self.data.origin is None else self.data.origin.columns
        columns = dict(zip(data.channels, np.asarray(data.values).T, strict=True))
        if data.covariates is not None:
            columns |= dict(zip(data.covariate_names, data.covariates.T, strict=True))
        columns |= {name: own for name, own in data.set_aside.items() if name not in origin}
        names = self.signals.ch_names if self.signals else columns
        return pd.DataFrame({name: columns[name] + changes.get(name, 0) for name in names})

    def marks(self) -> list[Mark]:
        if self.is_edf:
            return annotations_of(self.path)
        return marks_of(self.signals) if hasattr(self.signals, "first_time") else []

    def rate(self, out: Path) -> float:
        times, broken = self.data.times, len(set(self.data.sequences)) > 1 and not self.signals
        if times is None or len(times) < 2 or broken:
            raise InputError(
                f"{out.name} would need one unbroken recording with a time, and {self.path} is "
                "none. Write a table, or name the clock with time=."
            )
        return (
            self.signals.info["sfreq"] if self.signals else round(1 / time_steps(times).mean(), 6)
        )


def _write_fif(recording: Recording, changes: Changes, out: Path) -> None:
    mne, signals = require("mne", "mne", out), recording.signals
    table, units = recording.table(changes), recording.data.units
    if signals is None:
        volts = [factor(units[name], "V") if name in units else None for name in table]
        kinds = ["misc" if own is None else "eeg" for own in volts]
        info = mne.create_info(list(table), recording.rate(out), kinds)
        values = table.to_numpy(float) * [own or 1 for own in volts]
        signals = mne.io.RawArray(values.T, info, verbose="error")
        if marks := recording.marks():
            signals.set_annotations(mne.Annotations(*zip(*marks, strict=True)), verbose="error")
    else:
        found = from_mne(signals)
        signals = found.like(table[found.channels].to_numpy())
    signals.save(out, fmt="double", verbose="error")


def _write_edf(recording: Recording, changes: Changes, out: Path) -> None:
    import edfio

    try:
        with warnings.catch_warnings(action="ignore"):
            if recording.path.suffix.lower() == ".edf":
                file = open_edf(recording.path)
                for name, signal in zip(distinct(file.labels), file.signals, strict=True):
                    if name in changes:
                        signal.update_data(signal.data + changes[name])
            else:
                file = _as_edf(edfio, recording, recording.table(changes), recording.rate(out))
            file.write(out)
    except (ValueError, UnicodeError) as error:
        raise InputError(f"EDF cannot hold this recording ({error}). Write .fif or .csv.") from None


def _as_edf(edfio: Any, recording: Recording, table: pd.DataFrame, rate: float) -> Any:
    """EDF has whole records of a duration that it can spell. If none fits, the last is padded."""
    sizes = np.arange(int(10 * rate) + 1, 0, -1)
    sizes = sizes[[len(f"{size / rate:.12g}") <= EDF_DIGITS for size in sizes]]
    if not len(sizes):
        raise ValueError(f"no record fits a rate of {rate:g} Hz")
    size = int(sizes[(-len(table) % sizes).argmin()])
    if spare := -len(table) % size:
        show_notes([f"EDF holds whole records, so the last row is repeated {spare} more time(s)."])
    signals = []
    for name, column in table.items():
        unit = recording.data.units.get(str(name), "")
        unit, by = {"V": ("uV", 1e6), "T": ("fT", 1e15), "T/m": ("fT/cm", 1e13)}.get(
            unit, (unit, 1)
        )
        values = np.pad(column.to_numpy(float) * by, (0, spare), "edge")
        signals.append(
            edfio.EdfSignal(values, rate, label=name, physical_dimension=unit.replace("µ", "u"))
        )
    marks = [edfio.EdfAnnotation(*mark) for mark in recording.marks()]
    return edfio.Edf(signals, data_record_duration=size / rate, annotations=marks or None)


WRITERS = {".edf": _write_edf, ".fif": _write_fif}


def write_recording(recording: Recording, changes: Changes, out: Path) -> None:
    if writer := WRITERS.get(out.suffix.lower()):
        writer(recording, changes, out)
    else:
        write_rows(recording.table(changes), recording.data, out, lone_sequence=False)
