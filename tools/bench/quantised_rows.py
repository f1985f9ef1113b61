"""The rows for quantised models, for --precision, and for the kernels that they run on."""

import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from contest import BenchError, Ratio, Worker, alternate
from peers import Stage, processor_flags
from quantised_models import DECODERS, ORIGINALS
from rows import (
    MATMULS,
    MODELS,
    READS,
    Result,
    Row,
    duration,
    model_folder,
    race,
    random,
    rate,
    save_inputs,
    saved_outputs,
)

# Distances from the f32 original, in multiples of ONNX Runtime's with exact integer sums.
FURTHEST, WRONG = 1.3, 2
# Relative errors past which a rounded model is wrong. Unrelated outputs give 1.4.
ROUNDING = {"f16": 0.01, "bf16": 0.1, "int8": 0.5}
HAS_BF16 = bool({"avx512_bf16", "amx_bf16", "bf16"} & set(processor_flags()))
# A group's number of rows, and the least geometric mean of their ratios.
QUANTISED_MEANS = {"int8": (len(ORIGINALS), 1.25), "bf16": (len(MODELS), 1.15 if HAS_BF16 else 1)}
MATVEC_BYTES, MATVEC_DEPTH, BLOCK = 1 << 28, 4096, 32


def quantised_folder(stage: Stage, name: str) -> Path:
    if name in ORIGINALS:
        model_folder(stage, ORIGINALS[name])
    return model_folder(stage, name, "quantised_models.py")


def start_irc(stage: Stage, folder: Path, *flags: str, baseline: bool = False) -> Worker:
    return stage.irc(folder / "model.onnx", "--data", folder, *flags, baseline=baseline)


def describe(worker: Worker, error: float) -> str:
    return f"{duration(statistics.median(worker.times))} (error {error:.2g})"


def against_fastest(
    stage: Stage, irc: Worker, errors: dict[Worker, float], most: float
) -> tuple[Ratio, str]:
    """Times irc and the peers in `errors`. One whose error is past `most` is only listed."""
    right = [peer for peer, error in errors.items() if error <= most]
    if not right:
        raise BenchError("no peer gave the right outputs")
    alternate([irc, *errors], stage.options.effort)
    peers = sorted(errors, key=lambda peer: statistics.median(peer.times))
    fastest = next(peer for peer in peers if peer in right)
    listing = (
        f"{peer.name} {describe(peer, errors[peer])}{'' if peer in right else ' is wrong'}"
        for peer in peers
    )
    return Ratio.of(fastest.times, irc.times), ", ".join(listing)


def quantised(name: str, target: float, stage: Stage) -> Result:
    folder = quantised_folder(stage, name)
    original = [np.load(folder / "original.npy")]
    is_decoder = name in DECODERS
    exact = stage.onnx_runtime("onnxruntime" if is_decoder else "onnxruntime-exact", folder)
    errors = {exact: exact.check(original, np.inf)}
    unit, crashes = errors[exact], ""
    irc = start_irc(stage, folder)
    error = irc.check(original, WRONG * unit)
    if stage.has_baseline:
        baseline = start_irc(stage, folder, baseline=True)
        errors = {baseline: baseline.check(original, np.inf)}
    elif not is_decoder:
        for runtime in stage.options.runtimes.split(","):
            try:
                peer = stage.onnx_runtime(runtime, folder)
                errors[peer] = peer.check(original, np.inf)
            except BenchError as crash:
                crashes += f"; {crash}"
    ratio, theirs = against_fastest(stage, irc, errors, WRONG * unit)
    ours = f"{describe(irc, error)}, {error / unit:.2f} times as far"
    if stage.has_baseline:
        return Result(ours, theirs, ratio)
    met = ratio.median >= target and error <= FURTHEST * unit
    return Result(ours, theirs + crashes, ratio, f">= {target:g}, {FURTHEST} times as far", met)


def rounded(name: str, precision: str, stage: Stage) -> Result:
    """An f32 model under --precision, against OpenVINO's bf16 or else irc's own f32."""
    folder = model_folder(stage, name)
    expected, most = saved_outputs(folder), ROUNDING[precision]
    irc = start_irc(stage, folder, "--precision", precision)
    error = irc.check(expected, most)
    note = ""
    if stage.has_baseline:
        peer = start_irc(stage, folder, "--precision", precision, baseline=True)
    elif precision == "bf16" and HAS_BF16:
        peer = stage.onnx_runtime("openvino-bf16", folder)
    else:
        peer = start_irc(stage, folder)
        peer.name = "irc in f32"
        note = "; this CPU has no bf16" if precision == "bf16" else ""
    ratio, theirs = against_fastest(stage, irc, {peer: peer.check(expected, np.inf)}, most)
    if stage.has_baseline:
        return Result(describe(irc, error), theirs, ratio)
    return Result(describe(irc, error), theirs + note, ratio, ">= 1", ratio.median >= 1)


def write_program(stage: Stage, x: Any, x_type: str, body: Sequence[str]) -> list[object]:
    """Returns irc's arguments, for a program from %x to %y."""
    program = stage.folder / "program.ir"
    head = f"func main(%x: {x_type}{list(x.shape)}) {{"
    program.write_text("\n".join([head, *body, "return %y", "}", ""]))
    return [program, *save_inputs(stage, x)]


def load(stage: Stage, name: str, array: Any) -> str:
    np.save(stage.folder / f"{name}.npy", array)
    element = f"{array.dtype.kind}{8 * array.itemsize}"
    return f'%{name} = load({element}{list(array.shape)}, "{name}.npy")'


