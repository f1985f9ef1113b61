"""Drawing one seeded node: its opset, its element type, its inputs and its attributes."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

FLOATS = "float32 float32 float32 float16 float64"
NUMBERS = FLOATS + " int32 int64 int8 uint8"
ANY = NUMBERS + " bool"
BYTES = "uint8 int8"

GENERATORS = {}


def operators(names, types=FLOATS, domain=""):
    """Registers a function that takes a Draw and returns a Node, for each of these operators."""

    def register(generator):
        for name in names.split():
            GENERATORS[domain, name] = (generator, types.split())
        return generator

    return register


@dataclass
class Fixed:
    """An input that is an initializer."""

    array: np.ndarray


def ints(values):
    return Fixed(np.array(values, np.int64))


def floats(values):
    return Fixed(np.array(values, np.float32))


@dataclass
class Node:
    inputs: list  # arrays, Fixed ones, and None for one that is left out
    attributes: dict = field(default_factory=dict)  # one that is None is left out
    outputs: int | list = 1  # a count, or for each output whether it is wanted
    tolerance: float = 0  # as a share of the largest output, where the usual one does not apply
    levels: int = 0  # by how much an integer may differ, as it is rounded from a float


class Draw:
    def __init__(self, op, seed, opsets, types):
        self.op = op
        self.rng = np.random.default_rng([seed, *op.encode()])
        self.opset = self.pick(*opsets)
        self.dtype = np.dtype(self.pick(*types))

    def int(self, lowest, highest):
        return int(self.rng.integers(lowest, highest + 1))

    def ints(self, count, lowest, highest):
        return [self.int(lowest, highest) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def maybe(self, *choices, since=0):
        """One of them or None, and always None before an opset."""
        return self.pick(*choices) if self.opset >= since and self.int(0, 1) else None

    def flag(self, since=0):
        return self.pick(None, 0, 1, 1) if self.opset >= since else None

    def shape(self, lowest_rank=0, highest_rank=4):
        rank = self.int(lowest_rank, highest_rank)
        return [self.pick(1, 2, 3, 4, 5, 7) for _ in range(rank)]

    def broadcastable(self, shape):
        return [self.pick(1, extent, extent) for extent in shape[self.int(0, len(shape)) :]]

    def axis(self, rank):
        return self.int(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank):
        chosen = self.rng.permutation(rank)[: self.int(1, rank)].tolist()
        return [axis - self.pick(0, rank if self.opset >= 11 else 0) for axis in chosen]

    def array(self, shape, lowest=-3, highest=3, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind == "f":
            return np.asarray(self.rng.uniform(lowest, highest, shape), dtype)
        lowest, highest = (0, 1) if dtype.kind == "b" else (lowest, highest)
        lowest = max(lowest, 0) if dtype.kind == "u" else lowest
        return np.asarray(self.rng.integers(np.ceil(lowest), highest + 1, shape), dtype)

    def levels(self, shape, dtype=None):
        """Quantised values, over the whole of their type."""
        limits = np.iinfo(dtype or self.dtype)
        return self.array(shape, limits.min, limits.max, dtype)

    def weights(self, shape, dtype):
        """Signed ones have 7 bits: without VNNI, ONNX Runtime saturates larger products."""
        return self.array(shape, -64, 63, dtype) if dtype == "int8" else self.levels(shape, dtype)

    def scale(self, shape=(), size=0.02, dtype="float32"):
        return Fixed(self.array(shape, size / 2, size * 2, dtype))

    def either(self, array):
        """As an input or as an initializer."""
        return self.pick(array, Fixed(array))

    def moved(self, node, name, values, since):
        """Gives a list that was an attribute until an opset, and is the next input from then on."""
        if self.opset >= since:
            node.inputs.append(None if values is None else ints(values))
        else:
            node.attributes[name] = values
        return node


def port(name, array):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


def make_model(domain, draw, node):
    """Returns the model of one node, and its inputs by name."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(node.inputs)]
    given = dict(zip(names, node.inputs, strict=True))
    given.pop("", None)
    while names and not names[-1]:
        names.pop()
    feeds = {name: value for name, value in given.items() if not isinstance(value, Fixed)}
    wanted = [True] * node.outputs if isinstance(node.outputs, int) else node.outputs
    outputs = [f"y{i}" if is_wanted else "" for i, is_wanted in enumerate(wanted)]
    attributes = {name: value for name, value in node.attributes.items() if value is not None}
    graph = helper.make_graph(
        [helper.make_node(draw.op, names, outputs, domain=domain, **attributes)],
        draw.op,
        [port(name, value) for name, value in feeds.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs if name],
        [numpy_helper.from_array(v.array, k) for k, v in given.items() if k not in feeds],
    )
    opsets = [helper.make_opsetid("", draw.opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds
