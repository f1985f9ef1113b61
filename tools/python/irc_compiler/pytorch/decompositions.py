"""How the operators that have no translation are spelled in those that have one."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.fx.experimental.symbolic_shapes import statically_known_true as known

from .translation import TRANSLATIONS
from .writer import overloads

# PyTorch has decompositions of these that its core set leaves out.
MORE = (
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d "
    "upsample_linear1d upsample_bilinear2d "
    "upsample_trilinear3d upsample_bicubic2d _upsample_nearest_exact1d _upsample_nearest_exact2d "
    "reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d "
    "replication_pad3d grid_sampler_2d leaky_relu elu native_batch_norm _native_batch_norm_legit "
    "_native_batch_norm_legit_functional _weight_norm_interface linalg_vector_norm diagonal_copy "
    "col2im im2col"
)
KEY_PADDING = 1  # the type of a mask that is [batch, keys]


def floating(x: torch.Tensor) -> torch.Tensor:
    return x if x.is_floating_point() else x.to(torch.get_default_dtype())


def variance_and_mean(
    x: torch.Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Any:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    dim = dim or list(range(x.ndim))
    mean = wide.mean(dim, keepdim=True)
    count = math.prod(x.shape[d] for d in dim) - (1 if correction is None else correction)
    variance = ((wide - mean) * (wide - mean)).sum(dim, keepdim=keepdim) / torch.sym_max(count, 0)
    return variance.to(x.dtype), mean.reshape(variance.shape).to(x.dtype)


def asinh(x: torch.Tensor) -> torch.Tensor:
    size = floating(x).abs()
    return x.sign() * torch.log1p(size + size / (1 / size + torch.sqrt(1 + 1 / (size * size))))


def atan2(y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    angle = torch.where((y == 0) & (x == 0), 0, torch.atan(y / x))
    return torch.where(1 / x < 0, torch.where(1 / y < 0, angle - math.pi, angle + math.pi), angle)


def restride(x: torch.Tensor, shape: Any, strides: Any, offset: Any = None) -> Any:
    """PyTorch marks a tensor as channels-last so, by the strides of its axes of one element."""
    if len(shape) != x.ndim or not (offset is None or known(offset == x.storage_offset())):
        return NotImplemented
    axes = zip(shape, x.shape, strides, x.stride(), strict=True)
    same = all(
        known(size == old) and (known(size == 1) or known(step == old_step))
        for size, old, step, old_step in axes
    )
    return torch.ops.aten.alias(x) if same else NotImplemented


def sign(x: torch.Tensor) -> torch.Tensor:
    """PyTorch's sign of NaN is 0."""
    return torch.where(x < 0, -1, (x > 0).int()).to(x.dtype)


def multi_head_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    _width: int,
    heads: int,
    in_weight: torch.Tensor,
    in_bias: torch.Tensor,
    out_weight: torch.Tensor,
    out_bias: torch.Tensor,
    mask: torch.Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """What nn.MultiheadAttention runs in evaluation mode. A mask marks what is hidden."""
    parts = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    q, k, v = (F.linear(*part).unflatten(2, (heads, -1)).transpose(1, 2) for part in parts)
    if mask is not None:
        mask = (mask[:, None, None] if mask_type == KEY_PADDING and mask.ndim == 2 else mask) == 0
    if need_weights:
        scores = q @ k.mT * q.shape[3] ** -0.5
        weights = (scores if mask is None else torch.where(mask, scores, -math.inf)).softmax(3)
        mixed, weights = weights @ v, weights.mean(1) if average_weights else weights
    else:
        mixed, weights = F.scaled_dot_product_attention(q, k, v, mask), query.new_empty(0)
    return F.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


def encoder_layer(x: torch.Tensor, *arguments: Any) -> torch.Tensor:
    """Likewise nn.TransformerEncoderLayer."""
    attention, (gelu, norm_first, epsilon), tensors = arguments[:6], arguments[6:9], arguments[9:17]
    norm_1, norm_2, up, down = zip(tensors[::2], tensors[1::2], strict=True)
    masking = dict(zip(("mask", "mask_type"), arguments[17:], strict=False))

    def attend(y: torch.Tensor) -> torch.Tensor:
        return multi_head_attention(y, y, y, *attention, need_weights=False, **masking)[0]  # type: ignore[misc]

    def feed_forward(y: torch.Tensor) -> torch.Tensor:
        y = F.linear(y, *up)
        return F.linear(F.gelu(y) if gelu else y.relu(), *down)

    for block, (scale, bias) in ((attend, norm_1), (feed_forward, norm_2)):
        norm = partial(
            F.layer_norm, normalized_shape=scale.shape, weight=scale, bias=bias, eps=epsilon
        )
        x = x + block(norm(x)) if norm_first else norm(x + block(x))
    return x


OWN: dict[str, Callable[..., Any]] = {
    "var_mean.correction": variance_and_mean,
    "var.correction": lambda *args, **options: variance_and_mean(*args, **options)[0],
    "log2": lambda x: torch.log(x) / math.log(2),
    "log10": lambda x: torch.log(x) / math.log(10),
    "exp2": lambda x: torch.pow(2.0, floating(x)),
    "tan": lambda x: torch.sin(x) / torch.cos(x),
    "sinh": lambda x: (torch.expm1(x) - torch.expm1(-floating(x))) / 2,
    "cosh": lambda x: (torch.exp(x) + torch.exp(-floating(x))) / 2,
    "asin": lambda x: torch.atan(x / torch.sqrt((1.0 - x) * (1.0 + x))),
    "acos": lambda x: 2 * torch.atan(torch.sqrt((1.0 - x) / (1.0 + x))),
    "asinh": asinh,
    "acosh": lambda x: torch.log1p((x - 1.0) + torch.sqrt(x - 1.0) * torch.sqrt(x + 1.0)),
    "atanh": lambda x: (torch.log1p(x) - torch.log1p(-floating(x))) / 2,
    "atan2": atan2,
    "sign": sign,
    "as_strided": restride,
    "_native_multi_head_attention": multi_head_attention,
    "_transformer_encoder_layer_fwd": encoder_layer,
    "isinf": lambda x: x.abs() == math.inf if x.is_floating_point() else x != x,
    "leaky_relu": lambda x, slope=0.01: torch.where(x > 0, x, x * slope),
}


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = dict(core_aten_decompositions().items())
    table |= get_decompositions([getattr(torch.ops.aten, name) for name in MORE.split()])
    table |= {overloads(name)[0]: decomposition for name, decomposition in OWN.items()}
    return {op: decomposition for op, decomposition in table.items() if op not in TRANSLATIONS}
