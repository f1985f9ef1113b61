"""The rows for the Python package, which must be installed where the benchmark runs."""

import os
import statistics
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from contest import Ratio, Worker, alternate
from peers import WORKERS, Stage
from rows import MODELS, Result, Row, duration, model_folder, random, save_inputs

PYTHON_MEANS = {"torch": (len(MODELS), 1.2)}
MOST_EXTRA_S = 5e-6
SESSION_TARGET = 1.2
FIRST_CALL_TARGET = 3


def start(stage: Stage, job: str, runtime: str, subject: object) -> Worker:
    """Its caches start empty, but for the one of downloads."""
    results, cache = stage.new_folder(), str(stage.new_folder())
    command = [
        sys.executable,
        WORKERS / "python_peer.py",
        job,
        runtime,
        stage.threads,
        subject,
        results,
    ]
    downloads = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
    return stage.start(
        runtime,
        command,
        results,
        HF_HOME=downloads,
        XDG_CACHE_HOME=cache,
        TORCHINDUCTOR_CACHE_DIR=cache,
    )


def first_output(worker: Worker) -> Any:
    assert worker.results is not None
    return np.load(worker.results / "output_0.npy")


def typical(worker: Worker) -> str:
    return duration(statistics.median(worker.times))


def call_row(stage: Stage) -> Result:
    x, program = random(0, 16), stage.folder / "model.ir"
    program.write_text("func main(%x: f32[16]) {\n  %y = neg(%x)\n  return %y\n}\n")
    native = stage.irc(program, *save_inputs(stage, x))
    ours = start(stage, "call", "irc", stage.folder)
    for worker in (ours, native):
        worker.check([-x], 0)
    alternate([ours, native], stage.options.effort)
    extra = statistics.median(a - b for a, b in zip(ours.times, native.times, strict=True))
    target = f"<= {duration(MOST_EXTRA_S)} more"
    return Result(typical(ours), f"C {typical(native)}", None, target, extra <= MOST_EXTRA_S)


def session_row(stage: Stage) -> Result:
    model = model_folder(stage, "minilm-published") / "model.onnx"
    ours, peer = (start(stage, "session", runtime, model) for runtime in ("irc", "onnxruntime"))
    error = ours.check([first_output(peer)], 1e-4)
    alternate([ours, peer], stage.options.effort)
    ratio = Ratio.of(peer.times, ours.times)
    described = (
        f"{typical(ours)} (error {error:.0e}; uncached {duration(ours.facts['first_call_s'])})"
    )
    return Result(
        described,
        f"onnxruntime {typical(peer)}",
        ratio,
        f">= {SESSION_TARGET}",
        ratio.median >= SESSION_TARGET,
    )


def compiled_row(name: str, stage: Stage) -> Result:
    """The speed is against the faster of Inductor's modes, and the first call the sooner one."""
    runtimes = "eager", "irc", "inductor", "inductor-autotuned"
    eager, ours, *peers = (start(stage, "compiled", runtime, name) for runtime in runtimes)
    error, *_ = (worker.check([first_output(eager)], 1e-4) for worker in (ours, *peers))
    alternate([ours, *peers], stage.options.effort)
    first, theirs = ours.facts["first_call_s"], min(peer.facts["first_call_s"] for peer in peers)
    peer = min(peers, key=lambda worker: statistics.median(worker.times))
    return Result(
        f"{typical(ours)} (error {error:.0e}), first call {duration(first)}",
        f"{peer.name} {typical(peer)}, first call {duration(theirs)}",
        Ratio.of(peer.times, ours.times),
        f"first call {FIRST_CALL_TARGET} times sooner",
        theirs >= FIRST_CALL_TARGET * first,
    )


def python_rows() -> Iterator[Row]:
    yield Row("python/call", call_row, optional=True)
    yield Row("python/session", session_row, optional=True)
    for name in MODELS:
        yield Row(f"torch/{name}", partial(compiled_row, name), optional=True)
