#!/usr/bin/env python3
"""Writes seeded one-node models, with ONNX Runtime's outputs, as a suite for onnx_conformance.

A model that ONNX Runtime refuses is left out. Tests named test_lacking_* have had a required input
or attribute taken away, and irc must refuse them too. For test_varying_* and test_computed_*, see
variants.py.
"""

import argparse
import copy
import fnmatch
import json
import shutil
import sys
from pathlib import Path

import microsoft  # noqa: F401
import numpy as np
import onnxruntime
import standard  # noqa: F401
from drawing import GENERATORS, Draw, make_model
from onnx import numpy_helper
from onnxruntime.capi import _pybind_state as registry
from variants import computed, varying

OLDEST_OPSET = 7  # that ONNX Runtime runs
TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2}


def run(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, feeds)


def write_case(folder, model, feeds, outputs, limits):
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "data.json").write_text(json.dumps(limits))
    for stem, arrays in (("input", feeds.values()), ("output", outputs)):
        for position, array in enumerate(arrays):
            tensor = numpy_helper.from_array(array)
            (data / f"{stem}_{position}.pb").write_bytes(tensor.SerializeToString())


def limits_for(draw, node, outputs):
    share = max(node.tolerance, TOLERANCES.get(draw.dtype.name, 2e-5))
    share = max([share] + [TOLERANCES.get(y.dtype.name, 0) for y in outputs])
    sizes = [np.abs(y[np.isfinite(y)]).max(initial=0.1) for y in outputs if y.dtype.kind == "f"]
    return {"rtol": share, "atol": share * float(min(sizes, default=0)), "levels": node.levels}


def write_lacking(root, domain, draw, node, schema):
    variants = {}
    for position, formal in enumerate(schema.inputs[: len(node.inputs)]):
        if formal.option.name == "Single":
            variants[formal.name] = copy.deepcopy(node)
            variants[formal.name].inputs[position] = None
    for name, attribute in schema.attributes.items():
        if attribute.required:
            variants[name] = copy.deepcopy(node)
            variants[name].attributes[name] = None
    for name, variant in variants.items():
        folder = root / f"test_lacking_{domain}{draw.op}_{schema.since_version}_{name}"
        if not folder.exists():
            write_case(folder, *make_model(domain, draw, variant), [], {})


def write_operator(root, domain, op, schemas, arguments):
    """Returns how many models ONNX Runtime ran."""
    generator, types = GENERATORS[domain, op]
    opsets = [17] if domain else sorted({max(version, OLDEST_OPSET) for version in schemas})
    count = 0
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        draw = Draw(op, seed, opsets, types)
        node = generator(draw)
        model, feeds = make_model(domain, draw, node)
        try:
            outputs = run(model, feeds)
        except Exception as error:  # its errors have no base class of their own
            if arguments.verbose:
                print(f"{op} {seed}: {str(error)[-160:]}")
            continue
        folder = root / f"test_{domain}{op}_{seed}"
        write_case(folder, model, feeds, outputs, limits_for(draw, node, outputs))
        schema = schemas[max(version for version in schemas if version <= draw.opset)]
        write_lacking(root, domain, draw, node, schema)
        for variant in (varying, computed):
            if changed := variant(draw, model, feeds):
                limits = {**limits_for(draw, node, outputs), "dims": changed[2]}
                folder = root / f"test_{variant.__name__}_{domain}{op}_{seed}"
                write_case(folder, *changed[:2], outputs, limits)
        count += 1
    return count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    parser.add_argument("--count", type=int, default=40, help="of seeds for each operator")
    parser.add_argument("--only", default="*", help="a pattern for DOMAIN.OPERATOR")
    parser.add_argument("--verbose", action="store_true", help="say why a model is left out")
    arguments = parser.parse_args()
    root = arguments.folder / "differential"
    shutil.rmtree(root, ignore_errors=True)
    onnxruntime.set_default_logger_severity(4)
    schemas = {}
    for schema in registry.get_all_operator_schema():
        schemas.setdefault((schema.domain, schema.name), {})[schema.since_version] = schema
    counts = {
        key: write_operator(root, *key, schemas[key], arguments)
        for key in GENERATORS
        if fnmatch.fnmatch(".".join(key).lstrip("."), arguments.only)
    }
    print(f"ONNX Runtime ran {sum(counts.values())} models of {len(counts)} operators")
    if untested := [op for (_, op), count in counts.items() if count == 0]:
        sys.exit(f"it ran none of: {' '.join(untested)}")


if __name__ == "__main__":
    main()
