"""Rewrites a tuning log with the times of a made-up device, whose constants differ from irc's."""

import sys
from pathlib import Path

import fit_estimate
import numpy as np

model = fit_estimate.Model()
rows = fit_estimate.RATE.findall((fit_estimate.HERE / "estimate.def").read_text())
changes = {"latency": 4, "products": 0.5, "barrier": 3}
rates = np.array([float(value) * changes.get(name, 1) for name, value, _ in rows])
for line in Path(sys.argv[1]).read_text().splitlines():
    key, shape, name, estimate, _, facts = line.split("\t")
    # The same tile, on products of other sizes.
    for steps, groups in ((1, 1), (8, 1), (1, 64), (8, 64)):
        tile = np.array([facts.split()], dtype=float)
        tile[0, -3:-1] *= steps, groups
        time = 2 + model.cycles(rates, tile)[0] / 1500
        numbers = " ".join(f"{fact:.0f}" for fact in tile[0])
        print(f"{key}-{steps}-{groups}", shape, name, estimate, time, numbers, sep="\t")
