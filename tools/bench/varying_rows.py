"""Rows for models with extents that depend on data, each compiled once for all of its cases."""

import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from contest import BenchError, Ratio, Worker, alternate, relative_error
from peers import HERE, Stage, call
from rows import Result, Row, duration, saved_outputs

Judge = Callable[[Sequence[Any], Sequence[Any]], str]

SENTENCES = ("short", "medium", "long")
SPEECH_TARGET = 1.2
DETECTOR_TARGET = 1.1


def model_folder(stage: Stage, name: str) -> Path:
    folder: Path = stage.options.models / "varying" / name
    if not folder.exists():
        export = [sys.executable, str(HERE / "varying_models.py"), str(folder.parent), name]
        if subprocess.run(export, stdout=sys.stderr, check=False).returncode != 0:
            raise BenchError(f"cannot make {name}")
    return folder


def compiled_once(stage: Stage, folder: Path, flags: Sequence[object]) -> Path:
    """The first of a model's rows compiles it, unless irc is older than the file."""
    irc = stage.options.build / "bin/irc"
    path: Path = stage.options.build / "bench" / f"{folder.name}-{stage.threads}.ircx"
    if not path.exists() or path.stat().st_mtime < irc.stat().st_mtime:
        path.parent.mkdir(exist_ok=True)
        options = ["--threads", stage.threads, "--no-cache", "--emit", "ircx", "-o", path]
        call(irc, folder / "model.onnx", *flags, *options)
    return path


def results_of(worker: Worker) -> list[Any]:
    assert worker.results is not None
    return saved_outputs(worker.results)


def same_numbers(got: Sequence[Any], want: Sequence[Any]) -> str:
    if got[0].shape != want[0].shape:
        raise BenchError(f"the shape is {got[0].shape}, not {want[0].shape}")
    if not (error := relative_error(got[0], want[0])) <= 1e-3:
        raise BenchError(f"the output is wrong by {error:.2g}")
    return f"error {error:.0e}"


def same_sound(slack: float, got: Sequence[Any], want: Sequence[Any]) -> str:
    """Kokoro takes the phase of near-silent bins, which rounding decides, so runtimes agree only in
    length and loudness. That is the median magnitude: a seeded voice has spikes far past full
    scale, which would decide a mean."""
    length = got[0].size / want[0].size - 1
    loudness = np.median(np.abs(got[0])) / np.median(np.abs(want[0])) - 1
    if not (abs(length) <= slack and abs(loudness) <= 0.2):
        raise BenchError(f"the length is off by {length:.1%}, and the loudness by {loudness:.0%}")
    return f"length {length:+.1%}, loudness {loudness:+.0%}"


def same_detections(got: Sequence[Any], want: Sequence[Any]) -> str:
    """Boxes whose scores differ only by rounding may come in either order."""
    ours, theirs = (np.column_stack(outputs) for outputs in (got, want))
    if ours.shape != theirs.shape:
        raise BenchError(f"there are {len(ours)} detections, not {len(theirs)}")
    close = np.isclose(ours[:, None], theirs, rtol=0, atol=[0.1] * 4 + [1e-3] * 2).all(2)
    if not (close.any(0).all() and close.any(1).all()):
        raise BenchError(f"{(~close.any(0)).sum()} of {len(theirs)} detections are missing")
    return f"{len(ours)} detections"


def against_onnx_runtime(
    name: str, flags: Sequence[str], case: str, judge: Judge, target: float, stage: Stage
) -> Result:
    folder = model_folder(stage, name)
    irc = stage.irc(compiled_once(stage, folder, flags), "--data", folder / case)
    peer = stage.onnx_runtime("onnxruntime", folder / case)
    expected = saved_outputs(folder / case)
    judge(results_of(peer), expected)
    fit = judge(results_of(irc), expected)
    alternate([irc, peer], stage.options.effort)
    ratio = Ratio.of(peer.times, irc.times)
    ours, theirs = (duration(statistics.median(worker.times)) for worker in (irc, peer))
    met = ratio.median >= target
    return Result(f"{ours} ({fit})", f"{peer.name} {theirs}", ratio, f">= {target}", met)


def varying_rows() -> Iterator[Row]:
    tokens = ("--dim", "sequence_length=2..256")
    speakers: dict[str, tuple[Sequence[str], Judge]] = {
        "piper": (("--dim", "batch_size=1", "--dim", "phonemes=1..512"), same_numbers),
        "kokoro": (tokens, partial(same_sound, 0)),
        "kokoro-int8": (tokens, partial(same_sound, 0.05)),
    }
    for name, (flags, judge) in speakers.items():
        for case in SENTENCES:
            measure = partial(against_onnx_runtime, name, flags, case, judge, SPEECH_TARGET)
            yield Row(f"varying/{name}/{case}", measure, optional=True)
    for name in ("ssdlite", "faster-rcnn"):
        for case in ("picture2", "picture3"):
            measure = partial(
                against_onnx_runtime, name, (), case, same_detections, DETECTOR_TARGET
            )
            yield Row(f"varying/{name}/{case}", measure, optional=True)
