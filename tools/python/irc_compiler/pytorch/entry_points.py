"""Tracing modules down to ATen, for torch.compile and for reports."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch._functorch.aot_autograd import aot_module_simplified
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from ..errors import InputError
from ..model import Context
from ..reports import Report
from .decompositions import decompositions
from .graph import Graph
from .segment import Segment


@cache
def shared_context(threads: int, device: int) -> Context:
    return Context(threads, device)


def settle(options: Mapping[str, Any], name: str) -> dict[str, Any]:
    """All graphs with as many threads share one pool, and one copy of equal weights."""
    rest = dict(options)
    context = shared_context(rest.pop("threads", torch.get_num_threads()), rest.pop("device", -1))
    return {"share": context, "name": name, **rest}


def without_onednn() -> Any:
    """With it, PyTorch keeps a recurrent layer as one operator of oneDNN's."""
    return torch.backends.mkldnn.flags(
        enabled=False, deterministic=None, allow_tf32=None, fp32_precision=None
    )


class NoGradient(torch.autograd.Function):
    """Makes training through irc an error, where it would silently leave gradients out."""

    @staticmethod
    def forward(_context: Any, output: torch.Tensor, _trained: torch.Tensor) -> torch.Tensor:
        return output.detach()

    @staticmethod
    def backward(_context: Any, *_gradients: Any) -> Any:
        raise RuntimeError("irc compiles for inference, so its results have no gradients")


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """torch.compile(module, backend="irc"). `options` are those of irc_compiler.compile."""
    settings = settle(options or {}, "torch.compile")

    def compile_graph(aten: GraphModule, _inputs: Sequence[Any]) -> Callable[..., Any]:
        facts = torch._guards.TracingContext.get().fw_metadata
        constant = set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices)
        graph = Graph(aten, constant, settings)
        graph._boxed_call = True  # type: ignore[attr-defined]
        return graph

    examples = (
        result.meta.get("example_value") if result else None
        for result in module.graph.output_node().args[0]
    )
    tracked = [getattr(example, "requires_grad", False) for example in examples]
    with torch.no_grad(), without_onednn():
        forward = aot_module_simplified(
            module, example_inputs, fw_compiler=compile_graph, decompositions=decompositions()
        )
    if not torch.is_grad_enabled():
        return forward
    anchor = torch.zeros((), requires_grad=True)

    def forward_with_grad_enabled(*arguments: Any) -> Any:
        with torch.no_grad():
            results = forward(*arguments)
        pairs = zip(results, tracked, strict=True)
        return [NoGradient.apply(x, anchor) if tracks else x for x, tracks in pairs]

    return forward_with_grad_enabled


class Tensors(torch.nn.Module):
    """Gives a module's tensors alone, whatever holds them, and keeps its parts' names."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> list[torch.Tensor]:
        results = pytree.tree_leaves(self.module(*inputs, **named))
        return [result for result in results if isinstance(result, torch.Tensor)]


def report_on_module(
    module: torch.nn.Module,
    inputs: Sequence[Any],
    named: Mapping[str, Any],
    options: Mapping[str, Any],
) -> Report:
    module = getattr(module, "_orig_mod", module)
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"expected a torch.nn.Module, not {type(module).__name__}; see `compile`")
    with torch.no_grad(), without_onednn():
        program = torch.export.export(Tensors(module), (inputs, named), strict=False)
        program = program.run_decompositions(decompositions())
    for node in program.graph.nodes:
        stack = node.meta.get("nn_module_stack") or {}
        node.meta["nn_module_stack"] = {
            k: (path.partition(".")[2], kind) for k, (path, kind) in stack.items()
        }
    held = {**program.state_dict, **program.constants}
    given = iter(pytree.tree_leaves((inputs, named)))
    specs = program.graph_signature.input_specs
    arguments = [next(given) if s.kind == InputKind.USER_INPUT else held[s.target] for s in specs]
    constant = [position for position, s in enumerate(specs) if s.kind != InputKind.USER_INPUT]
    graph = Graph(program.graph_module, constant, settle(options, type(module).__name__))
    segments = [step for step in graph.steps if isinstance(step, Segment)]
    if graph.left or len(segments) != 1:
        lacking = ", ".join(sorted(set(graph.left)))
        raise InputError(
            f"irc cannot run {lacking}" if lacking else "the module is not one program"
        )
    model, arrays = segments[0].prepare(*graph.start(arguments))
    return model.report(*arrays)
