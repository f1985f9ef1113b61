#!/usr/bin/env python3
"""Fetches or exports the benchmark models.

Each model gets a folder with model.onnx, input_N.npy and ONNX Runtime's output_N.npy, which is
what `irc --verify FOLDER/model.onnx --data FOLDER` reads.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch

TOKENS = 128
IMAGE_SIDE = 224
PUBLISHED = "minilm-published"
EXPORTERS = ("dynamo", "torchscript")

Inputs = dict[str, torch.Tensor]


@dataclass
class Model:
    """A network in evaluation mode, and its inputs in the order that it takes them."""

    module: torch.nn.Module
    inputs: Inputs


class FirstOutput(torch.nn.Module):
    """Gives a transformers model positional inputs and one plain output."""

    def __init__(self, inner: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.inner = inner
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.inner(**dict(zip(self.names, inputs, strict=True)))[0]


def wrap(inner: torch.nn.Module, inputs: Inputs) -> Model:
    return Model(FirstOutput(inner, list(inputs)).eval(), inputs)


def image(name: str) -> Inputs:
    generator = torch.Generator().manual_seed(1)
    return {name: torch.randn(1, 3, IMAGE_SIDE, IMAGE_SIDE, generator=generator)}


def tokens(*, segments: bool) -> Inputs:
    generator = torch.Generator().manual_seed(1)
    ids = torch.randint(1000, 30000, (1, TOKENS), generator=generator)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    if segments:
        inputs["token_type_ids"] = torch.zeros_like(ids)
    return inputs


def calibrated(module: torch.nn.Module, inputs: Inputs) -> Model:
    """Gives the batch norms random weights and the statistics of a batch of random images.

    As initialised they are identities or zeros, and would hide a wrong fold or a wrong layer. So
    would a linear layer of zeros, which gets random weights too.
    """
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.25, 0.75)
            torch.nn.init.uniform_(layer.bias, 0.0, 0.5)
            layer.momentum = 1.0
        elif isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            layer.reset_parameters()
    (example,) = inputs.values()
    with torch.no_grad():
        module.train()(torch.randn(4, *example.shape[1:]))
    return Model(module.eval(), inputs)


def transformer(kind: Any, repository: str, seeded: bool, sizes: dict[str, int]) -> Any:
    """The trained model, or one with seeded weights whose `sizes` differ from the defaults."""
    if seeded:
        return kind(kind.config_class(**sizes))
    return kind.from_pretrained(repository)


def encoder(repository: str, seeded: bool, sizes: dict[str, int]) -> Model:
    from transformers import BertModel

    return wrap(transformer(BertModel, repository, seeded, sizes), tokens(segments=True))


def minilm(seeded: bool) -> Model:
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    return encoder("sentence-transformers/all-MiniLM-L6-v2", seeded, sizes)


def bert(seeded: bool) -> Model:
    return encoder("google-bert/bert-base-uncased", seeded, {})


def gpt2(seeded: bool) -> Model:
    from transformers import GPT2Model

    inner = transformer(GPT2Model, "openai-community/gpt2", seeded, {})
    inner.config.use_cache = False
    return wrap(inner, tokens(segments=False))


def vit(seeded: bool) -> Model:
    from transformers import ViTForImageClassification

    inner = transformer(
        ViTForImageClassification, "google/vit-base-patch16-224", seeded, {"num_labels": 1000}
    )
    return wrap(inner, image("pixel_values"))


def resnet50(seeded: bool) -> Model:
    import timm

    module = timm.create_model("resnet50.a1_in1k", pretrained=not seeded)
    return calibrated(module, image("image")) if seeded else Model(module.eval(), image("image"))


def mobilenetv2(_seeded: bool) -> Model:
    import torchvision

    return calibrated(torchvision.models.mobilenet_v2(), image("image"))


BUILDERS: dict[str, Callable[[bool], Model]] = {
    builder.__name__: builder for builder in (minilm, resnet50, mobilenetv2, vit, bert, gpt2)
}


def whisper(_seeded: bool) -> Model:
    """The encoder of Whisper-base, with seeded weights: 1,500 tokens, and heads of 64."""
    from transformers import WhisperConfig, WhisperModel

    sizes: dict[str, Any] = {"d_model": 512, "encoder_layers": 6, "encoder_ffn_dim": 2048}
    sizes |= {"encoder_attention_heads": 8, "decoder_attention_heads": 8, "decoder_layers": 1}
    inner = WhisperModel(WhisperConfig(**sizes)).encoder
    return wrap(inner, {"input_features": torch.randn(1, 80, 3000)})


def batched(name: str, count: int, seeded: bool) -> Model:
    """Each item of the batch is the example, shifted along its last axis by another amount."""
    model = BUILDERS[name](seeded)
    inputs = {
        key: torch.cat([x.roll(item, -1) for item in range(count)])
        for key, x in model.inputs.items()
    }
    return Model(model.module, inputs)


# These are made only when they are named.
LARGE_BUILDERS: dict[str, Callable[[bool], Model]] = {"whisper": whisper} | {
    f"{name}-batch32": partial(batched, name, 32) for name in ("resnet50", "bert")
}


def build(name: str, seeded: bool) -> Model:
    """The PyTorch model behind an export. The same arguments give the same weights."""
    torch.manual_seed(0)
    return (BUILDERS | LARGE_BUILDERS)[name](seeded)


def export(model: Model, path: Path, exporter: str, **options: Any) -> None:
    with torch.no_grad():
        torch.onnx.export(
            model.module,
            tuple(model.inputs.values()),
            str(path),
            input_names=list(model.inputs),
            output_names=["output"],
            dynamo=exporter == "dynamo",
            verbose=False,
            **options,
        )


def record(folder: Path, inputs: Inputs) -> None:
    """Saves the inputs, in the ONNX file's order, and what ONNX Runtime makes of them."""
    session = onnxruntime.InferenceSession(
        str(folder / "model.onnx"), providers=["CPUExecutionProvider"]
    )
    feed = {entry.name: inputs[entry.name].numpy() for entry in session.get_inputs()}
    for position, array in enumerate(feed.values()):
        np.save(folder / f"input_{position}.npy", array)
    for position, array in enumerate(session.run(None, feed)):
        np.save(folder / f"output_{position}.npy", array)


def write(name: str, folder: Path, exporter: str, seeded: bool) -> None:
    if name == PUBLISHED:
        from huggingface_hub import hf_hub_download

        source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        shutil.copyfile(source, folder / "model.onnx")
        record(folder, tokens(segments=True))
    else:
        model = build(name, seeded)
        export(model, folder / "model.onnx", exporter)
        record(folder, model.inputs)


def main() -> None:
    known = [PUBLISHED, *BUILDERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a model that is already there is kept")
    parser.add_argument("models", nargs="*", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--exporter", choices=EXPORTERS, default=EXPORTERS[0])
    parser.add_argument("--seeded", action="store_true", help="seeded weights, and no network")
    arguments = parser.parse_intermixed_args()
    available = list(BUILDERS) if arguments.seeded else known
    names = arguments.models or available
    for name in names:
        if name not in (*available, *LARGE_BUILDERS):
            parser.error(f"cannot make '{name}': choose from {', '.join(available)}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        target = arguments.folder / name
        if not target.exists():
            # An interrupted export must not look like a finished one.
            with tempfile.TemporaryDirectory(dir=arguments.folder, prefix=".") as scratch:
                draft = Path(scratch) / name
                draft.mkdir()
                write(name, draft, arguments.exporter, arguments.seeded)
                draft.rename(target)
        print(target, file=sys.stderr)


if __name__ == "__main__":
    main()
