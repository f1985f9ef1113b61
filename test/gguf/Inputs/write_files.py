"""Writes the tests' models, sound and damaged, into the current folder."""

import json
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import reference
import tokenizers
from reference import seeded_gguf as gguf

model = gguf.Model(
    layers=1, vocabulary=274, format_of=lambda name: "Q4_0" if "ffn" in name else "Q8_0"
)
metadata, tensors = model.metadata() | tokenizers.byte_pairs("smollm"), model.tensors()
gguf.write("model.gguf", metadata, tensors)
gguf.write("version2.gguf", metadata | {"general.alignment": 128}, tensors, version=2)
model.save("untokenized.gguf")
replace(model, layers=2).save("deeper.gguf")
for part in range(3):
    split = {"split.no": np.uint16(part), "split.count": np.uint16(3)}
    gguf.write(
        f"split-0000{part + 1}-of-00003.gguf",
        split | (metadata if part == 0 else {}),
        tensors[part::3],
    )

tokens = list(b"a prompt")
np.save("tokens.npy", np.array([tokens], np.uint8))
np.save("past.npy", np.array([1, 274]))
np.save("negative.npy", np.array([-1]))
np.save("floats.npy", np.ones(3, np.float32))
np.save("batch.npy", np.ones((2, 3), np.int32))
for _ in range(6):
    tokens.append(int(reference.logits(model, tokens)[-1].argmax()))
Path("greedy.json").write_text(json.dumps(tokens[-6:]) + "\n")


def write_reciter(path, text):
    """A model that follows each of these tokens with the next. They must all differ."""
    table = np.zeros((274, 64), np.float32)
    table[text, range(len(text))] = 1
    given = {"token_embd.weight": table, "output.weight": np.roll(table, -1, axis=1)}
    given["output_norm.weight"] = np.ones(64, np.float32)
    parts = [
        gguf.Tensor(
            t.name, "F32", t.shape, lambda t=t: given.get(t.name, np.zeros(t.shape, np.float32))
        )
        for t in tensors
    ]
    gguf.write(path, metadata, parts)


write_reciter(
    "reciter.gguf", [*b">", 259, 260, *"日\t\x1b\0\n".encode(), 271, 0xFF, 0xC3, 273, *b"!"]
)

whole = Path("model.gguf").read_bytes()
name = b"blk.0.ffn_up.weight"
type_at = whole.index(name) + len(name) + 20
damaged = {
    "empty": b"",
    "header": whole[:200],
    "data": whole[:-100],
    "version1": whole[:4] + struct.pack("<I", 1) + whole[8:],
    "big-endian": whole[:4] + struct.pack(">I", 3) + whole[8:],
    "count": whole[:8] + struct.pack("<Q", 1 << 60) + whole[16:],
    "iq2": whole[:type_at] + struct.pack("<I", 16) + whole[type_at + 4 :],
    "type": whole[:type_at] + struct.pack("<I", 999) + whole[type_at + 4 :],
    "pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
}
for name, contents in damaged.items():
    Path(f"{name}.gguf").write_bytes(contents)
gguf.write("mamba.gguf", metadata | {"general.architecture": "mamba"}, tensors)
gguf.write("experts.gguf", metadata | {"llama.expert_count": 8}, tensors)
gguf.write("heads.gguf", metadata | {"llama.attention.head_count_kv": 3}, tensors)
gguf.write("shape.gguf", metadata | {"llama.feed_forward_length": 64}, tensors)
gguf.write("missing.gguf", metadata, [t for t in tensors if "ffn_gate" not in t.name])
gguf.write("extra.gguf", metadata, [*tensors, replace(tensors[1], name="blk.0.sinks.weight")])

for rule in ("gpt-2", "smollm", "llama-bpe", "qwen2", "gpt-4o", "unheard-of"):
    gguf.write(f"{rule}.gguf", metadata | tokenizers.byte_pairs(rule), [])
gguf.write("pieces.gguf", tokenizers.pieces(), [])
gguf.write("phi.gguf", tokenizers.pieces() | {"general.name": "Phi3"}, [])
