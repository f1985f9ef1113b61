"""Seeded nodes of ONNX's own operators."""

import math

import numpy as np
from drawing import ANY, BYTES, FLOATS, NUMBERS, Fixed, Node, floats, ints, operators
from onnx import helper

INTEGERS = "int8 uint8 int16 int32 uint32 int64 uint64"


@operators("Abs Neg Sign Relu Identity Size", NUMBERS)
@operators("Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Reciprocal Sin Sinh Sqrt Tan")
@operators("Tanh Sigmoid Softplus Softsign HardSwish Mish")
@operators("Not", "bool")
@operators("BitwiseNot", INTEGERS)
def unary(d):
    return Node([d.array(d.shape())])


@operators("Ceil Floor Round IsNaN IsInf")
def classifying(d):
    x = d.rng.choice([-2.5, -0.5, 0, 0.5, 1.5, 1.7, np.nan, np.inf, -np.inf], d.shape(1))
    flags = {"detect_negative": d.flag(), "detect_positive": d.flag()} if d.op == "IsInf" else {}
    return Node([x.astype(d.dtype)], flags)


PARAMETERS = {
    "Celu": "alpha",
    "Elu": "alpha",
    "HardSigmoid": "alpha beta",
    "LeakyRelu": "alpha",
    "Selu": "alpha gamma",
    "Shrink": "bias lambd",
    "Swish": "alpha",
    "ThresholdedRelu": "alpha",
}


@operators(" ".join(PARAMETERS))
def activation(d):
    return Node([d.array(d.shape())], {k: d.maybe(0.3, 1.5) for k in PARAMETERS[d.op].split()})


@operators("Gelu")
def gelu(d):
    return Node([d.array(d.shape())], {"approximate": d.maybe("none", "tanh")})


@operators("Add Sub Mul Div Mod Equal Less LessOrEqual Greater GreaterOrEqual PRelu", NUMBERS)
@operators("And Or Xor", "bool")
@operators("BitwiseAnd BitwiseOr BitwiseXor BitShift", INTEGERS)
def binary(d):
    shape = d.shape()
    x, y = d.array(shape, -20, 20), d.array(d.broadcastable(shape), -7, 7)
    y = np.where(y == 0, 1, y).astype(d.dtype) if d.op in ("Div", "Mod") else y
    attributes = {
        "Mod": {"fmod": 1 if d.dtype.kind == "f" else d.flag()},
        "BitShift": {"direction": d.pick("LEFT", "RIGHT")},
    }
    return Node([x, d.either(y)], attributes.get(d.op, {}))


@operators("Pow", FLOATS + " int32 int64")
def power(d):
    shape = d.shape()
    exponent = d.pick(d.dtype, "float32", "int64") if d.opset >= 12 else d.dtype
    y = d.array(d.broadcastable(shape), -2 if d.dtype.kind == "f" else 0, 3, exponent)
    return Node([d.array(shape, 0.5, 4), d.either(y)])


@operators("Sum Mean Min Max", NUMBERS)
def variadic(d):
    shape = d.shape()
    shapes = [d.broadcastable(shape) if d.opset >= 8 else shape for _ in range(d.int(1, 4))]
    return Node([d.array(each) for each in shapes])


@operators("Where", NUMBERS)
def where(d):
    shape = d.shape()
    return Node([d.array(d.broadcastable(shape), dtype=t) for t in (bool, d.dtype, d.dtype)])


@operators("Cast CastLike", ANY)
def cast(d):
    to = np.dtype(d.pick(*ANY.split()))
    x = d.array(d.shape(), 0 if to.kind == "u" else -100, 100)
    if d.op == "CastLike":
        return Node([x, d.array([2], dtype=to)])
    return Node([x], {"to": helper.np_dtype_to_tensor_dtype(to)})


@operators("Clip", NUMBERS)
def clip(d):
    x = d.array(d.shape())
    if d.opset < 11:
        return Node([x], {"min": d.maybe(-1.0, 2.0), "max": d.maybe(1.0)})
    return Node([x, d.maybe(d.either(d.array([]))), d.maybe(d.either(d.array([])))])


@operators("Softmax LogSoftmax Hardmax")
@operators("Flatten", ANY)
def along_axis(d):
    x = d.array(d.shape(2))
    return Node([x], {"axis": d.maybe(d.axis(x.ndim))})


@operators("Dropout")
def dropout(d):
    return Node([d.array(d.shape())], outputs=d.int(1, 2) if d.opset >= 12 else 1)


