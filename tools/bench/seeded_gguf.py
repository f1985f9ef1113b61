"""Writes GGUF language models with seeded weights. It needs only NumPy.

python tools/bench/seeded_gguf.py q4_0 llama3b-q4_0.gguf
"""

import argparse
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 32


@dataclass(frozen=True)
class Format:
    number: int
    elements: int  # in a block
    size: int  # of a block, in bytes
    spread: float = 1  # of a block of random bytes whose scale is 1
    scale_at: int = 0
    offset_at: int = 0
    offset: float = 0  # the multiple of the scale that centres such a block


FORMATS = {
    "F32": Format(0, 1, 4),
    "F16": Format(1, 1, 2),
    "BF16": Format(30, 1, 2),
    "Q4_0": Format(2, 32, 18, 4.6),
    "Q4_1": Format(3, 32, 20, 4.6, 0, 2, -7.5),
    "Q5_0": Format(6, 32, 22, 9.2),
    "Q5_1": Format(7, 32, 24, 9.2, 0, 2, -15.5),
    "Q8_0": Format(8, 32, 34, 74),
    "Q2_K": Format(10, 256, 84, 14, 80, 82, 1.5),
    "Q3_K": Format(11, 256, 110, 43, 108),
    "Q4_K": Format(12, 256, 144, 258, 0, 2, 7.5),
    "Q5_K": Format(13, 256, 176, 527, 0, 2, 15.5),
    "Q6_K": Format(14, 256, 210, 1365, 208),
    "IQ4_NL": Format(20, 32, 18, 67),
    "IQ4_XS": Format(23, 256, 136, 1240),
}


@dataclass(frozen=True)
class Tensor:
    name: str
    format: str
    shape: tuple[int, ...]  # outermost first
    contents: Callable[[], NDArray[Any]]

    @property
    def size(self) -> int:
        form = FORMATS[self.format]
        return int(np.prod(self.shape)) // form.elements * form.size


