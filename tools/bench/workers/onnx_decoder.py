"""Greedy decoding with ONNX Runtime, as irc_decoder.c does. No present is copied to be a past.

Usage: onnx_decoder.py THREADS FOLDER RESULTS PROMPT_LENGTH NEW_TOKENS
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx_peer import onnxruntime_options, serve


def main() -> None:
    threads, folder, results, prompt_length, new_tokens = sys.argv[1:]
    options = onnxruntime_options(int(threads))
    options.add_free_dimension_override_by_name("batch_size", 1)
    session = onnxruntime.InferenceSession(
        f"{folder}/model.onnx", options, ["CPUExecutionProvider"]
    )
    shapes = {entry.name: entry.shape for entry in session.get_inputs()}
    pasts = [
        entry.name.replace("present", "past_key_values") for entry in session.get_outputs()[1:]
    ]
    prompt = np.fromfile(Path(folder, "prompt.f32"), np.float32)[: int(prompt_length)]
    start = {name: np.zeros((1, shapes[name][1], 0, shapes[name][3]), np.float32) for name in pasts}
    if "encoder_hidden_states" in shapes:
        encoded = np.fromfile(Path(folder, "encoded.f32"), np.float32)
        start["encoder_hidden_states"] = encoded.reshape(1, -1, shapes["encoder_hidden_states"][2])

    def run() -> list[Any]:
        feed: dict[str, Any] = dict(start)
        tokens = [int(token) for token in prompt]
        first = 0
        for _ in range(int(new_tokens)):
            step = {
                "input_ids": np.array([tokens[first:]]),
                "position_ids": np.arange(first, len(tokens))[None],
                "attention_mask": np.ones((1, len(tokens)), np.int64),
                "use_cache_branch": np.array([first > 0]),
            }
            feed.update({name: value for name, value in step.items() if name in shapes})
            logits, *presents = session.run(None, feed)
            feed.update({name: new for name, new in zip(pasts, presents, strict=True) if new.size})
            first = len(tokens)
            tokens.append(int(logits[0, -1].argmax()))
        return [np.array(tokens, np.float32), logits[0, -1]]

    for position, array in enumerate(run()):
        np.save(Path(results, f"output_{position}.npy"), array)
    serve(run)


if __name__ == "__main__":
    main()
