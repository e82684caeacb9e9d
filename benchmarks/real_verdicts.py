"""What a default TDRL fit says of real recordings. Use --each to see the doubts."""

from typing import Any

import undercause as uc
from benchmarks.common import real_data, timed_fit

SETS: dict[str, tuple[str, str, dict[str, Any], int | str]] = {
    "walking": ("cmu_mocap", "*.amc", {}, 8),
    "eeg": ("eeg", "*.edf", {}, "auto"),
    "fmri": ("fmri_mtl", "S*_left.txt", {"transpose": True, "domain": "file"}, "auto"),
    "transformer": ("ett", "ETTh1.csv", {}, "auto"),
}


def verdicts(name: str, seed: int) -> dict[str, Any]:
    folder, files, options, n_latents = SETS[name]
    model = uc.TDRL(n_latents, random_state=seed)
    seconds = timed_fit(model, uc.read(real_data(folder) / files, **options))
    table = model.diagnosis_.latents
    counts = {v: (table["verdict"] == v).sum() for v in ("identified", "partial", "unidentified")}
    doubts = table["doubts"].str.split(", ").explode().value_counts().sort_index()
    listed = "; ".join(f"{doubt} {count}" for doubt, count in doubts.items() if doubt)
    return counts | {"doubts": listed, "seconds": seconds}
