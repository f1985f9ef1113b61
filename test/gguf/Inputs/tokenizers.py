"""Two small tokenizers, as a GGUF file's metadata."""

import numpy as np

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, BYTE = (np.int32(kind) for kind in (1, 2, 3, 4, 6))
VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
HIDDEN = [byte for byte in range(256) if byte not in VISIBLE]
LETTERS = [chr(byte if byte in VISIBLE else 256 + HIDDEN.index(byte)) for byte in range(256)]
MERGES = [
    "l l",
    "h e",
    "he ll",
    "hell o",
    "Ġ w",
    "Ġ Ġ",
    "1 2",
    "12 3",
    "123 4",
    "' s",
    "Ã ©",
    "a a",
    "Ċ Ċ",
    "o W",
]


def keys(**values):
    return {f"tokenizer.ggml.{name}": value for name, value in values.items()}


def byte_pairs(rule):
    """Token n is byte n. Those from 256 follow MERGES, and then come 270 to 273."""
    tokens = [
        *LETTERS,
        *(pair.replace(" ", "") for pair in MERGES),
        "whole",
        "<s>",
        "<s>>",
        "<|im_end|>",
    ]
    kinds = [NORMAL] * (len(tokens) - 3) + [CONTROL, USER_DEFINED, CONTROL]
    return keys(
        model="gpt2", pre=rule, tokens=tokens, token_type=kinds, merges=MERGES, bos_token_id=271
    )


def pieces():
    """Token n + 3 is byte n. The pieces start at 259."""
    scores = {"▁": -9, "a": -9, "b": -9, "c": -9, "ab": -3, "bc": -2, "▁a": -4, "▁▁": -5, "é": -9}
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *scores]
    kinds = [UNKNOWN, CONTROL, CONTROL] + [BYTE] * 256 + [NORMAL] * len(scores)
    return keys(
        model="llama",
        tokens=tokens,
        token_type=kinds,
        scores=[0.0] * 259 + [float(score) for score in scores.values()],
    )
