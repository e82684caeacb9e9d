"""Find a foetus's heartbeat in four abdominal leads. Usage: python find_heartbeat.py FOLDER

FOLDER holds r04.edf, from PhysioNet's Abdominal and Direct Fetal ECG Database.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import find_peaks
from sklearn.decomposition import FastICA

import undercause as uc

RATE = 250  # Hz, after downsampling
path = Path(sys.argv[1]) / "r04.edf"
leads = uc.read(path, exclude="Direct*", highpass=3, downsample=4)

model = uc.TDRL(12, context=3, mixing="linear", random_state=0).fit(leads)
print(model.summary())
model.report("heartbeat.html", leads)


def foetal(sources):
    """The source whose spikes most often come at 110 to 160 beats a minute, and their rate."""
    rates = []
    for source in abs(sources - np.median(sources, axis=0)).T:
        beats = find_peaks(source, 0.4 * np.percentile(source, 99.5), distance=0.2 * RATE)[0]
        own = 60 * RATE / np.diff(beats)
        rates.append(own[(own > 110) & (own < 160)])
    best = np.argmax([len(own) for own in rates])
    return sources[:, best], np.median(rates[best])


heart, pulse = foetal(model.transform(leads))
print(f"The foetus's heart beats about {pulse:.0f} times a minute.")

# The electrode on the foetus's scalp had no part in the fit, and shows the true beats.
scalp = uc.read(path, columns="Direct*", highpass=3, downsample=4).values[:, 0]
rivals = FastICA(random_state=0).fit_transform(leads.values)
closest = abs(np.corrcoef(abs(scalp), abs(rivals.T))[0, 1:]).argmax()
traces = {
    "One of the four abdominal leads": leads.values[:, 0],
    "FastICA on the four leads: the source that is closest to the truth": rivals[:, closest],
    "undercause, with context=3": heart,
    "The truth: an electrode on the foetus": scalp,
}
figure, axes = plt.subplots(4, figsize=(9, 4.4), sharex=True, layout="tight")
shown = slice(10 * RATE, 15 * RATE)
for ax, (title, trace) in zip(axes, traces.items(), strict=True):
    ax.plot(leads.times[shown], trace[shown], lw=0.8, color="C0" if trace is heart else "0.3")
    ax.set_title(title, loc="left", fontsize=10, pad=2)
    ax.set(yticks=[], frame_on=False)
    ax.tick_params(length=0)
axes[-1].set_xlabel("seconds")
figure.savefig("find-heartbeat.png")
