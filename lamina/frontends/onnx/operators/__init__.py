"""ONNX's operators in terms of layers. Each module adds its own to the table as it is imported."""

import importlib
import pkgutil

from lamina.frontends.onnx.table import OPERATORS

__all__ = ["OPERATORS"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
