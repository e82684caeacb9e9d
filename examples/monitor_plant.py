"""Watch a chemical plant for a fault. Usage: python monitor_plant.py FOLDER

FOLDER holds d00_te.dat and d11_te.dat, the Tennessee Eastman runs by Russell, Chiang and Braatz.
In the second, the reactor's cooling water starts to vary in temperature after row 160.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import undercause as uc

names = [f"XMEAS{j}" for j in range(1, 42)] + [f"XMV{j}" for j in range(1, 12)]
normal, today = (
    pd.DataFrame(np.loadtxt(Path(sys.argv[1]) / name), columns=names)
    for name in ("d00_te.dat", "d11_te.dat")
)

model = uc.TDRL(3, mixing="linear", random_state=0).fit(normal)
model.save("plant.safetensors")

monitor = model.monitor(false_alarms=0.01)
table = pd.concat(monitor.update(row) for _, row in today.iterrows())  # As they would arrive.
events = monitor.events()
print(events[["start", "end", "first", "channels"]])
print(f"Alarms before the fault: {table['alarm'][:160].mean():.0%}")
print(f"Alarms after it: {table['alarm'][160:].mean():.0%}")
model.report("plant.html", today)

figure, (score, cause) = plt.subplots(2, figsize=(9, 3.6), sharex=True, layout="tight")
score.plot(table["score"], lw=0.8)
score.axhline(monitor.threshold, color="C3", lw=0.8, linestyle="--")
score.set_ylabel("score")
cause.plot(today[first := events["first"].mode()[0]], color="0.3", lw=0.6)
cause.set(xlabel="row", ylabel=first)
for ax in (score, cause):
    ax.axvline(160, color="0.6", lw=0.8)
figure.savefig("monitor-plant.png")
