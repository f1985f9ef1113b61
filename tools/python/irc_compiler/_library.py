"""The C library: its handles, errors and options. cffi releases the GIL during every call."""

import os
import sys
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ._declarations import ffi
from .errors import CheckError, Error, InputError, MachineError, Note

__all__ = ["Diag", "Handle", "Options", "Progress", "encode", "ffi", "lib", "text"]

lib = ffi.dlopen(str(Path(__file__).with_name("libirc-python.so")))

Progress = Callable[[str, float], None]
ERRORS = {1: CheckError, 2: InputError, 3: MachineError}
QUIET_SECONDS = 1.0


def text(string: Any) -> str:
    return ffi.string(string).decode(errors="replace")


def encode(name: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(name)
    if b"\0" in encoded:
        raise InputError(f"{name!r} has a NUL character in it")
    return encoded


class Handle:
    """Owns a pointer. What it `needs` is freed after it, even if they are collected together."""

    def __init__(self, pointer: Any, free: Callable[[Any], None], *needs: object) -> None:
        self.pointer = pointer
        # At exit, another thread may still be using it.
        weakref.finalize(self, lambda *_: free(pointer), needs).atexit = False


class Diag(Handle):
    def __init__(self) -> None:
        super().__init__(lib.irc_diag_new(), lib.irc_diag_free)

    def error(self) -> Error:
        diag = self.pointer
        place = text(lib.irc_diag_file(diag)), lib.irc_diag_line(diag), lib.irc_diag_column(diag)
        return ERRORS[lib.irc_diag_status(diag)](text(lib.irc_diag_message(diag)), *place)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments, self.pointer)
        if lib.irc_diag_status(self.pointer):
            raise self.error()
        return result


def spellings(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """An option as the C API takes it."""
    if name == "dims":
        for dim, size in value.items():
            extent = "..".join(map(str, size)) if isinstance(size, tuple | list) else size
            yield "dim", f"{dim}={extent}"
        return
    if isinstance(value, bool):
        value = "on" if value else "off"
    elif isinstance(value, tuple | list):
        value = ",".join(value)
    yield name.replace("_", "-"), str(value)


class StatusLine:
    """Shows the progress of what takes a while, on a terminal or in a notebook."""

    def __init__(self) -> None:
        self.wanted = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self.due = time.monotonic() + QUIET_SECONDS
        self.width = 0

    def show(self, stage: str, done: float) -> None:
        if self.wanted and time.monotonic() >= self.due:
            self.due = time.monotonic() + 0.1
            line = f"irc: {stage} {done:.0%}".ljust(self.width)
            self.width = len(line)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.width:
            print(f"\r{' ' * self.width}\r", end="", file=sys.stderr, flush=True)


class Options:
    """Options for one long call, with the callbacks through which Ctrl-C stops it."""

    def __init__(
        self, values: Mapping[str, Any], progress: Progress | None = None, compiler: Any = None
    ) -> None:
        self.diag = Diag()
        if compiler is None:
            self.handle = Handle(lib.irc_options_new(), lib.irc_options_free)
        self.pointer = lib.irc_compiler_options(compiler) if compiler else self.handle.pointer
        for name, value in values.items():
            for flag, spelling in spellings(name, value) if value is not None else ():
                self.diag.call(lib.irc_options_set, self.pointer, encode(flag), encode(spelling))
        self.progress = progress

    def call(self, function: Callable[..., Any], *arguments: Any, free: Any) -> Handle:
        """Calls a function that takes notice of these options, and owns its result."""
        line = StatusLine()
        show = self.progress or line.show
        notes: list[str] = []
        raised: list[BaseException] = []
        stop = ffi.new("int *")

        def on_error(_kind: type, error: BaseException, _trace: object) -> None:
            stop[0] = 1
            raised.append(error)

        # Python runs its signal handlers in these, so KeyboardInterrupt comes out of one.
        callbacks = [
            ffi.callback(f"irc_{kind}_callback", action, onerror=on_error)
            for kind, action in (
                ("progress", lambda _, stage, done: show(text(stage), done)),
                ("note", lambda _, note: notes.append(text(note))),
                ("note", lambda _, listing: print(text(listing), end="", file=sys.stderr)),
            )
        ]
        lib.irc_options_set_callbacks(self.pointer, *callbacks, ffi.NULL)
        lib.irc_options_set_stop_flag(self.pointer, stop)
        try:
            result = Handle(function(*arguments, self.diag.pointer), free)
        finally:
            lib.irc_options_set_callbacks(self.pointer, ffi.NULL, ffi.NULL, ffi.NULL, ffi.NULL)
            lib.irc_options_set_stop_flag(self.pointer, ffi.NULL)
            line.clear()
        if raised:
            raise raised[0]
        for note in notes:
            warnings.warn(note, Note, stacklevel=3)
        if not result.pointer:
            raise self.diag.error()
        return result