@operators("ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1", FLOATS + " int32 int64")
@operators("ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp")
def reduction(d):
    x = d.array(d.shape(1, 3), 0.1 if d.op == "ReduceLogSum" else -1, 1.5)
    since = 13 if d.op == "ReduceSum" else 18
    node = Node([x], {"keepdims": d.flag(), "noop_with_empty_axes": d.flag(since)})
    return d.moved(node, "axes", d.maybe(d.axes(x.ndim)), since)


@operators("ArgMax ArgMin", NUMBERS)
def arg_extreme(d):
    x = d.array(d.shape(1)).round()
    axis = d.maybe(d.axis(x.ndim))
    return Node([x], {"axis": axis, "keepdims": d.flag(), "select_last_index": d.flag(12)})


@operators("TopK", NUMBERS)
def top_k(d):
    x = d.array(d.shape(1)).round()
    axis = d.axis(x.ndim)
    k = d.int(1, x.shape[axis])
    node = Node([x], {"axis": axis, "largest": d.flag(11)}, 2)
    return d.moved(node, "k", k if d.opset < 10 else [k], 10)


@operators("CumSum", FLOATS + " int32 int64")
def cumulative(d):
    x = d.array(d.shape(1))
    return Node([x, ints(d.axis(x.ndim))], {"exclusive": d.flag(), "reverse": d.flag()})


@operators("Range", "float32 float32 float64 int32 int64 int16")
def number_range(d):
    unit = 0.1 if d.dtype.kind == "f" else 1
    step = d.pick(-3, -1, 1, 2, 3)
    start = d.pick(0, d.int(-9, 9))
    limit = start + d.pick(step * d.int(0, 12), d.int(-20, 20))
    return Node([Fixed(np.array(round(v * unit, 1), d.dtype)) for v in (start, limit, step)])


@operators("Shape", ANY)
def shape_of(d):
    ends = {name: d.maybe(d.int(-5, 5), since=15) for name in ("start", "end")}
    return Node([d.array(d.shape())], ends)


@operators("ConstantOfShape", ANY)
def constant_of_shape(d):
    value = helper.make_tensor("v", helper.np_dtype_to_tensor_dtype(d.dtype), [1], d.array([1]))
    return Node([ints(d.ints(d.int(0, 3), 0, 3))], {"value": d.maybe(value)})


@operators("EyeLike", NUMBERS)
def eye_like(d):
    return Node([d.array(d.shape(2, 2))], {"k": d.maybe(d.int(-4, 4)), "dtype": d.maybe(1, 7)})


@operators("Trilu", ANY)
def trilu(d):
    return Node([d.array(d.shape(2)), d.maybe(ints(d.int(-4, 4)))], {"upper": d.flag()})


@operators("OneHot", "float32 int64")
def one_hot(d):
    indices = d.array(d.shape(1, 3), -6 if d.opset >= 11 else 0, 6, "int64")
    axis = d.maybe(d.axis(indices.ndim + 1))
    return Node([indices, ints(d.int(1, 5)), d.array([2])], {"axis": axis})


@operators("Reshape", ANY)
def reshape(d):
    x = d.array(d.shape(1))
    shape = d.rng.permutation(x.shape).tolist()
    shape = [d.pick(0, new) if new == old else new for new, old in zip(shape, x.shape, strict=True)]
    shape[d.int(0, x.ndim - 1)] = -1
    return Node([x, ints(shape + [1] * d.int(0, 1))])


@operators("Squeeze Unsqueeze", ANY)
def squeeze(d):
    shape = d.shape(1)
    axes = d.axes(len(shape))
    ones = [axis % len(shape) for axis in axes]
    if d.op == "Squeeze":
        shape = [1 if axis in ones else extent for axis, extent in enumerate(shape)]
        return d.moved(Node([d.array(shape)]), "axes", d.maybe(axes), 13)
    return d.moved(Node([d.array(shape[len(axes) :])]), "axes", axes, 13)


@operators("Transpose", ANY)
def transpose(d):
    x = d.array(d.shape(1, 5))
    return Node([x], {"perm": d.maybe(d.rng.permutation(x.ndim).tolist())})


@operators("Expand", ANY)
def expand(d):
    shape = d.shape()
    return Node([d.array(d.broadcastable(shape)), ints(d.broadcastable(shape))])


@operators("Tile", ANY)
def tile(d):
    x = d.array(d.shape(1, 3))
    return Node([x, ints(d.ints(x.ndim, 0, 3))])


