"""ATen's pointwise operators, and those that make tensors."""

from functools import partial
from typing import Any

import sympy
import torch

from .writer import TRANSLATIONS, Tensor, Writer, require, translates, type_text

SAME_NAME = [
    "abs",
    "atan",
    "cos",
    "erf",
    "exp",
    "expm1",
    "log",
    "log1p",
    "neg",
    "relu",
    "rsqrt",
    "sigmoid",
    "silu",
    "sin",
    "sqrt",
    "tanh",
]
RENAMED = {
    "maximum": "max",
    "minimum": "min",
    "fmod.Tensor fmod.Scalar": "rem",
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor": "mod",
    "div.Tensor div.Scalar": "div",
    "pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar": "pow",
    "bitwise_not logical_not": "not",
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Scalar": "shift_left",
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Scalar": "shift_right",
    **{f"bitwise_{op}.Tensor bitwise_{op}.Scalar logical_{op}": op for op in ("and", "or", "xor")},
}
COMPARISONS = {
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal"},
    **{"gt": "greater", "ge": "greater_equal"},
}
ON_BOOL = {"add": "or", "mul": "and"}


def apply(kind: str, w: Writer, out: Tensor, *operands: Any) -> str:
    """PyTorch converts the operands to the result's type, and works on 16-bit floats in f32."""
    narrow = out.dtype in (torch.float16, torch.bfloat16)
    has_number = not all(isinstance(x, Tensor) and x.dtype == out.dtype for x in operands)
    dtype = torch.float32 if narrow and has_number else out.dtype
    kind = ON_BOOL.get(kind, kind) if dtype == torch.bool else kind
    result = w.op(kind, *(w.typed(x, dtype) for x in operands))
    return result if dtype == out.dtype else w.op("cast", result, to=out.dtype)


def common_type(x: Any, y: Any) -> torch.dtype:
    def stand_in(value: Any) -> Any:
        if isinstance(value, Tensor):
            return torch.empty([1] * min(value.rank, 1), dtype=value.dtype, device="meta")
        return (1 if value.is_integer else 1.0) if isinstance(value, sympy.Basic) else value

    return torch.result_type(stand_in(x), stand_in(y))


def compare(kind: str, w: Writer, _out: Tensor, x: Any, y: Any) -> str:
    dtype = common_type(x, y)
    dtype = torch.uint8 if dtype == torch.bool else dtype
    return w.op(kind, w.typed(x, dtype), w.typed(y, dtype))


def add_or_subtract(kind: str, w: Writer, out: Tensor, x: Any, y: Any, alpha: Any = 1) -> str:
    if alpha != 1:
        y = Tensor(apply("mul", w, out, y, alpha), out.dtype, out.shape)
    return apply(kind, w, out, x, y)


def whole(kind: str, w: Writer, out: Tensor, x: Tensor) -> str:
    return w.op(kind, x) if out.dtype.is_floating_point else x.name


for names, op in (RENAMED | {name: name for name in SAME_NAME}).items():
    translates(names)(partial(apply, op))
for name, op in COMPARISONS.items():
    translates(f"{name}.Tensor {name}.Scalar")(partial(compare, op))
for op in ("add", "sub"):
    translates(f"{op}.Tensor {op}.Scalar")(partial(add_or_subtract, op))
for op in ("floor", "ceil", "round", "trunc"):
    translates(op)(partial(whole, op))
translates("mul.Tensor mul.Scalar")(partial(apply, "mul"))


@translates("div.Tensor_mode div.Scalar_mode")
def divide(w: Writer, out: Tensor, x: Any, y: Any, *, rounding_mode: str | None) -> str:
    if rounding_mode is None or (rounding_mode == "trunc" and not out.dtype.is_floating_point):
        return apply("div", w, out, x, y)
    x, y = w.typed(x, out.dtype), w.typed(y, out.dtype)
    if rounding_mode == "trunc":
        return w.op("trunc", w.op("div", x, y))
    quotient = w.op("div", w.op("sub", x, w.op("mod", x, y)), y)
    return w.op("round", quotient) if out.dtype.is_floating_point else quotient


@translates("reciprocal")
def reciprocal(w: Writer, out: Tensor, x: Tensor) -> str:
    return apply("div", w, out, 1, x)


@translates("isnan")
def is_nan(w: Writer, out: Tensor, x: Tensor) -> str:
    return w.op("is_nan", x) if x.dtype.is_floating_point else w.filled(0, out.dtype, out.shape)


@translates("gelu")
def gelu(w: Writer, _out: Tensor, x: Tensor, approximate: str = "none") -> str:
    return w.op("gelu", x, approximate=approximate)


@translates("clamp clamp.Tensor")
def clamp(w: Writer, out: Tensor, x: Tensor, min: Any = None, max: Any = None) -> str:
    result = w.typed(x, out.dtype)
    for kind, limit in (("max", min), ("min", max)):
        result = result if limit is None else w.op(kind, result, w.typed(limit, out.dtype))
    return result


@translates("hardtanh")
def hardtanh(w: Writer, out: Tensor, x: Tensor, min_val: Any = -1, max_val: Any = 1) -> Any:
    return clamp(w, out, x, min_val, max_val)


@translates("where.self")
def where(w: Writer, out: Tensor, condition: Tensor, x: Any, y: Any) -> str:
    choices = w.typed(x, out.dtype), w.typed(y, out.dtype)
    return w.op("where", w.typed(condition, torch.bool), *choices)


@translates("_to_copy clone alias detach lift_fresh_copy")
def convert(w: Writer, out: Tensor, x: Tensor, _dtype: Any = None) -> str:
    return w.typed(x, out.dtype)


# PyTorch writes this after decomposing, where a float that depends on sizes meets a tensor.
TRANSLATIONS[torch.ops.prims.convert_element_type.default] = convert


@translates("copy fill.Scalar fill.Tensor full full_like")
def fill(w: Writer, out: Tensor, _like: Any, value: Any, _non_blocking: bool = False) -> str:
    return w.filled(value, out.dtype, out.shape)


@translates("scalar_tensor")
def scalar(w: Writer, out: Tensor, value: Any) -> str:
    return w.typed(value, out.dtype)


@translates("empty.memory_format empty_like empty_strided empty_permuted")
def empty(w: Writer, out: Tensor, *_layout: Any) -> str:
    return w.filled(0, out.dtype, out.shape)


@translates("arange.start_step")
def arange(w: Writer, out: Tensor, start: Any, _end: Any, step: Any = 1) -> str:
    numbers = (start, step)
    integral = all(
        isinstance(n, int) or (isinstance(n, sympy.Basic) and n.is_integer) for n in numbers
    )
    require(integral or out.dtype.is_floating_point, "fractional steps for integers")
    dtype = torch.int64 if integral else torch.promote_types(out.dtype, torch.float32)
    steps = w.op("iota", type_text(dtype, out.shape))
    steps = steps if step == 1 else w.op("mul", steps, w.typed(step, dtype))
    steps = steps if start == 0 else w.op("add", steps, w.typed(start, dtype))
    return w.typed(Tensor(steps, dtype, out.shape), out.dtype)
