"""Latents of walking, and a forecast. Usage: python examples/walking.py FOLDER [MAX_STEPS]

FOLDER holds 08_01.amc to 08_11.amc, subject 8 of the CMU Graphics Lab Motion Capture Database.
"""

import sys
from pathlib import Path

import numpy as np

import undercause as uc

folder, *steps = sys.argv[1:]
trials = sorted(Path(folder).glob("*.amc"))
training, unseen = uc.read(trials[:8]), uc.read(trials[8])

model = uc.TDRL(3, max_steps=int(steps[0]) if steps else "auto", random_state=0).fit(training)
print(model.summary())
model.report("walking.html", training)

history, future = unseen.values[:150], unseen.values[150:180]
forecast = model.forecast(history, len(future), random_state=0)
knee = unseen.channels.index("ltibia_0")
print("\nLeft knee over the next quarter of a second, mean error in degrees")
print(f"  forecast        {np.abs(forecast.mean - future)[:, knee].mean():.1f}")
print(f"  standing still  {np.abs(history[-1] - future)[:, knee].mean():.1f}")