@operators("Concat", ANY)
def concat(d):
    shape = d.shape(1)
    axis = d.axis(len(shape))
    parts = []
    for _ in range(d.int(1, 4)):
        shape[axis] = d.int(0, 3)
        parts.append(d.array(shape))
    return Node(parts, {"axis": axis})


@operators("Split", ANY)
def split(d):
    shape, count = d.shape(1), d.int(1, 3)
    axis = d.axis(len(shape))
    sizes = d.maybe(d.ints(count, 0, 3))
    uneven = d.opset >= 18 and not sizes
    shape[axis] = sum(sizes) if sizes else 3 * count - d.int(0, uneven)
    node = Node([d.array(shape)], {"axis": axis, "num_outputs": count if uneven else None}, count)
    return d.moved(node, "split", sizes, 13)


@operators("Slice", ANY)
def slicing(d):
    x = d.array(d.shape(1))
    axes = d.axes(x.ndim)
    node = Node([x])
    for name in ("starts", "ends"):
        d.moved(node, name, [d.pick(*d.ints(5, -8, 8), 2**40, -(2**40)) for _ in axes], 10)
    d.moved(node, "axes", d.maybe(axes), 10)
    return d.moved(node, "steps", d.maybe([d.pick(-3, -1, 1, 2) for _ in axes], since=10), 10)


@operators("Pad", NUMBERS)
def pad(d):
    x = d.array([extent + 2 for extent in d.shape(1, 3)])
    mode = d.pick(None, "constant", "reflect", "edge", "wrap" if d.opset >= 19 else "edge")
    axes = d.maybe(d.axes(x.ndim), since=18)
    pads = d.ints(2 * len(axes or x.shape), d.pick(0, -1), 2 if mode == "reflect" else 8)
    node = d.moved(Node([x], {"mode": mode}), "pads", pads, 11)
    if d.opset < 11:
        node.attributes["value"] = d.maybe(1.5)
    else:
        node.inputs += [d.maybe(d.either(d.array([]))), axes and ints(axes)]
    return node


@operators("CenterCropPad", NUMBERS)
def center_crop_pad(d):
    x = d.array(d.shape(1, 3))
    axes = d.maybe(d.axes(x.ndim))
    return Node([x, ints(d.ints(len(axes or x.shape), 1, 8))], {"axes": axes})


@operators("DepthToSpace SpaceToDepth")
def blocks(d):
    size = d.int(1, 3)
    n, c, h, w = d.ints(4, 1, 3)
    if d.op == "SpaceToDepth":
        return Node([d.array([n, c, h * size, w * size])], {"blocksize": size})
    mode = d.maybe("DCR", "CRD", since=11)
    return Node([d.array([n, c * size * size, h, w])], {"blocksize": size, "mode": mode})


def indices_into(d, shape, extent):
    return d.array(shape, -extent if d.opset >= 11 else 0, extent - 1, d.pick("int32", "int64"))


@operators("Gather", ANY)
def gather(d):
    x = d.array(d.shape(1, 3))
    axis = d.axis(x.ndim)
    return Node([x, d.either(indices_into(d, d.shape(0, 2), x.shape[axis]))], {"axis": axis})


@operators("GatherElements Scatter ScatterElements", NUMBERS)
def by_elements(d):
    x = d.array(d.shape(1, 3))
    axis = d.axis(x.ndim)
    indices = indices_into(d, [d.int(1, extent) for extent in x.shape], x.shape[axis])
    if d.op == "GatherElements":
        return Node([x, indices], {"axis": axis})
    attributes = {"axis": axis, "reduction": d.maybe("add", "mul", "min", "max", since=18)}
    return Node([x, indices, d.array(indices.shape)], attributes)


@operators("GatherND ScatterND", NUMBERS)
def by_tuples(d):
    x = d.array(d.shape(2))
    batch = d.int(0, 1) if d.op == "GatherND" and d.opset >= 12 else 0
    end = d.int(batch + 1, x.ndim)
    outer = [*x.shape[:batch], *d.shape(1, 2)]
    columns = [indices_into(d, outer, extent) for extent in x.shape[batch:end]]
    indices = np.stack(columns, -1).astype(np.int64)
    if d.op == "GatherND":
        return Node([x, indices], {"batch_dims": batch or None})
    reduction = d.maybe("add", "mul", "min", "max", since=18)
    return Node([x, indices, d.array([*outer, *x.shape[end:]])], {"reduction": reduction})


@operators("Unique", "float32 float64 int64 int8")
def unique(d):
    x = d.array(d.shape(1, 3), 0, d.pick(1, 5)).round()
    return Node([x], {"axis": d.maybe(d.axis(x.ndim)), "sorted": d.flag()}, d.int(1, 4))


