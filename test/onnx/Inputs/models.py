"""Makes ONNX files for tests. As a command, it turns NAME.txt files into NAME.onnx."""

import sys
from pathlib import Path

import onnx
import onnx.numpy_helper
import onnx.parser


def parse(text, opset=17):
    """Takes ONNX's text syntax, with or without a header, and names each node after its output."""
    if not text.lstrip().startswith("<"):
        text = f'<ir_version: 8, opset_import: ["" : {opset}, "local" : 1]>\n{text}'
    model = onnx.parser.parse_model(text)
    for node in model.graph.node:
        node.name = f"node_{node.output[0]}"
    return model


def save_case(root, name, model, inputs, outputs):
    """As one of ONNX's backend tests."""
    data = Path(root, "node", f"test_{name}", "test_data_set_0")
    data.mkdir(parents=True)
    onnx.save(model, str(data.parent / "model.onnx"))
    for stem, arrays in (("input", inputs), ("output", outputs)):
        for position, array in enumerate(arrays):
            tensor = onnx.numpy_helper.from_array(array)
            onnx.save_tensor(tensor, str(data / f"{stem}_{position}.pb"))
    return data.parent


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        onnx.save(parse(path.read_text()), str(path.with_suffix(".onnx")))
