"""What stands in for ONNX Runtime's InferenceSession."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from .arrays import DTYPES, Array, dense
from .compiler import Dims, compile, describe_onnx, source_of
from .errors import InputError
from .model import Context, Model
from .reports import Report
from .widening import Widening

ONNX_FLOATS = {"f16": "float16", "bf16": "bfloat16", "f32": "float", "f64": "double"}


class SessionOptions:
    """Takes any of ONNX Runtime's settings, and uses only this one."""

    intra_op_num_threads = 0


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as the model declares it."""

    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]


def node_arg(port: Mapping[str, Any]) -> NodeArg:
    kind = port["type"]
    element = ONNX_FLOATS.get(kind) or (DTYPES[kind].name if kind else "undefined")
    return NodeArg(port["name"], f"tensor({element})", list(port["shape"] or ()))


def dimensions(ports: Sequence[Mapping[str, Any]]) -> list[tuple[str, int, str]]:
    """Each input and axis that has a dimension of its own, and what irc calls that."""
    axes = [
        (port["name"], axis, extent if extent not in (None, "?") else f"{port['name']}_{axis}")
        for port in ports
        for axis, extent in enumerate(port["shape"] or ())
        if not isinstance(extent, int)
    ]
    names = {name for _, _, name in axes}

    def is_derived(name: str) -> bool:
        terms = [term.strip() for term in re.split("[-+*]", name)]
        return len(terms) > 1 and all(term in names or term.isdigit() for term in terms)

    return [axis for axis in axes if not is_derived(axis[2])]


class InferenceSession:
    """Compiles at the first run, for ranges round the inputs' sizes, and again if they pass those.

    `dims` gives ranges to start with. Other options are those of `compile`.
    """

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: object = None,
        provider_options: object = None,
        *,
        dims: Dims | None = None,
        **options: Any,
    ) -> None:
        source = source_of(path_or_bytes)
        if isinstance(source, str):
            raise InputError("a session takes an ONNX model; `compile` takes IR text")
        for option in ("output", "keep_past"):
            if options.get(option):
                raise InputError(f"a session has the model's own outputs; `compile` takes {option}")
        self._source = source
        self._declared = describe_onnx(source)
        self._inputs = {port["name"]: port for port in self._declared["inputs"]}
        self._outputs = {port["name"]: i for i, port in enumerate(self._declared["outputs"])}
        self._dimensions = dimensions(self._declared["inputs"])
        for name in dims or ():
            if name not in (known := sorted({name for _, _, name in self._dimensions})):
                raise InputError(f"there is no dimension '{name}' among {known}")
        self._session_options = sess_options or SessionOptions()
        threads = options.pop("threads", self._session_options.intra_op_num_threads)
        self._options = {"share": Context(threads, options.pop("device", -1)), **options}
        self._programs = Widening(dims)

    def get_inputs(self) -> list[NodeArg]:
        return [node_arg(port) for port in self._declared["inputs"]]

    def get_outputs(self) -> list[NodeArg]:
        return [node_arg(port) for port in self._declared["outputs"]]

    def get_providers(self) -> list[str]:
        return ["IrcExecutionProvider"]

    def get_session_options(self) -> Any:
        return self._session_options

    def _arrays(self, feed: Mapping[str, Any]) -> dict[str, Array]:
        if missing := [name for name in self._inputs if name not in feed]:
            raise InputError(f"the inputs {missing} are missing")
        arrays = {}
        for name, value in feed.items():
            port = self._inputs.get(name, {"type": None, "shape": None})
            array = arrays[name] = dense(value, DTYPES.get(port["type"]), f"the input '{name}'")
            shape = port["shape"] if port["shape"] is not None else [None] * array.ndim
            pairs = zip(shape, array.shape, strict=False)
            if len(shape) != array.ndim or any(isinstance(a, int) and a != b for a, b in pairs):
                raise InputError(
                    f"the input '{name}' has the shape {shape}, but was given {list(array.shape)}"
                )
        return arrays

    def _sizes(self, arrays: Mapping[str, Array]) -> dict[str, int] | None:
        """None if the dimensions do not describe these inputs."""
        if len(arrays) > len(self._inputs) or any(
            p["shape"] is None for p in self._inputs.values()
        ):
            return None
        sizes: dict[str, int] = {}
        for port, axis, name in self._dimensions:
            if sizes.setdefault(name, arrays[port].shape[axis]) != arrays[port].shape[axis]:
                return None
        return sizes

    def _compile(self, arrays: Mapping[str, Array], ranges: Dims | None) -> Model:
        return compile(self._source, dims=ranges, inputs=arrays, **self._options)

    def _model(self, arrays: Mapping[str, Array]) -> Model:
        exact = frozenset((name, array.shape) for name, array in arrays.items())
        return self._programs.model_for(
            self._sizes(arrays), exact, arrays, partial(self._compile, arrays)
        )

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Array]:
        """The named outputs; with None, all of them. Threads that call this take turns."""
        for name in output_names or ():
            if name not in self._outputs:
                raise InputError(f"there is no output '{name}' among {list(self._outputs)}")
        arrays = self._arrays(input_feed)
        model = self._model(arrays)
        try:
            outputs = model(arrays)
        except InputError as error:
            from_data = model.dimensions.keys() - self._programs.ranges.keys()
            if not any(name in error.message for name in from_data):
                raise
            # Compiling bounds an extent that depends on data by the inputs that it is given.
            self._programs.forget(model)
            outputs = self._model(arrays)(arrays)
        return [outputs[self._outputs[name]] for name in output_names] if output_names else outputs

    def report(
        self, input_feed: Mapping[str, Any], options: Mapping[str, Any] | None = None
    ) -> Report:
        arrays = self._arrays(input_feed)
        return self._model(arrays).report(arrays, options=options)
