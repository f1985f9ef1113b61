#!/usr/bin/env python3
"""Exports real architectures, cut to a few layers, and checks irc against ONNX Runtime on them.

The weights are seeded. Each model is traced at one size with dynamic axes, and run at another.
A variant's folder is laid out as models.py lays out its own.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

VARIANTS = ("dynamo", "torchscript", "dynamo-f16", "torchscript-f16")
# These export nothing: they run the Python package's back end against eager PyTorch.
COMPILED_VARIANTS = ("compile", "compile-dynamic")
VOCABULARY = 4000
# Relative, in the 2-norm. In f16 ONNX Runtime rounds less often than the model says.
F32_TOLERANCE = 1e-4
F16_TOLERANCE = 1e-2
# The exporter gives a LayerNormalization in these mixed types, and ONNX Runtime refuses them.
INVALID = {("modernbert", "torchscript-f16"), ("whisper", "torchscript-f16")}
# Dynamo cannot trace these whole, whatever the back end.
BROKEN_GRAPHS = {"segformer"}


@dataclass
class Network:
    """An input's shape has numbers for its fixed axes and names for its dynamic ones."""

    build: Callable[[], Any]
    shapes: dict[str, tuple[int | str, ...]]
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)  # traced at, and run at

    def inputs(self, stage: int, dtype: Any) -> dict[str, Any]:
        import torch

        sizes = {"batch": (2, 1), "tokens": (24, 77), "targets": (5, 19)} | self.sizes
        made = {}
        for name, axes in self.shapes.items():
            shape = [sizes[axis][stage] if isinstance(axis, str) else axis for axis in axes]
            if name.endswith("_ids"):
                made[name] = torch.randint(3, VOCABULARY, shape)
            elif name.endswith("_mask"):
                made[name] = (torch.arange(shape[1]) < shape[1] - 3).long().repeat(shape[0], 1)
            else:
                made[name] = torch.randn(shape).to(dtype)
        return made


def hugging_face(kind: str, **sizes: Any) -> Callable[[], Any]:
    def build() -> Any:
        import transformers

        model = getattr(transformers, kind)
        return model(model.config_class(**sizes))

    return build


def torch_vision(path: str, **options: Any) -> Callable[[], Any]:
    def build() -> Any:
        import torchvision

        return getattr(torchvision.models, path)(**options)

    return build


def timm_model(name: str, **options: Any) -> Callable[[], Any]:
    def build() -> Any:
        import timm

        return timm.create_model(name, **options)

    return build


def layers(width: int, **more: Any) -> dict[str, Any]:
    return {
        "hidden_size": width,
        "num_hidden_layers": 2,
        "num_attention_heads": width // 64,
        "intermediate_size": 4 * width,
    } | more


def text(kind: str, width: int, **more: Any) -> Network:
    sizes = layers(width, vocab_size=VOCABULARY, pad_token_id=0, use_cache=False, **more)
    return Network(hugging_face(kind, **sizes), TEXT)


TEXT: dict[str, tuple[int | str, ...]] = {
    "input_ids": ("batch", "tokens"),
    "attention_mask": ("batch", "tokens"),
}
IMAGE: dict[str, tuple[int | str, ...]] = {"pixel_values": ("batch", 3, 224, 224)}
ANY_IMAGE: dict[str, tuple[int | str, ...]] = {"pixel_values": ("batch", 3, "height", "width")}
SIDES = {"height": (128, 224), "width": (160, 192)}
SOUND: dict[str, tuple[int | str, ...]] = {"input_values": ("batch", "samples")}
SECOND = {"samples": (4000, 16000)}

NETWORKS = {
    "convnext": Network(
        timm_model("convnext_atto", depths=(1, 1, 2, 1), ls_init_value=0.5), ANY_IMAGE, SIDES
    ),
    "efficientnet": Network(timm_model("tf_efficientnetv2_b0"), IMAGE),
    "mobilenetv3": Network(torch_vision("mobilenet_v3_small"), ANY_IMAGE, SIDES),
    "shufflenet": Network(
        torch_vision(
            "ShuffleNetV2", stages_repeats=[2, 2, 2], stages_out_channels=[24, 116, 232, 464, 1024]
        ),
        IMAGE,
    ),
    "densenet": Network(torch_vision("DenseNet", block_config=(3, 3, 3)), ANY_IMAGE, SIDES),
    "swin": Network(hugging_face("SwinModel", depths=[2, 2], num_heads=[3, 6]), IMAGE),
    "segformer": Network(
        hugging_face("SegformerForSemanticSegmentation", depths=[1, 1, 1, 1]), ANY_IMAGE, SIDES
    ),
    "dinov2": Network(hugging_face("Dinov2Model", **layers(384, image_size=518)), IMAGE),
    "sequencer": Network(timm_model("sequencer2d_s", layers=[1, 1, 1, 1]), IMAGE),
    "llama": text("LlamaForCausalLM", 512, num_key_value_heads=2),
    "gemma3": text("Gemma3TextModel", 256, num_key_value_heads=1, head_dim=64, sliding_window=16),
    "deberta": text(
        "DebertaV2Model",
        256,
        relative_attention=True,
        position_buckets=32,
        pos_att_type=["p2c", "c2p"],
    ),
    "modernbert": text("ModernBertModel", 256, local_attention=16),
    "t5": Network(
        hugging_face(
            "T5ForConditionalGeneration", num_layers=1, vocab_size=VOCABULARY, use_cache=False
        ),
        TEXT | {"decoder_input_ids": ("batch", "targets")},
    ),
    "whisper": Network(
        hugging_face(
            "WhisperModel",
            encoder_layers=1,
            decoder_layers=1,
            vocab_size=VOCABULARY,
            pad_token_id=0,
            use_cache=False,
        ),
        {
            "input_features": ("batch", 80, 3000),
            "decoder_input_ids": ("batch", "targets"),
            "decoder_attention_mask": ("batch", "targets"),
        },
    ),
    "wav2vec2": Network(hugging_face("Wav2Vec2ForCTC", **layers(256)), SOUND, SECOND),
    "conformer": Network(
        hugging_face("Wav2Vec2ConformerModel", **layers(256, conv_dim=[64] * 7)), SOUND, SECOND
    ),
    "hifigan": Network(
        hugging_face(
            "SpeechT5HifiGan",
            initializer_range=0.06,  # the default leaves outputs below f16's range
            upsample_initial_channel=128,
            resblock_kernel_sizes=[7],
            resblock_dilation_sizes=[[1, 3]],
        ),
        {"spectrogram": ("batch", "frames", 80)},
        {"frames": (8, 50)},
    ),
    "dac": Network(
        lambda: hugging_face("DacModel", encoder_hidden_size=8, decoder_hidden_size=128)().decoder,
        {"codes": ("batch", 128, "frames")},
        {"frames": (8, 30)},
    ),
}


