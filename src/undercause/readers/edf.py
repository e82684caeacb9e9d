"""EDF, EDF+ and BDF: a text header, then records that hold a stretch of each signal in turn.

edfio splits the records into signals. It would join a discontinuous recording across its gaps, and
leave a signal with a faulty range unscaled, so the times and the scaling are worked out here.
"""

import re
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from undercause.data.limits import check_limit
from undercause.data.objects.labelled import ANNOTATIONS, Mark, annotated
from undercause.errors import InputError, listing
from undercause.readers import headers
from undercause.readers.columns import matches
from undercause.readers.libraries import parsing
from undercause.readers.options import Options
from undercause.readers.table import Table, distinct

_BLOCK = 256
# Each field is given for all signals before the next begins. These start so many bytes a signal in.
_UNITS, _RANGES, _SAMPLES = 96, 104, 216
_ENDS = ("physical minimum", "physical maximum", "digital minimum", "digital maximum")
_TEXT = ("EDF Annotations", "BDF Annotations")


class _Signal(NamedTuple):
    name: str
    unit: str
    samples: int  # In each record.
    ends: list[bytes]  # As written, in the order of _ENDS.
    is_text: bool
    stored: Any  # edfio's signal.


def read_edf(path: Path, options: Options) -> Table:
    check_limit("unpacked bytes", path.stat().st_size, path)
    raw = path.read_bytes()
    if len(raw) < _BLOCK or (raw[:8] != b"\xffBIOSEMI" and _value(raw[:8]) != 0):
        _damaged(path, "it does not begin as they do")
    depth = 3 if raw[0] == 0xFF else 2
    signals, records, notes = _signals(raw, depth, path, options)
    usable = _usable([s for s in signals if not s.is_text], path, options, notes)
    chosen = _choose(usable, depth, path, options, notes)
    samples = chosen[0].samples
    duration = _number(raw[244:252], "record duration", path)
    if duration < 0 or (duration == 0 and samples > 1):
        _damaged(path, "its records have no duration")

    onsets, trials = np.arange(records) * (duration or 1), None
    if raw[192:197] in (b"EDF+D", b"BDF+D"):
        onsets = _onsets(signals, records, depth, path)
        apart = np.abs(np.diff(onsets) - duration) > 0.5 * duration / samples
        if duration and apart.any():
            trials = np.repeat(np.cumsum(np.r_[True, apart]), samples)
            notes.append(f"the recording has {apart.sum()} gap(s). Each starts a new sequence.")
    times = (onsets[:, None] + np.arange(samples) * duration / samples).ravel().round(9)
    frame = pd.DataFrame({signal.name: _physical(signal) for signal in chosen})
    for signal in signals:  # So that exclude= may name a signal that is left out anyway.
        if signal.name not in frame and _among(signal, options.exclude):
            frame[signal.name] = np.nan
    if ANNOTATIONS not in frame and any(matches([ANNOTATIONS], name) for name in options.domain):
        if not (marks := annotations_of(path)):
            raise InputError(f"{path} has no annotations to take the domains from.")
        frame[ANNOTATIONS] = annotated(times - onsets[0], marks)
    units = {signal.name: signal.unit for signal in chosen}
    return Table(path, frame, trials=trials, times=times, notes=notes, units=units)


def open_edf(path: Path) -> Any:
    import edfio

    read = edfio.read_bdf if path.suffix.lower() == ".bdf" else edfio.read_edf
    with parsing(path, "an EDF or BDF file"), warnings.catch_warnings(action="ignore"):
        return read(path, header_encoding="latin-1")


def annotations_of(path: Path) -> list[Mark]:
    file = open_edf(path)
    with parsing(path, "an EDF or BDF file"):
        return [(own.onset, own.duration or 0.0, own.text) for own in file.annotations]


