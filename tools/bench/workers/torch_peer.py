"""PyTorch on CUDA as a worker. A run replays one CUDA graph and waits for it. TF32 is off.

Usage: torch_peer.py OUTPUT_FOLDER model NAME f32|f16 trained|seeded
       torch_peer.py OUTPUT_FOLDER OPERATION INPUT_FOLDER
       torch_peer.py OUTPUT_FOLDER copy BYTES
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

sys.path.append(str(Path(__file__).resolve().parent.parent))

OPERATIONS: dict[str, Callable[..., Any]] = {
    "matmul": torch.matmul,
    "add": torch.add,
    "chain": lambda x, y: torch.tanh((x + y) * x),
    "row-sums": lambda x: x.sum(1),
    "column-sums": lambda x: x.sum(0),
    "sum": torch.sum,
    "softmax": lambda x: x.softmax(1),
    "transpose": lambda x: x.t().contiguous(),
}


class Replay:
    """Keeps alive all that its graph reads."""

    def __init__(self, function: Callable[..., Any], *inputs: Any) -> None:
        self.kept = (function, inputs)
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda.synchronize()
            for _ in range(3):
                function(*inputs)
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.output = function(*inputs)
        self.stream = torch.cuda.current_stream()

    def nanoseconds(self, runs: int) -> int:
        start = time.perf_counter_ns()
        for _ in range(runs):
            self.graph.replay()
            self.stream.synchronize()
        return time.perf_counter_ns() - start


def replay_model(name: str, precision: str, weights: str) -> Replay:
    """The fastest of both layouts of an image, and in f16 of torch.compile with freezing."""
    import copy

    import models

    model = models.build(name, weights == "seeded")
    dtype = torch.float16 if precision == "f16" else torch.float32
    module = model.module.to("cuda", dtype)
    # The mask is all ones, and PyTorch's attention is faster with none.
    inputs = [
        None if key == "attention_mask" else x.to("cuda", dtype if x.is_floating_point() else None)
        for key, x in model.inputs.items()
    ]
    replays = [Replay(module, *inputs)]
    if inputs[0] is not None and inputs[0].dim() == 4:
        other: Any = copy.deepcopy(module)
        module = other.to(memory_format=torch.channels_last)
        inputs = [inputs[0].contiguous(memory_format=torch.channels_last)]
        replays.append(Replay(module, *inputs))
    if precision == "f16":
        replays.append(Replay(torch.compile(module, options={"freezing": True}), *inputs))
    return min(replays, key=lambda replay: min(replay.nanoseconds(20) for _ in range(5)))


def prepare(work: str, arguments: list[str]) -> Replay:
    if work == "model":
        return replay_model(*arguments)
    if work == "copy":
        source = torch.rand(int(arguments[0]) // 8, device="cuda")
        # An add of zero is a kernel; a plain copy in a graph may go to the slower copy engine.
        replays = [Replay(torch.clone, source), Replay(lambda x: x + 0, source)]
        return min(replays, key=lambda replay: min(replay.nanoseconds(20) for _ in range(5)))
    paths = sorted(Path(arguments[0]).glob("input_*.npy"))
    return Replay(OPERATIONS[work], *(torch.from_numpy(np.load(path)).cuda() for path in paths))


def main() -> None:
    results, work, *arguments = sys.argv[1:]
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    replay = prepare(work, arguments)
    replay.nanoseconds(1)
    if work != "copy":
        np.save(Path(results, "output_0.npy"), replay.output.float().cpu().numpy())
    print("ready", flush=True)
    for line in sys.stdin:
        samples, runs = map(int, line.split())
        print(*(replay.nanoseconds(runs) for _ in range(samples)), flush=True)


if __name__ == "__main__":
    main()