def prepare(network: Network) -> Any:
    """The module in evaluation mode, with positional inputs and one plain output."""
    import models
    import torch

    torch.manual_seed(0)
    module = network.build()
    inputs = network.inputs(0, torch.float32)
    if hasattr(module, "config") and "spectrogram" not in inputs:
        return models.wrap(module, inputs).module
    return models.calibrated(module, inputs).module


def export(network: Network, variant: str, folder: Path) -> None:
    import models
    import torch

    dtype = torch.float16 if variant.endswith("f16") else torch.float32
    exporter = variant.removesuffix("-f16")
    model = models.Model(prepare(network).to(dtype), network.inputs(0, dtype))
    dynamic = {
        name: {number: axis for number, axis in enumerate(axes) if isinstance(axis, str)}
        for name, axes in network.shapes.items()
    }
    options: dict[str, Any] = {"dynamic_axes": dynamic}
    if exporter == "dynamo":
        shapes = tuple(dynamic.values())
        wrapped = isinstance(model.module, models.FirstOutput)
        options = {"dynamic_shapes": (shapes,) if wrapped else shapes}
    models.export(model, folder / "model.onnx", exporter, **options)
    models.record(folder, network.inputs(1, dtype))


def check(folder: Path, command: list[str], tolerance: float) -> tuple[bool, str]:
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [str(folder / "model.onnx"), "--data", str(folder), "--output-dir", scratch]
        run = subprocess.run(command + arguments, capture_output=True, text=True, check=False)
        if run.returncode != 0:
            return False, f"status {run.returncode}: {run.stderr.strip()}"
        got = np.load(Path(scratch) / "output_0.npy")
    return judge(got, np.load(folder / "output_0.npy"), tolerance)


def check_export(
    network: Network, variant: str, target: Path, command: list[str]
) -> tuple[bool, str]:
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
            partial = Path(scratch) / target.name
            partial.mkdir()
            export(network, variant, partial)
            partial.rename(target)
    return check(target, command, F16_TOLERANCE if variant.endswith("f16") else F32_TOLERANCE)


def check_compiled(name: str, dynamic: bool) -> tuple[bool, str]:
    """No operator may be left to PyTorch."""
    import irc_compiler
    import torch

    torch.compiler.reset()
    network = NETWORKS[name]
    module = prepare(network)
    fast = torch.compile(module, backend="irc", fullgraph=name not in BROKEN_GRAPHS)
    with warnings.catch_warnings(), torch.no_grad(), torch._dynamo.config.patch(allow_rnn=True):
        warnings.simplefilter("error", irc_compiler.Note)
        try:
            for stage in (0, 1) if dynamic else (1,):  # a second size makes Dynamo's graph dynamic
                inputs = network.inputs(stage, torch.float32).values()
                got = fast(*inputs)
        except (
            irc_compiler.Note,
            irc_compiler.Error,
            torch._dynamo.exc.TorchDynamoException,
        ) as error:
            return False, str(error).partition("\n\n")[0]
        return judge(got.numpy(), module(*inputs).numpy(), F32_TOLERANCE)


def judge(got: Any, want: Any, tolerance: float) -> tuple[bool, str]:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False, f"{got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    exact = want.astype(np.float64)
    error = np.linalg.norm(got - exact) / np.linalg.norm(exact)
    return bool(error <= tolerance), f"relative error {error:.1e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a model that is already there is kept")
    parser.add_argument("networks", nargs="*", help=f"default: all of {', '.join(NETWORKS)}")
    parser.add_argument(
        "--variant",
        action="append",
        choices=VARIANTS + COMPILED_VARIANTS,
        help="default: the exports",
    )
    parser.add_argument("--irc", default="build/bin/irc", help="the command, with any flags")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.networks) - set(NETWORKS):
        parser.error(f"there is no network '{unknown.pop()}'")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    failures = 0
    for variant in arguments.variant or VARIANTS:
        for name in arguments.networks or NETWORKS:
            if (name, variant) in INVALID:
                continue
            target = arguments.folder / f"{name}-{variant}"
            if variant in COMPILED_VARIANTS:
                ok, remark = check_compiled(name, variant == "compile-dynamic")
            else:
                ok, remark = check_export(NETWORKS[name], variant, target, arguments.irc.split())
            failures += not ok
            print(f"{target.name:30}{'ok' if ok else 'FAILED':8}{remark}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
