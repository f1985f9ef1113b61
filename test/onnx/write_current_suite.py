#!/usr/bin/env python3
"""Writes the backend tests of the installed onnx package in the layout of Debian's suite."""

import json
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases


def write_tensors(folder, stem, values):
    """Sequences and optionals are left out: a model that has them as inputs is refused."""
    for position, value in enumerate(values):
        if isinstance(value, (np.ndarray, np.generic)):
            value = numpy_helper.from_array(np.asarray(value))
        if isinstance(value, onnx.TensorProto):
            (folder / f"{stem}_{position}.pb").write_bytes(value.SerializeToString())


def main():
    if len(sys.argv) != 2:
        sys.exit(f"usage: {sys.argv[0]} FOLDER")
    root = Path(sys.argv[1])
    warnings.simplefilter("ignore")
    for case in collect_testcases(None):
        folder = root / "node" / case.name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.onnx").write_bytes(case.model.SerializeToString())
        (folder / "data.json").write_text(json.dumps({"atol": case.atol, "rtol": case.rtol}))
        for number, (inputs, outputs) in enumerate(case.data_sets):
            data = folder / f"test_data_set_{number}"
            data.mkdir(exist_ok=True)
            write_tensors(data, "input", inputs)
            write_tensors(data, "output", outputs)
    for group in (Path(onnx.__file__).parent / "backend/test/data").iterdir():
        if any(group.glob("*/model.onnx")):
            shutil.copytree(group, root / group.name, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