def _signals(
    raw: bytes, depth: int, path: Path, options: Options
) -> tuple[list[_Signal], int, list[str]]:
    """The signals, the number of records, and notes on how the file ends."""
    import edfio  # Only these files need it.

    count = headers.count(headers.label(raw[252:256])) or 0
    start = _BLOCK * (count + 1)
    if count < 1 or len(raw) < start:
        _damaged(path, "its header is incomplete")
    fields = np.frombuffer(raw, "S8", 32 * count, _BLOCK).reshape(32, count)
    samples = [int(_number(field, "sample count", path)) for field in fields[_SAMPLES // 8]]
    if min(samples) < 0 or not any(samples):
        _damaged(path, "a signal has no samples")
    size = depth * sum(samples)
    held, rest = divmod(len(raw) - start, size)
    # A header of another size than its signals need is a slip only if the records then fit.
    if rest and headers.count(headers.label(raw[184:192])) != start:
        _damaged(path, "its header is not of the size that it states")
    # A recorder leaves -1, 0 or an old count until it closes the file, and may lay out zeros ahead.
    stated = headers.count(headers.label(raw[236:244]))
    headers.check_whole(path, held, stated, "records")
    filled = -(-(len(raw.rstrip(b"\0")) - start) // size)
    records = min(held, max(filled, stated or 0))
    if records < 1:
        _damaged(path, "it holds no whole record")
    notes = headers.end_notes(records, stated, "records", rest=bool(rest) or records < held)

    # edfio takes no NUL padding, decimal comma or duration of 0, all of which recorders write. And
    # it would hide the annotations, which it knows by their label.
    header, at = bytearray(raw[:start]), _BLOCK + _SAMPLES * count
    header[184:192], header[236:256] = b"%-8d" % start, b"%-8d%-8d%-4d" % (-1, 1, count)
    header[at : at + 8 * count] = b"".join(b"%-8d" % own for own in samples)
    header[_BLOCK : _BLOCK + 16 * count] = b" " * 16 * count
    read = edfio.read_bdf if depth == 3 else edfio.read_edf
    body = memoryview(raw)[start : start + records * size]
    with parsing(path, "an EDF or BDF file"), warnings.catch_warnings(action="ignore"):
        file = read(b"".join([header, body]), header_encoding="latin-1")
    labels, units = (
        [headers.label(text, options.encoding) for text in texts]
        for texts in (np.frombuffer(raw, "S16", count, _BLOCK), fields[_UNITS // 8])
    )
    ends = fields[_RANGES // 8 :][: len(_ENDS)].T.tolist()
    texts = [label in _TEXT for label in labels]
    signals = map(_Signal, distinct(labels), units, samples, ends, texts, file.signals)
    return list(signals), records, notes


def _usable(
    signals: list[_Signal], path: Path, options: Options, notes: list[str]
) -> list[_Signal]:
    """Without those that have no values, such as placeholders, unless one is asked for by name."""
    named = tuple(name for name in options.columns + options.sides if "*" not in name)
    faults = {signal.name: fault for signal in signals if (fault := _fault(signal))}
    for signal in signals:
        if signal.name in faults and (_among(signal, named) or len(faults) == len(signals)):
            raise InputError(
                f"{path}: {signal.name!r} cannot be read, since {faults[signal.name]}. Leave it "
                "out, or export the file again."
            )
    wanted = [s for s in signals if not options.columns or _among(s, options.columns)]
    lost = [s.name for s in wanted if s.name in faults and not _among(s, options.exclude)]
    for fault in dict.fromkeys(faults[name] for name in lost):
        notes.append(f"left out {listing(n for n in lost if faults[n] == fault)}, since {fault}.")
    return [signal for signal in signals if signal.name not in faults]


def _fault(signal: _Signal) -> str | None:
    ends = [_value(field) for field in signal.ends]
    for value, field, end in zip(ends, signal.ends, _ENDS, strict=True):
        if np.isnan(value):
            return f"the {end} is {headers.label(field)!r}"
    if ends[2] == ends[3]:
        return "the digital range is empty"
    return None if signal.samples else "there are no samples"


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


def _physical(signal: _Signal) -> np.ndarray:
    low, high, bottom, top = map(_value, signal.ends)
    return low + (signal.stored.digital - bottom) * ((high - low) / (top - bottom))


def _onsets(signals: list[_Signal], records: int, depth: int, path: Path) -> np.ndarray:
    """Each record's start, which opens its share of the first annotation signal."""
    text = next((signal for signal in signals if signal.is_text and signal.samples), None)
    if text is None:
        _damaged(path, "it is discontinuous, but has no annotations to say when records start")
    rows = text.stored.digital.view(np.uint8).reshape(records, text.samples, -1)[..., :depth]
    found = [re.match(rb"[-+]\d{1,15}(?:\.\d*)?(?=\x14)", row.tobytes()) for row in rows]
    if not all(found):
        _damaged(path, f"record {found.index(None) + 1} does not say when it starts")
    return np.array([float(match[0]) for match in found if match])


def _value(field: bytes) -> float:
    """NaN if the field holds no usable number."""
    with suppress(ValueError):
        if abs(value := headers.number(headers.label(field))) <= 1e100:
            return value
    return np.nan


def _number(field: bytes, what: str, path: Path) -> float:
    if np.isnan(value := _value(field)):
        _damaged(path, f"the {what} is {headers.label(field)!r}")
    return value


def _damaged(path: Path, cause: str) -> NoReturn:
    raise InputError(
        f"{path} is damaged, cut short or not an EDF or BDF file: {cause}. Export it again."
    )
