"""Writes the module that tells cffi of the public C API. Usage: declare.py OUTPUT HEADER..."""

import re
import sys
from pathlib import Path

import cffi

ffi = cffi.FFI()
for header in sys.argv[2:]:
    text = Path(header).read_text(encoding="utf-8")
    ffi.cdef(re.sub(r'^(#.*|extern "C" \{|\})$', "", text, flags=re.MULTILINE))
ffi.set_source("irc_compiler._declarations", None)  # type: ignore[arg-type]
ffi.emit_python_code(sys.argv[1])
