"""EDF, EDF+ and BDF: a text header, then records that hold a stretch of each signal in turn.

Parsed here since the libraries join a discontinuous recording across its gaps.
"""

import re
from collections import Counter
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from undercause.data.limits import check_limit
from undercause.errors import InputError, listing
from undercause.readers.names import matches
from undercause.readers.options import Options
from undercause.readers.table import Table, distinct

_BLOCK = 256
# Each field is given for all signals before the next field begins.
_FIELDS = {
    "label": 16,
    "transducer": 80,
    "unit": 8,
    "physical minimum": 8,
    "physical maximum": 8,
    "digital minimum": 8,
    "digital maximum": 8,
    "filters": 80,
    "samples per record": 8,
}


@dataclass(frozen=True)
class _Signal:
    name: str
    fields: dict[str, bytes]
    samples: int
    cells: np.ndarray  # Records × bytes.

    @property
    def is_text(self) -> bool:
        return self.fields["label"].strip() in (b"EDF Annotations", b"BDF Annotations")


def read_edf(path: Path, options: Options) -> Table:
    check_limit("unpacked bytes", path.stat().st_size, path)
    raw = path.read_bytes()
    if len(raw) < _BLOCK or raw[:8].strip() not in (b"0", b"\xffBIOSEMI"):
        _damaged(path, "it does not begin as they do")
    depth = 3 if raw[0] == 0xFF else 2
    signals = _signals(raw, depth, path)
    notes: list[str] = []
    chosen = _choose([s for s in signals if not s.is_text], depth, path, options, notes)
    samples, records = chosen[0].samples, len(chosen[0].cells)
    duration = _number(raw[244:252], "record duration", path)
    if duration < 0 or (duration == 0 and samples > 1):
        _damaged(path, "its records have no duration")

    onsets, trials = np.arange(records) * (duration or 1), None
    if raw[192:197] in (b"EDF+D", b"BDF+D"):
        onsets = _onsets(signals, path)
        apart = np.abs(np.diff(onsets) - duration) > 0.5 * duration / samples
        if duration and apart.any():
            trials = np.repeat(np.cumsum(np.r_[True, apart]), samples)
            notes.append(f"the recording has {apart.sum()} gap(s). Each starts a new sequence.")
    times = (onsets[:, None] + np.arange(samples) * duration / samples).ravel().round(9)
    frame = pd.DataFrame({signal.name: _physical(signal, depth, path) for signal in chosen})
    for signal in signals:  # So that exclude= may name a signal that is left out anyway.
        if signal.name not in frame and _among(signal, options.exclude):
            frame[signal.name] = np.nan
    return Table(path, frame, trials=trials, times=times, notes=notes)


def _signals(raw: bytes, depth: int, path: Path) -> list[_Signal]:
    count = int(_number(raw[252:256], "number of signals", path))
    start = _BLOCK * (count + 1)
    if count < 1 or len(raw) < start or _number(raw[184:192], "header size", path) != start:
        _damaged(path, "its header is incomplete")
    fields: list[dict[str, bytes]] = [{} for _ in range(count)]
    position = _BLOCK
    for name, size in _FIELDS.items():
        for own in fields:
            own[name], position = raw[position : position + size], position + size
    samples = [int(_number(own["samples per record"], "sample count", path)) for own in fields]
    if min(samples) < 1:
        _damaged(path, "a signal has no samples")
    edges = [0, *(depth * total for total in np.cumsum(samples, dtype=object))]
    held, rest = divmod(len(raw) - start, edges[-1])
    stated = _number(raw[236:244], "number of records", path)
    # -1 is what a recorder writes until it closes the file.
    if not held or (stated != -1 and stated != held) or (stated == -1 and rest):
        _damaged(path, f"it holds {held} whole records, and its header says {stated:g}")
    records = np.frombuffer(raw, np.uint8, held * edges[-1], start).reshape(held, -1)
    names = distinct(own["label"].decode("latin-1").strip("\0 ") for own in fields)
    return [
        _Signal(names[i], fields[i], samples[i], records[:, edges[i] : edges[i + 1]])
        for i in range(count)
    ]


def _choose(
    signals: list[_Signal], depth: int, path: Path, options: Options, notes: list[str]
) -> list[_Signal]:
    """The signals of one sampling rate: that of those asked for, or else the commonest."""
    roles = options.columns + options.covariates + options.domain + options.sequence
    asked = [signal for signal in signals if _among(signal, roles)]
    if depth == 3 and any(s.name == "Status" and not _among(s, roles) for s in signals):
        signals = [signal for signal in signals if signal.name != "Status"]
        notes.append("left out 'Status', which holds trigger codes.")
    free = [signal for signal in signals if not _among(signal, options.exclude)]
    if not free:
        raise InputError(f"{path} has no signal left to read. Check the file and exclude=.")
    if len({signal.samples for signal in asked}) > 1:
        raise InputError(
            f"{path}: {listing(signal.name for signal in asked)} differ in their sampling rates. "
            "Choose signals of one rate with columns=."
        )
    rates = Counter(signal.samples for signal in asked or free)
    samples = max(rates, key=lambda rate: (rates[rate], rate))
    if not options.columns and (others := [s.name for s in free if s.samples != samples]):
        notes.append(
            f"left out {listing(others)}, of another sampling rate. Read them apart with columns=."
        )
    return [signal for signal in signals if signal.samples == samples]


def _among(signal: _Signal, names: tuple[str, ...]) -> bool:
    return any(matches([signal.name], name) for name in names)


def _physical(signal: _Signal, depth: int, path: Path) -> np.ndarray:
    low, high, bottom, top = (
        _number(signal.fields[f"{scale} {end}"], f"{scale} {end} of {signal.name!r}", path)
        for scale in ("physical", "digital")
        for end in ("minimum", "maximum")
    )
    if top <= bottom:
        _damaged(path, f"the digital range of {signal.name!r} is empty")
    octets = signal.cells.reshape(-1, depth)
    digital = octets[:, -1].astype(np.int8).astype(np.int32)  # Little-endian two's complement.
    for i in reversed(range(depth - 1)):
        digital = digital << 8 | octets[:, i]
    return low + (digital - bottom) * ((high - low) / (top - bottom))


def _onsets(signals: list[_Signal], path: Path) -> np.ndarray:
    """Each record's start, which opens its share of the first annotation signal."""
    text = next((signal for signal in signals if signal.is_text), None)
    if text is None:
        _damaged(path, "it is discontinuous, but has no annotations to say when records start")
    found = [re.match(rb"[-+]\d{1,15}(?:\.\d*)?(?=\x14)", row.tobytes()) for row in text.cells]
    if not all(found):
        _damaged(path, f"record {found.index(None) + 1} does not say when it starts")
    return np.array([float(match[0]) for match in found if match])


def _number(field: bytes, what: str, path: Path) -> float:
    try:
        value = float(field.strip(b"\0 ").replace(b",", b"."))
    except ValueError:
        value = np.nan
    if not isfinite(value) or abs(value) > 1e100:
        _damaged(path, f"the {what} is {field.decode('latin-1').strip()!r}")
    return value


def _damaged(path: Path, cause: str) -> NoReturn:
    raise InputError(
        f"{path} is damaged, cut short or not an EDF or BDF file: {cause}. Export it again."
    )