def seeded(
    name: str, format_name: str, shape: tuple[int, ...], spread: float, mean: float = 0
) -> Tensor:
    """A tensor whose values follow from its name. Only floats can have a mean."""
    form = FORMATS[format_name]

    def contents() -> NDArray[Any]:
        random = np.random.Generator(np.random.SFC64(list(name.encode())))
        count = int(np.prod(shape)) // form.elements
        if form.elements == 1:
            values = (random.standard_normal(count) * spread + mean).astype(np.float32)
            if format_name == "BF16":
                return (values.view(np.uint32) >> 16).astype(np.uint16)
            return values.astype(np.float16 if format_name == "F16" else np.float32)
        words = np.asarray(random.bit_generator.random_raw(-(-count * form.size // 8)))
        halves = words.view(np.float16)[: count * form.size // 2].reshape(count, -1)
        scales = np.linspace(0.5, 1.4, 256) * np.resize([1, -1], 256) * spread / form.spread
        picks = random.integers(256, size=count, dtype=np.uint8)
        halves[:, form.scale_at // 2] = scales.astype(np.float16)[picks]
        if form.offset_at:
            halves[:, form.offset_at // 2] = (scales * form.offset).astype(np.float16)[picks]
        return halves

    return Tensor(name, format_name, shape, contents)


def encode(value: Any) -> tuple[int, bytes]:
    """A value of the metadata: GGUF's number for its kind, and its bytes."""
    if isinstance(value, list):
        items = [encode(item) for item in value]
        head = struct.pack("<IQ", items[0][0] if items else 8, len(items))
        return 9, head + b"".join(data for _, data in items)
    if isinstance(value, str | bytes):
        data = value.encode() if isinstance(value, str) else value
        return 8, struct.pack("<Q", len(data)) + data
    kinds = {
        bool: (7, "?"),
        int: (4, "I"),
        float: (6, "f"),
        np.int32: (5, "i"),
        np.uint16: (2, "H"),
    }
    kind, code = kinds[type(value)]
    return kind, struct.pack("<" + code, value)


def write(
    path: Path | str, metadata: dict[str, Any], tensors: list[Tensor], version: int = 3
) -> None:
    alignment = metadata.get("general.alignment", ALIGNMENT)
    with Path(path).open("wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(metadata)))
        for key, value in metadata.items():
            kind, data = encode(value)
            file.write(encode(key)[1] + struct.pack("<I", kind) + data)
        offset = 0
        for tensor in tensors:
            rank, number = len(tensor.shape), FORMATS[tensor.format].number
            file.write(encode(tensor.name)[1])
            file.write(struct.pack(f"<I{rank}QIQ", rank, *tensor.shape[::-1], number, offset))
            offset += tensor.size + -tensor.size % alignment
        for tensor in tensors:
            file.write(bytes(-file.tell() % alignment))
            file.write(tensor.contents().tobytes())
        file.write(bytes(-file.tell() % alignment))


@dataclass
class Model:
    architecture: str = "llama"
    layers: int = 2
    width: int = 64
    hidden: int = 96
    heads: int = 4
    kv_heads: int = 2
    head_size: int = 16
    vocabulary: int = 67
    tied: bool = False
    format_of: Callable[[str], str] = lambda name: "F32"  # of each matrix
    keys: dict[str, Any] = field(default_factory=dict)  # more, without the architecture's name
    rope_factors: tuple[str, ...] = ()  # the names of such tensors

    def metadata(self) -> dict[str, Any]:
        keys = {
            "context_length": 131072,
            "vocab_size": self.vocabulary,
            "block_count": self.layers,
            "embedding_length": self.width,
            "feed_forward_length": self.hidden,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
            "attention.key_length": self.head_size,
            "attention.value_length": self.head_size,
            "attention.layer_norm_rms_epsilon": 1e-5,
            "rope.dimension_count": self.head_size,
            "rope.freq_base": 500000.0,
        } | self.keys
        general = {"general.architecture": self.architecture, "tokenizer.ggml.model": "none"}
        return general | {f"{self.architecture}.{key}": value for key, value in keys.items()}

    def matrix(self, name: str, rows: int, depth: int) -> Tensor:
        return seeded(f"{name}.weight", self.format_of(name), (rows, depth), depth**-0.5)

    def layer(self, prefix: str) -> Iterator[Tensor]:
        queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
        norms = {"attn_norm": self.width, "ffn_norm": self.width}
        if self.architecture in ("qwen3", "gemma3"):
            norms |= {"attn_q_norm": self.head_size, "attn_k_norm": self.head_size}
        if self.architecture == "gemma3":
            norms |= {"post_attention_norm": self.width, "post_ffw_norm": self.width}
        rows = {"attn_q": queries, "attn_k": keys, "attn_v": keys}
        if self.architecture == "qwen2":
            yield from (seeded(f"{prefix}{name}.bias", "F32", (rows[name],), 0.3) for name in rows)
        rows |= {"ffn_gate": self.hidden, "ffn_up": self.hidden}
        if self.architecture == "phi3":
            rows = {"attn_qkv": queries + 2 * keys, "ffn_up": 2 * self.hidden}
        yield from (
            seeded(f"{prefix}{name}.weight", "F32", (norms[name],), 0.1, 1) for name in norms
        )
        yield from (self.matrix(prefix + name, rows[name], self.width) for name in rows)
        yield self.matrix(prefix + "attn_output", self.width, queries)
        yield self.matrix(prefix + "ffn_down", self.width, self.hidden)

    def tensors(self) -> list[Tensor]:
        pairs = self.keys.get("rope.dimension_count", self.head_size) // 2
        tensors = [seeded(f"{name}.weight", "F32", (pairs,), 0.3, 2) for name in self.rope_factors]
        tensors.append(self.matrix("token_embd", self.vocabulary, self.width))
        for layer in range(self.layers):
            tensors += self.layer(f"blk.{layer}.")
        tensors.append(seeded("output_norm.weight", "F32", (self.width,), 0.1, 1))
        return tensors + ([] if self.tied else [self.matrix("output", self.vocabulary, self.width)])

    def save(self, path: Path | str) -> None:
        write(path, self.metadata(), self.tensors())


def llama_3b(mixture: str, layers: int = 28) -> Model:
    """Llama-3.2-3B's shape, with the types that llama-quantize gives each of its tensors."""

    def format_of(name: str) -> str:
        if mixture == "q8_0":
            return "Q8_0"
        if name == "token_embd":
            return "Q6_K"
        if mixture == "q4_0":
            return "Q4_0"
        _, number, role = name.split(".")
        layer, eighth = int(number), layers // 8
        favoured = layer < eighth or layer >= 7 * layers // 8 or (layer - eighth) % 3 == 2
        return "Q6_K" if favoured and role in ("attn_v", "ffn_down") else "Q4_K"

    return Model(
        "llama", layers, 3072, 8192, 24, 8, 128, 128256, True, format_of, {}, ("rope_freqs",)
    )


def small_models() -> dict[str, Model]:
    """One for each architecture, each kind of RoPE and each format."""

    def wide(format_name: str) -> Model:
        return Model("llama", 1, 256, 512, 4, 2, 64, 35, format_name < "Q4", lambda _: format_name)

    scaled = {"rope.scaling.factor": 4.0, "rope.scaling.original_context_length": 64}
    gemma = {"attention.sliding_window": 5, "final_logit_softcapping": 3.0}
    phi = {"rope.dimension_count": 12, "rope.scaling.attn_factor": 1.19}
    both = ("rope_factors_long", "rope_factors_short")
    return {
        "llama": Model(rope_factors=("rope_freqs",)),
        "qwen2": Model("qwen2", tied=True, kv_heads=1),
        "qwen3": Model("qwen3", head_size=32),
        "yarn": Model("qwen3", 1, keys=scaled | {"rope.scaling.type": "yarn"}),
        "gemma3": Model("gemma3", 7, head_size=24, tied=True, keys=scaled | gemma),
        "phi3": Model("phi3", keys=phi, rope_factors=both),
        "phi3-long": Model(
            "phi3",
            1,
            kv_heads=4,
            keys=phi | {"rope.scaling.original_context_length": 16},
            rope_factors=both,
        ),
    } | {name: wide(name) for name in FORMATS if name != "F32"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a model of Llama-3.2-3B's shape.")
    parser.add_argument("mixture", choices=["q4_0", "q4_k_m", "q8_0"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--layers", type=int, default=28)
    arguments = parser.parse_args()
    llama_3b(arguments.mixture, arguments.layers).save(arguments.path)
