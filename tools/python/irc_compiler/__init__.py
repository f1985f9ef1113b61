"""Compiles, runs and profiles tensor programs: ONNX, IR text, GGUF and PyTorch modules."""

from typing import Any

from ._library import lib, text
from .arrays import empty
from .compiler import compile
from .errors import CheckError, Error, InputError, MachineError, Note
from .language import LanguageModel
from .model import Context, Entry, Model, Port
from .reports import Report
from .session import InferenceSession, NodeArg, SessionOptions

__all__ = [
    "CheckError",
    "Context",
    "Entry",
    "Error",
    "InferenceSession",
    "InputError",
    "LanguageModel",
    "MachineError",
    "Model",
    "NodeArg",
    "Note",
    "Port",
    "Report",
    "SessionOptions",
    "compile",
    "empty",
    "report",
]
__version__ = text(lib.irc_version())


def report(
    module: Any, /, *inputs: Any, options: dict[str, Any] | None = None, **named: Any
) -> Report:
    """Profiles a torch.nn.Module on these inputs. Its rows are named for the module's parts."""
    from .pytorch import report_on_module

    return report_on_module(module, inputs, named, options or {})
