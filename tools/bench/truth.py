"""Checks irc's report against known delays, an outside stopwatch, and changes of a known size.

Each check prints what it measured beside its limit. The exit status is 1 if any limit is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

TWO_DELAYS = """
func main(%x: f32[16]) {
  %short = delay(%x, us=200)
  %long = delay(%short, us=1000)
  return %long
}
"""
MANY_DELAYS = """
func step(%x: f32[16]) {
  %y = delay(%x, us=5)
  return %y
}
func main(%x: f32[16]) {
  %y = repeat(%x, body=step, times=200)
  return %y
}
"""
LAYERS = """
dim depth = 10
func layer(%x: f32[128, 384], %w: f32[384, 384]) {
  %h = matmul(%x, %w)
  %a = gelu(%h)
  %y = add(%a, %x)
  return %y
}
func main(%x: f32[128, 384]) {
  %w = random(f32[384, 384], seed=1, scale=0.02)
  %y = repeat(%x, %w, body=layer, times=depth)
  return %y
}
"""
THREE_TASKS = """
func main(%x: f32[16]) {
  %y = delay(%x, us=1000, tasks=3)
  return %y
}
"""


@dataclass
class Outcome:
    what: str
    measured: str
    limit: str
    met: bool


@dataclass
class Bench:
    options: argparse.Namespace
    folder: Path

    def program(self, text: str) -> list[str]:
        path = self.folder / "program.ir"
        path.write_text(text)
        return [str(path)]

    def models(self) -> Iterator[tuple[str, list[str]]]:
        for folder in self.options.model:
            model = [str(folder / "model.onnx"), "--data", str(folder)]
            yield folder.name, [*model, "--target", self.options.target]

    def irc(self, *arguments: str, may_fail: bool = False) -> subprocess.CompletedProcess[str]:
        command = [str(self.options.irc), *arguments]
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if result.returncode not in (0, int(may_fail)):
            sys.exit(f"failed: {' '.join(command)}")
        return result

    def budget(self) -> list[str]:
        return ["--budget", self.options.budget] if self.options.budget else []

    def report(self, *arguments: str) -> Any:
        measuring = ["--json", "-", "--ceilings", "off", *self.budget()]
        return json.loads(self.irc(*measuring, *arguments).stdout)

    def stopwatch_ms(self, model: list[str], runs: int) -> float:
        start = time.perf_counter()
        self.irc(*model, "--runs", str(runs))
        return (time.perf_counter() - start) * 1e3


def near(what: str, ms: float, wanted_ms: float) -> Outcome:
    error = ms / wanted_ms - 1
    return Outcome(what, f"{ms * 1e3:.1f} us ({error:+.1%})", "within 2%", abs(error) <= 0.02)


def lost_to_interrupts(shortest_ns: int) -> float:
    """The fraction of a busy loop's time that goes in gaps longer than this."""
    start = before = time.perf_counter_ns()
    lost = 0
    while before - start < 300_000_000:
        now = time.perf_counter_ns()
        lost += now - before if now - before > shortest_ns else 0
        before = now
    return lost / (before - start)


def check_delays(bench: Bench) -> Iterator[Outcome]:
    short, long = bench.report(*bench.program(TWO_DELAYS))["instructions"]
    yield near("a delay of 200 us", short["time_ms"], 0.2)
    yield near("a delay of 1,000 us", long["time_ms"], 1.0)
    # An interrupt can outlast so short a delay, and then the program really does take longer.
    report = bench.report(*bench.program(MANY_DELAYS))
    yield near("200 delays of 5 us", report["kernel_ms"], 1.0)
    yield near(
        "the same, against their plain runs",
        report["kernel_ms"],
        report["total_ms"]["trimmed_mean"],
    )
    yield near("the quickest of those runs", report["total_ms"]["min"], 1.0)
    print(f"  (interrupts of over 5 us take {lost_to_interrupts(5000):.1%} of this machine's time)")


def check_stopwatch(bench: Bench) -> Iterator[Outcome]:
    """A stopwatch counts every run, so it is held against the report's mean. Its time for starting
    up is taken away by timing a single run as well."""
    for name, model in [("ten layers", bench.program(LAYERS)), *bench.models()]:
        ratios = []
        for _ in range(bench.options.trials):
            mean_ms = bench.report(*model, "--budget", "0.3")["total_ms"]["mean"]
            runs = max(round(400 / mean_ms), 4)
            outside_ms = bench.stopwatch_ms(model, runs + 1) - bench.stopwatch_ms(model, 1)
            ratios.append(mean_ms / (outside_ms / runs))
        low, median, high = statistics.quantiles(ratios, n=4)
        measured = f"{median:.3f} (quartiles {low:.3f}, {high:.3f})"
        yield Outcome(f"{name}: report / stopwatch", measured, "within 2%", abs(median - 1) <= 0.02)


