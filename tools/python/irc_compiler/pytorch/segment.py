"""A run of operators that is one irc program."""

import warnings
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from ..arrays import BFLOAT16, Array
from ..compiler import Dims, compile
from ..errors import InputError, Note
from ..model import Model
from ..widening import Widening
from .translation import Translator, axis_order, is_size, is_view, symbols_of
from .writer import UnsupportedError

Sizes = Mapping[Any, int]
Stamps = tuple[list[int], list[int]]  # addresses, and versions


def to_array(tensor: torch.Tensor) -> Array:
    tensor = tensor.detach().resolve_neg()
    return (
        tensor.view(torch.int16).numpy().view(BFLOAT16)
        if tensor.dtype is torch.bfloat16
        else tensor.numpy()
    )


def to_tensor(array: Array) -> torch.Tensor:
    if array.dtype is BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def stamps_of(tensors: Sequence[torch.Tensor]) -> Stamps:
    """These change when a tensor is given other memory, or is written to.

    Every call takes them for hundreds of weights, so the usual way has no loop in Python.
    """
    try:
        versions = list(map(attrgetter("_version"), tensors))
    except RuntimeError:
        versions = [0 if tensor.is_inference() else tensor._version for tensor in tensors]
    return list(map(torch.Tensor.data_ptr, tensors)), versions


def stored_sources(node: Node) -> list[Node]:
    """The tensors that it reads, through any views."""
    sources = (source for source in node.all_input_nodes if not is_size(source))
    return [base for s in sources for base in (stored_sources(s) if is_view(s) else [s])]


def is_read_outside(node: Node, inside: set[Node]) -> bool:
    users = (user for user in node.users if user not in inside and not is_size(user))
    return any(not is_view(user) or is_read_outside(user, inside) for user in users)


@dataclass
class Weights:
    """The programs for one module's weights. Dynamo gives modules of one shape the same graph."""

    stamps: Stamps
    programs: Widening = field(default_factory=Widening)


class Segment:
    """The `constant` tensors that it reads are compiled into it."""

    def __init__(
        self,
        nodes: Sequence[Node],
        constant: set[Node],
        examples: Sizes,
        options: Mapping[str, Any],
    ) -> None:
        self.nodes, self.examples, self.options = nodes, examples, options
        inside = set(nodes)
        read = dict.fromkeys(s for node in nodes for s in stored_sources(node) if s not in inside)
        self.sources = list(read)
        self.weights = [node for node in read if node in constant]
        self.inputs = [self.with_order(node) for node in read if node not in constant]
        tensors = (node for node in nodes if isinstance(node.meta["val"], torch.Tensor))
        self.outputs = [self.with_order(node) for node in tensors if is_read_outside(node, inside)]
        self.symbols = sorted(symbols_of(self.involved()), key=str)
        self.compiled: dict[tuple[int, ...], Weights] = {}

    def involved(self) -> list[Node]:
        found, waiting = set(self.nodes), list(self.nodes)
        while waiting:
            fresh = set(waiting.pop().all_input_nodes) - found
            found |= fresh
            waiting += filter(is_view, fresh)
        return list(found)

    def with_order(self, node: Node) -> tuple[Node, list[int] | None]:
        order = axis_order(node, self.examples)
        return node, order if order != sorted(order) else None

    def text(self, fixed: Sizes, sizes: Sizes) -> str:
        def whole(node: Node, order: list[int] | None) -> tuple[Node, Sequence[int]]:
            return node, order or range(node.meta["val"].ndim)

        translator = Translator({**self.examples, **sizes}, fixed)
        for node, order in self.inputs:
            translator.add_input(*whole(node, order))
        for node in self.weights:
            translator.add_weight(node)
        for node in self.nodes:
            if node.users:
                translator.add(node)
        return translator.program([whole(*output) for output in self.outputs], self.symbols)

    def build(self, values: Mapping[Node, Any], sizes: Sizes, ranges: Dims | None) -> Model:
        try:
            text = self.text(sizes if ranges is None else {}, sizes)
        except UnsupportedError as error:
            raise InputError(f"{error} cannot vary") from error
        weights = {node.name: to_array(values[node]) for node in self.weights}
        dims = ranges or dict.fromkeys(map(str, self.symbols), 0)
        return compile(text, dims=dims, weights=weights, **self.options)

    def programs(self, values: Mapping[Node, Any]) -> Widening:
        weights = [values[node] for node in self.weights]
        key, stamps = tuple(map(id, weights)), stamps_of(weights)
        known = self.compiled.get(key)
        if known is not None and known.stamps == stamps:
            return known.programs
        if known is None:
            # An id may be used again once its tensor is gone.
            for tensor in weights:
                weakref.finalize(tensor, self.compiled.pop, key, None).atexit = False
            known = self.compiled[key] = Weights(stamps)
            return known.programs
        rows = zip(self.weights, *known.stamps, *stamps, strict=True)
        changed = [node for node, *both in rows if both[:2] != both[2:]]
        if buffers := [n for n in changed if not isinstance(values[n], torch.nn.Parameter)]:
            # One that has changed once is likely to change at every call.
            self.weights = [node for node in self.weights if node not in buffers]
            self.inputs += map(self.with_order, buffers)
            self.compiled.clear()
            return self.programs(values)
        warnings.warn("compiling again, as a parameter has changed", Note, stacklevel=2)
        known = self.compiled[key] = Weights(stamps)
        return known.programs

    def prepare(self, values: Mapping[Node, Any], sizes: Sizes) -> tuple[Model, list[Array]]:
        """The program for these values, and its inputs."""
        programs = self.programs(values)
        own = {symbol: sizes[symbol] for symbol in self.symbols}
        # A symbol may also stand for an argument that is no size.
        named = (
            {s.name: size for s, size in own.items()} if min(own.values(), default=0) >= 0 else None
        )
        model = programs.model_for(named, tuple(own.values()), {}, partial(self.build, values, own))
        arrays = [
            to_array(values[n].permute(order) if order else values[n]) for n, order in self.inputs
        ]
        binders = zip(model.inputs[len(arrays) :], own.values(), strict=True)
        return model, arrays + [
            np.empty((size if port.shape[0] else 0, 0), np.uint8) for port, size in binders
        ]

    def run(self, model: Model, arrays: Sequence[Array], values: dict[Node, Any]) -> None:
        for (node, order), array in zip(self.outputs, model(*arrays), strict=True):
            values[node] = to_tensor(array.transpose(np.argsort(order)) if order else array)
