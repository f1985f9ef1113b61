"""Users' arrays as the dense buffers that irc reads and writes."""

import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._library import ffi
from .errors import InputError

Array = NDArray[Any]

ALIGNMENT = 64
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPES: dict[str, np.dtype[Any]] = {
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    "bf16": BFLOAT16,
    "bool": np.dtype(bool),
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """As numpy.empty, but aligned so that the CPU target uses it where it lies."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    start = -int(ffi.cast("uintptr_t", ffi.from_buffer(memory))) % ALIGNMENT
    return np.ndarray(shape, dtype, memory.data, start)


def pointer(array: Array) -> Any:
    """The elements of a dense array, which it keeps alive."""
    return ffi.from_buffer(array.view(np.uint16) if array.dtype is BFLOAT16 else array)


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def adopt(value: Any, what: str) -> Array:
    """A view of anything that has DLPack or a buffer; otherwise an array made from it."""
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return np.from_dlpack(value)
        return np.asarray(memoryview(value) if isinstance(value, bytes) else value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{what} cannot be read as an array: {error}") from error


def convert(array: Array, dtype: np.dtype[Any], what: str, from_numbers: bool) -> Array:
    """Floats convert to floats if none overflows, and integers to integers if all fit."""
    whole = array.dtype.kind in "biu"
    wanted = f"{what} is {NAMES[dtype]}, but was given {array.dtype}"
    if not (is_float(array.dtype) or (whole and from_numbers) if is_float(dtype) else whole):
        raise InputError(wanted)
    with np.errstate(over="ignore"):
        converted = array.astype(dtype, order="C")
    lost = np.isinf(converted) & ~np.isinf(array) if is_float(dtype) else converted != array
    if lost.any():
        raise InputError(f"{wanted}, with {array[lost].flat[0]}, which does not fit")
    return converted


def dense(value: Any, dtype: np.dtype[Any] | None, what: str) -> Array:
    """A row-major array of this type, or of its own. It is the value's memory if that will do."""
    array = adopt(value, what)
    if dtype is None:
        dtype = array.dtype.newbyteorder("=")
        if dtype not in NAMES:
            raise InputError(f"{what} is {array.dtype}, which is none of irc's element types")
    if array.dtype != dtype:
        array = convert(array, dtype, what, isinstance(value, int | list | tuple))
    return np.require(array, requirements=("C", "A")).view(DTYPES[NAMES[dtype]])
