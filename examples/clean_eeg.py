"""Take the blinks out of an EEG. Usage: python clean_eeg.py FOLDER

FOLDER holds eeglab_data.set and eeglab_data.fdt, from EEGLAB's sample_data.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import mne

import undercause as uc

raw = mne.io.read_raw(Path(sys.argv[1]) / "eeglab_data.set", preload=True, verbose="error")
raw.set_channel_types({"EOG1": "eog", "EOG2": "eog"})
raw.filter(1, None, picks="all", verbose="error")

model = uc.TDRL(15, mixing="linear", random_state=0).fit(raw)
# An eye channel also sees the brain, so ask which of the reliable sources follows it.
reliable = model.diagnosis_.latents["reliability"] > 0.9
blink = model.correlate(raw, "EOG1").loc["EOG1", reliable].abs().idxmax()
model = model.rename({blink: "blink"})
print(model.summary())

cleaned = model.remove(raw, "blink")
cleaned.save("cleaned_raw.fif", overwrite=True, verbose="error")
model.report("eeg.html", raw)

before, after = (1e6 * own.get_data(["FPz", "Oz"]) for own in (raw, cleaned))
print(f"Largest swing at FPz: {abs(before[0]).max():.0f} µV, then {abs(after[0]).max():.0f} µV")
figure, (head, trace) = plt.subplots(1, 2, figsize=(9, 2.6), width_ratios=(1, 4), layout="tight")
mne.viz.plot_topomap(model.loadings_["blink"], raw.copy().pick("eeg").info, axes=head, show=False)
head.set_title("The blink")
shown = raw.times < 30
trace.plot(raw.times[shown], before[0, shown], color="0.7", lw=0.8, label="recorded")
trace.plot(raw.times[shown], after[0, shown], lw=0.8, label="cleaned")
trace.set(xlabel="seconds", ylabel="FPz, µV")
trace.legend(frameon=False)
figure.savefig("clean-eeg.png")
