"""Seeded convolutions, pools, resizing and sampling."""

import math

import numpy as np
from drawing import Node, floats, ints, operators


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
    if attributes["auto_pad"] in (None, "NOTSET", "VALID"):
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
