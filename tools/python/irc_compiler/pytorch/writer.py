"""Writing IR text, with PyTorch's element types and symbolic sizes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import sympy
import torch

Size = Any  # an int, or a SymPy expression of the graph's symbols
Shape = Sequence[Size]

TYPE_NAMES = {
    **{getattr(torch, f"float{bits}"): f"f{bits}" for bits in (16, 32, 64)},
    **{getattr(torch, f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"uint{bits}"): f"u{bits}" for bits in (8, 16, 32, 64)},
    torch.bfloat16: "bf16",
    torch.bool: "bool",
}
# SymPy's functions, and PyTorch's, by their names.
SIZE_FORMS = {
    "Add": "({} + {})",
    "Mul": "({} * {})",
    "FloorDiv": "({} / {})",
    "CleanDiv": "({} / {})",
    "Mod": "({0} - {0} / {1} * {1})",
    "PythonMod": "({0} - {0} / {1} * {1})",
    "Max": "max({}, {})",
    "Min": "min({}, {})",
}
FLOAT_OPS = {
    **{"Add": "add", "Mul": "mul", "Max": "max", "Min": "min", "Pow": "pow", "FloatPow": "pow"},
    **{"IntTrueDiv": "div", "FloatTrueDiv": "div"},
}


class UnsupportedError(Exception):
    """irc has no spelling for this use of an operator."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise UnsupportedError(what)


@dataclass(frozen=True)
class Tensor:
    """A value of the program, with the type that PyTorch gives it."""

    name: str
    dtype: torch.dtype
    shape: tuple[Size, ...]

    def __str__(self) -> str:
        return self.name

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)


def quoted(text: str) -> str:
    return '"' + "".join(f"\\x{ord(c):02x}" if c in '"\\' or c < " " else c for c in text) + '"'


def size_text(size: Size) -> str:
    if isinstance(size, int) or size.is_Integer or size.is_Symbol:
        return str(size)
    if size.is_Pow and size.exp.is_Integer and size.exp > 0:
        return f"({' * '.join([size_text(size.base)] * int(size.exp))})"
    require(type(size).__name__ in SIZE_FORMS, f"the size {size}")
    return reduce(SIZE_FORMS[type(size).__name__].format, map(size_text, size.args))


def attribute_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(attribute_text, value))}]"
    if isinstance(value, torch.dtype):
        return TYPE_NAMES[value]
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | float) else size_text(value)


def type_text(dtype: torch.dtype, shape: Shape) -> str:
    return TYPE_NAMES[dtype] + attribute_text(list(shape))


def evaluate(expression: Any, values: Mapping[Any, int]) -> Any:
    """A Python number if `values` has all of its symbols."""
    if not isinstance(expression, sympy.Basic):
        return expression
    result = expression.xreplace({s: sympy.sympify(v) for s, v in values.items()})
    if result.free_symbols:
        return result
    if isinstance(result, sympy.logic.boolalg.Boolean):
        return bool(result)
    return int(result) if result.is_Integer else float(result)


class Writer:
    """The body of a function. `examples` has a value for each symbol."""

    def __init__(self, examples: Mapping[Any, int]) -> None:
        self.examples = examples
        self.lines: list[str] = []
        self.origin = self.stem = ""
        self.count = 0

    def fresh(self) -> str:
        self.count += 1
        return "%" + quoted(f"{self.stem}.{self.count}" if self.count > 1 else self.stem)

    def begin(self, stem: str, origin: str) -> None:
        """What follows is named for this stem, which is new, and reported as this origin."""
        self.stem, self.origin, self.count = stem, origin, 0

    def write(
        self, results: str, kind: str, operands: Sequence[object], attributes: Mapping[str, Any]
    ) -> None:
        parts = [str(operand) for operand in operands if operand is not None]
        parts += [f"{key}={attribute_text(value)}" for key, value in attributes.items()]
        self.lines.append(f"  {results} = {kind}({', '.join(parts)}) from {quoted(self.origin)}")

    def op(self, kind: str, /, *operands: object, **attributes: Any) -> str:
        name = self.fresh()
        self.write(name, kind, operands, attributes)
        return name

    def reshape(self, x: object, shape: Shape) -> str:
        return self.op("reshape", x, shape=list(shape))

    def broadcast(self, x: object, shape: Shape) -> str:
        return self.op("broadcast", x, shape=list(shape))

    def example(self, size: Size) -> Any:
        return evaluate(size, self.examples)

    def symbolic(self, number: Any) -> str:
        """A number that depends on sizes, as an f32."""
        if not number.free_symbols:
            return self.typed(float(number), torch.float32)
        if number.is_integer:
            return self.typed(number, torch.float32)
        kind, operands = type(number).__name__, [self.symbolic(part) for part in number.args]
        require(kind == "ToFloat" or kind in FLOAT_OPS, f"the number {number}")
        return reduce(lambda a, b: self.op(FLOAT_OPS[kind], a, b), operands)

    def typed(self, x: Any, dtype: torch.dtype) -> str:
        """A tensor or a number, converted as PyTorch does."""
        if isinstance(x, Tensor):
            name, held = x.name, x.dtype
        elif isinstance(x, sympy.Basic) and x.is_integer:
            name, held = self.op("size", of=x), torch.int64
        elif isinstance(x, sympy.Basic):
            require(dtype != torch.float64, f"the number {x} as a float64")
            name, held = self.symbolic(x), torch.float32
        else:
            require(isinstance(x, bool | int | float), f"the operand {x!r}")
            held = torch.float64 if isinstance(x, float) or abs(x) >= 2**63 else torch.int64
            number = float(x) if held == torch.float64 else int(x)
            name = self.op("const", type_text(held, ()), number)
        return name if held == dtype else self.op("cast", name, to=dtype)

    def filled(self, number: Any, dtype: torch.dtype, shape: Shape) -> str:
        return self.broadcast(self.typed(number, dtype), shape)


def product(shape: Shape) -> Size:
    return math.prod(shape)


# An operator's translation takes the writer, the type of its first result, and its arguments. It
# returns a value, or a list of the first few of its results.
Translation = Callable[..., str | list[str]]
TRANSLATIONS: dict[Any, Translation] = {}


def overloads(names: str) -> list[Any]:
    """ATen's operators, from names such as "relu add.Tensor"."""
    parts = (name.partition(".") for name in names.split())
    return [
        getattr(getattr(torch.ops.aten, op), overload or "default") for op, _, overload in parts
    ]


def translates(names: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(overloads(names), translation))
        return translation

    return register
