"""ONNX Runtime or OpenVINO as a worker, set for the lowest latency.

Usage: onnx_peer.py RUNTIME THREADS MODEL_FOLDER OUTPUT_FOLDER

Floats are strict f32, but for the runtime `openvino-bf16`. On x86 without VNNI, ONNX Runtime's sums
of unsigned by signed bytes saturate; `onnxruntime-exact` takes its slower, exact kernel.
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

# Something that runs the model with no copies, and something that then fetches its outputs.
Runner = tuple[Callable[[], Any], Callable[[], list[Any]]]


def onnxruntime_options(threads: int) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = onnxruntime.ExecutionMode.ORT_SEQUENTIAL
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    options.log_severity_level = 3
    return options


def load_onnxruntime(model: Path, inputs: list[Any], threads: int, exact: bool = False) -> Runner:
    options = onnxruntime_options(threads)
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    import onnx
    import onnxruntime

    # irc compiles for fixed shapes, so its peers get to know them too.
    declared = onnx.load(model, load_external_data=False).graph.input
    for entry, array in zip(declared, inputs, strict=False):
        for dimension, extent in zip(entry.type.tensor_type.shape.dim, array.shape, strict=True):
            if dimension.dim_param:
                options.add_free_dimension_override_by_name(dimension.dim_param, extent)
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    for entry, array in zip(session.get_inputs(), inputs, strict=True):
        binding.bind_cpu_input(entry.name, array)
    for entry in session.get_outputs():
        binding.bind_output(entry.name)
    return lambda: session.run_with_iobinding(binding), binding.copy_outputs_to_cpu


def load_openvino(model: Path, inputs: list[Any], threads: int, precision: str = "f32") -> Runner:
    # With this module missing, OpenVINO sends no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape({position: list(array.shape) for position, array in enumerate(inputs)})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
        # The default is bf16 on a processor that has it.
        "INFERENCE_PRECISION_HINT": precision,
    }
    if precision == "f32":
        settings.update(DYNAMIC_QUANTIZATION_GROUP_SIZE=0, KV_CACHE_PRECISION="f32")
    compiled = core.compile_model(graph, "CPU", settings)
    if compiled.get_property("INFERENCE_PRECISION_HINT") != getattr(openvino.Type, precision):
        sys.exit(f"OpenVINO would not run in {precision}")
    request = compiled.create_infer_request()
    for position, array in enumerate(inputs):
        request.set_input_tensor(position, openvino.Tensor(array))
    return (
        lambda: request.infer(share_outputs=True),
        lambda: [tensor.data for tensor in request.output_tensors],
    )


def serve(run: Callable[[], Any]) -> None:
    print("ready", flush=True)
    for line in sys.stdin:
        samples, runs = map(int, line.split())
        times = []
        for _ in range(samples):
            start = time.perf_counter_ns()
            for _ in range(runs):
                run()
            times.append(time.perf_counter_ns() - start)
        print(*times, flush=True)


def main() -> None:
    runtime, threads, folder, results = sys.argv[1:]
    count = len(list(Path(folder).glob("input_*.npy")))
    inputs = [np.load(Path(folder, f"input_{position}.npy")) for position in range(count)]
    loaders: dict[str, Callable[[Path, list[Any], int], Runner]] = {
        "onnxruntime": load_onnxruntime,
        "onnxruntime-exact": partial(load_onnxruntime, exact=True),
        "openvino": load_openvino,
        "openvino-bf16": partial(load_openvino, precision="bf16"),
    }
    run, fetch = loaders[runtime](Path(folder, "model.onnx"), inputs, int(threads))
    run()
    for position, array in enumerate(fetch()):
        np.save(Path(results, f"output_{position}.npy"), array)
    serve(run)


if __name__ == "__main__":
    main()
