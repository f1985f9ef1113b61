"""Rows for single ONNX operators against ONNX Runtime."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from contest import BenchError, Ratio
from operator_cases import AWKWARD, OPERATORS, SIZES, Known, Node, reseed
from peers import WORKERS, Stage
from rows import Result, Row, duration, race, saved_outputs

OPSET = 24
# ONNX Runtime lacks these operators' later versions.
OLDER = dict.fromkeys(
    (
        "Bernoulli",
        "GlobalLpPool",
        "Multinomial",
        "RandomNormalLike",
        "RandomUniformLike",
        "RoiAlign",
    ),
    21,
)
SWEEP_TARGET = 0.5
SAMPLES = 7
SAMPLE_S = 0.0005
# ONNX Runtime's own transforms and quantised results are no closer than this to the exact ones.
TOLERANCE = 2e-3


def write_model(folder: Path, name: str, node: Node) -> list[Any]:
    """Saves it with its inputs, and returns those."""
    from onnx import helper, numpy_helper, save

    names = ["" if value is None else f"x{i}" for i, value in enumerate(node.inputs)]
    ports, stored = [], []
    inputs: list[Any] = []
    for port, value in zip(names, node.inputs, strict=True):
        if isinstance(value, Known):
            stored.append(numpy_helper.from_array(value.array, port))
        elif value is not None:
            dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
            ports.append(helper.make_tensor_value_info(port, dtype, value.shape))
            np.save(folder / f"input_{len(inputs)}.npy", value)
            inputs.append(value)
    outputs = [f"y{i}" for i in range(node.outputs)]
    nodes = [helper.make_node(name.partition(":")[0], names, outputs, **node.attributes)]
    results = [helper.make_empty_tensor_value_info(output) for output in outputs]
    graph = helper.make_graph(nodes, name, ports, results, stored)
    opsets = [helper.make_opsetid("", OLDER.get(name, OPSET))]
    save(helper.make_model(graph, ir_version=10, opset_imports=opsets), folder / "model.onnx")
    return inputs


def awkward(name: str, stage: Stage) -> Result:
    reseed()
    write_model(stage.folder, name, AWKWARD[name]())
    peer = stage.onnx_runtime("onnxruntime", stage.folder)
    assert peer.results is not None
    arguments = [stage.folder / "model.onnx", "--data", stage.folder]
    expected = saved_outputs(peer.results)
    return race(stage, arguments, lambda: [peer], expected, 1.0, tolerance=TOLERANCE)


def seconds_each(run: Callable[[], Any], runs: int) -> float:
    start = time.perf_counter()
    for _ in range(runs):
        run()
    return (time.perf_counter() - start) / runs


def runs_in_sample(seconds: float) -> int:
    return max(1, round(SAMPLE_S / seconds))


def time_peer(folder: Path, inputs: list[Any], threads: int) -> tuple[list[float], list[Any]]:
    """In this process, since starting it takes longer than the rest. Its threads end on return."""
    if str(WORKERS) not in sys.path:
        sys.path.append(str(WORKERS))
    from onnx_peer import load_onnxruntime

    try:
        run, fetch = load_onnxruntime(folder / "model.onnx", inputs, threads)
        run()
    except Exception as error:
        raise BenchError(f"ONNX Runtime refuses it: {error}") from None
    runs = runs_in_sample(seconds_each(run, 2))
    return [seconds_each(run, runs) for _ in range(SAMPLES)], fetch()


def glance(name: str, size: str, stage: Stage) -> Result:
    """A few milliseconds of each side, one after the other."""
    reseed()
    node = OPERATORS[name](SIZES[size])
    theirs, expected = time_peer(stage.folder, write_model(stage.folder, name, node), stage.threads)
    irc = stage.irc(stage.folder / "model.onnx", "--data", stage.folder)
    irc.check(expected, np.inf if node.is_random else TOLERANCE)
    irc.runs = runs_in_sample(min(irc.sample(3)))
    ours = irc.sample(1 + SAMPLES)[1:]
    ratio = Ratio.of(theirs, ours)
    return Result(
        duration(statistics.median(ours)),
        f"onnxruntime {duration(statistics.median(theirs))}",
        ratio,
        f">= {SWEEP_TARGET}",
        ratio.median >= SWEEP_TARGET,
    )


def operator_rows() -> Iterator[Row]:
    for name in AWKWARD:
        yield Row(f"awkward/{name}", partial(awkward, name), optional=True)
    for name in sorted(OPERATORS):
        for size in SIZES:
            yield Row(f"operators/{name}/{size}", partial(glance, name, size), optional=True)
