"""Rows for models whose shapes vary, each compiled once for all of its cases."""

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

MINILM_SHAPES = ("1x8", "1x128", "4x37", "16x64", "2x512")
MINILM_RANGES = ("--dim", "batch_size=1..16", "--dim", "sequence_length=1..512")
MOST_SLOWDOWN = 1.1
MOST_COMPILE_GROWTH = 3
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
    """Kokoro takes the phase of near-silent bins, which rounding decides. So two right runtimes
    agree in length and in the loudness of each stretch, and not sample by sample."""
    length = got[0].size / want[0].size - 1
    stretches = 32 if slack == 0 else 1
    ours, theirs = (
        np.array([part.std() for part in np.array_split(outputs[0].ravel(), stretches)])
        for outputs in (got, want)
    )
    loudness = relative_error(ours, theirs)
    if not (abs(length) <= slack and loudness <= 0.05 + slack):
        raise BenchError(f"the length is off by {length:.1%}, and the loudness by {loudness:.1%}")
    return f"length {length:+.1%}, loudness {loudness:.1%}"


def same_detections(got: Sequence[Any], want: Sequence[Any]) -> str:
    """Boxes whose scores differ only by rounding may come in either order."""
    ours, theirs = (np.column_stack(outputs) for outputs in (got, want))
    if ours.shape != theirs.shape:
        raise BenchError(f"there are {len(ours)} detections, not {len(theirs)}")
    close = np.isclose(ours[:, None], theirs, rtol=0, atol=[0.1] * 4 + [1e-3] * 2).all(2)
    if not (close.any(0).all() and close.any(1).all()):
        raise BenchError(f"{(~close.any(0)).sum()} of {len(theirs)} detections are missing")
    return f"{len(ours)} detections"


def compare(stage: Stage, irc: Worker, peer: Worker, name: str, fit: str, target: float) -> Result:
    alternate([irc, peer], stage.options.effort)
    ratio = Ratio.of(peer.times, irc.times)
    ours, theirs = (duration(statistics.median(worker.times)) for worker in (irc, peer))
    return Result(
        f"{ours} ({fit})", f"{name} {theirs}", ratio, f">= {target:.3g}", ratio.median >= target
    )


def against_fixed(shape: str, stage: Stage) -> Result:
    folder = model_folder(stage, "minilm")
    ranged = stage.irc(compiled_once(stage, folder, MINILM_RANGES), "--data", folder / shape)
    fixed = stage.irc(folder / "model.onnx", "--data", folder / shape)
    fixed.check(saved_outputs(folder / shape), 1e-4)
    error = ranged.check(saved_outputs(folder / shape), 1e-4)
    return compare(stage, ranged, fixed, "irc, fixed", f"error {error:.0e}", 1 / MOST_SLOWDOWN)


def compile_costs(stage: Stage) -> Result:
    folder = model_folder(stage, "minilm")
    arguments = [folder / "model.onnx", "--data", folder / "1x128"]
    seconds = [
        [stage.irc(*arguments, *flags).facts["compile_ns"] * 1e-9 for flags in (MINILM_RANGES, ())]
        for _ in range(3)
    ]
    ranged, fixed = (list(column) for column in zip(*seconds, strict=True))
    growth = Ratio.of(ranged, fixed)
    size = compiled_once(stage, folder, MINILM_RANGES).stat().st_size
    weights = (folder / "model.onnx").stat().st_size
    return Result(
        f"{duration(statistics.median(ranged))}, file {size / 1e6:.0f} MB",
        f"irc, fixed {duration(statistics.median(fixed))}, model {weights / 1e6:.0f} MB",
        growth,
        f"<= {MOST_COMPILE_GROWTH}, weights once",
        growth.median <= MOST_COMPILE_GROWTH and size <= 1.2 * weights,
    )


def against_onnx_runtime(
    name: str, flags: Sequence[str], case: str, judge: Judge, target: float, stage: Stage
) -> Result:
    folder = model_folder(stage, name)
    irc = stage.irc(compiled_once(stage, folder, flags), "--data", folder / case)
    peer = stage.onnx_runtime("onnxruntime", folder / case)
    expected = saved_outputs(folder / case)
    judge(results_of(peer), expected)
    return compare(stage, irc, peer, peer.name, judge(results_of(irc), expected), target)


def varying_rows() -> Iterator[Row]:
    for shape in MINILM_SHAPES:
        yield Row(f"varying/minilm/{shape}", partial(against_fixed, shape), optional=True)
    yield Row("varying/minilm/compile", compile_costs, optional=True)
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