@operators("NonMaxSuppression", "float32")
def suppression(d):
    images, classes, count = d.int(1, 2), d.int(1, 3), d.pick(1, 7, 40, 300)
    boxes = d.array([images, count, 4], 0, 9)
    boxes[..., 2:] = boxes[..., :2] + d.array([images, count, 2], -1, 4)
    scores = d.array([images, classes, count], 0, 1).round(d.pick(1, 6))
    limits = [d.pick(0, 1, 5, 200, 2**62)], [d.pick(0, 0.1, 0.5, 1)], [d.pick(0, 0.6, 2)]
    given = [d.either(np.array(v, t)) for v, t in zip(limits, "qff", strict=True)]
    inputs = [boxes, scores, *given[: d.pick(0, 1, 2, 2, 3, 3, 3)]]
    return Node(inputs, {"center_point_box": d.flag()})


@operators("TensorScatter")
def tensor_scatter(d):
    mode = d.maybe("linear", "circular")
    starts = d.array([2], 0, 9 if mode == "circular" else 3, "int64")
    return Node([d.array([2, 2, 5, 3]), d.array([2, 2, 2, 3]), d.maybe(starts)], {"mode": mode})


@operators("ReverseSequence", NUMBERS)
def reverse_sequence(d):
    x, time = d.array(d.shape(2)), d.int(0, 1)
    lengths = d.array([x.shape[1 - time]], 0, x.shape[time], "int64")
    return Node([x, lengths], {"time_axis": time, "batch_axis": 1 - time})


@operators("NonZero", ANY)
def non_zero(d):
    return Node([d.array(d.shape(1), -1, 1, "int32").astype(d.dtype)])


@operators("Compress", NUMBERS)
def compress(d):
    x = d.array(d.shape(1, 3))
    return Node([x, d.array([d.int(1, 7)], dtype=bool)], {"axis": d.maybe(d.axis(x.ndim))})


def matmul_shapes(d):
    batch, (m, k, n) = d.shape(0, 2), d.ints(3, 1, 9)
    return [*d.broadcastable(batch), m, k], [*d.broadcastable(batch), k, n]


@operators("MatMul", FLOATS + " int32 int64")
def matmul(d):
    a, b = matmul_shapes(d)
    return Node([d.array(d.pick(a, a, a[-1:])), d.either(d.array(d.pick(b, b, b[-2:-1])))])


@operators("Gemm")
def gemm(d):
    m, k, n = d.ints(3, 1, 9)
    flags = {"transA": d.flag(), "transB": d.flag()}
    # Large enough that the unscaled product overflows f16.
    size, alpha = d.pick((3, d.maybe(0.5, -2.0)), (250, 0.001))
    a = d.array([k, m] if flags["transA"] else [m, k], -size, size)
    b = d.array([n, k] if flags["transB"] else [k, n], -size, size)
    c = d.array(d.broadcastable([m, n]))
    inputs = [a, d.either(b), d.maybe(c) if d.opset >= 11 else c]
    return Node(inputs, {**flags, "alpha": alpha, "beta": d.maybe(0.0, 0.5)})


@operators("Einsum", "float32 float64 int32")
def einsum(d):
    extents = dict(zip("abcD", d.ints(4, 1, 4), strict=True))
    terms = ["".join(d.rng.choice(list(extents), d.int(1, 3))) for _ in range(d.int(1, 3))]
    batch = d.pick([], d.shape(1, 2))
    dots = "..." if batch else ""
    used = sorted(set("".join(terms)))
    result = "".join(d.rng.permutation(used)[: d.int(0, len(used))])
    equation = ",".join(dots + term for term in terms) + d.pick("", f"->{dots}{result}")
    return Node([d.array(batch + [extents[c] for c in t]) for t in terms], {"equation": equation})


@operators("Det", "float32")
def determinant(d):
    return Node([d.array(d.shape(0, 2) + [d.int(1, 4)] * 2)], tolerance=1e-4)


