"""The packages of the `registration` extra."""

import importlib
from typing import Any

from lamina.errors import Error, diagnostic


def module(name: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        way_out = "install Lamina's `registration` extra: `pip install '.[registration]'` in its source folder"
        raise Error(diagnostic(f"{purpose} needs the `{name.partition('.')[0]}` package", help=way_out)) from None
