"""Cut a phone's motion into activities. Usage: python find_behaviours.py FOLDER

FOLDER is RawData, from the UCI set on human activities and postural transitions.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import undercause as uc

folder = Path(sys.argv[1])
values = np.hstack([np.loadtxt(folder / f"{kind}_exp01_user01.txt") for kind in ("acc", "gyro")])
names = [f"{kind} {axis}" for kind in ("acceleration", "rotation") for axis in "xyz"]
data = uc.Data(values, names, times=np.arange(len(values)) / 50)

model = uc.TDRL(regimes=6, random_state=0).fit(data)
regimes = model.predict_regimes(data)
print(model.summary())
model.report("behaviours.html", data)

# The authors' labels had no part in the fit.
activities = np.array(["walking", "upstairs", "downstairs", "sitting", "standing", "lying"])
labels = np.full(len(data), -1)
for experiment, _, activity, first, last in np.loadtxt(folder / "labels.txt", int):
    if experiment == 1 and activity <= 6:
        labels[first - 1 : last] = activity - 1
known = labels >= 0
print(
    pd.crosstab(activities[labels[known]], regimes[known], rownames=["label"], colnames=["regime"])
)

figure, (trace, found, true) = plt.subplots(3, figsize=(9, 4.4), sharex=True, layout="tight")
trace.plot(data.times, values[:, :3], lw=0.4)
trace.set_ylabel("acceleration, g")
found.scatter(data.times, regimes, 12, regimes, marker="|", cmap="Dark2")
found.set(ylabel="regime found", yticks=range(6))
true.scatter(data.times[known], labels[known], 12, "0.3", marker="|")
true.set(xlabel="seconds", yticks=range(6), yticklabels=activities)
figure.savefig("find-behaviours.png")
