#!/usr/bin/env python3
"""Fetches or exports the models whose shapes vary: speech synthesisers and detectors.

Each gets a folder with model.onnx, and in it a folder for each case, with input_N.npy and ONNX
Runtime's output_N.npy.
"""

# ruff: noqa: RUF001

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

Cases = dict[str, list[Any]]

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# In the phonetic alphabet that both synthesisers take.
SENTENCES = {
    "short": "həlˈoʊ wˈɜːld.",
    "medium": "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ.",
    "long": "ɪt wʌz ðə bˈɛst ʌv tˈaɪmz, ɪt wʌz ðə wˈɜːst ʌv tˈaɪmz, ɪt wʌz ðɪ ˈeɪdʒ ʌv wˈɪzdəm, "
    "ɪt wʌz ðɪ ˈeɪdʒ ʌv fˈuːlɪʃnəs.",
}


def download(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name))


def piper(path: Path) -> Cases:
    """The scales turn its noise off, so that two runtimes can agree."""
    shutil.copyfile(download("rhasspy/piper-voices", PIPER_VOICE), path)
    settings = download("rhasspy/piper-voices", f"{PIPER_VOICE}.json")
    table = json.loads(settings.read_text())["phoneme_id_map"]
    cases = {}
    for name, text in SENTENCES.items():
        ids = [table[sign][0] for sign in f"^_{'_'.join(text)}_$"]
        cases[name] = [np.array([ids]), np.array([len(ids)]), np.array([0, 1, 0], np.float32)]
    return cases


def kokoro(file: str, path: Path) -> Cases:
    """A seeded vector stands for a voice."""
    shutil.copyfile(download(KOKORO, f"onnx/{file}"), path)
    table = json.loads(download(KOKORO, "tokenizer.json").read_text())["model"]["vocab"]
    style = np.random.default_rng(1).normal(0, 0.1, (1, 256)).astype(np.float32)
    return {
        name: [np.array([[table[sign] for sign in f"${text}$"]]), style, np.ones(1, np.float32)]
        for name, text in SENTENCES.items()
    }


def picture(seed: int, height: int, width: int) -> Any:
    """Patches of colour under a little noise."""
    rng = np.random.default_rng(seed)
    patches = rng.random((3, height // 32, width // 32)).repeat(32, 1).repeat(32, 2)
    return (0.8 * patches + 0.2 * rng.random(patches.shape)).astype(np.float32)


def spread(layer: Any, deviation: float, background: float, classes: int) -> Any:
    """Rescales a layer, at its next use, to logits as far apart as a trained detector's.

    As initialised, every box would have nearly the same score, and rounding would decide its rank.
    """

    def rescale(_layer: Any, _inputs: Any, output: Any) -> Any:
        hook.remove()
        means = output.transpose(0, 1).flatten(1).mean(1)
        factor = deviation / (output.transpose(0, 1).flatten(1) - means[:, None]).std()
        layer.weight *= factor
        layer.bias.copy_((layer.bias - means) * factor)
        layer.bias[::classes] += background
        return layer(*_inputs)

    hook = layer.register_forward_hook(rescale)


def export_detector(module: Any, path: Path, height: int, width: int) -> Cases:
    import torch

    images = [torch.from_numpy(picture(seed, height, width)) for seed in range(2)]
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.25, 0.75)
            torch.nn.init.uniform_(layer.bias, 0.0, 0.5)
            layer.momentum = 1.0
        layer.training = isinstance(layer, torch.nn.BatchNorm2d)
    with torch.no_grad():
        module(images)
        torch.onnx.export(
            module.eval(),
            (images[:1],),
            str(path),
            input_names=["image"],
            dynamo=False,
            opset_version=17,
        )
    return {f"picture{seed}": [picture(seed, height, width)] for seed in (2, 3)}


def ssdlite(path: Path) -> Cases:
    import torch
    from torchvision.models import detection

    torch.manual_seed(0)
    module = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    for level in module.head.classification_head.module_list:
        spread(level[1], 1.5, 10, 91)
    for level in module.head.regression_head.module_list:
        spread(level[1], 1, 0, 1)
    return export_detector(module, path, 320, 320)


def faster_rcnn(path: Path) -> Cases:
    import torch
    from torchvision.models import detection

    torch.manual_seed(0)
    module = detection.fasterrcnn_resnet50_fpn(weights_backbone=None, min_size=480, max_size=640)
    spread(module.rpn.head.cls_logits, 2, -4, 1)
    spread(module.rpn.head.bbox_pred, 0.2, 0, 1)
    spread(module.roi_heads.box_predictor.cls_score, 2, 8, 91)
    spread(module.roi_heads.box_predictor.bbox_pred, 1, 0, 1)
    return export_detector(module, path, 480, 640)


WRITERS: dict[str, Callable[[Path], Cases]] = {
    "piper": piper,
    "kokoro": partial(kokoro, "model.onnx"),
    "kokoro-int8": partial(kokoro, "model_quantized.onnx"),
    "ssdlite": ssdlite,
    "faster-rcnn": faster_rcnn,
}


def write(name: str, folder: Path) -> None:
    cases = WRITERS[name](folder / "model.onnx")
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"))
    for case, inputs in cases.items():
        (folder / case).mkdir()
        (folder / case / "model.onnx").symlink_to("../model.onnx")
        feed = {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)}
        for stem, arrays in (("input", inputs), ("output", session.run(None, feed))):
            for position, array in enumerate(arrays):
                np.save(folder / case / f"{stem}_{position}.npy", array)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a model that is already there is kept")
    parser.add_argument("models", nargs="+", choices=WRITERS)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.models:
        if not (arguments.folder / name).exists():
            # An interrupted export must not look like a finished one.
            with tempfile.TemporaryDirectory(dir=arguments.folder, prefix=".") as scratch:
                partial_folder = Path(scratch, name)
                partial_folder.mkdir()
                write(name, partial_folder)
                partial_folder.rename(arguments.folder / name)


if __name__ == "__main__":
    main()
