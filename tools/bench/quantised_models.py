"""Makes the benchmark's quantised models, with ONNX Runtime's own tools.

Usage: quantised_models.py FOLDER NAME, where FOLDER already has the model's f32 original, if the
benchmark has one. FOLDER/NAME gets model.onnx, input_N.npy and original.npy, which is the first
output of the f32 model.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ORIGINALS = {
    "resnet50-int8": "resnet50",
    "mobilenetv2-int8": "mobilenetv2",
    "minilm-int8": "minilm-published",
    "bert-int8": "bert",
}
# MatMulNBits' accuracy level, and the number of tokens.
DECODERS = {f"smol135-level{level}-{n}": (level, n) for level in (0, 4) for n in (1, 128)}
DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
CALIBRATION_IMAGES = 8


def made(target: Path, write: Callable[[Path], None]) -> Path:
    """Writes a folder unless it is there. An interrupted one must not look finished."""
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
            draft = Path(scratch) / target.name
            draft.mkdir()
            write(draft)
            draft.rename(target)
    return target


class Calibration:
    """Seeded images like the measured one, which is not among them."""

    def __init__(self, example: Any) -> None:
        shape = (CALIBRATION_IMAGES, *example.shape)
        self.images = iter(np.random.default_rng(2).standard_normal(shape, np.float32))

    def get_next(self) -> dict[str, Any] | None:
        return next(({"image": image} for image in self.images), None)


def quantise(name: str, original: Path, model: Path) -> None:
    import onnx
    from onnxruntime import quantization

    with tempfile.TemporaryDirectory() as scratch:
        whole, prepared = Path(scratch, "whole.onnx"), Path(scratch, "prepared.onnx")
        onnx.save(onnx.load(original / "model.onnx"), whole)
        # The shapes are fixed, so there are no symbols to infer.
        quantization.quant_pre_process(whole, prepared, skip_symbolic_shape=True)
        if name == "bert-int8":
            quantization.quantize_dynamic(prepared, model)
            return
        quantization.quantize_static(
            prepared,
            model,
            Calibration(np.load(original / "input_0.npy")),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )


def write_int8(name: str, original: Path, folder: Path) -> None:
    if name == "minilm-int8":
        from huggingface_hub import hf_hub_download

        source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
        shutil.copyfile(source, folder / "model.onnx")
    else:
        quantise(name, original, folder / "model.onnx")
    for path in original.glob("input_*.npy"):
        shutil.copy(path, folder)
    shutil.copyfile(original / "output_0.npy", folder / "original.npy")


def fetch_decoder(folder: Path) -> None:
    from huggingface_hub import snapshot_download

    snapshot_download(DECODER, local_dir=folder, allow_patterns=["*.json", "*.safetensors"])


def build_decoder(trained: Path, folder: Path) -> None:
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4", "-e", "cpu"]
    paths = ["-i", str(trained), "-o", str(folder), "-c", str(folder / "cache")]
    subprocess.run([*builder, *paths, "--extra_options", "hf_token=false"], check=True)


def write_decoder(name: str, models: Path, folder: Path) -> None:
    """Its cache is empty, and it gives every token's logits."""
    import onnx
    import torch
    from transformers import AutoModelForCausalLM

    level, count = DECODERS[name]
    trained = made(models / "smol135-hf", fetch_decoder)
    built = made(models / "smol135-nbits", lambda draft: build_decoder(trained, draft))
    model = onnx.load(built / "model.onnx", load_external_data=False)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = level
    onnx.save(model, folder / "model.onnx")
    os.link(built / "model.onnx.data", folder / "model.onnx.data")

    network = AutoModelForCausalLM.from_pretrained(trained, dtype=torch.float32)
    ids = np.random.default_rng(1).integers(1000, 30000, (1, count), np.int64)
    given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    cache = np.zeros((1, network.config.num_key_value_heads, 0, network.config.head_dim), "f4")
    for position, entry in enumerate(model.graph.input):
        np.save(folder / f"input_{position}.npy", given.get(entry.name, cache))
    with torch.no_grad():
        np.save(folder / "original.npy", network(torch.from_numpy(ids)).logits.numpy())


def main() -> None:
    models, name = Path(sys.argv[1]), sys.argv[2]
    models.mkdir(parents=True, exist_ok=True)
    if name in DECODERS:
        made(models / name, lambda draft: write_decoder(name, models, draft))
    else:
        made(models / name, lambda draft: write_int8(name, models / ORIGINALS[name], draft))


if __name__ == "__main__":
    main()
