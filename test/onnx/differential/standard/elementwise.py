"""Seeded nodes that work on each element."""

import numpy as np
from drawing import ANY, FLOATS, NUMBERS, Node, operators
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


@operators("Dropout")
def dropout(d):
    return Node([d.array(d.shape())], outputs=d.int(1, 2) if d.opset >= 12 else 1)
