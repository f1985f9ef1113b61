"""Measures irc's code against its peers and the machine's ceilings; `tools/dev bench` runs it.

Outputs are checked before anything is timed. A ratio above 1 means that irc is faster than the
fastest peer. It is the median over the rounds, with the quartiles in brackets.
"""

import argparse
import os
import signal
import statistics
import sys
from fnmatch import fnmatchcase
from pathlib import Path

# NumPy's idle threads would spin beside the program being timed, and no peer should call home.
os.environ.update(OPENBLAS_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

from contest import BenchError, Effort
from gpu_rows import GPU_MODELS, MEAN_TARGETS, all_gpu_rows, gpu_name
from language_rows import language_rows
from loop_rows import loop_rows
from operator_rows import operator_rows
from peers import ROOT, Stage, processor_name
from python_rows import PYTHON_MEANS, python_rows
from quantised_rows import QUANTISED_MEANS, quantised_rows
from range_rows import range_rows
from rows import MODELS, Result, Row, all_rows, own_model
from varying_rows import varying_rows

FULL = Effort(rounds=21, turn_s=0.1)
QUICK = Effort(rounds=7, turn_s=0.04)
MEAN_TARGET = 1.2
WIDTHS = (30, 30, 42, 22, 8, 0)


def parse_arguments() -> tuple[argparse.Namespace, list[Row]]:
    parser = argparse.ArgumentParser("tools/dev bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help="groups, cases, patterns or model folders; default: the main ones")
    add("--gpu", action="store_true", help="the Vulkan target's rows, against PyTorch and ggml")
    add("--seeded", action="store_true", help="give the models seeded weights, and fetch none")
    add("--list", action="store_true", help="name the rows, and measure nothing")
    add("--quick", action="store_true", help=f"{QUICK.rounds} short rounds, not {FULL.rounds}")
    add("--rounds", type=int, help="another number of rounds")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for every program")
    add("--runtimes", default="onnxruntime,openvino", help="the peers for ONNX models")
    add("--flags", default="", help="more options for irc, as in --flags=--no-winograd")
    add("--baseline", type=Path, help="another build's irc-worker, to take the peers' place")
    add("--baseline-flags", help="the baseline's options; it is this build unless one is named")
    add("--build", type=Path, default=ROOT / "build", help="irc's build folder")
    add("--models", type=Path, help="where models are kept; default: BUILD/bench/models")
    add("--native", type=Path, help="conda prefix for ggml and ISPC; default: BUILD/bench/native")
    add("--llama-cpp", type=Path, help="its source or its prefix; default: BUILD/bench/llama.cpp")
    options = parser.parse_intermixed_args()
    exports = options.build / "bench" / ("seeded" if options.seeded else "models")
    options.models = options.models or exports
    options.native = (options.native or options.build / "bench/native").resolve()
    options.llama_cpp = (options.llama_cpp or options.build / "bench/llama.cpp").resolve()
    effort = QUICK if options.quick else FULL
    options.effort = Effort(options.rounds or effort.rounds, effort.turn_s)
    if options.effort.rounds < 2 or options.threads < 1:
        parser.error("it takes at least two rounds and one thread")

    known = (
        list(all_gpu_rows())
        if options.gpu
        else [
            *all_rows(),
            *quantised_rows(),
            *python_rows(),
            *loop_rows(),
            *varying_rows(),
            *range_rows(),
        ]
    )
    known += language_rows(options.gpu)
    known += [] if options.gpu else operator_rows()
    chosen = [] if options.rows else [row for row in known if options.list or not row.optional]
    for pattern in options.rows:
        matches = [row for row in known if is_named(row, pattern)]
        if not matches and Path(pattern, "model.onnx").exists():
            matches = [own_model(Path(pattern))]
        if not matches:
            parser.error(f"'{pattern}' is not a row (see --list), nor a folder with a model.onnx")
        chosen += [row for row in matches if row not in chosen]
    return options, chosen


def is_named(row: Row, pattern: str) -> bool:
    if pattern in MODELS:
        return row.name in (f"{group}/{pattern}" for group in ("models", *MEAN_TARGETS))
    return any(fnmatchcase(name, pattern) for name in (row.name, *row.name.split("/")))


def print_cells(*cells: str) -> None:
    padded = (cell.ljust(width) for cell, width in zip(cells, WIDTHS, strict=True))
    print("|", " | ".join(padded), "|", flush=True)


def print_result(name: str, result: Result) -> None:
    verdict = "" if result.met is None else "met" if result.met else "missed"
    print_cells(name, result.ours, result.theirs, str(result.ratio or ""), result.target, verdict)


def print_mean(results: dict[str, Result], group: str, count: int, target: float) -> None:
    rows = [result for name, result in results.items() if name.startswith(f"{group}/")]
    if len(rows) == count:
        mean = statistics.geometric_mean(result.ratio.median for result in rows if result.ratio)
        verdict = "met" if mean >= target else "missed"
        print_cells(f"{group}, geometric mean", "", "", f"{mean:.2f}", f">= {target}", verdict)


def main() -> int:
    options, rows = parse_arguments()
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return 0
    # Stopped workers would outlive a driver that ended without unwinding.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    cpu = f"{processor_name()}, {options.threads} threads"
    print(f"{gpu_name(options.build) if options.gpu else cpu}, {options.effort.rounds} rounds\n")
    print_cells("row", "irc", "peers" if options.gpu else "fastest peers", "ratio", "target", "")
    print_cells(*("-" * max(width, 3) for width in WIDTHS))
    results = {}
    for row in rows:
        try:
            with Stage(options) as stage:
                results[row.name] = row.measure(stage)
        except BenchError as error:
            print(f"{row.name}: {error}", file=sys.stderr)
            print_cells(row.name, "", "", "", "", "failed")
        else:
            print_result(row.name, results[row.name])
    if options.baseline is None and options.baseline_flags is None:
        print_mean(results, "models", len(MODELS), MEAN_TARGET)
        for group, (count, target) in (QUANTISED_MEANS | PYTHON_MEANS).items():
            print_mean(results, group, count, target)
    for group, target in MEAN_TARGETS.items():
        print_mean(results, group, len(GPU_MODELS), target)
    return 0 if len(results) == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
