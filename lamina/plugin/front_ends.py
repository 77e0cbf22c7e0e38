"""Gives a file to the plugin that reads its suffix."""

import os

from xdsl.dialects.builtin import ModuleOp

from lamina.extensions import added, blame
from lamina.extensions.blame import Misuse
from lamina.runtime.artifact import Request, looks_like_mlir
from lamina.text import print_module


def translated(request: Request) -> Request:
    """The request for what the front end makes of the file, or the same one if no plugin reads it."""
    suffix = os.path.splitext(request.path)[1].lower()
    if not (plugin := added.owner("front_ends", suffix)):
        return request
    with blame.guarded(plugin, f"in its front end for `{suffix}`"):
        made: object = plugin.front_ends[suffix](request.text, request.path)
        if not isinstance(made, ModuleOp | str):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Misuse(f"expected it to give a `ModuleOp`, or MLIR or `.lam` text, found {type(made).__name__}")
        text = made if isinstance(made, str) else print_module(made)
    return request._replace(text=text, path=f"{request.path} (as translated)", is_mlir=looks_like_mlir(text))