def window(d, rank, dilated=True):
    """Attributes of a sliding window, and spatial extents that it fits."""
    kernel = d.ints(rank, 1, 3)
    auto_pad = d.pick(None, None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    explicit = auto_pad in (None, "NOTSET")
    attributes = {
        "kernel_shape": kernel,
        "auto_pad": auto_pad,
        "strides": d.maybe([d.int(1, 3 if explicit else size) for size in kernel]),
        "dilations": d.maybe(d.ints(rank, 1, 2)) if dilated and explicit else None,
        "pads": d.maybe([d.int(0, size - 1) for size in kernel * 2]) if explicit else None,
    }
    return attributes, d.ints(rank, 5, 9)


def convolution_shapes(d):
    attributes, extents = window(d, d.pick(1, 2, 2, 3))
    groups, channels, filters = d.ints(3, 1, 3)
    weights = [groups * filters, channels, *attributes["kernel_shape"]]
    return {**attributes, "group": groups}, [d.int(1, 2), groups * channels, *extents], weights


@operators("Conv")
def convolution(d):
    attributes, x, w = convolution_shapes(d)
    return Node([d.array(x), d.either(d.array(w)), d.maybe(d.array(w[:1]))], attributes)


@operators("ConvTranspose")
def transposed_convolution(d):
    attributes, x, w = convolution_shapes(d)
    bias = d.array([x[1]])
    x[1] = w[0]
    strides = attributes["strides"] or [1] * (len(x) - 2)
    attributes["output_padding"] = d.maybe([d.int(0, stride - 1) for stride in strides])
    if not attributes["pads"] and d.int(0, 2) == 0:
        ends = zip(x[2:], strides, w[2:], strict=True)
        attributes["output_shape"] = [(e - 1) * s + k - d.int(0, 2) for e, s, k in ends]
    return Node([d.array(x), d.either(d.array(w)), d.maybe(bias)], attributes)


@operators("MaxPool AveragePool LpPool")
def pool(d):
    since = {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}[d.op]
    attributes, extents = window(d, d.int(1, 3), d.opset >= since)
    if attributes["auto_pad"] in (None, "NOTSET"):
        attributes["ceil_mode"] = d.flag(18 if d.op == "LpPool" else 10)
    own = {
        "MaxPool": {"storage_order": d.flag(8)},
        "AveragePool": {"count_include_pad": d.flag()},
        "LpPool": {"p": d.maybe(1, 2, 3)},
    }
    outputs = d.int(1, 2) if d.op == "MaxPool" and d.opset >= 8 else 1
    return Node([d.array(d.ints(2, 1, 2) + extents)], attributes | own[d.op], outputs)


@operators("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(d):
    return Node([d.array(d.shape(3, 5))], {"p": d.maybe(1, 3)} if "Lp" in d.op else {})


@operators("MaxUnpool")
def max_unpool(d):
    x = d.array(d.shape(4, 4))
    indices = d.rng.permutation(4 * x.size)[: x.size].reshape(x.shape)
    return Node([x, indices], {"kernel_shape": [2, 2], "strides": [2, 2]})


@operators("Col2Im", "float32")
def col2im(d):
    rank = d.int(1, 2)  # with three axes, ONNX Runtime departs from ONNX's evaluator
    block, image = d.ints(rank, 1, 3), d.ints(rank, 5, 7)
    strides, dilations, pads = d.ints(rank, 1, 2), d.ints(rank, 1, 2), d.ints(2 * rank, 0, 1)
    dilations = dilations if rank == 2 else [1]  # as it does with one that is dilated
    count = math.prod(
        (image[i] + pads[i] + pads[rank + i] - dilations[i] * (block[i] - 1) - 1) // strides[i] + 1
        for i in range(rank)
    )
    x = d.array([d.int(1, 2), 2 * math.prod(block), count])
    attributes = {"strides": strides, "dilations": dilations, "pads": pads}
    return Node([x, ints(image), ints(block)], attributes)


def epsilon(d):
    return {"epsilon": d.maybe(1e-3, 0.5)}


@operators("BatchNormalization InstanceNormalization")
def channel_norm(d):
    x = d.array([*d.shape(2, 2), 5, *d.shape(0, 2)])
    inputs = [x] + [d.array(x.shape[1:2], 0.5, 2) for _ in range(4 if "Batch" in d.op else 2)]
    if "Batch" in d.op and d.flag(14):
        return Node(inputs, {**epsilon(d), "training_mode": 1, "momentum": d.maybe(0.5)}, 3)
    return Node(inputs, epsilon(d))


@operators("GroupNormalization", "float32 float16")
def group_norm(d):
    groups, size = d.ints(2, 1, 3)
    count = groups * size if d.opset >= 21 else groups
    inputs = [d.array([2, groups * size, 5, *d.shape(0, 1)]), d.array([count]), d.array([count])]
    return Node(inputs, {**epsilon(d), "num_groups": groups}, tolerance=1e-4)


@operators("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def row_norm(d):
    x = d.array([*d.shape(0, 3), d.int(4, 9)])
    axis = d.maybe(d.int(-x.ndim, x.ndim - 1))
    row = list(x.shape[-1 if axis is None else axis :])
    inputs = [x, d.array(d.pick(row, row, d.broadcastable(row)))]
    if d.op == "LayerNormalization":
        return Node([*inputs, d.maybe(d.array(row))], {**epsilon(d), "axis": axis}, d.pick(1, 3))
    return Node(inputs, {**epsilon(d), "axis": axis}, 1 if "RMS" in d.op else d.int(1, 2))


@operators("LpNormalization")
def lp_norm(d):
    x = d.array(d.shape(1))
    return Node([x], {"axis": d.maybe(d.axis(x.ndim)), "p": d.maybe(1, 2)})


@operators("MeanVarianceNormalization", "float32")
def mean_variance_norm(d):
    return Node([d.array([*d.ints(3, 2, 4), 5])], {"axes": d.maybe([3], [1, 3], [0, 1, 2, 3])})


@operators("LRN")
def local_response_norm(d):
    attributes = {name: d.maybe(0.5, 2.0) for name in ("alpha", "beta", "bias")}
    return Node([d.array(d.shape(4, 4))], {"size": d.pick(1, 3, 5), **attributes})


SCALES = (1, 1.1, 1.05, 2, 3, 0.5, 1 / 3, 0.8, 0.7, 0.6, 1.5, 2.5, 5 / 3, 7 / 3)


@operators("Upsample")
def upsample(d):
    x = d.array([*d.ints(2, 1, 2), *d.ints(2, 1, 9)])
    scales = [1.0, 1.0] + [float(max(d.pick(*SCALES), 1)) for _ in range(2)]
    mode = {"mode": d.maybe("nearest", "linear")}
    return Node([x], {**mode, "scales": scales}) if d.opset < 9 else Node([x, floats(scales)], mode)


@operators("Resize", "float32")
def resize(d):
    mode = d.pick(None, "nearest", "nearest", "linear", "linear", "cubic")
    spatial = 2 if mode == "cubic" else d.int(2, 3)
    x = d.array([*d.ints(2, 1, 3), *d.ints(spatial, 3, d.pick(6, 30) if spatial == 2 else 9)])
    scales = [1, 1] + [d.pick(*SCALES) for _ in range(spatial)]
    if d.opset < 11:
        return Node([x, floats(scales)], {"mode": mode})
    transformations = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    transformations += ["tf_crop_and_resize", "asymmetric"]
    transformations += {11: ["tf_half_pixel_for_nn"], 19: ["half_pixel_symmetric"]}.get(d.opset, [])
    transformation = d.pick(None, *transformations)
    attributes = {"mode": mode, "coordinate_transformation_mode": transformation}
    if mode in (None, "nearest"):
        attributes["nearest_mode"] = d.pick(None, "round_prefer_ceil", "floor", "floor", "ceil")
    else:
        attributes["antialias"] = d.maybe(1, since=18)
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": d.maybe(-0.5), "exclude_outside": d.flag()}
    first = d.maybe(2, since=18) or 0
    attributes["axes"] = list(range(first, x.ndim)) if first else None
    region = []
    if transformation == "tf_crop_and_resize":
        starts = [0, 0, *d.array([spatial], -0.2, 0.4)]
        region = starts[first:] + [1, 1, *d.array([spatial], 0.6, 1.2)][first:]
        attributes["extrapolation_value"] = d.maybe(9.0)
    elif d.int(0, 1):
        return Node([x, floats([]), floats(scales[first:])], attributes)
    if first and not region:
        attributes["keep_aspect_ratio_policy"] = d.maybe("not_larger", "not_smaller")
    # ONNX Runtime does not crop an axis that keeps its extent.
    sizes = [d.int(1, 20) for _ in x.shape[2:]]
    sizes = [new + bool(region and new == old) for new, old in zip(sizes, x.shape[2:], strict=True)]
    sizes = [*x.shape[:2], *sizes][first:]
    return Node([x, floats(region), floats([]) if d.opset < 13 else None, ints(sizes)], attributes)


@operators("GridSample", "float32 float64")
def grid_sample(d):
    rank = d.int(2, 3) if d.opset >= 20 else 2
    modes = ("linear", "nearest", "cubic") if d.opset >= 20 else ("bilinear", "nearest", "bicubic")
    x = d.array([2, 2, *d.ints(rank, 1, 5)])
    attributes = {
        "mode": d.pick(None, *modes),
        "padding_mode": d.pick(None, "zeros", "border", "reflection"),
        "align_corners": d.flag(),
    }
    return Node([x, d.array([2, *d.ints(rank, 1, 4), rank], -2.5, 2.5)], attributes)


@operators("AffineGrid", "float32")
def affine_grid(d):
    rank = d.int(2, 3)
    inputs = [d.array([2, rank, rank + 1]), ints([2, 3, *d.ints(rank, 2, 5)])]
    return Node(inputs, {"align_corners": d.flag()})


@operators("RoiAlign", "float32 float64")
def roi_align(d):
    x = d.array([d.int(1, 2), 2, *d.ints(2, 2, 12)])
    count = d.int(1, 4)
    corners = d.array([count, 2], -4, 8)
    regions = np.concatenate([corners, corners + d.array([count, 2], 0, d.pick(3, 12, 40))], 1)
    attributes = {
        "mode": d.pick(None, "avg", "max"),
        "sampling_ratio": d.maybe(0, 1, 2),
        "output_height": d.maybe(2, 3),
        "output_width": d.maybe(2, 5),
        "spatial_scale": d.maybe(0.5, 1.5),
        "coordinate_transformation_mode": d.maybe("half_pixel", "output_half_pixel", since=16),
    }
    return Node([x, regions, d.array([count], 0, len(x) - 1, "int64")], attributes)


@operators("DeformConv", "float32")
def deformable_convolution(d):
    groups, offset_groups, height, width, stride, padding = d.ints(6, 1, 2)
    extents = [(5 + 2 * padding - size) // stride + 1 for size in (height, width)]
    taps = offset_groups * height * width
    inputs = [d.array([2, 4, 5, 5]), d.array([4, 4 // groups, height, width])]
    inputs += [d.array([2, 2 * taps, *extents]), d.maybe(d.array([4]))]
    attributes = {"group": groups, "offset_group": offset_groups}
    attributes |= {"strides": [stride] * 2, "pads": [padding] * 4}
    return Node([*inputs, d.maybe(d.array([2, taps, *extents]))], attributes)


@operators("RNN GRU LSTM", "float32")
def recurrent(d):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[d.op[-4:]]
    steps, batch, width, size = d.ints(4, 1, 4)
    direction = d.maybe("forward", "reverse", "bidirectional")
    count = 2 if direction == "bidirectional" else 1
    inputs = [d.array([steps, batch, width])]
    inputs += [Fixed(d.array([count, gates * size, each], -1, 1)) for each in (width, size)]
    inputs.append(d.maybe(d.array([count, 2 * gates * size], -1, 1)))
    inputs.append(d.maybe(d.array([batch], 0, steps, "int32")))
    inputs.append(d.maybe(d.array([count, batch, size], -1, 1)))
    names = [d.pick("Tanh", "Sigmoid", "Softsign", "Relu") for _ in range(count * functions)]
    attributes = {"hidden_size": size, "direction": direction, "clip": d.maybe(0.7)}
    attributes["activations"] = d.maybe(names)
    if d.op == "GRU":
        attributes["linear_before_reset"] = d.flag()
    if gates == 4:
        inputs += [
            d.maybe(d.array(shape, -1, 1)) for shape in ([count, batch, size], [count, 3 * size])
        ]
        attributes["input_forget"] = d.flag()
    return Node(inputs, attributes, 3 if gates == 4 else 2)


@operators("Attention", "float32 float16")
def attention(d):
    batch, shared, group, queries, keys = d.ints(5, 1, 3)
    heads, past, size, value_size = shared * group, d.maybe(2), 4, d.pick(4, 6)
    # ONNX Runtime hides no new key from a lone query.
    keys = queries if past else keys
    shapes = [(heads, queries, size), (shared, keys, size), (shared, keys, value_size)]
    attributes = {"is_causal": d.flag(), "scale": d.maybe(0.3), "softcap": d.maybe(2.0)}
    if d.int(0, 1):
        attributes |= {"q_num_heads": heads, "kv_num_heads": shared}
        shapes = [(tokens, count * each) for count, tokens, each in shapes]
    mask_shape = [*d.broadcastable([batch, heads]), queries, keys + (past or 0)]
    visible = d.array(mask_shape, dtype=bool)
    visible[..., 0] = True
    inputs = [d.array([batch, *shape], -1, 1) for shape in shapes]
    inputs.append(d.maybe(visible, d.array(mask_shape)))
    inputs += [past and d.array([batch, shared, past, each], -1, 1) for each in (size, value_size)]
    return Node(inputs, attributes, 3 if past else 1)


@operators("RotaryEmbedding", "float32 float16")
def rotary_embedding(d):
    batch, heads, tokens = d.ints(3, 1, 3)
    rotated, flat = d.maybe(4), d.int(0, 1)
    x = d.array([batch, tokens, heads * 8] if flat else [batch, heads, tokens, 8])
    positions = d.maybe(d.array([batch, tokens], 0, 5, "int64"))
    table = [*([batch, tokens] if positions is None else [6]), (rotated or 8) // 2]
    attributes = {"interleaved": d.flag(), "rotary_embedding_dim": rotated, "num_heads": heads}
    return Node([x, d.array(table, -1, 1), d.array(table, -1, 1), positions], attributes)


@operators("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "float32")
def loss(d):
    x = d.array([d.int(2, 4), 4, *d.shape(0, 2)])
    labels = d.array([len(x), *x.shape[2:]], 0, 3, "int64")
    attributes = {"reduction": d.maybe("none", "sum", "mean"), "ignore_index": d.maybe(1, -100)}
    return Node([x, labels, d.maybe(d.array([4], 0.5, 2))], attributes)


@operators("HannWindow HammingWindow BlackmanWindow")
def signal_window(d):
    return Node([ints(d.int(2, 20))], {"periodic": d.flag(), "output_datatype": d.maybe(1, 11)})


@operators("DFT", "float32 float64")
def fourier_transform(d):
    x = d.array([2, *d.ints(d.int(1, 2), 2, 9), d.int(1, 2)])
    inverse, axis = d.flag(), d.int(1, x.ndim - 2)
    one_sided = d.flag() if x.shape[-1] == 1 and not inverse else None
    node = Node([x, d.maybe(ints(d.int(2, 12)))], {"inverse": inverse, "onesided": one_sided})
    node.tolerance = 1e-4
    return d.moved(node, "axis", d.maybe(axis), 20)


@operators("STFT", "float32")
def short_time_transform(d):
    length = d.int(2, 9)
    inputs = [d.array([2, 20, 1]), ints(d.int(1, 5)), d.maybe(d.array([length])), ints(length)]
    return Node(inputs, {"onesided": d.flag()}, tolerance=1e-4)


@operators("MelWeightMatrix")
def mel_weights(d):
    sizes = [ints(d.int(2, 9)), ints(d.pick(16, 64, 400)), ints(16000)]
    return Node([*sizes, floats(d.pick(0, 50)), floats(d.pick(4000, 7600))])


@operators("QuantizeLinear DequantizeLinear", BYTES + " uint16 int16")
def linear_quantisation(d):
    shape = [extent + 1 for extent in d.shape(2, 3)]
    axis, block = d.axis(len(shape)), d.maybe(2, 3, since=21)
    parameters = d.maybe([shape[axis]], since=13) or []
    if block:
        parameters = shape.copy()
        parameters[axis] = -(-shape[axis] // block)
    x = d.array(shape, -4, 4, "float32") if d.op == "QuantizeLinear" else d.either(d.levels(shape))
    attributes = {"axis": axis if parameters else None, "block_size": block}
    return Node([x, d.scale(parameters), d.maybe(Fixed(d.levels(parameters)))], attributes)


@operators("DynamicQuantizeLinear", "float32")
def dynamic_quantisation(d):
    return Node([d.array(d.shape(1), *d.pick((-3, 3), (1, 2), (-2, -1)))], outputs=3)


@operators("MatMulInteger ConvInteger QLinearMatMul QLinearConv", BYTES)
def quantised_product(d):
    attributes, a, b = convolution_shapes(d) if "Conv" in d.op else ({}, *matmul_shapes(d))
    weight_type = d.pick("int8", d.dtype)
    channels = d.maybe(b[:1] if "Conv" in d.op else b[-1:]) or []
    x, x_zero = d.levels(a), Fixed(d.levels([]))
    w, w_zero = d.either(d.weights(b, weight_type)), Fixed(d.levels(channels, weight_type))
    if "Integer" in d.op:
        return Node([x, w, d.maybe(x_zero), d.maybe(w_zero)], attributes)
    if "Conv" in d.op:
        w_zero.array[...] = d.pick(0, w_zero.array.flat[0])
    inputs = [x, d.scale(), x_zero, w, d.scale(channels), w_zero, d.scale(size=0.2)]
    bias = d.maybe(Fixed(d.array(b[:1], -9999, 9999, "int32"))) if "Conv" in d.op else None
    return Node([*inputs, Fixed(d.levels([])), bias], attributes, levels=1)