def check_accounts(bench: Bench) -> Iterator[Outcome]:
    for name, model in list(bench.models()) or [("ten layers", bench.program(LAYERS))]:
        report = bench.report(*model)
        total_ms = report["total_ms"]["trimmed_mean"]
        for key, limit in (("unattributed", 2), ("profiler_overhead", 1)):
            percent = 100 * report[f"{key}_ms"] / total_ms
            margin = 100 * report["margins_ms"][key] / total_ms
            measured = f"{percent:+.2f}% ± {margin:.2f} of {total_ms:.1f} ms"
            what = f"{name}: {key.replace('_', ' ')}"
            yield Outcome(what, measured, f"within {limit}%", abs(percent) <= limit)


def check_lopsided(bench: Bench) -> Iterator[Outcome]:
    """Of two threads, one gets two tasks of 1 ms, and the other gets one and waits for 1 ms."""
    report = bench.report(*bench.program(THREE_TASKS), "--threads", "2")
    threads = report["thread_times"]
    yield near("3 tasks on 2 threads: kernel time", report["kernel_ms"], 2.0)
    yield near("3 tasks on 2 threads: busy, in all", sum(t["busy_ms"] for t in threads), 3.0)
    yield near("3 tasks on 2 threads: waiting, in all", sum(t["wait_ms"] for t in threads), 1.0)
    kinds = [finding["kind"] for finding in report["findings"]]
    yield Outcome("its findings", ", ".join(kinds), "has imbalance", "imbalance" in kinds)


def check_crowding(bench: Bench) -> Iterator[Outcome]:
    cores = len(os.sched_getaffinity(0))
    for factor in (2, 8):
        sides = [f"--old-options=--threads {cores}", f"--new-options=--threads {factor * cores}"]
        ratio = (
            1 + bench.report("--compare", *bench.program(LAYERS), *sides)["change_percent"] / 100
        )
        what = f"{factor * cores} threads against {cores}, on {cores} cores"
        yield Outcome(what, f"{ratio:.2f} times as long", "under 2", ratio < 2)


def check_gate(bench: Bench) -> Iterator[Outcome]:
    gate = ["--compare", *bench.program(LAYERS), "--fail-above", "3", "--ceilings", "off"]

    def fails(depth: int) -> int:
        change = f"--new-options=--dim depth={depth}"
        return bench.irc(*gate, *bench.budget(), change, may_fail=True).returncode

    trials = bench.options.trials
    same, more = map(sum, zip(*((fails(10), fails(11)) for _ in range(trials)), strict=True))
    yield Outcome(
        "against itself: fails", f"{same} of {trials}", "under 1 in 20", same * 20 < trials
    )
    yield Outcome(
        "10% more work: fails", f"{more} of {trials}", "19 in 20", more * 20 >= trials * 19
    )


def check_advice(bench: Bench) -> Iterator[Outcome]:
    for name, model in bench.models():
        findings = bench.report(*model, "--ceilings", "cached")["findings"]
        for finding in (finding for finding in findings if finding["options"]):
            change = bench.report("--compare", *model, f"--new-options={finding['options']}")
            gain = 100 / (100 + change["change_percent"])
            measured = f"predicts {finding['gain']:.2f}, measures {gain:.2f}"
            met = abs(finding["gain"] / gain - 1) <= 0.25
            yield Outcome(f"{name}: {finding['options']}", measured, "within 25%", met)


CHECKS: dict[str, Callable[[Bench], Iterator[Outcome]]] = {
    "delays": check_delays,
    "stopwatch": check_stopwatch,
    "accounts": check_accounts,
    "lopsided": check_lopsided,
    "crowding": check_crowding,
    "gate": check_gate,
    "advice": check_advice,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("checks", nargs="*", help=f"any of {', '.join(CHECKS)}; default: all")
    add("--irc", type=Path, default=ROOT / "build/bin/irc")
    add("--model", type=Path, action="append", default=[], help="a folder with a model.onnx")
    add("--target", default="cpu", help="for the models")
    add("--budget", help="irc's --budget, in seconds; default: irc's own")
    add("--trials", type=int, default=20, help="for the stopwatch and the gate")
    options = parser.parse_intermixed_args()
    if options.trials < 2 or not set(options.checks) <= set(CHECKS):
        parser.error(f"it takes at least two trials, and checks from {', '.join(CHECKS)}")
    all_met = True
    with tempfile.TemporaryDirectory() as folder:
        for name in options.checks or CHECKS:
            for outcome in CHECKS[name](Bench(options, Path(folder))):
                cells = f"{outcome.what:<40} {outcome.measured:<34} {outcome.limit:<14}"
                print(cells, "met" if outcome.met else "missed", flush=True)
                all_met &= outcome.met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
