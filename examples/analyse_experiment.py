"""Find what each treatment hit. Usage: python analyse_experiment.py [FOLDER]

FOLDER holds the uniform_*.csv of the Causal Chambers' lt_interventions_standard_v1. Without one,
a simulated experiment stands in.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import undercause as uc

if len(sys.argv) > 1:
    paths = sorted(Path(sys.argv[1]).glob("uniform_*.csv"))
    table = pd.concat({path.stem.removeprefix("uniform_"): pd.read_csv(path) for path in paths})
    sensors = table[["ir_1", "vis_1", "ir_2", "vis_2", "ir_3", "vis_3", "current"]]
    data = uc.Data(sensors, domains=table.index.get_level_values(0))
else:  # Three lights that each raise the next, until one is set from outside.
    rng = np.random.default_rng(0)
    labels = np.repeat(["reference", "red_strong", "green_strong", "blue_strong"], 2_000)
    lights = rng.normal(size=(len(labels), 3))
    for j, colour in enumerate(["red", "green", "blue"]):
        lights[:, j] += 0.8 * lights[:, j - 1] * (j > 0)
        lights[labels == f"{colour}_strong", j] = rng.normal(2, 0.6, 2_000)
    readings = lights @ rng.uniform(size=(3, 7)) + 0.02 * rng.normal(size=(len(labels), 7))
    data = uc.Data(readings, domains=labels)

model = uc.SuaVE(3, control="reference", random_state=0).fit(data)
model = model.rename({model.targets_[f"{own}_strong"]: own for own in ("red", "green", "blue")})
print(model.summary())
model.report("experiment.html", data)

changes = model.compare(data)
changes.to_csv("changes.csv", index=False)
levels = changes[changes["aspect"] == "level"].set_index("domain")
print(levels.loc[levels["rank"] == 1, ["variable", "change", "low", "high", "misfit"]].round(2))

figure, axes = plt.subplots(1, 3, figsize=(9, 2.8), sharex=True, sharey=True, layout="tight")
for ax, colour in zip(axes, ["red", "green", "blue"], strict=True):
    own = levels[(levels["variable"] == colour) & ~levels["misfit"]]
    ax.axvline(0, color="0.7", lw=0.8)
    ax.errorbar(own["change"], own.index, xerr=own["high"] - own["change"], fmt=".", color=colour)
    ax.set(title=f"The latent '{colour}'", xlabel="change from the control")
figure.savefig("analyse-experiment.png")
