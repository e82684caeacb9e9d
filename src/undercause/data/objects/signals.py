"""MNE's `Raw` and `Epochs`."""

from typing import Any

import numpy as np

from undercause.data.objects.labelled import ANNOTATIONS, Labelled, Mark, annotated
from undercause.errors import listing

UNITS = {107: "V", 112: "T", 201: "T/m"}  # By their numbers in FIF.
NO_SIGNALS, ARTEFACTS = ("stim", "chpi", "ias", "syst", "exci"), ("eog", "ecg")
ON_THE_HEAD = ("eeg", "mag", "grad", "csd", "hbo", "hbr")


def from_mne(source: Any) -> Labelled:
    names, kinds = np.array(source.ch_names), np.array(source.get_channel_types())
    whole = source.get_data(picks=np.arange(len(names)), verbose="error")
    rows = np.moveaxis(whole, -2, -1).reshape(-1, len(names))
    kept = ~np.isin(kinds, NO_SIGNALS) & ~np.isin(names, source.info["bads"])
    kept = rest if (rest := kept & ~np.isin(kinds, ARTEFACTS)).any() else kept
    notes = []
    if not kept.all():
        notes.append(f"set aside {listing(names[~kept])}: triggers, EOG, ECG or marked as bad.")

    def like(values: np.ndarray) -> Any:
        changed = rows.copy()
        changed[:, kept] = values
        changed = np.moveaxis(changed.reshape(*whole.shape[:-2], -1, len(names)), -1, -2)
        copy, everything = source.copy(), np.arange(len(names))
        copy.load_data().apply_function(
            lambda _: changed, everything, channel_wise=False, verbose="error"
        )
        return copy

    about = dict(zip(source.ch_names, source.info["chs"], strict=True))
    places = {name: about[name]["loc"][:3] for name in names[kept & np.isin(kinds, ON_THE_HEAD)]}
    return Labelled(
        rows[:, kept],
        names[kept].tolist(),
        like,
        aside=dict(zip(names[~kept].tolist(), rows.T[~kept], strict=True)),
        units={name: UNITS[own["unit"]] for name, own in about.items() if own["unit"] in UNITS},
        positions={name: at for name, at in places.items() if np.isfinite(at).all() and at.any()},
        notes=notes,
        **(_of_raw(source, notes) if whole.ndim == 2 else _of_epochs(source, len(whole))),
    )


def marks_of(raw: Any) -> list[Mark]:
    """Its annotations, in seconds from the first row."""
    return [
        (own["onset"] - raw.first_time, own["duration"], own["description"])
        for own in raw.annotations
    ]


def _of_raw(raw: Any, notes: list[str]) -> dict[str, Any]:
    times, cuts, bad, conditions = raw.times, [], np.zeros(raw.n_times, bool), []
    for onset, duration, text in marks_of(raw):
        start, stop = np.searchsorted(
            times, np.array([onset, onset + duration]) - 0.5 / raw.info["sfreq"]
        )
        if text.lower().endswith("boundary"):  # Where recordings were joined.
            cuts.append(start)
        elif text.lower().startswith("bad"):
            bad[start:stop] = True
        else:
            conditions.append((onset, duration, text))
    if bad.any():
        notes.append(f"{bad.sum():,} rows are annotated as bad, and have no part in a fit.")
    return {
        "times": times,
        "sequences": np.searchsorted(np.unique(cuts), np.arange(len(times)), "right")
        if cuts
        else None,
        "side": {ANNOTATIONS: annotated(times, conditions)} if conditions else {},
        "bad": bad if bad.any() else None,
    }


def _of_epochs(epochs: Any, count: int) -> dict[str, Any]:
    sequences = np.repeat(np.arange(count), len(epochs.times))
    names = {code: name for name, code in epochs.event_id.items()}
    events = np.array([names.get(code, str(code)) for code in epochs.events[:, 2]])[sequences]
    table = {} if epochs.metadata is None else epochs.metadata
    return {
        "times": np.tile(epochs.times, count),
        "sequences": sequences,
        "domains": events if len(set(epochs.events[:, 2])) > 1 else None,
        "side": {"event": events} | {str(n): own.to_numpy()[sequences] for n, own in table.items()},
    }
