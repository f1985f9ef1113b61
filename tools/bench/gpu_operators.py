"""Rows that hold each kind of operator on Vulkan to the ceilings that its own report measures."""

import json
from collections.abc import Iterator
from functools import partial

from peers import Stage, call
from rows import Result, Row

MATRIX = "%x: f32[4096, 4096]"
IMAGES = "%x: f32[32, 64, 112, 112]"
PLACES = "%noise = random(i32[{}], seed=1, scale=4095)\n%at = abs(%noise)\n"


def convolution(shape: str, attributes: str, op: str = "conv") -> tuple[str, str]:
    return IMAGES, f"%w = random(f32[{shape}], seed=1)\n%y = {op}(%x, %w, {attributes})"


def product(rows: int, dtype: str) -> tuple[str, str]:
    weights = f"%w = random({dtype}[8192, 8192], seed=1)\n"
    return f"%x: {dtype}[{rows}, 8192]", weights + "%y = matmul(%x, %w)"


def compact(bits: int) -> tuple[str, str]:
    return (
        "%x: f32[1, 8192]",
        f"%bytes = random(u8[32768, {1024 * bits}], seed=1, scale=255)\n"
        + (
            "%codes = unpack(%bytes, bits=4)\n"
            if bits == 4
            else "%codes = bitcast(%bytes, to=i8)\n"
        )
        + "%halves = random(f16[32768, 256], seed=2)\n%scales = cast(%halves, to=f32)\n"
        "%w = dequantize(%codes, %scales, block=32)\n"
        "%y = contract(%x, %w, lhs=[0, 2], rhs=[1, 2], result=[0, 1])",
    )


def integers(x: str, w: str, op: str) -> tuple[str, str]:
    widened = "%one = const(i32[], 1)\n%a = dequantize(%x, %one)\n%b = dequantize(%w, %one)\n"
    return f"%x: u8[{x}]", f"%w = random(i8[{w}], seed=1, scale=127)\n{widened}%y = {op}"


# Each one's parameters and instructions.
OPERATORS: dict[str, tuple[str, str]] = {
    **{
        op: (MATRIX, f"%y = {op}(%x)")
        for op in ("gelu", "sin", "log", "layer_norm", "log_softmax", "arg_sort")
    },
    "pow": (MATRIX, "%y = pow(%x, %x)"),
    "cast": (MATRIX, "%y = cast(%x, to=i8)"),
    **{
        f"{op}-{axis}": (MATRIX, f"%y = {op}(%x, axis={axis})")
        for op in ("softmax", "arg_max", "cumsum")
        for axis in (0, 1)
    },
    "cumsum-long": ("%x: f32[4194304]", "%y = cumsum(%x, axis=0)"),
    "top_k": ("%x: f32[64, 50257]", "%y, %at = top_k(%x, k=50)"),
    "top_k-long": ("%x: f32[1000000]", "%y, %at = top_k(%x, k=100)"),
    "pad": (MATRIX, "%y = pad(%x, before=[1, 1], after=[1, 2])"),
    "slice": (MATRIX, "%y = slice(%x, starts=[1, 1], ends=[4096, 4096], steps=[1, 2])"),
    "concat": (MATRIX, "%y = concat(%x, %x, axis=1)"),
    "transpose": ("%x: f32[4095, 4097]", "%y = transpose(%x)"),
    "gather": (MATRIX, PLACES.format("4096") + "%y = gather(%x, %at, axis=0)"),
    "gather_elements": (
        MATRIX,
        PLACES.format("4096, 4096") + "%y = gather_elements(%x, %at, axis=1)",
    ),
    **{
        f"scatter-{axis}": (
            MATRIX,
            PLACES.format("4096, 4096") + f"%y = scatter(%x, %at, %x, axis={axis}, reduction=add)",
        )
        for axis in (0, 1)
    },
    "max_pool": (IMAGES, "%y = max_pool(%x, kernel=[3, 3], strides=[2, 2], pads=[1, 1])"),
    "avg_pool": (IMAGES, "%y = avg_pool(%x, kernel=[2, 2], strides=[2, 2])"),
    "conv": convolution("64, 64, 3, 3", "pads=[1, 1]"),
    "conv-depthwise": convolution("64, 1, 3, 3", "pads=[1, 1], groups=64"),
    "conv-grouped": convolution("64, 8, 3, 3", "pads=[1, 1], groups=8"),
    "conv_transpose": convolution("64, 32, 4, 4", "strides=[2, 2], pads=[1, 1]", "conv_transpose"),
    **{
        f"matmul-{rows}-{dtype}": product(rows, dtype)
        for rows in (1, 8)
        for dtype in ("f32", "f16")
    },
    **{f"matmul-1-{bits}-bit": compact(bits) for bits in (4, 8)},
    "matmul-int8": integers("4096, 4096", "4096, 4096", "matmul(%a, %b)"),
    "matmul-i32": ("%x: i32[1024, 1024]", "%y = matmul(%x, %x)"),
    "conv-int8": integers("32, 128, 28, 28", "128, 128, 3, 3", "conv(%a, %b, pads=[1, 1])"),
    "attention": (
        "%q: f16[16, 4096, 64], %k: f16[16, 4096, 64], %v: f16[16, 4096, 64]",
        "%y = attention(%q, %k, %v)",
    ),
}


def share(name: str, stage: Stage) -> Result:
    parameters, body = OPERATORS[name]
    program, path = stage.folder / "program.ir", stage.folder / "report.json"
    program.write_text(f"func main({parameters}) {{\n{body}\nreturn %y\n}}\n")
    flags = ["--target=vulkan", "--perf-report", "--budget=0.1", f"--json={path}"]
    call(stage.options.build / "bin/irc", program, *flags)
    report = json.loads(path.read_text())
    rows, bandwidth = report["instructions"], report["ceilings"]["levels"][-1]["gb_per_s"]
    # The report lets a part of each operand come from a cache, whose size it must overestimate.
    for row in rows:
        if row["bound"] != "compute":
            row["ceiling_percent"] = 100 * (row["gb_per_s"] or 0) / bandwidth
    total = sum(row["time_ms"] for row in rows)
    percent = sum(row["time_ms"] * (row["ceiling_percent"] or 0) for row in rows) / total
    slowest = max(rows, key=lambda row: row["time_ms"])
    ours = f"{1e3 * total:.1f} us, {percent:.0f}% of {slowest['bound']}"
    return Result(ours, slowest["schedule"], None, ">= 50%", percent >= 50)


def operator_rows() -> Iterator[Row]:
    for name in OPERATORS:
        yield Row(f"gpu-operators/{name}", partial(share, name), optional=True)
