"""Serving inputs of any size, by compiling for ranges that widen as they are passed."""

import warnings
from collections.abc import Callable, Hashable, Mapping
from threading import Lock

from .arrays import Array
from .compiler import Dims
from .errors import InputError, MachineError, Note
from .model import Model

LOWEST_BOUND = 16
MOST_MODELS = 16

# Compiles for these ranges, or with None for the sizes of the present inputs alone.
Build = Callable[[Dims | None], Model]


def bound_for(size: int) -> int:
    """Powers of two recur from one process to the next, so the compile cache has them."""
    return max(LOWEST_BOUND, 1 << (size - 1).bit_length())


class Widening:
    def __init__(self, dims: Dims | None = None) -> None:
        self.ranges = {
            name: (ends[0], ends[1]) if isinstance(ends, tuple | list) else (ends, ends)
            for name, ends in (dims or {}).items()
        }
        self.can_vary = True
        # The latest first, each with the sizes that it is for, or None for the ranges.
        self.models: list[tuple[Hashable, Model]] = []
        self.lock = Lock()

    def widened(self, sizes: Mapping[str, int], roomy: bool = True) -> dict[str, tuple[int, int]]:
        ranges = {}
        for name, size in sizes.items():
            low, high = self.ranges.get(name, (1, bound_for(size) if roomy else 1))
            if size > high:
                high = bound_for(2 * size) if roomy else size
            ranges[name] = min(low, size), high
        return ranges

    def compile_ranges(
        self, sizes: Mapping[str, int], build: Build, exact: Hashable
    ) -> tuple[Hashable, Model]:
        """Room on every axis multiplies up, and for large images may pass the machine's memory."""
        for roomy in (True, False):
            ranges = self.widened(sizes, roomy)
            try:
                model = build(ranges)
            except (InputError, MachineError) as error:
                refusal = str(error)
                continue
            if ranges != self.ranges:
                self.models = [entry for entry in self.models if entry[0] is not None]
            self.ranges = ranges
            return None, model
        model = build(None)  # if this fails too, the ranges were not the cause
        self.can_vary = False
        message = f"compiling for each size in turn, as one program cannot serve all: {refusal}"
        warnings.warn(message, Note, stacklevel=2)
        return exact, model

    def model_for(
        self,
        sizes: Mapping[str, int] | None,
        exact: Hashable,
        inputs: Mapping[str, Array],
        build: Build,
    ) -> Model:
        """`exact` tells these inputs' shapes from all others. With no `sizes`, nothing varies."""
        with self.lock:
            ranges = self.widened(sizes) if sizes and self.can_vary else None
            key = exact if ranges is None else None
            if ranges is None or ranges == self.ranges:
                for position, (served, model) in enumerate(self.models):
                    if served == key and model._suits(inputs):
                        self.models.insert(0, self.models.pop(position))
                        return model
            if sizes and self.can_vary:
                entry = self.compile_ranges(sizes, build, exact)
            else:
                entry = exact, build(None)
            self.models = [entry, *self.models[: MOST_MODELS - 1]]
            return entry[1]

    def forget(self, model: Model) -> None:
        with self.lock:
            self.models = [entry for entry in self.models if entry[1] is not model]
