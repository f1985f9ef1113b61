"""Fits the constants in estimate.def to the timings that `irc --tune` logs.

    IRC_TUNE_LOG=timings.tsv irc --target vulkan --tune MODEL
    python3 targets/vulkan/schedule/product/fit_estimate.py timings.tsv [--output FILE]

The model is estimate.c itself, compiled here, so the fit cannot drift from the compiler. A time is
taken to be a launch's fixed cost plus the model's cycles at some clock rate. The fit is least
squares on logarithms, drawn slightly towards the present constants, so that one which the timings
say nothing of stays as it is. It needs NumPy and a C compiler.
"""

import argparse
import ctypes
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

HERE = Path(__file__).resolve().parent
RATE = re.compile(r"^IRC_RATE\((\w+), ([^,]+), ([^)]+)\)", re.MULTILINE)
UNITS = ("threads", "matrices")  # in the order of estimate.def's columns
PULL = 0.05  # a constant that moves by a factor of e costs as much as one time that is 5% off
FEWEST_TIMINGS = 30
HELD_OUT = 4  # every fourth kernel judges a fit that has not seen it

WRAPPER = """
#include "targets/vulkan/schedule/product/estimate.c"
const int fact_count = sizeof(irc_tile_facts) / sizeof(double);
void estimate_all(const irc_tile_rates *rates, const irc_tile_facts *tiles, long n, double *out) {
  for (long i = 0; i < n; i++) out[i] = irc_estimate_tile(rates, &tiles[i]);
}
"""


class Model:
    """estimate.c, as a function of its constants."""

    def __init__(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/estimate.so"
            flags = ["-O2", "-shared", "-fPIC", f"-I{HERE.parents[3]}", "-o", path]
            command = [os.environ.get("CC", "cc"), *flags, "-xc", "-", "-lm"]
            subprocess.run(command, input=WRAPPER, text=True, check=True)
            self.library = ctypes.CDLL(path)
        array = np.ctypeslib.ndpointer(np.float64, flags="C")
        self.library.estimate_all.argtypes = [array, array, ctypes.c_long, array]
        self.fact_count = ctypes.c_int.in_dll(self.library, "fact_count").value

    def cycles(self, rates: Array, facts: Array) -> Array:
        cycles = np.empty(len(facts))
        self.library.estimate_all(rates, facts, len(facts), cycles)
        return cycles


@dataclass
class Timings:
    kernels: NDArray[np.intp]  # numbered from 0
    facts: Array
    microseconds: Array

    def where(self, chosen: NDArray[np.bool_]) -> "Timings":
        kernels = np.unique(self.kernels[chosen], return_inverse=True)[1]
        return Timings(kernels, self.facts[chosen], self.microseconds[chosen])


def read_timings(paths: list[Path], fact_count: int) -> Timings:
    """Only a tiled product's line has facts. A rejected candidate's time is infinite."""
    keys, facts, times = [], [], []
    for path in paths:
        for number, line in enumerate(path.read_text().splitlines(), 1):
            fields = line.split("\t")
            if len(fields) == 5:
                continue
            if len(fields) != 6 or len(fields[5].split()) != fact_count:
                raise ValueError(f"{path}:{number}: this is not a line of this irc's IRC_TUNE_LOG")
            if 0 < float(fields[4]) < np.inf:
                keys.append(fields[0])
                times.append(float(fields[4]))
                facts.append([float(fact) for fact in fields[5].split()])
    kernels = np.unique(keys, return_inverse=True)[1]
    return Timings(kernels, np.array(facts).reshape(-1, fact_count), np.array(times))


def least_squares(residuals: Callable[[Array], Array], x: Array) -> Array:
    """Levenberg-Marquardt. The differences are wide, because the model has steps."""
    damping = 1.0
    now = residuals(x)
    for _ in range(200):
        nudges = 0.02 * np.eye(len(x))
        slopes = np.array([(residuals(x + d) - residuals(x - d)) / 0.04 for d in nudges])
        while damping < 1e6:
            step = np.linalg.solve(slopes @ slopes.T + damping * np.eye(len(x)), -slopes @ now)
            step = np.clip(step, -1, 1)
            then = residuals(x + step)
            if then @ then < now @ now:
                break
            damping *= 4
        else:
            break
        x, now, damping = x + step, then, damping / 8
    return x


def fit(model: Model, rates: Array, timings: Timings) -> tuple[Array, float]:
    """Returns the new constants, and the root mean square of their times' relative errors."""
    clock = np.median(model.cycles(rates, timings.facts) / timings.microseconds)
    launch = timings.microseconds.min() / 4

    def errors(x: Array) -> Array:
        cycles = model.cycles(rates * np.exp(x[2:]), timings.facts)
        times = launch * np.exp(x[0]) + cycles / clock * np.exp(x[1])
        return np.asarray(np.log(times / timings.microseconds))

    x = least_squares(lambda x: np.append(errors(x), PULL * x[2:]), np.zeros(len(rates) + 2))
    return rates * np.exp(x[2:]), float(np.sqrt(np.mean(errors(x) ** 2)))


def regret(model: Model, rates: Array, timings: Timings) -> float:
    """The time of the tile that the model picks over the best one's: a geometric mean."""
    cycles = model.cycles(rates, timings.facts)
    ratios = []
    for kernel in np.unique(timings.kernels):
        own = timings.kernels == kernel
        times = timings.microseconds[own]
        ratios.append(times[cycles[own].argmin()] / times.min())
    return float(np.exp(np.mean(np.log(ratios))))


def refit(model: Model, rates: Array, timings: Timings) -> Array:
    fitted, error = fit(model, rates, timings)
    print(f"  the fitted times are off by {error:.1%}, root mean square")
    trials = [("all kernels", fitted, timings)]
    unseen = timings.kernels % HELD_OUT == HELD_OUT - 1
    if unseen.any():
        blind = fit(model, rates, timings.where(~unseen))[0]
        trials.append(("kernels left out of a fit", blind, timings.where(unseen)))
    for name, new, judged in trials:
        before, after = regret(model, rates, judged), regret(model, new, judged)
        print(f"  default tile over best, {name}: {before:.3f} now, {after:.3f} refitted")
    return fitted


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("logs", nargs="+", type=Path, help="files that IRC_TUNE_LOG named")
    parser.add_argument("--output", type=Path, help="write a new estimate.def here")
    arguments = parser.parse_args()
    model = Model()
    try:
        timings = read_timings(arguments.logs, model.fact_count)
    except (OSError, ValueError) as error:
        sys.exit(f"fit_estimate.py: {error}")
    table = (HERE / "estimate.def").read_text()
    rows = {name: values for name, *values in RATE.findall(table)}
    for column, unit in enumerate(UNITS):
        own = timings.where(timings.facts[:, 0] == column)
        print(f"on {unit}: {len(own.kernels)} timings of {len(set(own.kernels))} kernels")
        if len(own.kernels) < FEWEST_TIMINGS:
            print("  too few to fit: the constants stay")
            continue
        rates = np.array([float(values[column]) for values in rows.values()])
        for values, rate in zip(rows.values(), refit(model, rates, own), strict=True):
            values[column] = f"{float(f'{rate:.3g}'):g}"
    if arguments.output:
        text = RATE.sub(lambda row: f"IRC_RATE({row[1]}, {', '.join(rows[row[1]])})", table)
        arguments.output.write_text(text)


if __name__ == "__main__":
    main()
