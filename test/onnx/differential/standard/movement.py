"""Seeded nodes that make patterns, or that move, index or select elements."""

import numpy as np
from drawing import ANY, NUMBERS, Fixed, Node, ints, operators
from onnx import helper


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
        far = (d.pick(2**31 - 1, 2**40, 2**63 - 1), -(2**40))
        d.moved(node, name, [d.pick(*d.ints(5, -8, 8), *far) for _ in axes], 10)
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
    images, classes, count = d.int(1, 2), d.int(1, 3), d.pick(1, 7, 40, 300, 2000)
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
