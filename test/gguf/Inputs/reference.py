"""A language model in NumPy, with decoders of its own, for the tests to compare irc with."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "tools/bench"))
import seeded_gguf

LEVELS = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])


def decode_blocks(name, blocks):
    """Element e of each block, by the arithmetic of its index."""
    e = np.arange(seeded_gguf.FORMATS[name].elements)
    raw = blocks.view(np.uint8).astype(np.int64)

    def half(byte):
        return blocks[:, byte // 2, None].astype(np.float64)

    def bits(byte, shift, count):
        return raw[:, byte] >> shift & (1 << count) - 1

    def nibble(start):
        return bits(start + e // 32 * 16 + e % 16, e % 32 // 16 * 4, 4)

    def crumb(start):
        return bits(start + e // 128 * 32 + e % 32, e % 128 // 32 * 2, 2)

    def signed(byte):
        return (raw[:, byte] ^ 128) - 128

    def with_minimums(codes):
        j = e // 32
        scale = np.where(j < 4, bits(4 + j, 0, 6), bits(8 + j, 0, 4) + 16 * bits(j, 6, 2))
        least = np.where(j < 4, bits(8 + j, 0, 6), bits(8 + j, 4, 4) + 16 * bits(4 + j, 6, 2))
        return half(0) * scale * codes - half(2) * least

    def wide_nibble(start):
        return bits(start + e // 64 * 32 + e % 32, e % 64 // 32 * 4, 4)

    g, j = e // 16, e // 32
    return {
        "Q4_0": lambda: half(0) * (nibble(2) - 8),
        "Q4_1": lambda: half(0) * nibble(4) + half(2),
        "Q5_0": lambda: half(0) * (nibble(6) + 16 * bits(2 + e // 8, e % 8, 1) - 16),
        "Q5_1": lambda: half(0) * (nibble(8) + 16 * bits(4 + e // 8, e % 8, 1)) + half(2),
        "Q8_0": lambda: half(0) * signed(2 + e),
        "Q2_K": lambda: half(80) * bits(g, 0, 4) * crumb(16) - half(82) * bits(g, 4, 4),
        "Q3_K": lambda: (
            half(108)
            * (bits(96 + g % 8, g // 8 * 4, 4) + 16 * bits(104 + g % 4, g // 4 * 2, 2) - 32)
            * (crumb(32) - 4 + 4 * bits(e % 32, j, 1))
        ),
        "Q4_K": lambda: with_minimums(wide_nibble(16)),
        "Q5_K": lambda: with_minimums(wide_nibble(48) + 16 * bits(16 + e % 32, j, 1)),
        "Q6_K": lambda: (
            half(208)
            * signed(192 + g)
            * (bits(e // 128 * 64 + e % 64, e % 128 // 64 * 4, 4) + 16 * crumb(128) - 32)
        ),
        "IQ4_NL": lambda: half(0) * LEVELS[nibble(2)],
        "IQ4_XS": lambda: (
            half(0)
            * (bits(4 + j // 2, j % 2 * 4, 4) + 16 * bits(2 + j // 4, j % 4 * 2, 2) - 32)
            * LEVELS[nibble(8)]
        ),
    }[name]()


def decode(tensor):
    data = tensor.contents()
    if tensor.format == "BF16":
        data = (data.astype(np.uint32) << 16).view(np.float32)
    elif seeded_gguf.FORMATS[tensor.format].elements > 1:
        data = decode_blocks(tensor.format, data)
    return data.astype(np.float64).reshape(tensor.shape)


def rotations(model, weights, count, local, context):
    """The complex number that multiplies each pair, at each position."""
    keys = model.keys
    pairs = keys.get("rope.dimension_count", model.head_size) // 2
    speeds = (1e4 if local else 5e5) ** -(np.arange(pairs) / pairs)
    original = keys.get("rope.scaling.original_context_length", 131072)
    factor = 1 if local else keys.get("rope.scaling.factor", 1)
    size = keys.get("rope.scaling.attn_factor", 1)
    length = "long" if context > original else "short"
    speeds /= weights.get("rope_freqs.weight", weights.get(f"rope_factors_{length}.weight", 1))
    if keys.get("rope.scaling.type") == "yarn":
        fast, slow = (
            pairs * np.log(original / (turns * 2 * np.pi)) / np.log(5e5) for turns in (32, 1)
        )
        speeds *= np.interp(
            np.arange(pairs), [max(np.floor(fast), 0), np.ceil(slow)], [1, 1 / factor]
        )
        size *= 1 + 0.1 * np.log(factor)
    else:
        speeds /= factor
    return size * np.exp(1j * np.arange(count)[:, None, None] * speeds)


def logits(model, tokens, context=1024):
    weights = {tensor.name: decode(tensor) for tensor in model.tensors()}
    weights.setdefault("output.weight", weights["token_embd.weight"])
    count, gemma = len(tokens), model.architecture == "gemma3"

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(x, name):
        if f"{name}.weight" not in weights:
            return x
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights[f"{name}.weight"]

    def rotate(x, turns):
        pairs = np.arange(turns.shape[-1])
        real, imaginary = (
            (2 * pairs, 2 * pairs + 1)
            if model.architecture == "llama"
            else (pairs, pairs + len(pairs))
        )
        turned = (x[..., real] + 1j * x[..., imaginary]) * turns
        x[..., real], x[..., imaginary] = turned.real, turned.imag
        return x

    def attention(x, at, local):
        names = ["qkv"] if model.architecture == "phi3" else ["q", "k", "v"]
        heads = np.hstack([linear(x, f"{at}attn_{name}") for name in names]).reshape(
            count, -1, model.head_size
        )
        q, k, v = np.split(heads, [model.heads, model.heads + model.kv_heads], axis=1)
        turns = rotations(model, weights, count, local, context)
        q, k = (
            rotate(norm(q, at + "attn_q_norm"), turns),
            rotate(norm(k, at + "attn_k_norm"), turns),
        )
        k, v = (np.repeat(part, model.heads // model.kv_heads, axis=1) for part in (k, v))
        age = np.arange(count)[:, None] - np.arange(count)
        seen = (age >= 0) & (age < (model.keys["attention.sliding_window"] if local else count))
        shares = np.exp(np.einsum("shd,thd->hst", q, k) / np.sqrt(model.head_size)) * seen
        return np.einsum("hst,thd->shd", shares / shares.sum(-1, keepdims=True), v).reshape(
            count, -1
        )

    def mlp(x, at):
        names = ["up"] if model.architecture == "phi3" else ["gate", "up"]
        gate, up = np.split(np.hstack([linear(x, f"{at}ffn_{name}") for name in names]), 2, axis=1)
        slope = np.sqrt(8 / np.pi) * (gate + 0.044715 * gate**3) if gemma else gate
        return gate / (1 + np.exp(-slope)) * up

    x = weights["token_embd.weight"][tokens] * (np.sqrt(model.width) if gemma else 1)
    for layer in range(model.layers):
        at = f"blk.{layer}."
        y = attention(norm(x, at + "attn_norm"), at, gemma and layer % 6 != 5)
        x = x + norm(linear(y, at + "attn_output"), at + "post_attention_norm")
        x = x + norm(
            linear(mlp(norm(x, at + "ffn_norm"), at), at + "ffn_down"), at + "post_ffw_norm"
        )
    x = linear(norm(x, "output_norm"), "output")
    cap = model.keys.get("final_logit_softcapping")
    return cap * np.tanh(x / cap) if cap else x
