"""A measurement, in each of its forms."""

import html
import json
import os
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

from ._library import Diag, Handle, Options, encode, lib, text

FORMS = {".txt": "text", ".json": "json", ".csv": "csv", ".html": "html"}


class Report:
    """Prints as the text report, and shows as the page in a notebook."""

    def __init__(self, handle: Handle, options: Options) -> None:
        self._handle, self._options, self._lock = handle, options, Lock()

    def to(self, form: str) -> str:
        """The form "text", "json", "csv", "trace" or "html"."""
        arguments = self._handle.pointer, encode(form), self._options.pointer
        with self._lock:
            return text(Diag().call(lib.irc_report_as_with, *arguments))

    def save(self, path: str | os.PathLike[str], form: str | None = None) -> None:
        """Writes a form; by default the one that the file's extension names, or else text."""
        written = self.to(form or FORMS.get(Path(path).suffix.lower(), "text"))
        Path(path).write_text(written, encoding="utf-8", newline="")

    def compare(self, before: "Report", form: str = "text") -> str:
        """What changed since another report, as `irc --compare` gives it."""
        arguments = before._handle.pointer, self._handle.pointer, False, encode(form)
        with self._lock:
            return text(Diag().call(lib.irc_report_compare, *arguments))

    @cached_property
    def json(self) -> dict[str, Any]:
        return json.loads(self.to("json"))

    @property
    def total_ms(self) -> float:
        return lib.irc_report_total_ms(self._handle.pointer)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A flat record for each launch, as pandas.DataFrame takes them."""
        phases = self.json.get("phases", {None: self.json})
        return [
            ({"phase": phase} if phase else {})
            | {key: value for key, value in row.items() if not isinstance(value, list | dict)}
            | {"sources": ", ".join(source["name"] for source in row["sources"])}
            for phase, report in phases.items()
            for row in report["instructions"]
        ]

    def __repr__(self) -> str:
        return self.to("text")

    def _repr_html_(self) -> str:
        # In a frame, the page's style and script leave the notebook's alone.
        page = html.escape(self.to("html"))
        style = "width: 100%; height: 48rem; border: 0; resize: vertical"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
