"""ATen's reductions, norms, products, convolutions and pools."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from .writer import Size, Tensor, Writer, product, require, translates, type_text

Dims = int | Sequence[int] | None
REDUCTIONS = {
    "sum sum.dim_IntList": "reduce_sum",
    "mean mean.dim": "reduce_mean",
    "prod prod.dim_int": "reduce_prod",
    "amax max": "reduce_max",
    "amin min": "reduce_min",
    "any any.dim": "reduce_max",
}


def reduce(
    kind: str, w: Writer, out: Tensor, x: Tensor, dim: Dims = None, keepdim: bool = False
) -> str:
    dims = [dim] if isinstance(dim, int) else dim or range(x.rank)
    typed = w.typed(x, out.dtype)
    if x.rank == 0:
        return typed
    return w.op(kind, typed, axes=sorted(x.axis(d) for d in dims), keep_dims=keepdim)


def ordered(w: Writer, x: Tensor) -> str:
    return w.typed(x, torch.uint8 if x.dtype == torch.bool else x.dtype)


def find(
    kind: str, w: Writer, out: Tensor, x: Tensor, dim: int | None = None, keepdim: bool = False
) -> str:
    if dim is None or x.rank == 0:
        return w.reshape(w.op(kind, w.reshape(ordered(w, x), [product(x.shape)])), out.shape)
    return w.op(kind, ordered(w, x), axis=x.axis(dim), keep_dims=keepdim)


def extreme(
    kind: str, w: Writer, out: Tensor, x: Tensor, dim: int, keepdim: bool = False
) -> list[str]:
    return [
        reduce(f"reduce_{kind}", w, out, x, dim, keepdim),
        find(f"arg_{kind}", w, out, x, dim, keepdim),
    ]


def along(kind: str, w: Writer, out: Tensor, x: Tensor, dim: int, _widen: bool = False) -> str:
    require(x.rank > 0, "a scalar")
    return w.op(kind, w.typed(x, out.dtype), axis=x.axis(dim))


for names, op in REDUCTIONS.items():
    translates(names)(partial(reduce, op))
for op in ("max", "min"):
    translates(f"arg{op}")(partial(find, f"arg_{op}"))
    translates(f"{op}.dim")(partial(extreme, op))
for name in ("cumsum", "cumprod", "_softmax", "_log_softmax"):
    translates(name)(partial(along, name.lstrip("_")))


@translates("any.dims")
def any_of(w: Writer, out: Tensor, x: Tensor, dim: Dims = None, keepdim: bool = False) -> str:
    return w.typed(x, out.dtype) if dim == [] else reduce("reduce_max", w, out, x, dim, keepdim)


@translates("topk")
def top_k(
    w: Writer,
    _out: Tensor,
    x: Tensor,
    k: Size,
    dim: int = -1,
    largest: bool = True,
    _sorted: bool = True,
) -> list[str]:
    require(x.rank > 0, "a scalar")
    results = [w.fresh(), w.fresh()]
    w.write(", ".join(results), "top_k", [x], {"k": k, "axis": x.axis(dim), "largest": largest})
    return results


@translates("sort sort.stable")
def sort(
    w: Writer,
    _out: Tensor,
    x: Tensor,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool | None = None,
) -> list[str]:
    require(x.rank > 0, "a scalar")
    order = w.op("arg_sort", ordered(w, x), axis=x.axis(dim), descending=descending)
    return [w.op("gather_elements", x, order, axis=x.axis(dim)), order]


def or_filled(w: Writer, x: Tensor | None, number: int, dtype: torch.dtype, shape: Any) -> str:
    return w.filled(number, dtype, shape) if x is None else w.typed(x, dtype)


@translates("native_layer_norm")
def layer_norm(
    w: Writer,
    out: Tensor,
    x: Tensor,
    shape: Any,
    scale: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> list[str]:
    operands = [or_filled(w, scale, 1, out.dtype, shape)] if scale or bias else []
    operands += [w.typed(bias, out.dtype)] if bias else []
    return [w.op("layer_norm", x, *operands, axis=x.rank - len(shape), epsilon=float(epsilon))]


@translates("_native_batch_norm_legit_no_training")
def batch_norm(
    w: Writer,
    out: Tensor,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    _momentum: float,
    epsilon: float,
) -> list[str]:
    parts = zip((scale, bias, mean, variance), (1, 0, 0, 1), strict=True)
    operands = (or_filled(w, part, number, out.dtype, mean.shape) for part, number in parts)
    return [w.op("batch_norm", x, *operands, epsilon=float(epsilon))]


@translates("native_group_norm")
def group_norm(
    w: Writer,
    out: Tensor,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    batch: Size,
    channels: int,
    pixels: Size,
    groups: int,
    epsilon: float,
) -> list[str]:
    rows = w.reshape(x, [batch, groups, channels // groups * pixels])
    result = w.reshape(w.op("layer_norm", rows, epsilon=float(epsilon)), x.shape)
    for kind, part in (("mul", scale), ("add", bias)):
        if part is not None:
            spread = w.reshape(w.typed(part, out.dtype), [channels, *[1] * (x.rank - 2)])
            result = w.op(kind, result, spread)
    return [result]


@translates("mm bmm")
def matmul(w: Writer, _out: Tensor, x: Tensor, y: Tensor) -> str:
    return w.op("matmul", x, y)


@translates("addmm")
def addmm(
    w: Writer, out: Tensor, bias: Tensor, x: Tensor, y: Tensor, *, beta: Any = 1, alpha: Any = 1
) -> str:
    def scaled(value: object, factor: Any) -> str:
        return str(value) if factor == 1 else w.op("mul", value, w.typed(factor, out.dtype))

    result = scaled(w.op("matmul", x, y), alpha)
    return result if beta == 0 else w.op("add", result, scaled(bias, beta))


@translates("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    w: Writer,
    out: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> list[str]:
    require(dropout_p == 0, "dropout")
    require(scale is None or isinstance(scale, int | float), "a scale that varies")
    operands = [x for x in (q, k, v, attn_mask) if x is not None]
    names = [x.name for x in operands]
    if k.shape[1] != q.shape[1]:  # heads that share keys do so by broadcasting
        for place, x in enumerate(operands):
            batch, heads, *matrix = (1,) * (4 - x.rank) + x.shape
            groups = k.shape[1] if heads != 1 else 1
            names[place] = w.reshape(x, [batch, groups, heads // groups, *matrix])
    options: dict[str, Any] = {"causal": is_causal, "zero_masked_rows": attn_mask is not None}
    options |= {} if scale is None else {"scale": float(scale)}
    return [w.reshape(w.op("attention", *names, **options), out.shape)]


def each_axis(amounts: int | Sequence[Size], count: int) -> list[Size]:
    listed = [amounts] if isinstance(amounts, int) else list(amounts)
    return listed * count if len(listed) == 1 else listed


@translates("convolution")
def convolution(
    w: Writer,
    _out: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> str:
    lists = {"strides": stride, "pads": padding, "dilations": dilation}
    lists |= {"output_padding": output_padding} if transposed else {}
    options = {key: each_axis(amounts, x.rank - 2) for key, amounts in lists.items()}
    return w.op(
        "conv_transpose" if transposed else "conv", x, weight, bias, groups=groups, **options
    )


def pool(
    kind: str,
    axes: int,
    w: Writer,
    out: Tensor,
    x: Tensor,
    kernel: Any,
    stride: Any,
    padding: Any,
    **options: Any,
) -> str:
    batched = x.name if x.rank == axes + 2 else w.reshape(x, [1, *x.shape])
    lists = {"kernel": kernel, "strides": stride or kernel, "pads": padding}
    options |= {key: each_axis(amounts, axes) for key, amounts in lists.items()}
    result = w.op(kind, batched, **options)
    return result if x.rank == axes + 2 else w.reshape(result, out.shape)


def max_pool(
    axes: int,
    w: Writer,
    out: Tensor,
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> list[str]:
    dilations = each_axis(dilation, axes)
    return [
        pool(
            "max_pool",
            axes,
            w,
            out,
            x,
            kernel,
            stride,
            padding,
            dilations=dilations,
            ceil_mode=ceil_mode,
        )
    ]


def average_pool(
    axes: int,
    w: Writer,
    out: Tensor,
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_pads: bool = True,
    divisor: int | None = None,
) -> str:
    require(divisor is None, "divisor_override")
    return pool(
        "avg_pool",
        axes,
        w,
        out,
        x,
        kernel,
        stride,
        padding,
        ceil_mode=ceil_mode,
        count_pads=count_pads,
    )


for count in (2, 3):
    translates(f"max_pool{count}d_with_indices")(partial(max_pool, count))
    translates(f"avg_pool{count}d")(partial(average_pool, count))


def window_weights(w: Writer, dtype: torch.dtype, length: Size, count: Size) -> str:
    """[length, count]. Window j is from floor(j length / count) to ceil((j + 1) length / count)."""
    places, windows = (
        w.op("iota", type_text(torch.int64, [length, count]), axis=a) for a in (0, 1)
    )
    place, window = (w.typed(size, torch.int64) for size in (count, length))
    places, windows = w.op("mul", places, place), w.op("mul", windows, window)
    begun = w.op("greater", w.op("add", places, place), windows)
    inside = w.op("and", begun, w.op("less", places, w.op("add", windows, window)))
    weights = w.op("cast", inside, to=dtype)
    return w.op("div", weights, w.op("reduce_sum", weights, axes=[0]))


@translates("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def adaptive_pool(w: Writer, out: Tensor, x: Tensor, sizes: Sequence[Size]) -> str:
    lengths = x.shape[-len(sizes) :]
    pairs = list(zip(lengths, sizes, strict=True))
    if all(isinstance(a, int) and isinstance(b, int) and a % b == 0 for a, b in pairs):
        return average_pool(len(sizes), w, out, x, [a // b for a, b in pairs])
    result, labels = x.name, list(range(x.rank))
    for axis, (length, count) in enumerate(pairs, x.rank - len(sizes)):
        pooled = [x.rank if label == axis else label for label in labels]
        weights = window_weights(w, out.dtype, length, count)
        result = w.op("contract", result, weights, lhs=labels, rhs=[axis, x.rank], result=pooled)
    return result
