"""Rows for models that loop: recurrent layers, and ONNX decoders that keep their past."""

import shlex
import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from contest import Ratio, alternate
from peers import WORKERS, Stage, call
from rows import Result, Row, duration, model_folder, race, random, saved_outputs

STEPS = 1000
# Batch and width. The weights of a step lie in L2, across two L2s, and in L3.
RECURRENT_SHAPES = ((1, 128), (1, 256), (1, 512), (16, 256))
RECURRENT_TARGET = 1.2
COMPILED_STEPS = (100, 1000, 10_000, 100_000)
DECODER_TARGET = 1.3


@dataclass(frozen=True)
class Decoder:
    name: str
    prompt: int
    new_tokens: int
    dims: tuple[str, ...]


DECODERS = (
    Decoder(
        "whisper-tiny",
        4,
        48,
        (
            "decoder_sequence_length=1..64",
            "past_decoder_sequence_length=0..447",
            "encoder_sequence_length=1500",
        ),
    ),
    Decoder("smol135", 32, 48, ("sequence_length=1..128", "past_sequence_length=0..2048")),
)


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
    """Only as far as a .ircx file: an instance's memory does grow with the steps."""

    def seconds(model: object) -> float:
        irc = [stage.options.build / "bin/irc", "--no-cache", "--threads", stage.threads]
        start = time.perf_counter()
        call(*irc, "--emit", "ircx", "-o", stage.folder / "model.ircx", model)
        return time.perf_counter() - start

    models = [write_recurrent(stage.new_folder(), op, steps, 1, 256)[0] for steps in COMPILED_STEPS]
    rounds = [[seconds(model) for model in models] for _ in range(stage.options.effort.rounds)]
    medians = [duration(statistics.median(times)) for times in zip(*rounds, strict=True)]
    return Result(", ".join(medians), f"for {', '.join(map(str, COMPILED_STEPS))} steps", None)


def decoder(model: Decoder, stage: Stage) -> Result:
    """The tokens must be ONNX Runtime's, and the last step's logits close to its."""
    folder = model_folder(stage, f"{model.name}-optimum", "decoder_models.py")
    theirs, ours = stage.new_folder(), stage.new_folder()
    lengths = (model.prompt, model.new_tokens)
    command = [sys.executable, WORKERS / "onnx_decoder.py", stage.threads, folder, theirs, *lengths]
    peer = stage.start("onnxruntime", command, theirs)
    options = ["batch=1", *(f"dim={dim}" for dim in model.dims)]
    options += [flag.removeprefix("--") for flag in shlex.split(stage.options.flags)]
    command = [stage.options.build / "bin/irc-decoder", stage.threads, folder, ours, *lengths]
    irc = stage.start("irc", [*command, *options], ours)
    expected = saved_outputs(theirs)
    irc.check(expected[:1], 0)
    error = irc.check(expected, 1e-4)
    alternate([irc, peer], stage.options.effort)
    ratio = Ratio.of(peer.times, irc.times)
    return Result(
        f"{duration(statistics.median(irc.times))} (error {error:.0e})",
        f"onnxruntime {duration(statistics.median(peer.times))}",
        ratio,
        f">= {DECODER_TARGET}",
        ratio.median >= DECODER_TARGET,
    )


def loop_rows() -> Iterator[Row]:
    for model in DECODERS:
        yield Row(f"decoders/{model.name}", partial(decoder, model), optional=True)
    for op in ("LSTM", "GRU"):
        for batch, width in RECURRENT_SHAPES:
            name = f"recurrent/{op.lower()}/{batch}x{width}"
            yield Row(name, partial(recurrent, op, batch, width), optional=True)
        yield Row(f"recurrent/{op.lower()}/compile", partial(recurrent_compile, op), optional=True)
