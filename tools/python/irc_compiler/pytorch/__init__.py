"""The back end of torch.compile, and reports on modules."""

from .entry_points import backend, report_on_module

__all__ = ["backend", "report_on_module"]
