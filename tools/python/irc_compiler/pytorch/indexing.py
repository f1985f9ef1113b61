"""ATen's views, gathers and scatters."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import sympy
import torch

from .writer import Shape, Size, Tensor, Writer, product, require, translates, type_text

REDUCTIONS = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}


@translates("view _unsafe_view squeeze squeeze.dim squeeze.dims unsqueeze")
def reshape(w: Writer, out: Tensor, x: Tensor, _how: Any = None) -> str:
    return w.reshape(x, out.shape)


@translates("expand")
def expand(w: Writer, out: Tensor, x: Tensor, _shape: Any) -> str:
    return w.broadcast(x, out.shape)


@translates("permute")
def permute(w: Writer, _out: Tensor, x: Tensor, dims: Sequence[int]) -> str:
    return w.op("transpose", x, perm=[x.axis(dim) for dim in dims]) if dims else x.name


def position(w: Writer, index: Size, extent: Size) -> Size:
    """PyTorch compiles again if an index changes its sign, so its example's holds."""
    return index if w.example(index) >= 0 else index + extent


def first_of_slice(w: Writer, start: Size, extent: Size) -> Size:
    first = position(w, start or 0, extent)
    return first if w.example(start or 0) >= 0 else sympy.Max(first, 0)


def take(w: Writer, x: object, axis: int, first: Size, count: Size, step: Size = 1) -> str:
    require(isinstance(step, int), "a step that varies")
    end = first if count == 0 else first + (count - 1) * step + 1
    return w.op("slice", x, starts=[first], ends=[end], axes=[axis], steps=[step])


@translates("slice.Tensor")
def slice_(
    w: Writer,
    out: Tensor,
    x: Tensor,
    dim: int = 0,
    start: Size = None,
    _end: Size = None,
    step: Size = 1,
) -> str:
    first = first_of_slice(w, start, x.shape[dim])
    return take(w, x, x.axis(dim), first, out.shape[dim], step)


@translates("select.int")
def select(w: Writer, out: Tensor, x: Tensor, dim: int, index: Size) -> str:
    return w.reshape(take(w, x, x.axis(dim), position(w, index, x.shape[dim]), 1), out.shape)


@translates("split_with_sizes")
def split(w: Writer, _out: Tensor, x: Tensor, sizes: Shape, dim: int = 0) -> list[str]:
    parts = zip(accumulate(sizes, initial=0), sizes, strict=False)
    return [take(w, x, x.axis(dim), first, count) for first, count in parts]


@translates("unfold")
def unfold(w: Writer, _out: Tensor, x: Tensor, dim: int, size: int, step: int) -> str:
    axis, last = x.axis(dim), x.rank - 1
    moved = w.op("transpose", x, perm=[*range(axis), *range(axis + 1, x.rank), axis])
    windows = w.op("window", moved, sizes=[size], strides=[step])
    return w.op("transpose", windows, perm=[*range(axis), last, *range(axis, last), x.rank])


@translates("flip")
def flip(w: Writer, _out: Tensor, x: Tensor, dims: Sequence[int]) -> str:
    result = x.name
    for dim in dims if x.rank else ():
        steps = w.op("iota", type_text(torch.int64, [x.shape[dim]]))
        backwards = w.op("sub", w.typed(x.shape[dim] - 1, torch.int64), steps)
        result = w.op("gather", result, backwards, axis=x.axis(dim))
    return result


@translates("cat")
def concatenate(w: Writer, out: Tensor, parts: Sequence[Tensor], dim: int = 0) -> str:
    # An empty vector may stand among parts of any shape.
    kept = [w.typed(part, out.dtype) for part in parts if part.shape != (0,) or out.rank == 1]
    return w.op("concat", *kept, axis=out.axis(dim))


@translates("repeat")
def repeat(w: Writer, out: Tensor, x: Tensor, repeats: Shape) -> str:
    shape = [1] * (out.rank - x.rank) + list(x.shape)
    pairs = list(zip(repeats, shape, strict=True))
    spread = w.reshape(
        x, [e for count, extent in pairs for e in ([extent] if count == 1 else [1, extent])]
    )
    whole = [e for count, extent in pairs for e in ([extent] if count == 1 else [count, extent])]
    return w.reshape(w.broadcast(spread, whole), out.shape)


@translates("constant_pad_nd")
def pad(w: Writer, out: Tensor, x: Tensor, amounts: Shape, value: Any = 0) -> str:
    amounts = [*amounts, *[0] * (2 * x.rank - len(amounts))]
    fill = w.typed(value, out.dtype) if value != 0 else None
    return w.op("pad", x, fill, before=amounts[-2::-2], after=amounts[::-2])


@translates("slice_scatter")
def slice_scatter(
    w: Writer,
    out: Tensor,
    x: Tensor,
    part: Tensor,
    dim: int = 0,
    start: Size = None,
    _end: Size = None,
    step: Size = 1,
) -> str:
    first, axis = first_of_slice(w, start, x.shape[dim]), x.axis(dim)
    update = w.typed(part, out.dtype)
    if part.shape == x.shape:
        return update
    if step == 1:
        return w.op("update_slice", x, update, w.typed(first, torch.int64), axis=axis)
    steps = w.op("iota", type_text(torch.int64, part.shape), axis=axis)
    places = w.op(
        "add", w.op("mul", steps, w.typed(step, torch.int64)), w.typed(first, torch.int64)
    )
    return w.op("scatter", x, places, update, axis=axis)


@translates("select_scatter")
def select_scatter(w: Writer, out: Tensor, x: Tensor, part: Tensor, dim: int, index: Size) -> Any:
    axis = x.axis(dim)
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    row = Tensor(w.reshape(part, shape), part.dtype, shape)
    return slice_scatter(w, out, x, row, axis, position(w, index, x.shape[axis]))


