"""A compiled model: running it, its state, and measuring it."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from threading import RLock
from typing import Any

import numpy as np

from ._library import Diag, Handle, Options, Progress, encode, ffi, lib, text
from .arrays import BFLOAT16, DTYPES, NAMES, Array, dense, empty, pointer
from .errors import InputError
from .reports import Report

SMALL_OUTPUT = 1 << 16  # bytes: copying one takes less time than aligning it


class Context:
    """One pool of threads, one Vulkan device and one copy of equal weights, for several models."""

    def __init__(self, threads: int = 0, device: int = -1) -> None:
        context = Diag().call(lib.irc_context_new, threads, device)
        self._handle = Handle(context, lib.irc_context_free)

    @property
    def weight_bytes(self) -> int:
        return lib.irc_context_weight_bytes(self._handle.pointer)


@dataclass(frozen=True)
class Port:
    """An input, an output or a state. An axis that varies has its dimension's name."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{NAMES[self.dtype]}[{', '.join(map(str, self.shape))}]"


class Slot:
    """A port, with what each run needs of it."""

    def __init__(self, index: int, port: Any) -> None:
        self.index, self.pointer = index, port
        self.dtype = DTYPES[text(lib.irc_port_element_type(port))]
        self.bound = tuple(lib.irc_port_shape(port)[0 : lib.irc_port_rank(port)])
        names = [lib.irc_port_extent_name(port, axis) for axis in range(len(self.bound))]
        shape = (text(name) if name else most for name, most in zip(names, self.bound, strict=True))
        self.port = Port(text(lib.irc_port_name(port)), self.dtype, tuple(shape))
        self.varies = any(names)
        self.size: int = lib.irc_port_size(port)
        self.has_table = lib.irc_port_table_rows(port) > 0
        self.pointer_to = pointer if self.dtype is BFLOAT16 else ffi.from_buffer
        self.allocate: Any = np.empty if self.size < SMALL_OUTPUT else empty
        self.follows_data: bool = lib.irc_port_follows_data(port)
        frozen = lib.irc_port_frozen_value(port)
        self.frozen = bytes(ffi.buffer(frozen, self.size)) if frozen else None

    def fit(self, value: Any, kind: str = "input") -> Array:
        what = f"the {kind} '{self.port.name}'"
        array = dense(value, self.dtype, what)
        if array.shape != self.bound and not self.varies:
            raise InputError(f"{what} is {self.port}, but was given the shape {list(array.shape)}")
        return array


def slots(owner: Any, count: Callable[[Any], int], port: Callable[[Any, int], Any]) -> list[Slot]:
    return [Slot(index, port(owner, index)) for index in range(count(owner))]


def ranges_of(executable: Any) -> Iterator[tuple[str, tuple[int, int]]]:
    ends = ffi.new("int64_t[2]")
    for index in itertools.count():
        name = lib.irc_executable_dimension(executable, index, ends, ends + 1)
        if not name:
            return
        yield text(name), (ends[0], ends[1])


class Runner:
    """An instance, which threads take turns with."""

    def __init__(self, executable: Handle, settings: Mapping[str, Any]) -> None:
        self.settings, self.lock, self.diag = settings, RLock(), Diag()
        options = Options(settings)
        self.instance = self.diag.call(
            lib.irc_instance_new_with, executable.pointer, options.pointer
        )
        self.handle = Handle(self.instance, lib.irc_instance_free, executable)
        self.chosen = ""
        self.checks_indices = True

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self.lock:
            return self.diag.call(function, self.instance, *arguments)

    def choose(self, name: str) -> None:
        self.call(lib.irc_instance_choose_entry, encode(name) if name else ffi.NULL)
        self.chosen = name

    def measure(self, settings: Mapping[str, Any], progress: Progress | None) -> Report:
        options = Options({**self.settings, **settings}, progress)
        measure = lib.irc_instance_measure_with
        handle = options.call(measure, self.instance, options.pointer, free=lib.irc_report_free)
        return Report(handle, options)


