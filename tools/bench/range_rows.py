"""Rows for one program that serves a range of shapes."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np
from contest import Ratio, alternate
from peers import Stage
from rows import Result, Row, duration, model_folder, saved_outputs

RANGES = ("--dim", "batch_size=1..16", "--dim", "sequence_length=1..512")
SHAPES = ((1, 1), (1, 8), (1, 37), (1, 128), (1, 512), (4, 37), (16, 8), (16, 64), (16, 512))
MOST_SLOWDOWN = 1.1
MOST_COMPILE_GROWTH = 3
MOST_WEIGHT_GROWTH = 1.02  # a fixed length folds away the unused positions of one table


def minilm(batch: int, length: int, stage: Stage) -> Result:
    """The program for the whole range against one that is compiled for this shape."""
    tokens = np.random.default_rng(0).integers(1000, 30000, (batch, length), np.int64)
    for position, array in enumerate((tokens, np.ones_like(tokens), np.zeros_like(tokens))):
        np.save(stage.folder / f"input_{position}.npy", array)
    arguments = [model_folder(stage, "minilm-published") / "model.onnx", "--data", stage.folder]
    fixed = stage.irc(*arguments)
    varying = stage.irc(*arguments, *RANGES)
    assert fixed.results is not None
    varying.check(saved_outputs(fixed.results), 1e-4)
    alternate([varying, fixed], stage.options.effort)
    ratio = Ratio.of(fixed.times, varying.times)
    compiling, weights = (varying.facts[f] / fixed.facts[f] for f in ("compile_ns", "weight_bytes"))
    return Result(
        f"{duration(statistics.median(varying.times))}, compiling {compiling:.2f} x, "
        f"weights {weights:.2f} x",
        f"fixed {duration(statistics.median(fixed.times))}",
        ratio,
        f">= {1 / MOST_SLOWDOWN:.2f}, {MOST_COMPILE_GROWTH} x",
        ratio.median >= 1 / MOST_SLOWDOWN
        and compiling <= MOST_COMPILE_GROWTH
        and weights <= MOST_WEIGHT_GROWTH,
    )


def range_rows() -> Iterator[Row]:
    for batch, length in SHAPES:
        yield Row(f"range/{batch}x{length}", partial(minilm, batch, length), optional=True)