def int8_matmul(shape: Sequence[int], stage: Stage) -> Result:
    """Unsigned activations by signed weights, over their whole ranges, with exact i32 sums."""
    rows, depth, columns = shape
    generator = np.random.default_rng(1)
    x = generator.integers(0, 256, (rows, depth), np.uint8)
    codes = generator.integers(-128, 128, (depth, columns), np.int8)
    body = [
        load(stage, "codes", codes),
        "%one = const(i32[], 1)",
        "%a = dequantize(%x, %one)",
        "%b = dequantize(%codes, %one)",
        "%y = matmul(%a, %b)",
    ]
    operations = 2 * rows * depth * columns

    def peak() -> list[Worker]:
        (worker,) = stage.ceilings(operations, "int8-dot")
        (worker.name,) = worker.facts
        return [worker]

    arguments, product = write_program(stage, x, "u8", body), x.astype(float) @ codes.astype(float)
    return race(stage, arguments, peak, [product], 0.8, tolerance=0, show=rate(operations, "GOP/s"))


def compact_weights(stage: Stage, kind: str) -> tuple[list[str], int, Iterator[Any]]:
    """The instructions that give %w[columns, depth], its size, and its value in runs of rows."""
    stored = np.frombuffer(np.random.default_rng(2).bytes(MATVEC_BYTES), np.uint8)
    if kind == "4-bit":
        pairs = stored.reshape(-1, MATVEC_DEPTH // 2)
        scales = random(3, len(pairs), MATVEC_DEPTH // BLOCK).astype(np.float16)
        body = [
            *(load(stage, "pairs", pairs), "%codes = unpack(%pairs, bits=4)"),
            *(load(stage, "halves", scales), "%scales = cast(%halves, to=f32)"),
            "%zero = const(u8[], 8)",
            f"%w = dequantize(%codes, %scales, %zero, block={BLOCK})",
        ]
        parts = (
            (np.stack([p & 15, p >> 4], -1).reshape(-1, BLOCK) - np.float32(8)) * s.reshape(-1, 1)
            for p, s in zip(np.split(pairs, 1024), np.split(scales, 1024), strict=True)
        )
        return body, stored.nbytes + scales.nbytes, parts
    if kind == "8-bit":
        codes = stored.view(np.int8).reshape(-1, MATVEC_DEPTH)
        scales = random(3, len(codes), 1)
        body = [load(stage, "codes", codes), load(stage, "scales", scales)]
        parts = (c * s for c, s in zip(np.split(codes, 1024), np.split(scales, 1024), strict=True))
        return [*body, "%w = dequantize(%codes, %scales)"], stored.nbytes + scales.nbytes, parts
    # A random sign and fraction, with the exponent of 1.
    free, one = (0x83FF, 0x3C00) if kind == "f16" else (0x807F, 0x3F80)
    bits = (stored.view(np.uint16) & free | one).reshape(-1, MATVEC_DEPTH)
    body = [load(stage, "bits", bits), f"%h = bitcast(%bits, to={kind})", "%w = cast(%h, to=f32)"]
    parts = (
        b.view(np.float16) if kind == "f16" else (b.astype(np.uint32) << 16).view(np.float32)
        for b in np.split(bits, 1024)
    )
    return body, stored.nbytes, parts


def compact_matvec(kind: str, activations: str, stage: Stage) -> Result:
    # Whole numbers, with 127 in each block, are what they round to.
    x = np.round(127 * random(1, 1, MATVEC_DEPTH))
    x[:, ::BLOCK] = 127
    body, size, parts = compact_weights(stage, kind)
    block = BLOCK if kind == "4-bit" else 0
    body += ["%b = transpose(%w, perm=[1, 0])"]
    if activations == "int8":
        body += [f"%a = round_to_int8(%x, block={block})", "%y = matmul(%a, %b)"]
    else:
        body += ["%y = matmul(%x, %b)"]
    product = np.hstack([x @ part.reshape(-1, MATVEC_DEPTH).T for part in parts])
    arguments, reading = write_program(stage, x, "f32", body), partial(stage.ceilings, size, *READS)
    return race(stage, arguments, reading, [product], 0.85, show=rate(size, "GB/s"))


def weights(name: str, stage: Stage) -> Result:
    folder = quantised_folder(stage, name)
    irc = start_irc(stage, folder)
    held = irc.facts["weight_bytes"]
    stored = sum(path.stat().st_size for path in folder.glob("model.onnx*"))
    process = f"process {irc.resident_bytes() / 1e6:.0f} MB, peak {irc.peak_bytes() / 1e6:.0f}"
    ours = f"{held / 1e6:.1f} MB, {held / stored:.2f} times ({process})"
    return Result(ours, f"file {stored / 1e6:.1f} MB", None, "<= 1.2 times", held <= 1.2 * stored)


def quantised_rows() -> Iterator[Row]:
    def row(name: str, measure: Any, *arguments: object) -> Row:
        return Row(name, partial(measure, *arguments), optional=True)

    for name in ORIGINALS:
        yield row(f"int8/{name}", quantised, name, 1)
    for name in DECODERS:
        yield row(f"4-bit/{name}", quantised, name, 1.25)
    for precision in ("bf16", "f16", "int8"):
        group = "rounded-int8" if precision == "int8" else precision
        for name in MODELS:
            yield row(f"{group}/{name}", rounded, name, precision)
    for shape in MATMULS:
        yield row(f"matmul-int8/{'x'.join(map(str, shape))}", int8_matmul, shape)
    for kind in ("4-bit", "8-bit", "f16", "bf16"):
        for activations in ("int8", "f32") if kind.endswith("bit") else ("f32",):
            yield row(f"matvec-compact/{kind}-by-{activations}", compact_matvec, kind, activations)
    for name in (*ORIGINALS, *DECODERS):
        yield row(f"weights/{name}", weights, name)
