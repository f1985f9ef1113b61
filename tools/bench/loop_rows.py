"""Rows for models that loop: recurrent layers, and ONNX decoders that keep their past."""

import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from peers import Stage
from rows import Result, Row, duration, race, random, saved_outputs

STEPS = 1000
# Batch and width. The weights of a step lie in L2, across two L2s, and in L3.
RECURRENT_SHAPES = ((1, 128), (1, 256), (1, 512), (16, 256))
RECURRENT_TARGET = 1.2
MOST_COMPILE_GROWTH = 1.25


def write_recurrent(folder: Path, op: str, steps: int, batch: int, width: int) -> list[object]:
    """One layer as PyTorch exports it. Returns irc's arguments."""
    from onnx import TensorProto, helper, numpy_helper, save

    gates = width * (4 if op == "LSTM" else 3)
    shapes = {"w": (1, gates, width), "r": (1, gates, width), "b": (1, 2 * gates)}
    weights = [
        numpy_helper.from_array(random(seed, *shape) / np.float32(width**0.5), name)
        for seed, (name, shape) in enumerate(shapes.items())
    ]
    node = helper.make_node(op, ["x", *shapes], ["y"], hidden_size=width)
    if op == "GRU":
        node.attribute.append(helper.make_attribute("linear_before_reset", 1))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, (steps, batch, width))
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, (steps, 1, batch, width))
    graph = helper.make_graph([node], op, [x], [y], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    save(model, folder / "model.onnx")
    np.save(folder / "input_0.npy", random(len(shapes), steps, batch, width))
    return [folder / "model.onnx", "--data", folder]


def recurrent(op: str, batch: int, width: int, stage: Stage) -> Result:
    arguments = write_recurrent(stage.folder, op, STEPS, batch, width)
    peer = stage.onnx_runtime("onnxruntime", stage.folder)
    assert peer.results is not None
    return race(stage, arguments, lambda: [peer], saved_outputs(peer.results), RECURRENT_TARGET)


def recurrent_compile(op: str, stage: Stage) -> Result:
    def seconds(steps: int) -> float:
        arguments = write_recurrent(stage.new_folder(), op, steps, 1, 256)
        return statistics.median(stage.irc(*arguments).facts["compile_ns"] for _ in range(3)) * 1e-9

    short, long = seconds(STEPS // 10), seconds(10 * STEPS)
    return Result(
        f"{duration(long)} for {10 * STEPS} steps",
        f"itself, {duration(short)} for {STEPS // 10} steps",
        None,
        f"<= {MOST_COMPILE_GROWTH} x",
        long <= MOST_COMPILE_GROWTH * short,
    )


def loop_rows() -> Iterator[Row]:
    for op in ("LSTM", "GRU"):
        for batch, width in RECURRENT_SHAPES:
            name = f"recurrent/{op.lower()}/{batch}x{width}"
            yield Row(name, partial(recurrent, op, batch, width), optional=True)
        yield Row(f"recurrent/{op.lower()}/compile", partial(recurrent_compile, op), optional=True)
