"""Seeded nodes of ONNX's own operators. Importing a family registers its generators."""

from standard import (  # noqa: F401
    elementwise,
    images,
    layers,
    movement,
    products,
    quantising,
    reductions,
    signals,
)
