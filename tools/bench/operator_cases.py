"""One-node ONNX models of a realistic size, for each operator that computes on tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

RNG = np.random.default_rng()


@dataclass(frozen=True)
class Known:
    """An input that is stored in the model."""

    array: Any


class Node:
    """Its inputs are arrays, Known, or None. Random results are checked only for their shape."""

    def __init__(
        self, *inputs: Any, outputs: int = 1, is_random: bool = False, **attributes: Any
    ) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.is_random = is_random
        self.attributes = attributes


def reseed() -> None:
    RNG.bit_generator.state = np.random.default_rng(0).bit_generator.state


def floats(*shape: int, low: float = -1, high: float = 1) -> Any:
    return np.asarray(RNG.uniform(low, high, shape), np.float32)


def integers(end: int, *shape: int, dtype: Any = np.int64) -> Any:
    return RNG.integers(0, end, shape).astype(dtype)


def weights(*shape: int) -> Known:
    return Known(floats(*shape) / np.float32(shape[-1] ** 0.5))


def ints(*values: int) -> Known:
    return Known(np.array(values, np.int64))


def scalar(value: float, dtype: Any = np.int64) -> Known:
    return Known(np.array(value, dtype))


@dataclass(frozen=True)
class Size:
    """That of a matrix of tokens, and that of an image."""

    rows: int
    width: int
    channels: int
    side: int

    def matrix(self, low: float = -1, high: float = 1) -> Any:
        return floats(self.rows, self.width, low=low, high=high)

    def codes(self, end: int = 100, dtype: Any = np.int32) -> Any:
        return integers(end, self.rows, self.width, dtype=dtype)

    def flags(self) -> Any:
        return self.codes(2, np.bool_)

    def image(self) -> Any:
        return floats(1, self.channels, self.side, self.side)

    def image_bytes(self) -> Any:
        return integers(100, 1, self.channels, self.side, self.side, dtype=np.uint8)

    def per_channel(self) -> Known:
        return Known(floats(self.channels, low=0.5))

    def points(self, width: int) -> Any:
        return floats(self.rows * 256, width)

    def sound(self) -> Any:
        return floats(1, 64, 8 * self.rows)

    def photo(self) -> Any:
        return floats(1, 3, 4 * self.side, 4 * self.side)

    def heads(self) -> Any:
        return floats(1, 8, self.rows // 2, 64)


SIZES = {"small": Size(128, 768, 128, 28), "large": Size(1024, 1024, 64, 112)}
SCALE, ZERO = scalar(0.02, np.float32), scalar(3, np.uint8)
SIGNED_ZERO, WIDE_SCALE = scalar(0, np.int8), scalar(0.5, np.float32)
WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}


def window(*inputs: Any, **more: Any) -> Node:
    return Node(*inputs, **{**WINDOW, **more})


def weight_codes(*shape: int) -> Known:
    return Known(integers(50, *shape, dtype=np.int8))


def recurrent(gates: int) -> Callable[[Size], Node]:
    matrices = (1, gates * 128, 128)
    return lambda s: Node(
        floats(s.rows // 4, 1, 128), weights(*matrices), weights(*matrices), hidden_size=128
    )


def boxes(count: int, side: float) -> Any:
    corners = floats(count, 2, low=0, high=0.7 * side)
    return np.hstack([corners, corners + floats(count, 2, low=0.05 * side, high=0.3 * side)])


def distinct_rows(count: int, end: int) -> Any:
    return RNG.permutation(end)[:count, None]


def unpool(s: Size) -> Node:
    x = floats(1, s.channels, s.side // 2, s.side // 2)
    places = 4 * np.arange(x.size).reshape(x.shape)
    return Node(x, places, kernel_shape=[2, 2], strides=[2, 2])


def quantised_conv(s: Size) -> Node:
    filters = weight_codes(s.channels, s.channels, 3, 3)
    return window(s.image_bytes(), SCALE, ZERO, filters, SCALE, SIGNED_ZERO, scalar(2, "f4"), ZERO)


def quantised_product(s: Size) -> Node:
    right = weight_codes(s.width, 256)
    return Node(
        s.codes(100, np.uint8), SCALE, ZERO, right, SCALE, SIGNED_ZERO, scalar(4, "f4"), ZERO
    )


# The names of operators, each perhaps with a variant after a colon.
GROUPS: dict[str, Callable[[Size], Node]] = {
    "Abs Acos Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor IsInf IsNaN Neg Reciprocal Round "
    "Sign Sin Sinh Tan Tanh Celu Elu Gelu HardSigmoid HardSwish Hardmax LeakyRelu LogSoftmax Mish "
    "Relu Selu Shrink Sigmoid Softmax Softplus Softsign Swish ThresholdedRelu Identity Flatten "
    "Transpose Trilu LpNormalization EyeLike Dropout": lambda s: Node(s.matrix()),
    "Acosh Log Sqrt": lambda s: Node(s.matrix(1, 9)),
    "Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Sub Sum Pow": (
        lambda s: Node(s.matrix(1, 2), s.matrix(1, 2))
    ),
    "Mod:float": lambda s: Node(s.matrix(1, 99), s.matrix(1, 2), fmod=1),
    "Mod Div:int BitwiseAnd BitwiseOr BitwiseXor": lambda s: Node(s.codes(), s.codes() + 1),
    "BitwiseNot": lambda s: Node(s.codes()),
    "BitShift": lambda s: Node(s.codes(9, np.uint32), s.codes(9, np.uint32), direction="LEFT"),
    "And Or Xor": lambda s: Node(s.flags(), s.flags()),
    "Not NonZero": lambda s: Node(s.flags()),
    "Where": lambda s: Node(s.flags(), s.matrix(), s.matrix()),
    "Cast": lambda s: Node(s.matrix(), to=10),
    "CastLike": lambda s: Node(s.matrix(0, 99), scalar(0)),
    "Clip": lambda s: Node(s.matrix(), SCALE, WIDE_SCALE),
    "PRelu": lambda s: Node(s.image(), weights(s.channels, 1, 1)),
    "Softmax:channels": lambda s: Node(s.image(), axis=1),
    "OneHot": lambda s: Node(integers(s.width, s.rows), scalar(s.width), weights(2)),
    "Concat": lambda s: Node(s.matrix(), s.matrix(), axis=1),
    "Split": lambda s: Node(s.matrix(), outputs=2, axis=1, num_outputs=2),
    "DepthToSpace SpaceToDepth": lambda s: Node(s.image(), blocksize=2),
    "Expand": lambda s: Node(floats(s.rows, 1), ints(s.rows, s.width)),
    "Reshape": lambda s: Node(s.matrix(), ints(-1, 64)),
    "Squeeze Unsqueeze": lambda s: Node(s.image(), ints(0)),
    "Tile": lambda s: Node(s.matrix(), ints(1, 2)),
    "Transpose:heads": lambda s: Node(s.heads(), perm=[0, 2, 1, 3]),
    "CenterCropPad": lambda s: Node(s.image(), ints(s.side - 4, s.side + 4), axes=[2, 3]),
    "Pad": lambda s: Node(s.image(), ints(0, 0, 1, 1, 0, 0, 1, 1)),
    "Pad:reflect": lambda s: Node(s.image(), ints(0, 0, 1, 1, 0, 0, 1, 1), mode="reflect"),
    "Slice": lambda s: Node(s.matrix(), ints(1, 1), ints(-1, -1), ints(0, 1), ints(1, 2)),
    "Gather": lambda s: Node(s.matrix(), integers(s.rows, s.rows)),
    "Gather:columns": lambda s: Node(s.matrix(), integers(s.width, s.width), axis=1),
    "GatherElements": lambda s: Node(s.matrix(), s.codes(s.width, np.int64), axis=1),
    "GatherND": lambda s: Node(s.matrix(), integers(s.rows, s.rows, 1)),
    "ReverseSequence": lambda s: Node(floats(s.rows, 8, 128), integers(s.rows, 8) + 1),
    "ScatterElements": lambda s: Node(
        s.matrix(), s.codes(s.width, np.int64), s.matrix(), axis=1, reduction="add"
    ),
    "ScatterND": lambda s: Node(s.matrix(), distinct_rows(64, s.rows), floats(64, s.width)),
    "TensorScatter": lambda s: Node(s.heads(), floats(1, 8, 4, 64), integers(9, 1)),
    "Compress": lambda s: Node(s.matrix(), integers(2, s.rows, dtype=np.bool_), axis=0),
    "NonMaxSuppression": lambda s: Node(
        boxes(4 * s.rows, 1)[None], floats(1, 1, 4 * s.rows), ints(100), WIDE_SCALE
    ),
    "Unique": lambda s: Node(integers(1000, 32 * s.rows), outputs=4),
    "ArgMax ArgMin": lambda s: Node(s.matrix(), axis=1),
    "ArgMax:channels": lambda s: Node(s.image(), axis=1),
    "TopK": lambda s: Node(s.matrix(), ints(10), outputs=2),
    "TopK:all": lambda s: Node(floats(32, s.width), ints(s.width), outputs=2),
    "CumSum": lambda s: Node(s.matrix(), scalar(1)),
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare": lambda s: Node(s.matrix(0.9, 1.1), ints(1)),
    "ReduceMax:columns ReduceSum:columns": lambda s: Node(s.matrix(), ints(0)),
    "Gemm MatMul": lambda s: Node(s.matrix(), weights(s.width, 256)),
    "Einsum": lambda s: Node(s.heads(), s.heads(), equation="bhqd,bhkd->bhqk"),
    "Det": lambda s: Node(floats(8 * s.rows, 3, 3)),
    "AveragePool LpPool MaxPool": lambda s: window(s.image()),
    "MaxPool:indices": lambda s: window(s.image(), outputs=2),
    "MaxUnpool": unpool,
    "GlobalAveragePool GlobalLpPool GlobalMaxPool MeanVarianceNormalization": (
        lambda s: Node(s.image())
    ),
    "Conv": lambda s: window(s.image(), weights(s.channels, s.channels, 3, 3)),
    "ConvTranspose": lambda s: window(s.image(), weights(s.channels, 16, 3, 3)),
    "DeformConv": lambda s: window(
        s.image(), weights(32, s.channels, 3, 3), floats(1, 18, s.side // 2, s.side // 2)
    ),
    "Col2Im": lambda s: Node(
        floats(1, 16 * 9, s.side**2), ints(s.side, s.side), ints(3, 3), pads=[1] * 4
    ),
    "BatchNormalization": lambda s: Node(s.image(), *(s.per_channel() for _ in range(4))),
    "InstanceNormalization": lambda s: Node(s.image(), s.per_channel(), s.per_channel()),
    "GroupNormalization": lambda s: Node(
        s.image(), s.per_channel(), s.per_channel(), num_groups=32
    ),
    "LayerNormalization RMSNormalization": lambda s: Node(s.matrix(), weights(s.width)),
    "LRN": lambda s: Node(s.image(), size=5),
    "Resize": lambda s: Node(s.image(), None, Known(np.array([1, 1, 2, 2], "f4"))),
    "Resize:linear": lambda s: Node(
        s.image(), None, Known(np.array([1, 1, 2, 2], "f4")), mode="linear"
    ),
    "Resize:cubic": lambda s: Node(
        floats(1, 3, 4 * s.side, 4 * s.side), None, None, ints(1, 3, 224, 224), mode="cubic"
    ),
    "AffineGrid": lambda s: Node(floats(1, 2, 3), ints(1, 3, 4 * s.side, 4 * s.side)),
    "GridSample": lambda s: Node(s.image(), floats(1, s.side, s.side, 2)),
    "RoiAlign": lambda s: Node(
        s.image(),
        boxes(s.rows // 8, s.side),
        integers(1, s.rows // 8),
        output_height=7,
        output_width=7,
        sampling_ratio=2,
    ),
    "Attention": lambda s: Node(s.heads(), s.heads(), s.heads()),
    "RotaryEmbedding": lambda s: Node(s.heads(), *(floats(1, s.rows // 2, 32) for _ in range(2))),
    "RNN": recurrent(1),
    "GRU": recurrent(3),
    "LSTM": recurrent(4),
    "QuantizeLinear": lambda s: Node(s.matrix(), SCALE, ZERO),
    "DequantizeLinear": lambda s: Node(s.codes(100, np.uint8), SCALE, ZERO),
    "DynamicQuantizeLinear": lambda s: Node(s.matrix(), outputs=3),
    "MatMulInteger": lambda s: Node(s.codes(100, np.uint8), weight_codes(s.width, 256), ZERO),
    "ConvInteger": lambda s: window(
        s.image_bytes(), Known(integers(50, 32, s.channels, 3, 3, dtype=np.uint8))
    ),
    "QLinearMatMul": quantised_product,
    "QLinearConv": quantised_conv,
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss": (
        lambda s: Node(s.matrix(), integers(s.width, s.rows))
    ),
    "DFT": lambda s: Node(floats(s.rows // 16, s.width, 1)),
    "STFT": lambda s: Node(floats(1, 32 * s.rows, 1), scalar(160), weights(400)),
    "Bernoulli RandomNormalLike RandomUniformLike": lambda s: Node(s.matrix(0), is_random=True),
    "Multinomial": lambda s: Node(s.matrix(), is_random=True),
    # Short innermost axes, other ranks and other types.
    "Add:narrow": lambda s: Node(s.points(3), weights(3)),
    "Concat:narrow": lambda s: Node(s.points(2), s.points(2), axis=1),
    "Split:narrow": lambda s: Node(s.points(4), outputs=4, axis=1, num_outputs=4),
    "Softmax:narrow": lambda s: Node(s.points(4)),
    "ArgMax:narrow": lambda s: Node(s.points(4), axis=1),
    "ReduceSum:narrow ReduceMax:narrow": lambda s: Node(s.points(3), ints(1)),
    "ReduceMean:tall": lambda s: Node(s.points(3), ints(0)),
    "MatMul:narrow": lambda s: Node(s.points(3), weights(3, 3)),
    "MatMul:batches": lambda s: Node(floats(8 * s.rows, 4, 4), floats(8 * s.rows, 4, 4)),
    "MatMul:f64": lambda s: Node(s.matrix().astype("f8"), floats(s.width, 64).astype("f8")),
    "Exp:f64 Tanh:f64 Softmax:f64": lambda s: Node(s.matrix().astype("f8")),
    "Div:i64 Mod:i64": lambda s: Node(s.codes(10**6, np.int64), s.codes(99, np.int64) + 1),
    "Pow:cube": lambda s: Node(s.matrix(), scalar(3, "f4")),
    "Transpose:to_pixels": lambda s: Node(s.photo(), perm=[0, 2, 3, 1]),
    "Transpose:from_pixels": lambda s: Node(s.points(3)),
    "Transpose:bytes": lambda s: Node(s.codes(100, np.uint8)),
    "Slice:reversed": lambda s: Node(s.matrix(), ints(-1), ints(-(2**40)), ints(1), ints(-1)),
    "Gather:elements": lambda s: Node(floats(50000), s.codes(50000, np.int64)),
    "GatherND:elements": lambda s: Node(s.matrix(), integers(s.rows, 64 * s.rows, 2)),
    "ScatterElements:columns": lambda s: Node(
        s.matrix(), s.codes(s.rows, np.int64), s.matrix(), reduction="add"
    ),
    "CumSum:long": lambda s: Node(s.codes().ravel(), scalar(0)),
    "TopK:one": lambda s: Node(s.matrix(), ints(1), outputs=2),
    "TopK:experts": lambda s: Node(floats(8 * s.rows, 64), ints(4), outputs=2),
    "TopK:nearest": lambda s: Node(floats(16, 16 * s.width), ints(20), outputs=2, largest=0),
    "Conv:sound": lambda s: Node(s.sound(), weights(64, 64, 7), dilations=[3]),
    "Conv:depthwise_sound": lambda s: Node(s.sound(), weights(64, 1, 31), group=64),
    "Conv:one_channel": lambda s: Node(floats(3, 1, 4 * s.side, 4 * s.side), weights(1, 1, 5, 5)),
    "Conv:to_photo": lambda s: Node(s.image(), weights(3, s.channels, 3, 3)),
    "Conv:volume": lambda s: Node(
        floats(1, 16, 8, s.side // 2, s.side // 2), weights(16, 16, 3, 3, 3)
    ),
    "ConvTranspose:sound": lambda s: Node(s.sound(), weights(64, 32, 16), strides=[8]),
    "ConvTranspose:depthwise": lambda s: Node(
        s.image(), weights(s.channels, 1, 4, 4), group=s.channels, strides=[2, 2]
    ),
    "AveragePool:sound MaxPool:sound": lambda s: Node(s.sound(), kernel_shape=[4], strides=[4]),
    "AveragePool:halving MaxPool:halving": lambda s: Node(
        s.image(), kernel_shape=[2, 2], strides=[2, 2]
    ),
    "AveragePool:same MaxPool:same": lambda s: window(s.image(), strides=[1, 1]),
    "Resize:down": lambda s: Node(s.photo(), None, None, ints(1, 3, 96, 96), mode="linear"),
}
OPERATORS = {name: make for names, make in GROUPS.items() for name in names.split()}


def scatter_rows(reduction: str) -> Node:
    places = distinct_rows(2048, 4096)
    return Node(floats(4096, 512), places, floats(2048, 512), reduction=reduction)


# Shapes that the plain way of computing an operator is far too slow for.
AWKWARD: dict[str, Callable[[], Node]] = {
    "TopK:vocabulary": lambda: Node(floats(1, 50257), ints(50), outputs=2),
    "TopK:million": lambda: Node(floats(1, 10**6), ints(100), outputs=2),
    "TopK:columns": lambda: Node(floats(4096, 256), ints(10), outputs=2, axis=0),
    "CumSum:columns": lambda: Node(floats(2048, 1024), scalar(0)),
    "ScatterND:rows": lambda: scatter_rows("none"),
    "ScatterND:add": lambda: scatter_rows("add"),
    "DFT:4096": lambda: Node(floats(1, 4096, 1)),
    "DFT:65536": lambda: Node(floats(1, 65536, 2)),
    "DFT:prime": lambda: Node(floats(4, 4099, 2)),
    "STFT:4096": lambda: Node(floats(1, 48000, 1), scalar(1024), weights(4096)),
    "Conv:multiplier": lambda: Node(
        floats(1, 64, 112, 112), weights(128, 1, 3, 3), group=64, pads=[1] * 4
    ),
    "MatMul:i64": lambda: Node(integers(99, 256, 256), integers(99, 256, 256)),
    "ConvTranspose:dilated": lambda: Node(
        floats(1, 64, 32, 32), weights(64, 32, 3, 3), strides=[4, 4], dilations=[2, 2]
    ),
    "MaxPool:13x13": lambda: Node(floats(1, 512, 20, 20), kernel_shape=[13, 13], pads=[6] * 4),
}
