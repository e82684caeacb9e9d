"""Hide real signals behind a random mixing, and see how much SuaVE gets back.

Usage: python examples/hidden_signals.py fmri|sachs FOLDER [MAX_STEPS]

fmri: six regions of the medial temporal lobe (Shah and others), with each person as a domain. These
stand in for the SuaVE paper's own recordings, which are not at hand.
sachs: eleven proteins under nine conditions (Sachs and others, 2005), which are too few.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import ortho_group
from sklearn.decomposition import FastICA

import undercause as uc

which, folder, *steps = sys.argv[1:]
if which == "fmri":
    data = uc.read(Path(folder) / "S*_left.txt", transpose=True, domain="file")
    part = dict(zip((name.split("_")[-1] for name in data.channels), data.values.T, strict=True))
    merged = [part["BA35"] + part["BA36"], part["CA3"] + part["DG"]]
    signals = np.column_stack([part["CA1"], part["SUB"], part["ERC"], part["PHC"], *merged])
else:
    path = next(Path(folder).glob("*experimental*.txt"))
    data = uc.read(path, domain=uc.read(path).channels[11:])
    signals = data.values

n = signals.shape[1]
mixed = signals = (signals - signals.mean(axis=0)) / signals.std(axis=0)
for rotation in ortho_group.rvs(n, size=2, random_state=0):
    mixed = np.where(mixed > 0, mixed, 0.2 * mixed) @ rotation

model = uc.SuaVE(n, max_steps=int(steps[0]) if steps else "auto", random_state=0)
found = {
    "SuaVE": model.fit_transform(mixed, domains=data.domains),
    "FastICA": FastICA(n, random_state=0, max_iter=1_000).fit_transform(mixed),
}
print(model.summary(), end="\n\n")
for name, latents in found.items():
    print(f"{name}: correlation with the signals {uc.metrics.mcc(signals, latents, 'pearson'):.2f}")
