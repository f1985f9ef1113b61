"""Running an ATen graph: as irc programs, with what irc lacks left to PyTorch between them."""

import operator
import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from ..errors import InputError, Note
from .segment import Segment, Sizes
from .translation import expression, is_size, is_view, refusal
from .writer import evaluate, overloads

# What tracing has checked already.
IGNORED = overloads("_assert_tensor_metadata")

_named: set[str] = set()


def warn_once(what: str, why: str) -> None:
    if what not in _named:
        _named.add(what)
        warnings.warn(f"irc leaves {what} to PyTorch{why}", Note, stacklevel=2)


@lru_cache(maxsize=4096)
def size_value(size: Any, sizes: tuple[tuple[Any, int], ...]) -> Any:
    return evaluate(size, dict(sizes))


class Graph:
    """Views and sizes belong to no step: each side makes those that it needs."""

    def __init__(
        self, module: GraphModule, constant: Collection[int], options: Mapping[str, Any]
    ) -> None:
        """`constant` has the positions of the arguments that are weights."""
        nodes = list(module.graph.nodes)
        self.arguments = [node for node in nodes if node.op == "placeholder"]
        attributes = (node for node in nodes if node.op == "get_attr")
        self.attributes = {node: operator.attrgetter(node.target)(module) for node in attributes}
        self.results = nodes[-1].args[0]
        self.binders: dict[Any, tuple[int, int | None]] = {}  # an argument, and perhaps its axis
        self.examples: dict[Any, int] = {}
        self.find_symbols()
        self.left: list[str] = []
        weights = {self.arguments[position] for position in constant} | set(self.attributes)
        self.steps: list[Node | Segment] = [
            Segment(step, weights, self.examples, options) if isinstance(step, list) else step
            for step in self.partition([node for node in nodes if node.op == "call_function"])
        ]
        self.steps = [step for step in self.steps if isinstance(step, Node) or step.outputs]

    def find_symbols(self) -> None:
        """Dynamo passes each symbol as an argument, or as a tensor's extent."""
        for position, node in enumerate(self.arguments):
            value = node.meta.get("val")
            sizes = enumerate(value.shape) if isinstance(value, torch.Tensor) else [(None, value)]
            for axis, size in sizes:
                if (
                    isinstance(size, torch.SymInt)
                    and size.node.expr.is_Symbol
                    and size.node.has_hint()
                ):
                    self.binders.setdefault(size.node.expr, (position, axis))
                    self.examples[size.node.expr] = size.node.hint

    def partition(self, nodes: Sequence[Node]) -> list[Node | list[Node]]:
        steps: list[Node | list[Node]] = []
        homes: dict[Node, list[Node]] = {}
        for node in nodes:
            if is_size(node) or is_view(node) or node.target in IGNORED:
                continue
            if node.target is operator.getitem:
                source = node.all_input_nodes[0]
                homes.get(source, steps).append(node)  # type: ignore[arg-type]
            elif (why := refusal(node, self.examples)) is not None:
                steps.append(node)
                if isinstance(node.meta.get("val"), torch.Tensor | tuple | list):
                    self.left.append(str(node.target))
                    warn_once(str(node.target), f" ({why})" if why else "")
            else:
                if not steps or not isinstance(steps[-1], list):
                    steps.append([])
                homes[node] = steps[-1]  # type: ignore[assignment]
                homes[node].append(node)
        return steps

    def start(self, arguments: Sequence[Any]) -> tuple[dict[Node, Any], Sizes]:
        sizes = {
            symbol: arguments[position] if axis is None else arguments[position].shape[axis]
            for symbol, (position, axis) in self.binders.items()
        }
        return dict(zip(self.arguments, arguments, strict=True)) | self.attributes, sizes

    def value(self, values: dict[Node, Any], sizes: Sizes, node: Node) -> Any:
        if node not in values:
            if is_size(node):
                return size_value(expression(node.meta["val"]), tuple(sizes.items()))
            arguments, options = map_arg(
                (node.args, node.kwargs), partial(self.value, values, sizes)
            )
            values[node] = node.target(*arguments, **options)
        return values[node]

    def __call__(self, arguments: Sequence[Any]) -> Any:
        values, sizes = self.start(arguments)
        for step in self.steps:
            if isinstance(step, Node):
                self.value(values, sizes, step)
                continue
            try:
                model, arrays = step.prepare(values, sizes)
            except InputError as error:
                warn_once(f"a graph of {len(step.nodes)} operators", f": {error.message}")
                parts = (step.nodes if other is step else [other] for other in self.steps)
                self.steps = [part for group in parts for part in group]
                for node in step.nodes:
                    self.value(values, sizes, node)
            else:
                step.run(model, arrays, values)
        return map_arg(self.results, partial(self.value, values, sizes))
