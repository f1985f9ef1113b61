"""The rows of the benchmark's GPU mode. Every program's inputs are already on the device."""

import json
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from contest import Ratio, Worker, alternate
from gpu_operators import operator_rows
from peers import WORKERS, Stage, call
from rows import (
    Result,
    Row,
    duration,
    model_folder,
    random,
    rate,
    save_bare,
    save_inputs,
    saved_outputs,
)

GPU_MODELS = ("resnet50", "vit", "bert")
MEAN_TARGETS = {"gpu-f32": 1.25, "gpu-f16": 1.4}
LARGE_MODELS = {"resnet50-batch32": 0.9, "bert-batch32": 0.9, "whisper": 1.1}  # and their targets
TOLERANCES = {"f32": 1e-4, "f16": 1e-2}
VULKAN = ("--target", "vulkan")
SIDE = 4096
# Without these, ggml rounds f32 operands to f16.
STRICT_GGML = {f"GGML_VK_DISABLE_{name}": "1" for name in ("F16", "COOPMAT", "COOPMAT2")}

# Each one's instructions, the shapes of its inputs, its value, and whether ggml has it.
STREAMS: dict[str, tuple[str, list[tuple[int, int]], Callable[..., Any], bool]] = {
    "chain": (
        "%sum = add(%x0, %x1)\n%product = mul(%sum, %x0)\n%y = tanh(%product)",
        [(8192, 8192)] * 2,
        lambda x, y: np.tanh((x + y) * x),
        True,
    ),
    "row-sums": ("%y = reduce_sum(%x0, axes=[1])", [(16384, 8192)], lambda x: x.sum(1), True),
    "column-sums": ("%y = reduce_sum(%x0, axes=[0])", [(16384, 8192)], lambda x: x.sum(0), False),
    "sum": ("%y = reduce_sum(%x0)", [(16384, 8192)], lambda x: x.sum(dtype=np.float64), False),
    "softmax": (
        "%y = softmax(%x0)",
        [(8192, 8192)],
        lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
        True,
    ),
    "transpose": ("%y = transpose(%x0, perm=[1, 0])", [(4096, 8192)], np.transpose, True),
}


def gpu_name(build: Path) -> str:
    """The device that irc takes by default, which must be the peers' first one too."""
    listing = subprocess.check_output([build / "bin/irc", "--devices"], text=True)
    found = re.search(r": (.*) \(.*, the default\)\n +driver: (.*)", listing)
    return f"{found[1]}, driver {found[2]}" if found else "no Vulkan device"


def torch(stage: Stage, *arguments: object) -> Worker:
    results = stage.new_folder()
    command = [sys.executable, WORKERS / "torch_peer.py", results, *arguments]
    if arguments[0] == "copy":
        return stage.start("copy", command, None)
    return stage.start("PyTorch", command, results)


def ggml(stage: Stage, operation: str, inputs: Sequence[Any], **environment: str) -> Worker:
    program = stage.compile_with_ggml("ggml_vulkan.c", "ggml-vulkan")
    results = stage.new_folder()
    files = [save_bare(stage, x.astype(np.float32)) for x in inputs]
    command = [program, operation, *inputs[0].shape, results / "output_0.f32", *files]
    return stage.start("ggml", command, results, **environment)


def irc_program(stage: Stage, body: str, inputs: Sequence[Any]) -> Worker:
    types = (f"%x{i}: f{8 * x.itemsize}{list(x.shape)}" for i, x in enumerate(inputs))
    program = stage.folder / "program.ir"
    program.write_text(f"func main({', '.join(types)}) {{\n{body}\nreturn %y\n}}\n")
    return stage.irc(program, *VULKAN, *save_inputs(stage, *inputs))


def race(
    stage: Stage,
    workers: Sequence[Worker],
    expected: Any,
    tolerance: float,
    target: float | None = None,
    show: Callable[[float], str] = duration,
) -> Result:
    """The first worker is irc, and the second the one that the ratio is taken against."""
    errors = [worker.results and worker.check([expected], tolerance) for worker in workers]
    alternate(workers, stage.options.effort)
    times = [show(statistics.median(worker.times)) for worker in workers]
    theirs = ", ".join(f"{worker.name} {times[i]}" for i, worker in enumerate(workers) if i > 0)
    ratio = Ratio.of(workers[1].times, workers[0].times)
    result = Result(f"{times[0]} (error {errors[0]:.0e})", theirs, ratio)
    if target is None:
        return result
    return replace(result, target=f">= {target:g}", met=ratio.median >= target)


