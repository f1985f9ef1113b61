"""From nodes of an ATen graph to an IR program."""

import inspect
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_symbols, has_free_unbacked_symbols
from torch.fx.node import map_arg

from . import indexing, layers, pointwise
from .writer import (
    TRANSLATIONS,
    TYPE_NAMES,
    Size,
    Tensor,
    UnsupportedError,
    Writer,
    evaluate,
    quoted,
    require,
    type_text,
)

__all__ = ["TRANSLATIONS", "indexing", "layers", "pointwise"]

NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float, bool)
# The result's type says all that these do.
SETTLED = {
    "dtype",
    "layout",
    "device",
    "pin_memory",
    "memory_format",
    "non_blocking",
    "implicit",
    "sparse_grad",
}


def is_size(node: Node) -> bool:
    """Whether it is a number that follows from the sizes of the graph's inputs."""
    value = node.meta.get("val")
    return isinstance(value, NUMBERS) and not has_free_unbacked_symbols(value)


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return node.target in TRANSLATIONS and getattr(node.target, "is_view", False) and is_plain(node)


def is_plain(node: Node) -> bool:
    """Whether its results are tensors that irc has types for."""
    value = node.meta.get("val")
    return all(
        isinstance(tensor, torch.Tensor)
        and (tensor.device.type, tensor.layout) == ("cpu", torch.strided)
        and tensor.dtype in TYPE_NAMES
        and not has_free_unbacked_symbols(tensor.shape)
        for tensor in (value if isinstance(value, list | tuple) else [value])
    )


def expression(number: Any) -> Size:
    return number.node.expr if hasattr(number, "node") else number


def symbols_of(nodes: Sequence[Node]) -> set[Any]:
    values = (node.meta["val"] for node in nodes)
    tensors = (
        v for value in values for v in (value if isinstance(value, list | tuple) else [value])
    )
    return {s for v in tensors for s in free_symbols(v.shape if isinstance(v, torch.Tensor) else v)}


def axis_order(node: Node, examples: Mapping[Any, int]) -> list[int]:
    """A tensor's axes, from the slowest in PyTorch's memory to the fastest."""
    value = node.meta["val"]
    sizes, strides = (
        [evaluate(expression(n), examples) for n in part] for part in (value.shape, value.stride())
    )
    moving = [axis for axis in range(value.ndim) if sizes[axis] > 1 and strides[axis] > 0]
    slowest = iter(sorted(moving, key=lambda axis: -strides[axis]))
    return [next(slowest) if axis in moving else axis for axis in range(value.ndim)]


def module_path(node: Node) -> list[str]:
    """Dynamo writes L['self'].layers[0].mlp where export writes layers.0.mlp."""
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    path = re.sub(r"^(getattr\()*[LG]\['\w+'\]|\._modules\b", "", stack[-1][0]) if stack else ""
    return [part for part in re.split(r"[][.'\"(), ]+", path) if part]


class Translator:
    """`fixed` gives the symbols that are written as numbers; the rest are dimensions."""

    def __init__(self, examples: Mapping[Any, int], fixed: Mapping[Any, int]) -> None:
        self.writer, self.fixed = Writer(examples), fixed
        self.values: dict[Node, Any] = {}
        self.parameters: list[str] = []

    def size(self, number: Any) -> Size:
        return evaluate(expression(number), self.fixed)

    def tensor(self, name: str, value: torch.Tensor) -> Tensor:
        return Tensor(name, value.dtype, tuple(self.size(extent) for extent in value.shape))

    def add_input(self, node: Node, order: Sequence[int]) -> None:
        """The caller passes it with its axes in this order."""
        w, x = self.writer, self.tensor(f"%{quoted(node.name)}", node.meta["val"])
        self.parameters.append(f"{x}: {type_text(x.dtype, [x.shape[axis] for axis in order])}")
        w.begin(f"{node.name}.axes", node.name)
        back = sorted(range(x.rank), key=order.__getitem__)
        name = x.name if back == sorted(back) else w.op("transpose", x, perm=back)
        self.values[node] = self.tensor(name, node.meta["val"])

    def add_weight(self, node: Node) -> None:
        w, x = self.writer, self.tensor("", node.meta["val"])
        w.begin(node.name, node.name)
        name = w.op("load", type_text(x.dtype, x.shape), '"<memory>"', quoted(node.name))
        self.values[node] = self.tensor(name, node.meta["val"])

    def value(self, node: Node) -> Any:
        if is_size(node):
            return self.size(node.meta["val"])
        if node not in self.values:
            self.add(node)
        return self.values[node]

    def add(self, node: Node) -> None:
        """Views are added when they are first used."""
        arguments = map_arg(node.args, self.value)
        if node.target is operator.getitem:
            self.values[node] = arguments[0][arguments[1]]
            return
        options = {k: map_arg(v, self.value) for k, v in node.kwargs.items() if k not in SETTLED}
        results, w = node.meta["val"], self.writer
        listed = results if isinstance(results, list | tuple) else [results]
        path = module_path(node)
        w.begin(".".join([*path, node.name]), "/".join([*path, node.name]))
        translation, out = TRANSLATIONS[node.target], self.tensor("", listed[0])
        try:
            inspect.signature(translation).bind(w, out, *arguments, **options)
        except TypeError as error:
            raise UnsupportedError(str(error)) from error
        names = translation(w, out, *arguments, **options)
        tensors = []
        for name, result in zip([names] if isinstance(names, str) else names, listed, strict=False):
            tensor = self.tensor(name, result)
            if not all(isinstance(extent, int) for extent in tensor.shape):
                # irc and PyTorch may spell one size in two ways, and sizes that meet must be alike.
                tensor = self.tensor(w.reshape(name, tensor.shape), result)
            tensors.append(tensor)
        self.values[node] = tensors if results is listed else tensors[0]

    def program(
        self, outputs: Sequence[tuple[Node, Sequence[int]]], dimensions: Sequence[Any]
    ) -> str:
        """Each dimension has an empty input of its own at the end, which binds it."""
        w, results = self.writer, []
        for node, order in outputs:
            x = self.value(node)
            w.begin(f"{node.name}.result", "/".join([*module_path(node), node.name]))
            name = x.name if list(order) == sorted(order) else w.op("transpose", x, perm=order)
            results.append(f"{name} as %{quoted(node.name)}")
        parameters = [*self.parameters, *(f"%size.{name}: u8[{name}, 0]" for name in dimensions)]
        head = [*(f"dim {name}" for name in dimensions), f"func main({', '.join(parameters)}) {{"]
        return "\n".join([*head, *w.lines, f"  return {', '.join(results)}", "}", ""])


def refusal(node: Node, examples: Mapping[Any, int]) -> str | None:
    """Why irc cannot run an operator, with nothing said for one that it does not know; or None."""
    if node.target not in TRANSLATIONS:
        return ""
    try:
        sources = [source for source in node.all_input_nodes if not is_size(source)]
        require(
            all(map(is_plain, [node, *sources])),
            "on this type or device, or a size that depends on data",
        )
        trial = Translator(examples, examples)
        trial.values = {source: trial.tensor("%x", source.meta["val"]) for source in sources}
        trial.add(node)
        if isinstance(results := trial.values[node], list):
            used = [user.args[1] for user in node.users if user.users]
            require(
                all(isinstance(i, int) and i < len(results) for i in used), "for its other results"
            )
    except UnsupportedError as error:
        return str(error)
    return None
