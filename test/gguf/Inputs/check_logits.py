"""Compares irc's logits with NumPy's, on seeded models.

Usage: check_logits.py FOLDER TOLERANCE MODEL,... [FLAG...]
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import reference

folder, tolerance, names, *flags = sys.argv[1:]
Path(folder).mkdir(parents=True, exist_ok=True)
for name in names.split(","):
    model = reference.seeded_gguf.small_models()[name]
    tokens = np.random.default_rng(1).integers(model.vocabulary, size=19)
    model.save(f"{folder}/model.gguf")
    np.save(f"{folder}/tokens.npy", tokens)
    command = ["irc", f"{folder}/model.gguf", f"--input=tokens={folder}/tokens.npy", "--poison"]
    subprocess.run([*command, "--output-dir", folder, *flags], check=True)
    got, want = np.load(f"{folder}/output_0.npy"), reference.logits(model, tokens)
    error = np.abs(got - want).max()
    if got.shape != want.shape or not error <= float(tolerance):
        sys.exit(f"{name}: the logits are wrong by {error}")