def model_arguments(stage: Stage, name: str, precision: str) -> list[object]:
    folder = model_folder(stage, name)
    return [folder / "model.onnx", "--data", folder, *VULKAN, "--precision", precision]


def model(name: str, precision: str, target: float | None, stage: Stage) -> Result:
    irc = stage.irc(*model_arguments(stage, name, precision))
    peer = torch(stage, "model", name, precision, "seeded" if stage.options.seeded else "trained")
    (expected,) = saved_outputs(model_folder(stage, name))
    return race(stage, [irc, peer], expected, TOLERANCES[precision], target)


def report(name: str, precision: str, stage: Stage) -> Result:
    path = stage.folder / "report.json"
    options = ["--perf-report", "--no-cache", "--ceilings", "off", "--json", path]
    call(stage.options.build / "bin/irc", *model_arguments(stage, name, precision), *options)
    figures = json.loads(path.read_text())
    share = figures["unattributed_ms"] / figures["total_ms"]["trimmed_mean"]
    return Result(f"unattributed {share:+.1%}", "", None, "within 5%", abs(share) <= 0.05)


def teraflops(seconds: float) -> float:
    return 2.0 * SIDE**3 / seconds * 1e-12


def matmul(precision: str, stage: Stage) -> Result:
    dtype = np.float32 if precision == "f32" else np.float16
    a, b = (random(seed, SIDE, SIDE).astype(dtype) for seed in (1, 2))
    irc = irc_program(stage, "%y = matmul(%x0, %x1)", [a, b])
    cublas = torch(stage, "matmul", stage.folder)
    product = a.astype(np.float32) @ b.astype(np.float32)

    def show(seconds: float) -> str:
        return f"{teraflops(seconds):.1f} TFLOP/s"

    if precision == "f32":
        strict = ggml(stage, "matmul", [a, b.T], **STRICT_GGML)
        return race(stage, [irc, cublas, strict], product, 1e-4, 0.8, show)
    result = race(stage, [irc, ggml(stage, "matmul-f16", [a, b.T]), cublas], product, 1e-3, 1, show)
    fast = teraflops(statistics.median(irc.times)) >= 400
    return replace(result, target="400 TFLOP/s", met=fast)


def stream(name: str, stage: Stage) -> Result:
    """Work that memory bounds, against a copy that reads and writes as many bytes in all."""
    body, shapes, function, in_ggml = STREAMS[name]
    inputs = [random(seed, *shape) + np.float32(0.5) for seed, shape in enumerate(shapes)]
    expected = np.asarray(function(*inputs))
    size = sum(x.nbytes for x in inputs) + 4 * expected.size
    workers = [irc_program(stage, body, inputs), torch(stage, "copy", size)]
    workers += [torch(stage, name, stage.folder)] + ([ggml(stage, name, inputs)] if in_ggml else [])
    return race(stage, workers, expected, 1e-4, 0.85, rate(size, "GB/s"))


def latency(stage: Stage) -> Result:
    inputs = [random(1, 1, 64), random(2, 1, 64)]
    irc = irc_program(stage, "%y = add(%x0, %x1)", inputs)
    workers = [irc, torch(stage, "add", stage.folder), ggml(stage, "add", inputs)]
    result = race(stage, workers, inputs[0] + inputs[1], 0)
    return replace(result, target="<= 20 us", met=statistics.median(irc.times) <= 20e-6)


def all_gpu_rows() -> Iterator[Row]:
    for precision in TOLERANCES:
        for name in GPU_MODELS:
            target = 1.1 if precision == "f16" else None
            yield Row(f"gpu-{precision}/{name}", partial(model, name, precision, target))
    for name, least in LARGE_MODELS.items():
        yield Row(f"gpu-large/{name}", partial(model, name, "f16", least))
    for precision in TOLERANCES:
        yield Row(f"gpu-matmul/{SIDE}-{precision}", partial(matmul, precision))
    for name in STREAMS:
        yield Row(f"gpu-memory/{name}", partial(stream, name))
    yield Row("gpu-latency/one-add", latency)
    for precision in TOLERANCES:
        for name in GPU_MODELS:
            yield Row(f"gpu-report/{name}-{precision}", partial(report, name, precision))
    yield from operator_rows()
