"""The benchmark's rows: each one's work, peers and target."""

import itertools
import json
import shlex
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import architectures
import numpy as np
from contest import BenchError, Ratio, Worker, alternate
from peers import HERE, ROOT, WORKERS, Stage, call

EXAMPLES = ROOT / "docs/examples"
MODELS = ("resnet50", "mobilenetv2", "vit", "minilm", "bert", "gpt2")
# Rows, depth and columns: BERT and GPT-2, MiniLM, ViT, ResNet-50's 1x1 convolutions, a cube.
MATMULS = (
    *((128, 768, 768), (128, 768, 3072), (128, 3072, 768), (128, 384, 1536), (128, 1536, 384)),
    *((197, 768, 3072), (197, 3072, 768), (3136, 64, 256), (196, 1024, 256), (49, 512, 2048)),
    (1024, 1024, 1024),
)
READS = ("read", "read-2-streams", "read-4-streams", "read-streams")


@dataclass(frozen=True)
class Result:
    ours: str
    theirs: str
    ratio: Ratio | None
    target: str = ""
    met: bool | None = None


@dataclass(frozen=True)
class Row:
    name: str  # "group/case"
    measure: Callable[[Stage], Result]
    optional: bool = False


def duration(seconds: float) -> str:
    scale, unit = next(
        step for step in ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (0, "ns")) if seconds >= step[0]
    )
    return f"{seconds / (scale or 1e-9):.4g} {unit}"


def rate(amount: float, unit: str) -> Callable[[float], str]:
    return lambda seconds: f"{amount / seconds * 1e-9:.1f} {unit}"


def race(
    stage: Stage,
    arguments: Sequence[object],
    start_peers: Callable[[], list[Worker]],
    expected: Sequence[Any],
    target: float | None,
    *,
    tolerance: float = 1e-4,
    show: Callable[[float], str] = duration,
    kernel_only: bool = False,
) -> Result:
    """Checks everyone's outputs, then compares irc with whichever peer is fastest."""
    irc = stage.irc(*arguments)
    error = irc.check(expected, tolerance)
    peers = [stage.irc(*arguments, baseline=True)] if stage.has_baseline else start_peers()
    for peer in peers:
        if peer.results is not None:
            peer.check(expected, tolerance)
    empty = [stage.irc(*arguments, empty=True)] if kernel_only and not stage.has_baseline else []
    alternate([irc, *peers, *empty], stage.options.effort)

    times = irc.times
    ours = f"error {error:.0e}"
    if empty:
        ours += f", whole run {show(statistics.median(times))}"
        times = [whole - launch for whole, launch in zip(times, empty[0].times, strict=True)]
        if statistics.quantiles(times, n=4, method="inclusive")[0] <= 0:
            raise BenchError("the kernel's time is lost in the noise")
        # A round that noise took to zero or less stays among the quickest quarter.
        times = [max(time, sys.float_info.epsilon) for time in times]
    peers.sort(key=lambda peer: statistics.median(peer.times))
    theirs = ", ".join(f"{peer.name} {show(statistics.median(peer.times))}" for peer in peers[:2])
    ours = f"{show(statistics.median(times))} ({ours})"
    ratio = Ratio.of(peers[0].times, times)
    if target is None or stage.has_baseline:
        return Result(ours, theirs, ratio)
    return Result(ours, theirs, ratio, f">= {target:g}", ratio.median >= target)


def random(seed: int, *shape: int) -> Any:
    return np.random.default_rng(seed).random(shape, dtype=np.float32) * 2 - 1


def save_inputs(stage: Stage, *arrays: Any) -> list[object]:
    for position, array in enumerate(arrays):
        np.save(stage.folder / f"input_{position}.npy", array)
    return ["--data", stage.folder]


def save_bare(stage: Stage, array: Any) -> Path:
    path = stage.new_folder() / "input.f32"
    array.tofile(path)
    return path