@translates("embedding")
def embedding(w: Writer, _out: Tensor, table: Tensor, indices: Tensor, *_training: Any) -> str:
    return w.op("gather", table, indices, axis=0)


@translates("index_select")
def index_select(w: Writer, out: Tensor, x: Tensor, dim: int, indices: Tensor) -> str:
    return w.reshape(w.op("gather", x, indices, axis=x.axis(dim)), out.shape)


@translates("gather")
def gather(w: Writer, _out: Tensor, x: Tensor, dim: int, indices: Tensor) -> str:
    return w.op("gather_elements", x, indices, axis=x.axis(dim))


def scatter(w: Writer, x: Tensor, dim: int, indices: Tensor, source: Any, reduction: str) -> str:
    if isinstance(source, Tensor):
        updates = w.op("slice", source, starts=[0] * source.rank, ends=list(indices.shape))
    else:
        updates = w.filled(source, x.dtype, indices.shape)
    return w.op("scatter", x, indices, updates, axis=x.axis(dim), reduction=reduction)


@translates("scatter.src scatter.value")
def scatter_plain(
    w: Writer, _out: Tensor, x: Tensor, dim: int, indices: Tensor, source: Any
) -> str:
    return scatter(w, x, dim, indices, source, "none")


@translates("scatter_add scatter_reduce.two")
def scatter_reduce(
    w: Writer,
    _out: Tensor,
    x: Tensor,
    dim: int,
    indices: Tensor,
    source: Tensor,
    reduce: str = "sum",
    *,
    include_self: bool = True,
) -> str:
    require(include_self and reduce in REDUCTIONS, f"reduce={reduce}, include_self={include_self}")
    return scatter(w, x, dim, indices, source, REDUCTIONS[reduce])


class Indexing:
    """NumPy's indexing by arrays, as one index into axes that are merged."""

    def __init__(self, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        self.x = x
        self.indices = {axis: index for axis, index in enumerate(indices) if index is not None}
        require(
            all(i.dtype not in (torch.bool, torch.uint8) for i in self.indices.values()), "a mask"
        )
        axes = list(self.indices)
        rank = max(index.rank for index in self.indices.values())
        self.shapes = [(1,) * (rank - i.rank) + i.shape for i in self.indices.values()]
        self.shape = [
            next((e for e in extents if e != 1), 1) for extents in zip(*self.shapes, strict=True)
        ]
        # The indices' axes take the place of neighbouring axes, and otherwise come first.
        self.axis = axes[0] if all(b == a + 1 for a, b in pairwise(axes)) else 0
        others = [axis for axis in range(x.rank) if axis not in axes]
        self.order = [*others[: self.axis], *axes, *others[self.axis :]]
        self.before = [x.shape[axis] for axis in others[: self.axis]]
        self.after = [x.shape[axis] for axis in others[self.axis :]]

    def is_grid(self) -> bool:
        """Whether each index runs along an axis of its own, in order, as in resizing."""
        return (
            self.order == list(range(self.x.rank))
            and len(self.shape) == len(self.indices)
            and all(product(shape) == shape[place] for place, shape in enumerate(self.shapes))
        )

    def merged(self, w: Writer) -> str:
        count = product([self.x.shape[axis] for axis in self.indices])
        return w.reshape(
            w.op("transpose", self.x, perm=self.order), [*self.before, count, *self.after]
        )

    def flat(self, w: Writer) -> str:
        if len(self.indices) == 1:
            return next(iter(self.indices.values())).name
        total = None
        for axis, index in self.indices.items():
            extent, place = w.typed(self.x.shape[axis], torch.int64), w.typed(index, torch.int64)
            place = w.op("where", w.op("less", place, 0), w.op("add", place, extent), place)
            total = place if total is None else w.op("add", w.op("mul", total, extent), place)
        return str(total)


@translates("index.Tensor _unsafe_index.Tensor")
def index(w: Writer, _out: Tensor, x: Tensor, indices: Sequence[Tensor | None]) -> str:
    how = Indexing(x, indices)
    if not how.is_grid():
        return w.op("gather", how.merged(w), how.flat(w), axis=how.axis)
    result = x.name
    for axis, places in how.indices.items():
        result = w.op("gather", result, w.reshape(places, [product(places.shape)]), axis=axis)
    return result


@translates("index_put _unsafe_index_put")
def index_put(
    w: Writer,
    out: Tensor,
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
) -> str:
    mask = indices[0] if len(indices) == 1 else None
    if mask is not None and mask.dtype == torch.bool and product(values.shape) == 1:
        chosen = w.reshape(mask, [*mask.shape, *[1] * (x.rank - mask.rank)])
        value = w.reshape(w.typed(values, out.dtype), [])
        return w.op("where", chosen, w.op("add", x, value) if accumulate else value, x)
    how = Indexing(x, indices)
    whole = [*how.before, *how.shape, *how.after]
    rows = [*how.before, product(how.shape), *how.after]
    places = w.reshape(how.flat(w), [product(how.shape), *[1] * len(how.after)])
    given = w.reshape(w.typed(values, out.dtype), values.shape[max(values.rank - len(whole), 0) :])
    operands = how.merged(w), w.broadcast(places, rows), w.reshape(w.broadcast(given, whole), rows)
    result = w.op("scatter", *operands, axis=how.axis, reduction="add" if accumulate else "none")
    result = w.reshape(result, [x.shape[axis] for axis in how.order])
    return w.op("transpose", result, perm=[how.order.index(axis) for axis in range(x.rank)])