class Entry:
    """A function of a model. Inputs go by position, by name, or in one mapping of names."""

    def __init__(self, runner: Runner, entry: Any) -> None:
        self._runner, self._entry = runner, entry
        self._inputs = slots(entry, lib.irc_entry_input_count, lib.irc_entry_input)
        self._outputs = slots(entry, lib.irc_entry_output_count, lib.irc_entry_output)
        self._varies = any(slot.varies for slot in self._inputs + self._outputs)
        self.name = text(lib.irc_entry_name(entry))
        self.inputs = [slot.port for slot in self._inputs]
        self.outputs = [slot.port for slot in self._outputs]
        self._positions = {port.name: index for index, port in enumerate(self.inputs)}

    def _order(self, values: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """A value for each input, or None."""
        if len(values) == 1 and isinstance(values[0], Mapping):
            named, values = {**values[0], **named}, []
        if len(values) > len(self.inputs):
            raise InputError(f"{len(values)} inputs were given, for {list(self._positions)}")
        ordered = [*values, *[None] * (len(self.inputs) - len(values))]
        for name, value in named.items():
            if name not in self._positions:
                raise InputError(f"there is no input '{name}' among {list(self._positions)}")
            if self._positions[name] < len(values):
                raise InputError(f"the input '{name}' was given twice")
            ordered[self._positions[name]] = value
        return ordered

    def _accept(self, values: Sequence[Any]) -> list[Any]:
        """Checks the inputs, binds those that vary, and returns pointers that keep all alive."""
        runner = self._runner
        if runner.chosen != self.name:
            runner.choose(self.name)
        buffers = []
        for slot in self._inputs:
            value = values[slot.index]
            if not (
                type(value) is np.ndarray
                and value.dtype is slot.dtype
                and (slot.varies or value.shape == slot.bound)
                and value.flags.c_contiguous
            ):
                if value is None:
                    raise InputError(f"the input '{slot.port.name}' is missing")
                value = slot.fit(value)
            data = slot.pointer_to(value)
            buffers.append(data)
            if slot.has_table and runner.checks_indices:
                runner.diag.call(lib.irc_port_check_indices, slot.pointer, data, value.size)
            if slot.varies:
                described = slot.index, data, value.nbytes, value.ndim, value.shape
                runner.call(lib.irc_instance_bind_shaped_input, *described)
        return buffers

    def _bind_fixed(self, buffers: Sequence[Any]) -> None:
        for slot, data in zip(self._inputs, buffers, strict=True):
            if not slot.varies:
                self._runner.call(lib.irc_instance_bind_input, slot.index, data, slot.size)

    def _shape(self, slot: Slot) -> tuple[int, ...]:
        if not slot.varies:
            return slot.bound
        shape = ffi.new("int64_t[]", len(slot.bound))
        self._runner.call(lib.irc_instance_output_shape, slot.index, shape)
        return tuple(shape)

    def _run_varying(self, buffers: Sequence[Any]) -> list[Array]:
        runner = self._runner
        self._bind_fixed(buffers)
        results: list[Any] = [None] * len(self._outputs)
        for slot in self._outputs:
            if not slot.follows_data:
                array = results[slot.index] = slot.allocate(self._shape(slot), slot.dtype)
                runner.call(lib.irc_instance_bind_output, slot.index, pointer(array), array.nbytes)
        runner.call(lib.irc_instance_run)
        for slot in self._outputs:
            if slot.follows_data:
                array = results[slot.index] = np.empty(self._shape(slot), slot.dtype)
                runner.call(lib.irc_instance_copy_output, slot.index, pointer(array), array.nbytes)
        return results

    def __call__(self, /, *values: Any, **named: Any) -> list[Array]:
        """Runs it once, and returns the outputs in the model's order."""
        given: Sequence[Any] = values
        if (
            named
            or len(values) != len(self._inputs)
            or (values and type(values[0]) is not np.ndarray)
        ):
            given = self._order(values, named)
        runner = self._runner
        with runner.lock:
            buffers = self._accept(given)
            if self._varies:
                return self._run_varying(buffers)
            results = []
            for slot in self._outputs:
                array = slot.allocate(slot.bound, slot.dtype)
                results.append(array)
                buffers.append(slot.pointer_to(array))
            if not lib.irc_instance_run_on(runner.instance, buffers, runner.diag.pointer):
                raise runner.diag.error()
        return results

    def _make_up(self, slot: Slot, seed: int, sizes: Mapping[int | str, int]) -> Array:
        array = empty(slot.bound, slot.dtype)
        Diag().call(
            lib.irc_entry_make_up_input, self._entry, slot.index, seed, pointer(array), slot.size
        )
        return array[tuple(slice(sizes.get(extent)) for extent in slot.port.shape)]

    def report(
        self,
        /,
        *values: Any,
        options: Mapping[str, Any] | None = None,
        progress: Progress | None = None,
        **named: Any,
    ) -> Report:
        """Measures it, as `irc --perf-report` does. An input that is not given is made up."""
        runner, options = self._runner, options or {}
        seed = options.get("seed", runner.settings.get("seed", 0))
        given = self._order(values, named)
        sizes: dict[int | str, int] = {}
        for slot, value in zip(self._inputs, given, strict=True):
            if value is not None and slot.varies:
                sizes.update(zip(slot.port.shape, slot.fit(value).shape, strict=False))
        made_up = [slot for slot in self._inputs if given[slot.index] is None]
        for slot in made_up:
            given[slot.index] = self._make_up(slot, seed, sizes)
        with runner.lock:
            buffers = self._accept(given)
            self._bind_fixed(buffers)
            for slot in made_up:
                runner.call(lib.irc_instance_set_origin, slot.index, b"made up")
            for slot in self._outputs:
                runner.call(lib.irc_instance_bind_output, slot.index, ffi.NULL, 0)
            return runner.measure(options, progress)

    def _suits(self, values: Mapping[str, Array]) -> bool:
        """Whether the inputs that were frozen when compiling have these values."""
        frozen = (slot for slot in self._inputs if slot.frozen is not None)
        return all(values[slot.port.name].tobytes() == slot.frozen for slot in frozen)


class Model(Entry):
    """What `compile` gives. Calling it runs its main entry, or the one that `entry` named."""

    def __init__(self, executable: Handle, settings: Mapping[str, Any]) -> None:
        self._executable, program = executable, executable.pointer
        runner = Runner(executable, settings)
        first = encode(settings.get("entry") or "main")
        super().__init__(runner, Diag().call(lib.irc_executable_find_entry, program, first))
        count = lib.irc_executable_entry_count(program)
        entries = (Entry(runner, lib.irc_executable_entry(program, i)) for i in range(count))
        self.entries = {entry.name: entry for entry in entries}
        self._states = slots(program, lib.irc_executable_state_count, lib.irc_executable_state)
        self.states = [slot.port for slot in self._states]
        self.dimensions = dict(ranges_of(program))
        self.target = text(lib.irc_executable_target(program))

    def _state(self, name: str) -> Slot:
        for slot in self._states:
            if slot.port.name == name:
                return slot
        raise InputError(f"there is no state '{name}' among {[port.name for port in self.states]}")

    def read_state(self, name: str) -> Array:
        slot = self._state(name)
        array = np.empty(slot.bound, slot.dtype)
        self._runner.call(lib.irc_instance_read_state, slot.index, pointer(array), slot.size)
        return array

    def write_state(self, name: str, value: Any) -> None:
        slot = self._state(name)
        data = pointer(slot.fit(value, "state"))
        self._runner.call(lib.irc_instance_write_state, slot.index, data, slot.size)

    def reset(self) -> None:
        """Puts every state back as it started."""
        self._runner.call(lib.irc_instance_reset_states)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .ircx file."""
        Diag().call(lib.irc_executable_save, self._executable.pointer, encode(path))

    def __repr__(self) -> str:
        ins, outs = (
            ", ".join(f"{p.name}: {p}" for p in ports) for ports in (self.inputs, self.outputs)
        )
        return f"<irc model on {self.target}: ({ins}) -> ({outs})>"