def model_folder(stage: Stage, name: str, script: str = "models.py") -> Path:
    folder: Path = stage.options.models / name
    if not folder.exists():
        export = [sys.executable, str(HERE / script), str(stage.options.models), name]
        export += ["--seeded"] if stage.options.seeded else []
        if subprocess.run(export, stdout=sys.stderr, check=False).returncode != 0:
            raise BenchError(f"cannot export {name}")
    return folder


def saved_outputs(folder: Path) -> list[Any]:
    count = len(list(folder.glob("output_*.npy")))
    return [np.load(folder / f"output_{position}.npy") for position in range(count)]


def onnx_race(folder: Path, stage: Stage) -> Result:
    """The outputs must match those in the folder, or ONNX Runtime's if it has none."""
    expected = saved_outputs(folder)
    if not expected:
        reference = stage.onnx_runtime("onnxruntime", folder)
        assert reference.results is not None
        expected = saved_outputs(reference.results)
    arguments = [folder / "model.onnx", "--data", folder]
    return race(stage, arguments, partial(stage.onnx_runtimes, folder), expected, 1.0)


def model(name: str, stage: Stage) -> Result:
    return onnx_race(model_folder(stage, name), stage)


def cores(name: str, stage: Stage) -> Result:
    """All the threads against half as many, and what the report says that sharing costs."""
    folder = model_folder(stage, name)
    arguments = [folder / "model.onnx", "--data", folder]
    fewer = max(stage.threads // 2, 1)
    workers = [stage.irc(*arguments), stage.irc(*arguments, "--threads", fewer)]
    for worker in workers:
        worker.check(saved_outputs(folder), 1e-4)
    alternate(workers, stage.options.effort)
    path = stage.folder / "report.json"
    options = ["--perf-report", "--no-cache", "--ceilings=off", "--budget=2", "--json", path]
    options += ["--threads", stage.threads, *shlex.split(stage.options.flags)]
    call(stage.options.build / "bin/irc", *arguments, *options)
    report = json.loads(path.read_text())
    lost = (report["wait_ms"] + report["dispatch_ms"]) / report["total_ms"]["trimmed_mean"]
    return Result(
        f"{duration(statistics.median(workers[0].times))}, waiting and dispatch {lost:.1%}",
        f"irc on {fewer}: {duration(statistics.median(workers[1].times))}",
        Ratio.of(workers[1].times, workers[0].times),
        "< 12%",
        lost < 0.12,
    )


def architecture(name: str, stage: Stage) -> Result:
    architectures.write(name, stage.folder)
    return onnx_race(stage.folder, stage)


def write_matmul(stage: Stage, shape: Sequence[int], constant: bool) -> tuple[list[object], Any]:
    """Returns irc's arguments and the product."""
    rows, depth, columns = shape
    a, b = random(1, rows, depth), random(2, depth, columns)
    a_type, b_type = f"f32[{rows}, {depth}]", f"f32[{depth}, {columns}]"
    if constant:
        np.save(stage.folder / "b.npy", b)
        head = f'func main(%a: {a_type}) {{\n  %b = load({b_type}, "b.npy")'
    else:
        head = f"func main(%a: {a_type}, %b: {b_type}) {{"
    program = stage.folder / "matmul.ir"
    program.write_text(head + "\n  %c = matmul(%a, %b)\n  return %c\n}\n")
    return [program, *save_inputs(stage, *([a] if constant else [a, b]))], a @ b


def matmul(shape: Sequence[int], constant: bool, stage: Stage) -> Result:
    arguments, product = write_matmul(stage, shape, constant)
    flops = 2 * int(np.prod(shape))
    peak = partial(stage.ceilings, flops, "fma")
    return race(stage, arguments, peak, [product], 0.92, show=rate(flops, "GFLOP/s"))


def matvec(depth: int, columns: int, stage: Stage) -> Result:
    arguments, product = write_matmul(stage, (1, depth, columns), constant=True)
    size = 4 * depth * columns
    reading = partial(stage.ceilings, size, *READS)
    return race(stage, arguments, reading, [product], 0.85, show=rate(size, "GB/s"))


def transpose(rows: int, columns: int, stage: Stage) -> Result:
    x = random(1, rows, columns)
    arguments = [EXAMPLES / "transpose.ir", *save_inputs(stage, x)]
    copying = partial(stage.ceilings, 2 * x.nbytes, "copy", "copy-streaming")
    show = rate(2 * x.nbytes, "GB/s")
    return race(stage, arguments, copying, [x.T], 0.7, tolerance=0, show=show)


def mean(count: int, target: float, stage: Stage) -> Result:
    stage.threads = 1
    x = random(1, count) + 1
    arguments = [EXAMPLES / "mean.ir", *save_inputs(stage, x)]
    ispc = partial(stage.ispc_means, count, save_bare(stage, x))
    return race(stage, arguments, ispc, [x.mean(dtype=np.float64)], target, kernel_only=True)


def adds(count: int, side: int, width: int, flags: list[str], stage: Stage) -> Result:
    x, b = random(1, side, side, width), random(2, side, side, width)
    total = x.copy()
    for _ in range(count):
        total += b
    arguments = [EXAMPLES / "adds.ir", "--dim", f"n={count}", *flags, *save_inputs(stage, x, b)]
    ggml = partial(stage.ggml_adds, count, side, width, save_bare(stage, x), save_bare(stage, b))
    # Only adds made in their written order give exactly this sum.
    return race(stage, arguments, ggml, [total], 10, tolerance=0)


def compile_costs(
    stage: Stage, arguments: Sequence[object], expected: Sequence[Any], cache: Path | None = None
) -> tuple[float, float]:
    """Seconds from start-up to ready to run, and the peak resident bytes after one run."""
    irc = stage.irc(*arguments, cache=cache)
    irc.check(expected, 1e-4)
    costs = irc.facts["compile_ns"] * 1e-9, irc.peak_bytes()
    irc.process.kill()
    return costs


def compile_bert(cached: bool, stage: Stage) -> Result:
    folder = model_folder(stage, "bert")
    cache = stage.new_folder() if cached else None
    arguments = [folder / "model.onnx", "--data", folder]
    expected = saved_outputs(folder)
    # The first start reads the weights from the disk, and fills the cache if there is one.
    costs = [compile_costs(stage, arguments, expected, cache) for _ in range(4)][1:]
    seconds = sorted(cost[0] for cost in costs)
    peak = max(cost[1] for cost in costs) / 1e6
    weights = sum(path.stat().st_size for path in folder.glob("model.onnx*")) / 1e6
    most_seconds, most_memory = 0.5 if cached else 3, 1.5 * weights + 200
    return Result(
        f"{seconds[1]:.2f} s ({seconds[0]:.2f} to {seconds[2]:.2f}), peak {peak:.0f} MB",
        f"weights {weights:.0f} MB",
        None,
        f"<= {most_seconds} s, {most_memory:.0f} MB",
        seconds[1] <= most_seconds and peak <= most_memory,
    )


def write_long_program(stage: Stage, instructions: int) -> tuple[list[object], list[Any]]:
    """Blocks of five instructions, written out. Returns irc's arguments and the outputs."""
    x, w = random(1, 8, 32), random(2, 32, 32) / 8
    y = x
    lines = ["func main(%y0: f32[8, 32], %w: f32[32, 32]) {"]
    for i in range(1, instructions // 5 + 1):
        lines += [
            f"  %a{i} = matmul(%y{i - 1}, %w)",
            f"  %b{i} = tanh(%a{i})",
            f"  %c{i} = softmax(%b{i}, axis=-1)",
            f"  %d{i} = mul(%c{i}, %b{i})",
            f"  %y{i} = add(%d{i}, %y0)",
        ]
        b = np.tanh(y @ w)
        y = np.exp(b) / np.exp(b).sum(-1, keepdims=True) * b + x
    program = stage.folder / f"long_{instructions}.ir"
    program.write_text("\n".join([*lines, f"  return %y{instructions // 5}", "}", ""]))
    return [program, *save_inputs(stage, x, w)], [y]


def compile_scaling(stage: Stage) -> Result:
    programs = [write_long_program(stage, size) for size in (10_000, 100_000)]
    costs = np.array([[compile_costs(stage, *program) for program in programs] for _ in range(3)])
    growth = Ratio.of(list(costs[:, 1, 0]), list(costs[:, 0, 0]))
    small, large = np.median(costs, axis=0)
    return Result(
        f"100,000: {large[0]:.2f} s, {large[1] / 1e6:.0f} MB ({large[1] / small[1]:.1f} times)",
        f"10,000: {small[0]:.2f} s, {small[1] / 1e6:.0f} MB",
        growth,
        "<= 12",
        bool(growth.median <= 12 and large[1] <= 12 * small[1]),
    )


def footprint(worker: Worker) -> str:
    return (
        f"{worker.resident_bytes() / 1e6:.0f} MB (peak {worker.peak_bytes() / 1e6:.0f}), "
        f"{worker.status('Threads')} threads, {duration(statistics.median(worker.times))}"
    )


def many_shapes(stage: Stage) -> Result:
    """The ratio is of the times for one run of every shape."""
    shapes = list(itertools.product((1, 4, 8), (16, 32, 64, 128, 256)))
    for index, shape in enumerate(shapes):
        tokens = np.random.default_rng(index).integers(1000, 30000, shape, np.int64)
        for position, array in enumerate((tokens, np.ones_like(tokens), np.zeros_like(tokens))):
            array.tofile(stage.folder / f"input_{index}_{position}.bin")
    path = model_folder(stage, "minilm-published") / "model.onnx"

    def start(name: str, *program: object) -> Worker:
        results = stage.new_folder()
        command = [*program, stage.threads, path, stage.folder, results]
        return stage.start(name, [*command, *(f"{b}x{t}" for b, t in shapes)], results)

    irc = start("irc", stage.options.build / "bin/irc-shapes")
    peer = start("onnxruntime", sys.executable, WORKERS / "onnx_shapes.py")
    assert peer.results is not None
    irc.check(saved_outputs(peer.results), 1e-4)
    alternate([irc, peer], stage.options.effort)
    return Result(
        f"{footprint(irc)}, weights {irc.facts['weight_bytes'] / 1e6:.0f} MB",
        f"{peer.name} {footprint(peer)}",
        Ratio.of(peer.times, irc.times),
        "< 300 MB, one pool",
        irc.resident_bytes() < 300e6 and irc.status("Threads") <= stage.threads,
    )


def own_model(folder: Path) -> Row:
    return Row(f"own/{folder.resolve().name}", partial(onnx_race, folder))


def all_rows() -> Iterator[Row]:
    for name in MODELS:
        yield Row(f"models/{name}", partial(model, name))
    for constant, shape in itertools.product((True, False), MATMULS):
        group = "matmul" if constant else "matmul-inputs"
        yield Row(f"{group}/{'x'.join(map(str, shape))}", partial(matmul, shape, constant))
    for depth, columns in ((4096, 32768), (16384, 8192)):
        yield Row(f"matvec/{depth}x{columns}", partial(matvec, depth, columns))
    for rows, columns in ((4096, 8192), (4099, 8191), (30011, 1021)):
        yield Row(f"transpose/{rows}x{columns}", partial(transpose, rows, columns))
    for count, target in ((256, 1.0), (4096, 1.3), (32768, 1.3), (1048576, 1.3)):
        yield Row(f"mean/{count}", partial(mean, count, target))
    yield Row("adds/1000-small-unfused", partial(adds, 1000, 1, 64, ["--no-fuse"]))
    yield Row("adds/100-large-fused", partial(adds, 100, 72, 1024, []))
    yield Row("compile/bert", partial(compile_bert, False))
    yield Row("compile/bert-cached", partial(compile_bert, True))
    yield Row("compile/scaling", compile_scaling)
    yield Row("memory/minilm-shapes", many_shapes)
    for name in MODELS:
        yield Row(f"cores/{name}", partial(cores, name), optional=True)
    yield Row("other/minilm-published", partial(model, "minilm-published"), optional=True)
    for name in architectures.BUILDERS:
        yield Row(f"other/{name}", partial(architecture, name), optional=True)
