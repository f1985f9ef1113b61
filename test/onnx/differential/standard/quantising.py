"""Seeded nodes that quantise, dequantise, or multiply quantised tensors."""

from drawing import BYTES, Fixed, Node, operators

from standard.images import convolution_shapes
from standard.products import matmul_shapes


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
