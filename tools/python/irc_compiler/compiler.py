"""From any form of model to one that can be run."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._library import Diag, Handle, Options, Progress, encode, ffi, lib, text
from .arrays import NAMES, Array, dense, pointer
from .errors import InputError
from .language import LanguageModel
from .model import Context, Model

Dims = Mapping[str, int | tuple[int, int]]

COMPILED_MAGIC = b"\x89IRCX"
IR_TEXT = re.compile(r"\bfunc\s[^(]*\(")
# A compiled file has these settled.
COMPILING_OPTIONS = ("target", "precision", "dims", "inputs", "weights")


def source_of(model: Any) -> Path | str | bytes:
    """A file, IR text, or the bytes of an ONNX or a compiled model."""
    if isinstance(model, str) and IR_TEXT.search(model):
        return model
    if isinstance(model, str | os.PathLike):
        return Path(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise InputError(
        f"a model is a path, IR text, bytes or an ONNX ModelProto, not {type(model).__name__}; "
        'for a PyTorch module, use torch.compile(module, backend="irc")'
    )


def is_compiled(source: Path | str | bytes) -> bool:
    if isinstance(source, Path):
        return source.suffix.lower() == ".ircx"
    return isinstance(source, bytes) and source.startswith(COMPILED_MAGIC)


def describe_onnx(source: Path | bytes) -> dict[str, Any]:
    """The inputs and outputs that it declares."""
    compiler = Handle(lib.irc_compiler_new(), lib.irc_compiler_free)
    where = (
        (encode(source), ffi.NULL, 0)
        if isinstance(source, Path)
        else (b"<onnx>", source, len(source))
    )
    return json.loads(text(Diag().call(lib.irc_compiler_describe_onnx, compiler.pointer, *where)))


def load(source: Path | str | bytes, context: Context | None) -> Handle:
    contents = (encode(source),) if isinstance(source, Path) else (source, len(source))
    suffix = "load" if isinstance(source, Path) else "load_bytes"
    if context is None:
        loaded = Diag().call(getattr(lib, f"irc_executable_{suffix}"), *contents)
    else:
        loaded = Diag().call(
            getattr(lib, f"irc_context_{suffix}"), context._handle.pointer, *contents
        )
    return Handle(loaded, lib.irc_executable_free)


def give_tensors(
    compiler: Any, inputs: Mapping[str, Any], weights: Mapping[str, Any]
) -> list[Array]:
    """Returns what must be kept while compiling."""
    diag, kept = Diag(), []
    for kind, tensors in (("input", inputs), ("weight", weights)):
        for name, value in tensors.items():
            array = dense(value, None, f"the {kind} '{name}'")
            kept.append(array)
            tensor = NAMES[array.dtype].encode(), array.ndim, array.shape, pointer(array)
            if kind == "input":
                diag.call(lib.irc_compiler_set_input, compiler, encode(name), -1, *tensor)
            else:
                diag.call(lib.irc_compiler_set_weight, compiler, encode(name), *tensor)
    return kept


def build(compiler: Any, options: Options, source: Path | str | bytes, name: str | None) -> Handle:
    free = lib.irc_executable_free
    if isinstance(source, Path):
        return options.call(lib.irc_compile_file, compiler, encode(source), free=free)
    if isinstance(source, str):
        function, name, source = lib.irc_compile_text, name or "<text>", source.encode()
    else:
        function, name = lib.irc_compile_onnx, name or "<onnx>"
    return options.call(function, compiler, encode(name), source, len(source), free=free)


def compile(
    model: Any,
    *,
    target: str | None = None,
    precision: str | None = None,
    dims: Dims | None = None,
    inputs: Mapping[str, Any] | None = None,
    weights: Mapping[str, Any] | None = None,
    share: Context | None = None,
    name: str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    check_indices: bool = True,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Compiles a .onnx, .ir or .gguf file, IR text, or ONNX in memory; or loads a .ircx file.

    `dims` gives each named dimension a size, or the lowest and highest of a range. `inputs` has
    examples, which bind dimensions too. `weights` has what IR text loads from "<memory>". `name`
    stands for the path of a model that is in memory. Any other option is a flag of the irc command:
    threads=2 for --threads 2, and fuse=False for --no-fuse.
    """
    source = source_of(model)
    settings = {"target": target, "precision": precision, "dims": dims, "cache": True, **options}
    if is_compiled(source):
        for option, value in zip(
            COMPILING_OPTIONS, (target, precision, dims, inputs, weights), strict=True
        ):
            if value is not None:
                raise InputError(f"'{option}' is for compiling, and this model is compiled already")
        executable = load(source, share)
    else:
        compiler = Handle(lib.irc_compiler_new(), lib.irc_compiler_free)
        kept = give_tensors(compiler.pointer, inputs or {}, weights or {})
        if share is not None:
            lib.irc_compiler_set_context(compiler.pointer, share._handle.pointer)
        executable = build(
            compiler.pointer, Options(settings, progress, compiler.pointer), source, name
        )
        del kept
    if lib.irc_executable_is_language_model(executable.pointer) and "entry" not in options:
        is_gguf = isinstance(source, Path) and source.suffix.lower() == ".gguf"
        words = tokenizer or (model if is_gguf else None)
        return LanguageModel(executable, settings, Path(words) if words else None)
    compiled = Model(executable, settings)
    compiled._runner.checks_indices = check_indices
    return compiled
