"""What a Python user runs, as a worker: irc's package, ONNX Runtime or Inductor.

Usage: python_peer.py JOB RUNTIME THREADS SUBJECT OUTPUT_FOLDER
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from onnx_peer import onnxruntime_options, serve

ROOT = Path(__file__).resolve().parents[3]
BATCHES = 200

Job = Callable[[], list[Any]]


def call(_runtime: str, threads: int, subject: str) -> Job:
    """The subject is a folder with model.ir and its input."""
    import irc_compiler

    model = irc_compiler.compile(Path(subject, "model.ir"), threads=threads)
    x = np.load(Path(subject, "input_0.npy"))
    return lambda: model(x)


def sentence_batches() -> list[dict[str, Any]]:
    """1 to 8 sentences of irc's manual each, padded to the longest."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    pages = (page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/*.md")))
    prose = (part for page in pages for part in page.split("\n\n") if part[:1].isalpha())
    sentences = [
        sentence for paragraph in prose for sentence in " ".join(paragraph.split()).split(". ")
    ]
    random = np.random.default_rng(0)
    texts = (random.choice(sentences, random.integers(1, 9)).tolist() for _ in range(BATCHES))
    return [
        dict(tokenizer(batch, padding=True, truncation=True, return_tensors="np"))
        for batch in texts
    ]


def session(runtime: str, threads: int, subject: str) -> Job:
    """Each run opens a session of its own."""
    import irc_compiler
    import onnxruntime

    kind: Any = {"irc": irc_compiler, "onnxruntime": onnxruntime}[runtime].InferenceSession
    batches, options = sentence_batches(), onnxruntime_options(threads)

    def run() -> list[Any]:
        opened = kind(subject, options)
        return [np.concatenate([opened.run(None, feed)[0][:, 0] for feed in batches])]

    return run


def compiled(runtime: str, threads: int, subject: str) -> Job:
    import torch
    import torch._inductor.config

    sys.path.append(str(ROOT / "tools/bench"))
    import models

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    model = models.build(subject, seeded=False)
    inputs = list(model.inputs.values())
    runtime, _, effort = runtime.partition("-")
    if runtime == "inductor":
        torch._inductor.config.freezing = torch._inductor.config.cpp_wrapper = True
        torch._inductor.config.max_autotune = effort == "autotuned"
    fast = (
        model.module
        if runtime == "eager"
        else torch.compile(model.module, backend=runtime, fullgraph=True)
    )
    return lambda: [fast(*inputs)]


def main() -> None:
    job, runtime, threads, subject, results = sys.argv[1:]
    run = {"call": call, "session": session, "compiled": compiled}[job](
        runtime, int(threads), subject
    )
    start = time.perf_counter()
    outputs = run()
    print("first_call_s", time.perf_counter() - start)
    for position, output in enumerate(outputs):
        np.save(Path(results, f"output_{position}.npy"), np.asarray(output))
    serve(run)


if __name__ == "__main__":
    main()
