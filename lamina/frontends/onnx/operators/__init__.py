"""ONNX's operators in terms of layers. Each module adds its own to the table as it is imported."""

from lamina.frontends.onnx.operators import (
    elementwise,
    movement,
    normalizations,
    products,
    reductions,
    resize,
    sources,
    windows,
)
from lamina.frontends.onnx.table import OPERATORS

__all__ = [
    "OPERATORS",
    "elementwise",
    "movement",
    "normalizations",
    "products",
    "reductions",
    "resize",
    "sources",
    "windows",
]
