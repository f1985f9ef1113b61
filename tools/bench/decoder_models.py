"""Exports a decoder with its past, as Optimum does. Usage: decoder_models.py MODELS NAME

Its folder gets model.onnx, the tokens of a prompt in prompt.f32, and any encoder's output in
encoded.f32.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from quantised_models import made

# Optimum needs an older transformers than the other exporters do. It shares their PyTorch.
PACKAGES = ("optimum-onnx", "optimum", "transformers<4.58", "huggingface_hub<1", "tokenizers<0.23")
THEIR_NEEDS = ("requests", "urllib3", "charset_normalizer")
PROMPT = (
    "The lighthouse keeper climbed the stairs each evening, trimmed the wick, and wrote a line in"
    " his log about the weather and the ships. One night in November, however, he wrote that"
)
# Start of transcript, English, transcribe, no timestamps.
WHISPER_PROMPT = (50258, 50259, 50359, 50363)


def export(repository: str, task: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as packages:
        install = ["pip", "install", "--quiet", "--no-deps", "--target", packages]
        subprocess.run([sys.executable, "-m", *install, *PACKAGES, *THEIR_NEEDS], check=True)
        command = ["optimum.commands.optimum_cli", "export", "onnx", "--model", repository]
        subprocess.run(
            [sys.executable, "-m", *command, "--task", task, str(folder)],
            env={**os.environ, "PYTHONPATH": packages},
            check=True,
        )


def add_whisper_inputs(folder: Path) -> None:
    """The encoder hears seeded noise."""
    features = np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
    encoder = onnxruntime.InferenceSession(str(folder / "encoder_model.onnx"))
    encoder.run(None, {"input_features": features})[0].tofile(folder / "encoded.f32")
    np.array(WHISPER_PROMPT, np.float32).tofile(folder / "prompt.f32")
    (folder / "decoder_model_merged.onnx").rename(folder / "model.onnx")


def add_text_inputs(folder: Path) -> None:
    from tokenizers import Tokenizer

    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(PROMPT).ids
    np.array(tokens, np.float32).tofile(folder / "prompt.f32")


MODELS = {
    "whisper-tiny-optimum": (
        "openai/whisper-tiny",
        "automatic-speech-recognition-with-past",
        add_whisper_inputs,
    ),
    "smol135-optimum": (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "text-generation-with-past",
        add_text_inputs,
    ),
}


def main() -> None:
    models, name = Path(sys.argv[1]), sys.argv[2]
    repository, task, add_inputs = MODELS[name]

    def write(draft: Path) -> None:
        export(repository, task, draft)
        add_inputs(draft)

    models.mkdir(parents=True, exist_ok=True)
    made(models / name, write)


if __name__ == "__main__":
    main()
