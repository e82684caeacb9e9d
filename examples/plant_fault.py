"""Find a fault in a chemical plant. Usage: python examples/plant_fault.py FOLDER [MAX_STEPS]

FOLDER holds d00_te.dat and d04_te.dat, the Tennessee Eastman runs by Russell, Chiang and Braatz.
In the second, the reactor's cooling water gets warmer after row 160, and its valve (x50) opens.
"""

import sys
from pathlib import Path

import undercause as uc

folder, *steps = sys.argv[1:]
normal, faulty = (uc.read(Path(folder) / name) for name in ("d00_te.dat", "d04_te.dat"))

model = uc.TDRL(3, max_steps=int(steps[0]) if steps else "auto", random_state=0).fit(normal)
monitor = model.monitor()
table = monitor.update(faulty)
print(f"Alarms before the fault: {table['alarm'][:160].mean():.0%}")
print(f"Alarms after it: {table['alarm'][160:].mean():.0%}")
print(f"Most often responsible: {table['cause'].mode()[0]}")
