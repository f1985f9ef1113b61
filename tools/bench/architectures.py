"""Small networks unlike the benchmark's models, which show whether irc's speed is general."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

OPSET = 21


class Graph:
    """An ONNX graph with one input and seeded weights."""

    def __init__(self) -> None:
        self.generator = np.random.default_rng(0)
        self.nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self.constants: dict[str, Any] = {}
        self.example: Any = None

    def input(self, *shape: int) -> str:
        self.example = self.generator.standard_normal(shape, dtype=np.float32)
        return "x"

    def constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def weight(self, fan_in: int, *shape: int) -> str:
        return self.constant(self.generator.standard_normal(shape, np.float32) * fan_in**-0.5)

    def op(self, kind: str, *operands: str, **attributes: Any) -> str:
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append((kind, list(operands), name, attributes))
        return name

    def conv(self, x: str, ins: int, outs: int, size: int, stride: int = 1, groups: int = 1) -> str:
        w = self.weight(ins // groups * size * size, outs, ins // groups, size, size)
        bias = self.weight(100, outs)
        return self.op("Conv", x, w, bias, strides=[stride] * 2, pads=[size // 2] * 4, group=groups)

    def linear(self, x: str, ins: int, outs: int) -> str:
        product = self.op("MatMul", x, self.weight(ins, ins, outs))
        return self.op("Add", product, self.weight(100, outs))

    def layer_norm(self, x: str, width: int) -> str:
        return self.op("LayerNormalization", x, self.weight(1, width), self.weight(100, width))

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.constant(np.array(shape, np.int64)))

    def mlp(self, x: str, width: int) -> str:
        hidden = self.op("Gelu", self.linear(self.layer_norm(x, width), width, 4 * width))
        return self.linear(hidden, 4 * width, width)


def grouped(g: Graph) -> None:
    """ResNeXt's blocks, with a strided one between."""
    x = g.input(1, 256, 56, 56)
    for width, stride in ((128, 1), (256, 2), (256, 1), (512, 2), (512, 1)):
        y = g.op("Relu", g.conv(x, 256, width, 1))
        y = g.op("Relu", g.conv(y, width, width, 3, stride, groups=32))
        y = g.conv(y, width, 256, 1)
        x = g.op("Relu", g.op("Add", x, y) if stride == 1 else y)


def depthwise(size: int, g: Graph) -> None:
    """ConvNeXt's blocks."""
    x = g.input(1, 192, 28, 28)
    for _ in range(3):
        y = g.op("Transpose", g.conv(x, 192, 192, size, groups=192), perm=[0, 2, 3, 1])
        x = g.op("Add", x, g.op("Transpose", g.mlp(y, 192), perm=[0, 3, 1, 2]))


def concatenation(g: Graph) -> None:
    """A DenseNet block."""
    x = g.input(1, 128, 28, 28)
    for width in range(128, 384, 32):
        variance = g.constant(np.linspace(0.5, 1.5, width, dtype=np.float32))
        y = g.op("BatchNormalization", x, *(g.weight(1, width) for _ in range(3)), variance)
        y = g.op("Relu", g.conv(g.op("Relu", y), width, 128, 1))
        x = g.op("Concat", x, g.conv(y, 128, 32, 3), axis=1)


def group_norm(g: Graph) -> None:
    """A diffusion U-Net's blocks, with group norm as PyTorch exports it."""
    x = g.input(1, 128, 48, 48)
    ones, zeros = g.constant(np.ones(32, np.float32)), g.constant(np.zeros(32, np.float32))
    for _ in range(4):
        y = g.op("InstanceNormalization", g.reshape(x, 1, 32, -1), ones, zeros)
        y = g.op("Mul", g.reshape(y, 1, 128, 48, 48), g.weight(1, 128, 1, 1))
        y = g.op("Add", y, g.weight(100, 128, 1, 1))
        x = g.op("Add", x, g.conv(g.op("Mul", y, g.op("Sigmoid", y)), 128, 128, 3))


def squeeze_excite(g: Graph) -> None:
    """MobileNetV3's blocks."""
    x = g.input(1, 40, 57, 57)
    for size, stride in ((5, 1), (3, 2), (5, 1), (5, 2), (3, 1)):
        y = g.op("HardSwish", g.conv(x, 40, 240, 1))
        y = g.op("HardSwish", g.conv(y, 240, 240, size, stride, groups=240))
        gate = g.op("Relu", g.conv(g.op("GlobalAveragePool", y), 240, 64, 1))
        y = g.conv(g.op("Mul", y, g.op("HardSigmoid", g.conv(gate, 64, 240, 1))), 240, 40, 1)
        x = g.op("Add", x, y) if stride == 1 else y


def residual(batch: int, height: int, width: int, g: Graph) -> None:
    """The start of ResNet-18."""
    x = g.op("Relu", g.conv(g.input(batch, 3, height, width), 3, 64, 7, 2))
    x = g.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for ins, outs in ((64, 64), (64, 128), (128, 256)):
        x = g.op("Relu", g.conv(x, ins, outs, 3, outs // ins))
        x = g.op("Relu", g.op("Add", x, g.conv(x, outs, outs, 3)))


def encoder(batch: int, tokens: int, width: int, g: Graph) -> None:
    """Two transformer layers with heads of 64."""
    x = g.input(batch, tokens, width)
    for _ in range(2):
        y = g.layer_norm(x, width)
        q, k, v = (
            g.op(
                "Transpose", g.reshape(g.linear(y, width, width), batch, tokens, -1, 64), perm=perm
            )
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = g.op("Mul", g.op("MatMul", q, k), g.constant(np.array(0.125, np.float32)))
        y = g.op("Transpose", g.op("MatMul", g.op("Softmax", scores), v), perm=[0, 2, 1, 3])
        x = g.op("Add", x, g.linear(g.reshape(y, batch, tokens, width), width, width))
        x = g.op("Add", x, g.mlp(x, width))


BUILDERS: dict[str, Callable[[Graph], None]] = {
    "grouped": grouped,
    "depthwise-7": partial(depthwise, 7),
    "depthwise-31": partial(depthwise, 31),
    "concatenation": concatenation,
    "group-norm": group_norm,
    "squeeze-excite": squeeze_excite,
    "residual-batch-8": partial(residual, 8, 224, 224),
    "residual-odd": partial(residual, 3, 151, 203),
    "encoder-1-token": partial(encoder, 1, 1, 768),
    "encoder-7-tokens": partial(encoder, 1, 7, 768),
    "encoder-odd": partial(encoder, 3, 77, 320),
    "encoder-batch-16": partial(encoder, 16, 64, 384),
    "encoder-2048-tokens": partial(encoder, 1, 2048, 256),
}


def write(name: str, folder: Path) -> None:
    """Writes model.onnx, input_0.npy and ONNX Runtime's output_0.npy."""
    import onnx
    import onnxruntime
    from onnx import helper, numpy_helper

    g = Graph()
    BUILDERS[name](g)
    graph = helper.make_graph(
        [helper.make_node(kind, ins, [out], out, **rest) for kind, ins, out, rest in g.nodes],
        name,
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, g.example.shape)],
        [helper.make_tensor_value_info(g.nodes[-1][2], onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, key) for key, value in g.constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10)
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "input_0.npy", g.example)
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"))
    np.save(folder / "output_0.npy", session.run(None, {"x": g.example})[0])
