"""How the operators that have no translation are spelled in those that have one."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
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
    "_weight_norm_interface linalg_vector_norm diagonal_copy col2im im2col"
)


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
    "as_strided": restride,
    "isinf": lambda x: x.abs() == math.inf if x.is_floating_point() else x != x,
    "leaky_relu": lambda x, slope=0.01: torch.where(x > 0, x, x * slope),
}


@cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = dict(core_aten_decompositions().items())
    table |= get_decompositions([getattr(torch.ops.aten, name) for name in MORE.split()])
    table |= {overloads(name)[0]: decomposition for name, decomposition in OWN.items()}
    return {op: decomposition for op, decomposition in table.items() if op not in TRANSLATIONS}
